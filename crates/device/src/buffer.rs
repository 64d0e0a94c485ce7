//! Guest memory that the device allocates itself.
#![allow(unsafe_code, reason = "it maps host pages and lends them to the guest")]

use std::io;
use std::sync::Arc;

use wavetank_machine::{Mapping, Memory};

use crate::{Device, DeviceError};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Unmapped space on each side, so that a stray access faults and doesn't land in a neighbour.
const BUFFER_GUARD: usize = 64 << 20;
const SCRATCH_GUARD: usize = 1 << 20;

/// Zero-filled memory that kernels can reach, in whole pages, until it is dropped.
///
/// A slice of its bytes must not be held while a dispatch that uses it runs; [`Memory::pin`] is for that.
pub struct Buffer {
    memory: Arc<Memory>,
    pages: Pages,
    size: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Data,
    Scratch,
}

impl Buffer {
    /// Allocates `size` bytes. Fault messages call them `label`.
    pub fn new(device: &Device, size: u64, label: &str) -> Result<Self, DeviceError> {
        let capacity = device.gpu().memory_mib;
        if size > capacity << 20 {
            return Err(DeviceError::TooLarge { size, capacity_mib: capacity });
        }
        Self::map(device.memory(), size, label, Use::Data)
    }

    pub(crate) fn for_scratch(memory: &Arc<Memory>, size: u64) -> Result<Self, DeviceError> {
        Self::map(memory, size, "a wave's scratch (its stack)", Use::Scratch)
    }

    fn map(memory: &Arc<Memory>, size: u64, label: &str, purpose: Use) -> Result<Self, DeviceError> {
        let pages = Pages::new((size as usize).next_multiple_of(PAGE), purpose)
            .map_err(|cause| DeviceError::OutOfMemory { size, cause })?;
        let buffer = Self { memory: memory.clone(), pages, size: size as usize };
        // SAFETY: the pages are readable and writable, and `drop` unmaps them before they are freed.
        unsafe { memory.map(Mapping { range: buffer.range(), writable: true, label: label.into() }) };
        Ok(buffer)
    }

    /// The guest address of the first byte.
    pub fn address(&self) -> u64 {
        self.pages.start as u64
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are initialised and cover `size` bytes.
        unsafe { std::slice::from_raw_parts(self.pages.start as *const u8, self.size) }
    }

    /// The contents, to write.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and this borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.pages.start as *mut u8, self.size) }
    }

    fn range(&self) -> std::ops::Range<u64> {
        self.address()..self.address() + self.size.next_multiple_of(PAGE) as u64
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.memory.unmap(self.range());
    }
}

/// An anonymous host mapping whose middle, from `start`, is accessible.
struct Pages {
    reservation: usize,
    reserved: usize,
    start: usize,
}

impl Pages {
    fn new(size: usize, purpose: Use) -> io::Result<Self> {
        // Most of a stack is never touched, so huge pages would only waste memory there.
        let is_huge = purpose == Use::Data && size >= HUGE_PAGE;
        let guard = if purpose == Use::Data { BUFFER_GUARD } else { SCRATCH_GUARD };
        let reserved = size + 2 * guard + HUGE_PAGE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh mapping at an address of the kernel's choice disturbs nothing.
        let reservation = unsafe { libc::mmap(std::ptr::null_mut(), reserved, libc::PROT_NONE, flags, -1, 0) };
        if reservation == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = (reservation as usize + guard).next_multiple_of(if is_huge { HUGE_PAGE } else { PAGE });
        let pages = Self { reservation: reservation as usize, reserved, start };
        // SAFETY: the range lies within the reservation. The advice is only a hint, and may fail.
        unsafe {
            if libc::mprotect(start as _, size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(start as _, size, if is_huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
        }
        Ok(pages)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole reservation, and nothing refers to it any more.
        unsafe { libc::munmap(self.reservation as _, self.reserved) };
    }
}
