//! The symbols and source lines of the host's own executables and libraries.

use std::fs;
use std::path::Path;

use object::elf::STT_FUNC;
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{LittleEndian, Object, ReadCache, StringTable};

use crate::lines::Lines;
use crate::{SourceLine, Symbol, SymbolKind, Symbols};

/// Lines are not sought in a larger one.
const LARGEST_FILE: u64 = 1 << 30;

/// An ELF file for the host.
pub struct HostFile {
    bytes: Vec<u8>,
    symbols: Symbols,
    lines: Lines,
}

impl HostFile {
    /// `None` if it can't be read.
    pub fn read(path: &Path) -> Option<Self> {
        // Libraries of kernels run to gigabytes, so only a file with lines is read whole.
        let cache = ReadCache::new(fs::File::open(path).ok()?);
        let file = ElfFile64::<LittleEndian, _>::parse(&cache).ok()?;
        let has_lines = file.section_by_name(".debug_line").is_some() && fs::metadata(path).ok()?.len() <= LARGEST_FILE;
        let bytes = if has_lines { fs::read(path).ok()? } else { Vec::new() };
        let (full, dynamic) = (file.elf_symbol_table(), file.elf_dynamic_symbol_table());
        let table = if full.is_empty() { dynamic } else { full };
        let names = file.elf_section_table().section(table.string_section()).ok()?.data(LittleEndian, &cache).ok()?;
        let names = StringTable::new(names, 0, names.len() as u64);
        let functions = table.iter().filter(|it| it.st_type() == STT_FUNC && it.st_size(LittleEndian) != 0);
        let functions = functions.filter_map(|it| {
            let name = String::from_utf8_lossy(it.name(LittleEndian, names).ok()?).into_owned();
            Some(Symbol {
                name,
                address: it.st_value(LittleEndian),
                size: it.st_size(LittleEndian),
                kind: SymbolKind::Function,
            })
        });
        let symbols = Symbols::new(functions.collect());
        Some(Self { bytes, symbols, lines: Lines::default() })
    }

    /// Its functions.
    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    /// The line of an address and of the calls inlined around it, innermost first.
    pub fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        self.lines.at(&self.bytes, address).unwrap_or_default()
    }
}
