//! The stored form of a list of byte strings: versioned, and checked when it is read.
//!
//! | Bytes | Content, little-endian |
//! |---|---|
//! | 8 | The format's magic |
//! | 4 | The format's version |
//! | 8 + n, for each field | Its length n, then its bytes |
//! | 8 | XXH64, with seed 0, of all that comes before |

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use twox_hash::XxHash64;

/// A kind of file that holds one record.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The first bytes of the file.
    pub magic: [u8; 8],
    /// Raised whenever the meaning of the fields changes.
    pub version: u32,
}

/// Why some bytes are not a record of the expected [`Format`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// They don't start with the magic.
    #[error("it is another kind of file")]
    OtherFormat,
    /// They were written with this other version of the format.
    #[error("it has format version {0}, which this build cannot read")]
    OtherVersion(u32),
    /// They were cut short or changed.
    #[error("it is damaged or cut short")]
    Damaged,
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

impl Format {
    /// The record that holds `fields`.
    pub fn encode(&self, fields: &[&[u8]]) -> Vec<u8> {
        let mut bytes = [&self.magic[..], &self.version.to_le_bytes()].concat();
        for field in fields {
            bytes.extend((field.len() as u64).to_le_bytes());
            bytes.extend_from_slice(field);
        }
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes
    }

    /// The bytes of a file; or only its first few, if they show that it isn't of this format.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(self.magic.len() as u64).read_to_end(&mut bytes)?;
        if bytes == self.magic {
            (&file).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// The fields of a record.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Vec<&'a [u8]>, Unreadable> {
        let rest = bytes.strip_prefix(&self.magic).ok_or(Unreadable::OtherFormat)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Unreadable::Damaged)?;
        let version = u32::from_le_bytes(*version);
        if version != self.version {
            return Err(Unreadable::OtherVersion(version));
        }
        let (mut rest, stored) = rest.split_last_chunk().ok_or(Unreadable::Damaged)?;
        if u64::from_le_bytes(*stored) != checksum(&bytes[..bytes.len() - stored.len()]) {
            return Err(Unreadable::Damaged);
        }
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let (length, after) = rest.split_first_chunk().ok_or(Unreadable::Damaged)?;
            let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| Unreadable::Damaged)?;
            let (field, after) = after.split_at_checked(length).ok_or(Unreadable::Damaged)?;
            fields.push(field);
            rest = after;
        }
        Ok(fields)
    }
}
