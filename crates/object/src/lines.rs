//! Source lines from DWARF.

use std::fmt;
use std::ops::Range;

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

/// A stretch of code that comes from one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// Its offsets in the loaded image.
    pub range: Range<u64>,
    /// Its line, then those of the calls that it was inlined through.
    pub lines: Vec<SourceLine>,
}

type Context<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

fn with_context<T>(image: &Image, work: impl FnOnce(&Context) -> Option<T>) -> Option<T> {
    let load = |id: SectionId| match image.sections.section_by_name(LE, id.name().as_bytes()) {
        Some((index, _)) => image.debug_section(index),
        None => Ok(Vec::new()),
    };
    let sections = DwarfSections::load(load).ok()?;
    let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    work(&Context::from_dwarf(dwarf).ok()?)
}

/// The line of an address and of the calls inlined around it, innermost first.
pub(crate) fn find(image: &Image, address: u64) -> Option<Vec<SourceLine>> {
    with_context(image, |context| frames_at(context, address))
}

/// As [`find`], for each address.
pub(crate) fn find_each(image: &Image, addresses: &[u64]) -> Option<Vec<Vec<SourceLine>>> {
    with_context(image, |context| {
        Some(addresses.iter().map(|&at| frames_at(context, at).unwrap_or_default()).collect())
    })
}

/// The rows that have a line, in address order.
pub(crate) fn table(image: &Image) -> Option<Vec<LineRow>> {
    with_context(image, |context| {
        let row = |(start, size, _): (u64, u64, _)| {
            let lines = frames_at(context, start).filter(|lines| !lines.is_empty())?;
            Some(LineRow { range: start..start.checked_add(size)?, lines })
        };
        let mut rows: Vec<LineRow> = context.find_location_range(0, image.size).ok()?.filter_map(row).collect();
        rows.sort_by_key(|row| row.range.start);
        Some(rows)
    })
}

fn frames_at(context: &Context, address: u64) -> Option<Vec<SourceLine>> {
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let mut lines = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        if let Some(addr2line::Location { file: Some(file), line: Some(line), column }) = frame.location {
            lines.push(SourceLine { file: file.to_owned(), line, column: column.filter(|&column| column != 0) });
        }
    }
    Some(lines)
}
