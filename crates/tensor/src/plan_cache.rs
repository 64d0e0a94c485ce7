//! The choices of kernel that a context remembers.
//!
//! The file is a [record](wavetank_disk_cache::record). Its first field is the capacity as a `u32`. Each entry follows, least
//! recently used first, as two fields: the key's text, and the candidate's id (`u64`), the number of candidates that
//! have been timed (`u32`) and the best time in milliseconds (`f32`). All are little-endian.

use std::collections::VecDeque;
use std::path::Path;

use wavetank_disk_cache::record::{Format, Unreadable};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Error, Result};

const FILE: Format = Format { magic: *b"WTPLANS\n", version: 1 };

/// The best candidate that is known for an operation. Its bytes are its stored form.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Choice {
    pub candidate: u64,
    /// How many of the first candidates have been timed.
    pub timed: u32,
    /// Infinite until one has been.
    pub milliseconds: f32,
}

impl Choice {
    pub fn untimed(candidate: u64) -> Self {
        Self { candidate, timed: 0, milliseconds: f32::INFINITY }
    }

    /// Takes in the time of the next candidate.
    pub fn after(self, candidate: u64, milliseconds: f32) -> Self {
        let best = if milliseconds < self.milliseconds { Self { candidate, milliseconds, ..self } } else { self };
        Self { timed: self.timed + 1, ..best }
    }
}

/// Choices by operation. When it is full, the one that was used longest ago goes.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanCache {
    capacity: u32,
    /// The least recently used comes first.
    entries: VecDeque<(String, Choice)>,
}

impl Default for PlanCache {
    fn default() -> Self {
        Self { capacity: 128, entries: VecDeque::new() }
    }
}

impl PlanCache {
    /// The most entries that it keeps.
    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    /// The operations that it knows, least recently used first.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.iter().map(|(key, _)| key.as_str())
    }

    /// Sets the capacity. With 0, nothing is remembered.
    pub fn resize(&mut self, capacity: u32) {
        self.capacity = capacity;
        self.entries.drain(..self.entries.len().saturating_sub(capacity as usize));
    }

    /// Saves the entries and the capacity.
    pub fn write(&self, path: &Path) -> Result<()> {
        let entries = self.entries.iter().flat_map(|(key, choice)| [key.as_bytes(), choice.as_bytes()]);
        write_file(path, FILE, &Vec::from_iter([self.capacity.as_bytes()].into_iter().chain(entries)))
    }

    /// A cache that was saved.
    pub fn read(path: &Path) -> Result<Self> {
        read_file(path, FILE, |fields| {
            let (capacity, entries) = fields.split_first()?;
            let (entries, []) = entries.as_chunks() else { return None };
            let entry = |[key, choice]: &[&[u8]; 2]| {
                Some((str::from_utf8(key).ok()?.into(), Choice::read_from_bytes(choice).ok()?))
            };
            let mut cache = Self { capacity: 0, entries: entries.iter().map(entry).collect::<Option<_>>()? };
            cache.resize(u32::read_from_bytes(capacity).ok()?);
            Some(cache)
        })
    }

    pub(crate) fn get(&mut self, key: &str) -> Option<Choice> {
        let entry = self.entries.remove(self.entries.iter().rposition(|entry| entry.0 == key)?)?;
        self.entries.push_back(entry);
        self.entries.back().map(|entry| entry.1)
    }

    /// Stores `choice`, unless one that rests on more timings is there.
    pub(crate) fn offer(&mut self, key: &str, choice: Choice) {
        match self.get(key).and(self.entries.back_mut()) {
            Some((_, known)) if known.timed > choice.timed => {}
            Some((_, known)) => *known = choice,
            None => self.entries.push_back((key.to_owned(), choice)),
        }
        self.resize(self.capacity);
    }
}

pub(crate) fn write_file(path: &Path, format: Format, fields: &[&[u8]]) -> Result<()> {
    wavetank_files::replace(path, &format.encode(fields))
        .map_err(|error| Error::File { path: path.into(), reason: format!("cannot write it: {}", error.kind()) })
}

/// What `parse` makes of the fields in a file.
pub(crate) fn read_file<T>(path: &Path, format: Format, parse: impl FnOnce(&[&[u8]]) -> Option<T>) -> Result<T> {
    let failure = |reason: String| Error::File { path: path.into(), reason };
    let bytes = format.read(path).map_err(|error| failure(format!("cannot read it: {}", error.kind())))?;
    let parsed = format.decode(&bytes).and_then(|fields| parse(&fields).ok_or(Unreadable::Damaged));
    parsed.map_err(|why| failure(format!("{why}; write it again with this library")))
}
