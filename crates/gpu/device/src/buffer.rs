//! Guest memory that the device allocates itself.
#![allow(unsafe_code, reason = "it maps host pages and lends them to the guest")]

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use wavetank_machine::{Intent, Mapping, Memory};

use crate::{Checking, Device, DeviceError, Recorder};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Unmapped space on each side, so that a stray access faults and doesn't land in a neighbour.
const BUFFER_GUARD: usize = 64 << 20;
/// Mapped space on each side of a checked buffer, so that an overrun is a finding and the kernel goes on.
const SLACK: usize = 16 << 20;
const SCRATCH_GUARD: usize = 1 << 20;

/// Zero-filled memory that kernels can reach, in whole pages, until it is dropped.
pub struct Buffer {
    memory: Arc<Memory>,
    pages: Pages,
    size: usize,
    label: String,
    /// The checker, if it knows this buffer. There is then [`SLACK`] around it.
    checking: Option<Arc<Checking>>,
    recorder: Option<Arc<Recorder>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Data,
    Scratch,
}

impl Buffer {
    /// Allocates `size` bytes. Fault messages call them `label`.
    pub fn new(device: &Device, size: u64, label: &str) -> Result<Self, DeviceError> {
        let mut buffer = Self::on_device(device, size, label, device.checking().cloned())?;
        // SAFETY: the pages are fresh, `drop` takes them back, and the slices are made after a fetch.
        unsafe { buffer.memory.entrust(buffer.mapped()) };
        buffer.recorder = device.recorder().cloned();
        if let Some(recorder) = &buffer.recorder {
            recorder.allocated(buffer.address()..buffer.address() + size, label);
        }
        Ok(buffer)
    }

    /// For what a runtime would allocate, which is not checked.
    pub(crate) fn internal(device: &Device, size: u64, label: &str) -> Result<Self, DeviceError> {
        let buffer = Self::on_device(device, size, label, None)?;
        if let Some(checking) = device.checking() {
            checking.heap.reused(&buffer.mapped());
        }
        Ok(buffer)
    }

    fn on_device(
        device: &Device,
        size: u64,
        label: &str,
        checking: Option<Arc<Checking>>,
    ) -> Result<Self, DeviceError> {
        let capacity = device.gpu().memory_mib;
        if size > capacity << 20 {
            return Err(DeviceError::TooLarge { size, capacity_mib: capacity });
        }
        Self::map(device.memory(), size, label, Use::Data, checking)
    }

    pub(crate) fn for_scratch(memory: &Arc<Memory>, size: u64) -> Result<Self, DeviceError> {
        Self::map(memory, size, "a wave's scratch (its stack)", Use::Scratch, None)
    }

    fn map(
        memory: &Arc<Memory>,
        size: u64,
        label: &str,
        purpose: Use,
        checking: Option<Arc<Checking>>,
    ) -> Result<Self, DeviceError> {
        let slack = if checking.is_some() { SLACK } else { 0 };
        let pages = Pages::new((size as usize).next_multiple_of(PAGE), slack, purpose)
            .map_err(|cause| DeviceError::OutOfMemory { size, cause })?;
        let buffer =
            Self { memory: memory.clone(), pages, size: size as usize, label: label.into(), checking, recorder: None };
        buffer.give_to_guest();
        if let Some(checking) = &buffer.checking {
            checking.heap.allocate(buffer.mapped(), buffer.address()..buffer.address() + size, label, true);
        }
        Ok(buffer)
    }

    /// The guest address of the first byte.
    pub fn address(&self) -> u64 {
        self.pages.start as u64
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// A copy of the contents.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        self.memory.pin().read(self.address(), &mut bytes).expect("a buffer stays mapped");
        bytes
    }

    /// The contents, which kernels can't reach meanwhile. The caller must hold no pin.
    pub fn bytes_mut(&mut self) -> Contents<'_> {
        self.memory.unmap_owned(self.mapped());
        self.memory.fetch(self.mapped(), Intent::Update);
        Contents(self)
    }

    fn give_to_guest(&self) {
        // SAFETY: the pages are readable and writable, no slice of them lives, and `drop` unmaps them first.
        unsafe { self.memory.map_owned(Mapping { range: self.mapped(), writable: true, label: self.label.clone() }) };
    }

    pub(crate) fn mapped(&self) -> std::ops::Range<u64> {
        let slack = if self.checking.is_some() { SLACK as u64 } else { 0 };
        self.address() - slack..self.address() + self.size.next_multiple_of(PAGE) as u64 + slack
    }
}

/// A buffer's bytes, taken out of guest memory until this is dropped.
pub struct Contents<'a>(&'a mut Buffer);

impl Deref for Contents<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the pages are initialised and cover `size` bytes, and nothing else can reach them.
        unsafe { std::slice::from_raw_parts(self.0.pages.start as *const u8, self.0.size) }
    }
}

impl DerefMut for Contents<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.0.pages.start as *mut u8, self.0.size) }
    }
}

impl Drop for Contents<'_> {
    fn drop(&mut self) {
        self.0.give_to_guest();
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.memory.unmap_owned(self.mapped());
        self.memory.take_back(self.mapped().start);
        if let Some(recorder) = &self.recorder {
            recorder.freed(&self.mapped());
        }
        if let Some(checking) = &self.checking {
            checking.heap.unmapped(&self.mapped());
        }
    }
}

/// An anonymous host mapping whose middle, from `start` less any slack, is accessible.
struct Pages {
    reservation: usize,
    reserved: usize,
    start: usize,
}

impl Pages {
    fn new(size: usize, slack: usize, purpose: Use) -> io::Result<Self> {
        // Most of a stack is never touched, so huge pages would only waste memory there.
        let is_huge = purpose == Use::Data && size >= HUGE_PAGE;
        let guard = slack + if purpose == Use::Data { BUFFER_GUARD } else { SCRATCH_GUARD };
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
            if libc::mprotect((start - slack) as _, size + 2 * slack, libc::PROT_READ | libc::PROT_WRITE) != 0 {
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
