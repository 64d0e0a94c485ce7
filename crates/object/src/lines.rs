//! Source lines from DWARF.

use std::fmt;

use addr2line::gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::LittleEndian as LE;

use crate::image::Image;

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file's path when it was compiled.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, if the compiler recorded it.
    pub column: Option<u32>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

/// The line of an address and of the calls inlined around it, innermost first.
pub(crate) fn find(image: &Image, address: u64) -> Option<Vec<SourceLine>> {
    let load = |id: SectionId| match image.sections.section_by_name(LE, id.name().as_bytes()) {
        Some((index, _)) => image.debug_section(index),
        None => Ok(Vec::new()),
    };
    let sections = DwarfSections::load(load).ok()?;
    let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let mut lines = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        if let Some(addr2line::Location { file: Some(file), line: Some(line), column }) = frame.location {
            lines.push(SourceLine { file: file.to_owned(), line, column: column.filter(|&column| column != 0) });
        }
    }
    Some(lines)
}
