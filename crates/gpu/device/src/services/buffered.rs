//! The buffer of OpenCL's `printf`, and of HIP's with `-mprintf-kind=buffered`.
//!
//! Its first two words are the bytes in use and the bytes available. Each call adds a record, which names its format in
//! the code object's metadata (`AMDGPUUsage`, `amdhsa.printf`).

use std::collections::HashMap;

use anyhow::{Context, Result};
use wavetank_machine::Pinned;
use wavetank_object::CodeObject;

use super::{Printed, hip_format, opencl_format};
use crate::Stream;

/// As ROCm's. Once it is full, `printf` returns -1 and prints nothing.
pub(super) const SIZE: u64 = 4 << 20;
const HEADER_BYTES: u64 = 8;

/// The formats of a code object.
#[derive(Default)]
pub(super) struct Formats {
    /// With the size of each argument.
    opencl_by_id: HashMap<u32, (Vec<usize>, Vec<u8>)>,
    hip_by_hash: HashMap<u64, Vec<u8>>,
}

impl Formats {
    /// An entry that makes no sense is left out, so only a kernel that uses it fails.
    pub fn of(object: &CodeObject) -> Self {
        let mut formats = Self::default();
        for entry in object.printf_formats() {
            formats.add(entry);
        }
        formats
    }

    /// OpenCL's are `ID:COUNT:SIZE:...:FORMAT`, and HIP's `0:0:HASH,FORMAT`.
    fn add(&mut self, mut entry: &[u8]) -> Option<()> {
        let mut number = |end: u8, radix| {
            let (digits, rest) = entry.split_at(entry.iter().position(|&byte| byte == end)?);
            entry = &rest[1..];
            u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
        };
        let (id, count) = (number(b':', 10)?, number(b':', 10)?);
        if id == 0 {
            self.hip_by_hash.insert(number(b',', 16)?, entry.into());
        } else {
            let sizes = (0..count).map(|_| Some(number(b':', 10)? as usize)).collect::<Option<_>>()?;
            self.opencl_by_id.insert(id.try_into().ok()?, (sizes, opencl_format::unescape(entry)));
        }
        Some(())
    }

    /// Prints the first record, and gives those after it.
    fn print<'a>(&self, records: &'a [u8], printed: &mut Vec<Printed>) -> Option<&'a [u8]> {
        const TO_STDERR: u32 = 1;
        const HAS_HASH: u32 = 2;
        let (first, mut rest) = records.split_first_chunk()?;
        let first = u32::from_le_bytes(*first);
        if self.hip_by_hash.is_empty() {
            let (sizes, format) = self.opencl_by_id.get(&first)?;
            let arguments: Vec<_> = sizes.iter().map(|&size| rest.split_off(..size)).collect::<Option<_>>()?;
            printed.push((Stream::Output, opencl_format::render(format, &arguments)));
        } else {
            let record = rest.split_off(..(first as usize >> 2).checked_sub(4)?)?;
            let text = if first & HAS_HASH == 0 {
                hip_format::render_message(record)
            } else {
                let (hash, arguments) = record.split_first_chunk()?;
                hip_format::render(self.hip_by_hash.get(&u64::from_le_bytes(*hash))?, arguments)
            };
            printed.push((if first & TO_STDERR == 0 { Stream::Output } else { Stream::Error }, text));
        }
        Some(rest)
    }
}

pub(super) fn initialize(zeros: &mut [u8]) {
    zeros[4..8].copy_from_slice(&((SIZE - HEADER_BYTES) as u32).to_le_bytes());
}

pub(super) fn read(memory: &Pinned, buffer: u64, formats: &Formats, printed: &mut Vec<Printed>) -> Result<()> {
    let mut read_all = || {
        let (start, mut used) = (buffer.checked_add(HEADER_BYTES)?, [0; 4]);
        memory.read(buffer, &mut used).ok()?;
        let used = u32::from_le_bytes(used) as usize;
        memory.check(start, used, false).ok()?;
        let mut bytes = vec![0; used];
        memory.read(start, &mut bytes).ok()?;
        let mut records = bytes.as_slice();
        while !records.is_empty() {
            records = formats.print(records, printed)?;
        }
        Some(())
    };
    read_all().context("its buffer of printf holds what fits no format in its metadata")
}
