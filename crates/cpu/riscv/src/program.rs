//! A RISC-V ELF file: whether it is one that runs here, its symbols and its segments.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::SectionKind::Text;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind, elf};

const LARGEST_FILE: u64 = 1 << 32;
/// Where a position-independent executable goes.
const BASE: u64 = 0x10_0000_0000;
const HELP: &str = "help: give an RV64 ELF file, either bare-metal with a `tohost` or linked with -static for Linux";
pub(crate) const DAMAGED: &str = "the file is truncated or corrupt; build or copy it again";

pub struct Program {
    pub(crate) path: PathBuf,
    bytes: Vec<u8>,
    /// In the order of their addresses, and then of LLVM's preference, which is for the last.
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) tohost: Option<u64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Symbol {
    pub address: u64,
    /// If not, it stands for the start of a section of code.
    is_in_file: bool,
    pub name: String,
    /// Its index, or 0.
    pub section: usize,
    pub is_in_code: bool,
    pub size: u64,
}

impl Symbol {
    /// Whether it only marks where code or data begins, or stands in for a label that has no name.
    pub fn is_mark(&self) -> bool {
        self.name.starts_with("$x") || self.name.starts_with("$d") || self.name == ".L0 "
    }
}

pub(crate) struct Segment<'a> {
    pub address: u64,
    pub physical: u64,
    pub file_offset: u64,
    pub size: u64,
    pub rights: u8,
    pub bytes: &'a [u8],
}

fn head(path: &Path) -> Result<[u8; 20]> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is {}\n{HELP}", if metadata.is_dir() { "a folder" } else { "no regular file" });
    let mut head = [0; _];
    _ = File::open(path)?.read(&mut head)?;
    Ok(head)
}

/// Whether a file starts as an ELF file for any kind of RISC-V does.
pub fn is_riscv(path: &Path) -> bool {
    head(path).is_ok_and(|head| head.starts_with(&elf::ELFMAG) && head[18..] == elf::EM_RISCV.to_le_bytes())
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let head = head(path)?;
        ensure!(head.starts_with(&elf::ELFMAG), "it is no ELF file\n{HELP}");
        match u16::from_le_bytes([head[18], head[19]]) {
            elf::EM_RISCV => ensure!(head[4] != elf::ELFCLASS32, "it is for 32-bit RISC-V\n{HELP}"),
            elf::EM_NONE => bail!(DAMAGED),
            elf::EM_AMDGPU => bail!("it is a code object for an AMD GPU\nhelp: `wavetank launch` runs its kernels"),
            elf::EM_X86_64 => bail!("it is for x86-64\n{HELP}; `wavetank run` runs programs that use a GPU"),
            _ => bail!("it is for another processor than little-endian RISC-V\n{HELP}"),
        }
        ensure!(fs::metadata(path)?.len() <= LARGEST_FILE, "it is over the limit of {} GiB", LARGEST_FILE >> 30);
        let mut program = Self { path: path.into(), bytes: fs::read(path)?, symbols: Vec::new(), tohost: None };
        let (file, mut symbols, mut name_bytes) = (program.elf()?, Vec::new(), 0);
        let mut add = |name: &[u8], address, size, index: Option<SectionIndex>, is_in_file| {
            // Symbols could all share one long name.
            name_bytes += name.len();
            ensure!(name_bytes <= 8 * program.bytes.len(), DAMAGED);
            let kind = index.map(|it| file.section_by_index(it).context(DAMAGED)).transpose()?.map(|it| it.kind());
            let (name, section) = (String::from_utf8_lossy(name).into(), index.map_or(0, |it| it.0));
            symbols.push(Symbol { address, is_in_file, name, section, is_in_code: kind == Some(Text), size });
            Ok(())
        };
        for it in if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() } {
            let name = it.name_bytes().context(DAMAGED)?;
            if !name.is_empty() && !it.is_undefined() && !matches!(it.kind(), SymbolKind::File | SymbolKind::Section) {
                add(name, it.address(), it.size(), it.section_index(), true)?;
            }
        }
        for it in file.sections().filter(|it| it.kind() == Text) {
            add(it.name_bytes().context(DAMAGED)?, it.address(), it.size(), Some(it.index()), false)?;
        }
        symbols.sort();
        program.symbols = symbols;
        program.tohost = program.address_of("tohost");
        Ok(program)
    }

    pub(crate) fn elf(&self) -> Result<ElfFile64<'_, LE>> {
        ElfFile64::parse(&*self.bytes).context(DAMAGED)
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.symbols.iter().find(|symbol| symbol.name == name).map(|symbol| symbol.address)
    }

    pub fn is_bare_metal(&self) -> bool {
        self.tohost.is_some()
    }

    /// What is added to the file's addresses.
    pub fn base(&self) -> u64 {
        if self.bytes[16] == elf::ET_DYN as u8 && !self.is_bare_metal() { BASE } else { 0 }
    }

    /// Those to load, unless the file can't run.
    pub(crate) fn segments(&self) -> Result<Vec<Segment<'_>>> {
        let file = self.elf()?;
        let (header, headers) = (file.elf_header(), file.elf_program_headers());
        let is_dynamic = headers.iter().any(|it| it.p_type(LE) == elf::PT_INTERP);
        ensure!(!is_dynamic, "it is linked dynamically\nhelp: link it with -static");
        match header.e_type(LE) {
            elf::ET_REL => bail!("it is an object file\nhelp: link it first"),
            elf::ET_DYN if file.entry() == 0 && !self.is_bare_metal() => bail!("it is a shared library\n{HELP}"),
            kind => ensure!([elf::ET_EXEC, elf::ET_DYN].contains(&kind), "it is no executable\n{HELP}"),
        }
        let mut segments = Vec::new();
        for it in headers.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD && it.p_memsz(LE) != 0) {
            let bytes = it.data(LE, &*self.bytes).ok().filter(|bytes| bytes.len() as u64 <= it.p_memsz(LE));
            segments.push(Segment {
                address: it.p_vaddr(LE).wrapping_add(self.base()),
                physical: it.p_paddr(LE),
                file_offset: it.p_offset(LE),
                size: it.p_memsz(LE),
                rights: (it.p_flags(LE) as u8).reverse_bits() >> 5,
                bytes: bytes.context(DAMAGED)?,
            });
        }
        let contents: usize = segments.iter().map(|it| it.bytes.len()).sum();
        ensure!((1..=2 * self.bytes.len()).contains(&contents), DAMAGED);
        Ok(segments)
    }

    /// The symbol of the code at an address of the running program, the offset from that, and the bits there.
    pub(crate) fn code_at(&self, address: u64) -> Option<(Option<(&str, u64)>, u32)> {
        let (file, address) = (self.elf().ok()?, address.wrapping_sub(self.base()));
        let mut loaded = file.sections().filter(|it| it.kind() == Text);
        let section = loaded.find(|it| address.wrapping_sub(it.address()) < it.size())?;
        let bytes = section.data().ok()?.get((address - section.address()) as usize..)?;
        let is_near = |it: &&Symbol| it.section == section.index().0 && it.address <= address;
        let mut before = self.symbols.iter().filter(is_near).filter(|it| !it.is_mark() && !it.name.starts_with(".L"));
        let symbol = before.next_back().map(|it| (&*it.name, address - it.address));
        Some((symbol, little_endian(bytes, 4) as u32))
    }
}

/// The number in the first bytes.
pub(crate) fn little_endian(bytes: &[u8], most: usize) -> u64 {
    bytes.iter().take(most).rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
