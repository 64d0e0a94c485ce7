//! The code objects that OpenMP compilers put in a host file. GCC's are plain arrays that only relocations lead to, and
//! clang's wrapper differs by version, so they are found by their own headers.

use std::io::{BufRead, Seek, SeekFrom};
use std::ops::Range;

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use crate::bundle::Entries;
use crate::code_object::target_id;
use crate::image::Header;
use crate::{Error, Result};

/// Both compilers align them at least so.
const ALIGNMENT: u64 = 8;

/// Adds those that lie in a range of the file.
pub(crate) fn find(file: &mut (impl BufRead + Seek), range: Range<u64>, entries: &mut Entries) -> Result<()> {
    let mut at = file.seek(SeekFrom::Start(range.start.next_multiple_of(ALIGNMENT)))?;
    while at.saturating_add(size_of::<Header>() as u64) <= range.end {
        let mut words = [0u64; size_of::<Header>() / 8];
        let bytes = object::bytes_of_slice_mut(&mut words);
        file.read_exact(&mut bytes[..ALIGNMENT as usize])?;
        if !bytes.starts_with(&elf::ELFMAG) {
            at += ALIGNMENT;
            continue;
        }
        file.read_exact(&mut bytes[ALIGNMENT as usize..])?;
        let mut size = ALIGNMENT;
        if let Some(header) = Header::parse(&*bytes).ok().filter(|header| header.e_machine(LE) == elf::EM_AMDGPU) {
            // The linker puts the table of sections last.
            let table = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
            size = header.e_shoff(LE).saturating_add(table).max(size);
            if size > range.end - at {
                return Err(Error::corrupt("its GPU code reaches past its section"));
            }
            entries.add(&target_id(header), at, size);
        }
        at = file.seek(SeekFrom::Start((at + size).next_multiple_of(ALIGNMENT)))?;
    }
    Ok(())
}
