//! The host's memory under a capture: reading it while the program runs, and mapping it again at the same addresses.
#![allow(unsafe_code, reason = "it maps host pages at given addresses and lends them to the guest")]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use wavetank_machine::{Mapping, Memory};

use crate::format::PAGE;

/// Reads through /proc, since the C library may have unmapped pages that the GPU still lists. Those read as zeros.
pub(super) struct HostReader(File);

impl HostReader {
    pub fn open() -> io::Result<Self> {
        File::open("/proc/self/mem").map(Self)
    }

    pub fn read(&self, mut address: u64, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let done = self.0.read_at(bytes, address).ok().filter(|&done| done != 0).unwrap_or_else(|| {
                let hole = bytes.len().min((PAGE - address % PAGE) as usize);
                bytes[..hole].fill(0);
                hole
            });
            (address, bytes) = (address.wrapping_add(done as u64), &mut bytes[done..]);
        }
    }
}

/// An address among the program's own constants.
pub(super) fn executable_address() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(libc::AT_PHDR) }
}

/// Zero-filled pages at a chosen address, which a GPU can reach until they are dropped.
pub(super) struct FixedPages {
    range: Range<u64>,
    memory: Arc<Memory>,
}

impl FixedPages {
    /// Fails with [`io::ErrorKind::AlreadyExists`] if this process uses any of the addresses.
    pub fn new(range: Range<u64>, memory: &Arc<Memory>) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        let size = (range.end - range.start) as usize;
        // SAFETY: with that flag, nothing that is already mapped is disturbed.
        let start = unsafe { libc::mmap(range.start as _, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let pages = Self { range: start as u64..start as u64 + size as u64, memory: memory.clone() };
        // Linux before 4.17 takes the address as a hint.
        if pages.range == range { Ok(pages) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    }

    /// Lets the GPU reach a part of the pages.
    pub fn lend(&self, mapping: Mapping) {
        assert!(self.range.start <= mapping.range.start && mapping.range.end <= self.range.end);
        // SAFETY: the range is readable and writable, and `drop` unmaps it before it is freed.
        unsafe { self.memory.map(mapping) };
    }
}

impl Drop for FixedPages {
    fn drop(&mut self) {
        self.memory.unmap(self.range.clone());
        // SAFETY: this is the whole mapping, and nothing refers to it any more.
        unsafe { libc::munmap(self.range.start as _, (self.range.end - self.range.start) as usize) };
    }
}
