//! A code object's memory image: where its sections go, and its relocations.
//!
//! Unlinked objects are laid out here too, which saves running a linker after the assembler.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{SectionIndex, SymbolIndex};

use crate::{Error, Result, bundle};

pub(crate) type Header = FileHeader64<LE>;
type Sections<'a> = SectionTable<'a, Header>;

const LARGEST_IMAGE: u64 = 1 << 36;
const LARGEST_DEBUG_SECTION: u64 = 1 << 30;
/// Kernel entry points need this alignment, and assembly text doesn't always ask for it.
const CODE_ALIGNMENT: u64 = 256;

/// The relocation types of `AMDGPUUsage`, "Relocation Records".
mod kind {
    pub const NONE: u32 = 0;
    pub const ABS32_LO: u32 = 1;
    pub const ABS32_HI: u32 = 2;
    pub const ABS64: u32 = 3;
    pub const REL32: u32 = 4;
    pub const REL64: u32 = 5;
    pub const ABS32: u32 = 6;
    pub const GOTPCREL: u32 = 7;
    pub const GOTPCREL32_LO: u32 = 8;
    pub const GOTPCREL32_HI: u32 = 9;
    pub const REL32_LO: u32 = 10;
    pub const REL32_HI: u32 = 11;
    pub const RELATIVE64: u32 = 13;
    pub const REL16: u32 = 14;
}

/// Bounds the work that a file causes by its size. Otherwise many headers could each name the same large range.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub fn of(file: &[u8]) -> Self {
        // In a sound file, segments repeat the sections, and a few names share their ends.
        Self(file.len().saturating_mul(8))
    }

    pub fn spend(&mut self, bytes: usize, what: &str) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| Error::corrupt(format!("its {what} overlap")))?;
        Ok(())
    }
}

/// A parsed ELF file with an address for each section. Addresses are offsets from the start of the image.
pub(crate) struct Image<'a> {
    pub data: &'a [u8],
    pub header: &'a Header,
    pub sections: Sections<'a>,
    pub addresses: Vec<u64>,
    /// Where an unlinked object's global offset table starts. It has a slot for each symbol.
    got: u64,
    pub size: u64,
}

