//! Memory that other processes can map: a memory file that plays the part of a dma-buf.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use crate::host::os::{self, FileId};
use crate::{Errno, Result};

/// The file's name carries what an importer must learn: `wavetank buffer GPU_ID FLAGS`.
const NAME: &str = "wavetank buffer";

pub(crate) struct SharedFile {
    pub file: File,
    pub id: FileId,
    pub size: u64,
    /// The GPU and flags of the allocation.
    pub gpu_id: u32,
    pub flags: u32,
}

impl SharedFile {
    pub fn new(size: u64, gpu_id: u32, flags: u32) -> Result<Self> {
        let file = os::memory_file(&format!("{NAME} {gpu_id} {flags}"))?;
        file.set_len(size)?;
        Self::adopt(file)
    }

    /// Takes a file that [`Self::new`] made in any process.
    pub fn adopt(file: File) -> Result<Self> {
        let (gpu_id, flags) = description("self", file.as_raw_fd() as u32)?;
        let id = os::file_id(file.as_raw_fd()).ok_or(Errno::INVALID)?;
        Ok(Self { id, size: file.metadata()?.len(), file, gpu_id, flags })
    }

    /// Opens one that another process holds.
    pub fn open(process: u32, fd: u32) -> Result<Self> {
        // Look first: a stale handle may name any kind of file by now.
        description(&process.to_string(), fd)?;
        Self::adopt(File::options().read(true).write(true).open(format!("/proc/{process}/fd/{fd}"))?)
    }
}

fn description(process: &str, fd: u32) -> Result<(u32, u32)> {
    let link = fs::read_link(format!("/proc/{process}/fd/{fd}"))?;
    let words = link.to_str().and_then(|link| link.strip_prefix("/memfd:")?.strip_prefix(NAME));
    let mut numbers = words.unwrap_or_default().split_whitespace().map_while(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).ok_or(Errno::INVALID)
}
