//! The symbols of a code object that a runtime has loaded.
//!
//! A loader copies whole segments, and the first one starts with the ELF header and holds the dynamic symbols. So
//! kernels can be named from memory alone, with no help from the runtime.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, ProgramHeader64, Sym64};
use object::pod::{self, Pod};
use object::read::StringTable;
use object::read::elf::Sym;

use crate::image::Header;
use crate::{Symbol, SymbolKind, Symbols};

const PAGE: u64 = 4096;
/// No table of a sound image is larger.
const LARGEST_TABLE: u64 = 1 << 28;

/// Fills a buffer from an address, or returns false.
type Reader<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

/// A linked code object in memory.
#[derive(Debug)]
pub struct LoadedImage {
    /// The address of its first byte.
    pub base: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its exported symbols, which include all kernels.
    pub symbols: Symbols,
}

impl LoadedImage {
    /// Finds the image around `address`, looking for its header at each page down to `lowest`.
    pub fn find(address: u64, lowest: u64, read: Reader) -> Option<Self> {
        let pages = (lowest.div_ceil(PAGE)..=address / PAGE).rev();
        let image = pages.into_iter().find_map(|page| Self::at(page * PAGE, read))?;
        (address - image.base < image.size).then_some(image)
    }

    fn at(base: u64, read: Reader) -> Option<Self> {
        let mut bytes = [0; size_of::<Header>()];
        (read(base, &mut bytes) && bytes.starts_with(&elf::ELFMAG)).then_some(())?;
        let (header, _) = pod::from_bytes::<Header>(&bytes).ok()?;
        (header.e_machine.get(LE) == elf::EM_AMDGPU).then_some(())?;

        let at = |offset: u64| base.wrapping_add(offset);
        let segments: Vec<ProgramHeader64<LE>> =
            table(at(header.e_phoff.get(LE)), header.e_phnum.get(LE).into(), read)?;
        let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type.get(LE) == wanted);
        let size = of_type(elf::PT_LOAD).map(|it| it.p_vaddr.get(LE).saturating_add(it.p_memsz.get(LE))).max()?;
        let dynamic = of_type(elf::PT_DYNAMIC).next()?;
        let count = dynamic.p_filesz.get(LE) / size_of::<Dyn64<LE>>() as u64;
        let tags: Vec<Dyn64<LE>> = table(at(dynamic.p_vaddr.get(LE)), count, read)?;
        let value = |tag: u32| tags.iter().find(|it| it.d_tag.get(LE) == u64::from(tag)).map(|it| it.d_val.get(LE));

        // No tag gives the symbol table's length, but one of these tables follows it directly.
        let start = value(elf::DT_SYMTAB)?;
        let followers = [elf::DT_STRTAB, elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_VERSYM].into_iter().filter_map(value);
        let end = followers.filter(|&address| address > start).min()?;
        let entries: Vec<Sym64<LE>> = table(at(start), (end - start) / size_of::<Sym64<LE>>() as u64, read)?;
        let names: Vec<u8> = table(at(value(elf::DT_STRTAB)?), value(elf::DT_STRSZ)?, read)?;
        let names = StringTable::new(names.as_slice(), 0, names.len() as u64);
        let symbols = entries.iter().filter(|entry| !entry.is_undefined(LE)).filter_map(|entry| {
            Some(Symbol {
                name: String::from_utf8_lossy(entry.name(LE, names).ok()?).into_owned(),
                address: entry.st_value(LE),
                size: entry.st_size(LE),
                kind: SymbolKind::from_elf(entry.st_type()),
            })
        });
        Some(Self { base, size, symbols: Symbols::new(symbols.collect()) })
    }
}

fn table<T: Pod>(address: u64, count: u64, read: Reader) -> Option<Vec<T>> {
    let size = count.checked_mul(size_of::<T>() as u64).filter(|&size| size <= LARGEST_TABLE)?;
    let mut bytes = vec![0; size as usize];
    read(address, &mut bytes).then_some(())?;
    pod::slice_from_all_bytes(&bytes).ok().map(<[T]>::to_vec)
}