impl<'a> Image<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let header = Header::parse(data)?;
        header.endian()?;
        let sections = header.sections(LE, data)?;
        let mut image = Self { data, header, sections, addresses: Vec::new(), got: 0, size: 0 };
        let mut contents = Allowance::of(data);
        for section in sections.iter() {
            contents.spend(section.data(LE, data)?.len(), "sections")?;
            let address = match (image.is_linked(), is_allocated(section)) {
                (_, false) => 0,
                (true, true) => section.sh_addr(LE),
                (false, true) => {
                    image.size.next_multiple_of(section.sh_addralign(LE).clamp(CODE_ALIGNMENT, LARGEST_IMAGE))
                }
            };
            image.addresses.push(address);
            if is_allocated(section) {
                image.include(address, section.sh_size(LE))?;
            }
        }
        if image.is_linked() {
            for segment in image.segments()? {
                let bytes = segment.data(LE, data).map_err(|()| Error::corrupt("a segment lies past its end"))?;
                contents.spend(bytes.len(), "segments")?;
                image.include(segment.p_vaddr(LE), segment.p_memsz(LE).max(bytes.len() as u64))?;
            }
        } else {
            image.got = image.size.next_multiple_of(8);
            image.size = image.got + 8 * image.symbols()?.len() as u64;
        }
        Ok(image)
    }

    fn include(&mut self, address: u64, size: u64) -> Result<()> {
        self.size = self.size.max(address.saturating_add(size));
        if self.size > LARGEST_IMAGE {
            return Err(Error::corrupt(format!("it claims to need over {} GiB of memory", LARGEST_IMAGE >> 30)));
        }
        Ok(())
    }

    pub fn is_linked(&self) -> bool {
        self.header.e_type(LE) != elf::ET_REL
    }

    fn segments(&self) -> Result<impl Iterator<Item = &'a elf::ProgramHeader64<LE>> + use<'a>> {
        Ok(self.header.program_headers(LE, self.data)?.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD))
    }

    /// The full symbol table, or the dynamic one of a stripped file.
    pub fn symbols(&self) -> Result<SymbolTable<'a, Header>> {
        let full = self.sections.symbols(LE, self.data, elf::SHT_SYMTAB)?;
        Ok(if full.is_empty() { self.sections.symbols(LE, self.data, elf::SHT_DYNSYM)? } else { full })
    }

    /// The address of a symbol that is defined in a section.
    pub fn address_of(&self, symbol: &Sym64<LE>) -> Option<u64> {
        let index = symbol.st_shndx(LE);
        let section = self.addresses.get(usize::from(index)).filter(|_| (1..elf::SHN_LORESERVE).contains(&index))?;
        Some(symbol.st_value(LE).wrapping_add(if self.is_linked() { 0 } else { *section }))
    }

    /// Writes the image into `memory`, which is zeroed, `size` bytes long, and will be at address `base`.
    pub fn load(&self, base: u64, memory: &mut [u8]) -> Result<()> {
        let mut copy = |address: u64, bytes: &[u8]| memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
        if self.is_linked() {
            for segment in self.segments()? {
                copy(segment.p_vaddr(LE), segment.data(LE, self.data).unwrap_or_default());
            }
        } else {
            for (index, section) in self.sections.enumerate().filter(|(_, section)| is_allocated(section)) {
                copy(self.addresses[index.0], section.data(LE, self.data)?);
            }
        }
        for section in self.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_RELA) {
            let patched = section.info_link(LE);
            if self.is_linked() && is_allocated(section) {
                self.relocate(section, 0, base, memory)?;
            } else if !self.is_linked() && is_allocated(self.sections.section(patched)?) {
                self.relocate(section, self.addresses[patched.0], base, memory)?;
            }
        }
        Ok(())
    }

    /// The contents of a debug section, for an image at address 0.
    pub fn debug_section(&self, index: SectionIndex) -> Result<Vec<u8>> {
        let section = self.sections.section(index)?;
        let stored = section.data(LE, self.data)?;
        let mut bytes = if let Some((header, ..)) = section.compression(LE, self.data)? {
            let (mut packed, size) = (stored.get(size_of_val(header)..).unwrap_or_default(), header.ch_size.get(LE));
            Error::check_size("a debug section unpacks to", size, LARGEST_DEBUG_SECTION)?;
            let method = if header.ch_type.get(LE) == elf::ELFCOMPRESS_ZLIB { bundle::ZLIB } else { bundle::ZSTD };
            bundle::bytes(&mut bundle::decompress(method, &mut packed)?, size)?
        } else {
            stored.to_vec()
        };
        if !self.is_linked() {
            let patches_it =
                |it: &&elf::SectionHeader64<LE>| it.sh_type(LE) == elf::SHT_RELA && it.info_link(LE) == index;
            for relocations in self.sections.iter().filter(patches_it) {
                self.relocate(relocations, 0, 0, &mut bytes)?;
            }
        }
        Ok(bytes)
    }

    /// Applies one section of relocations, whose offsets count from `origin` in `memory`.
    fn relocate(&self, section: &elf::SectionHeader64<LE>, origin: u64, base: u64, memory: &mut [u8]) -> Result<()> {
        let Some((relocations, link)) = section.rela(LE, self.data)? else { return Ok(()) };
        let symbols = self.sections.symbol_table_by_index(LE, self.data, link)?;
        let is_for_debugging = !self.is_linked() && !is_allocated(self.sections.section(section.info_link(LE))?);
        for relocation in relocations {
            let (index, kind) = (relocation.r_sym(LE, false), relocation.r_type(LE, false));
            let offset = origin.wrapping_add(relocation.r_offset.get(LE));
            let (place, addend) = (base.wrapping_add(offset), relocation.r_addend.get(LE));
            let symbol = match self.resolve(&symbols, SymbolIndex(index as usize), base) {
                // Debug information names variables in LDS, which have no address, by undefined symbols.
                Err(_) if is_for_debugging => 0,
                resolved => resolved?,
            };
            let target = match kind {
                kind::RELATIVE64 => base,
                kind::GOTPCREL..=kind::GOTPCREL32_HI if !self.is_linked() => {
                    let slot = self.got + 8 * u64::from(index);
                    patch(memory, slot, symbol, 8)?;
                    base.wrapping_add(slot)
                }
                _ => symbol,
            };
            let absolute = target.wrapping_add_signed(addend);
            let relative = absolute.wrapping_sub(place);
            let (value, size) = match kind {
                kind::NONE => continue,
                kind::ABS32 | kind::ABS32_LO => (absolute, 4),
                kind::ABS32_HI => (absolute >> 32, 4),
                kind::ABS64 | kind::RELATIVE64 => (absolute, 8),
                kind::REL32 | kind::REL32_LO | kind::GOTPCREL | kind::GOTPCREL32_LO => (relative, 4),
                kind::REL32_HI | kind::GOTPCREL32_HI => (relative >> 32, 4),
                kind::REL64 => (relative, 8),
                kind::REL16 => {
                    let words = i16::try_from((relative as i64).wrapping_sub(4) / 4);
                    (words.map_err(|_| Error::Unsupported("a branch's target is out of reach".into()))? as u64, 2)
                }
                _ => return Err(Error::Unsupported(format!("it has a relocation of the unknown type {kind}"))),
            };
            patch(memory, offset, value, size)?;
        }
        Ok(())
    }

    fn resolve(&self, symbols: &SymbolTable<'a, Header>, index: SymbolIndex, base: u64) -> Result<u64> {
        if index.0 == 0 {
            return Ok(0);
        }
        let symbol = symbols.symbol(index)?;
        match self.address_of(symbol) {
            Some(address) => Ok(base.wrapping_add(address)),
            None if symbol.st_shndx(LE) == elf::SHN_ABS => Ok(symbol.st_value(LE)),
            None if symbol.is_undefined(LE) && symbol.is_weak() => Ok(0),
            None => {
                let name = crate::demangle(&String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?));
                Err(Error::Unsupported(format!(
                    "it uses `{name}` without defining it; link it with the code that does"
                )))
            }
        }
    }

    /// The entry offset that relocation gives each descriptor of an unlinked object, by the descriptor's address.
    pub fn entry_offsets(&self) -> Result<HashMap<u64, i64>> {
        const FIELD: u64 = 16;
        let mut offsets = HashMap::new();
        for section in self.sections.iter().filter(|_| !self.is_linked()) {
            let Some((relocations, link)) = section.rela(LE, self.data)? else { continue };
            let symbols = self.sections.symbol_table_by_index(LE, self.data, link)?;
            let origin = self.addresses.get(section.info_link(LE).0).copied().unwrap_or_default();
            for relocation in relocations.iter().filter(|it| it.r_type(LE, false) == kind::REL64) {
                let place = origin.wrapping_add(relocation.r_offset.get(LE));
                let index = SymbolIndex(relocation.r_sym(LE, false) as usize);
                let Some(symbol) = self.address_of(symbols.symbol(index)?) else { continue };
                let offset = symbol.wrapping_add_signed(relocation.r_addend.get(LE)).wrapping_sub(place);
                offsets.insert(place.wrapping_sub(FIELD), offset as i64);
            }
        }
        Ok(offsets)
    }

    /// The file's bytes for a range of the image, before relocation.
    pub fn bytes_at(&self, address: u64, size: usize) -> Option<&'a [u8]> {
        self.sections.enumerate().filter(|(_, section)| is_allocated(section)).find_map(|(index, section)| {
            let offset = address.checked_sub(self.addresses[index.0])?;
            section.data(LE, self.data).ok()?.get(offset as usize..)?.get(..size)
        })
    }
}

pub(crate) fn is_allocated(section: &elf::SectionHeader64<LE>) -> bool {
    section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0
}

fn patch(memory: &mut [u8], offset: u64, value: u64, size: usize) -> Result<()> {
    let field = memory.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size));
    field.ok_or_else(|| Error::corrupt("a relocation lies outside it"))?.copy_from_slice(&value.to_le_bytes()[..size]);
    Ok(())
}
