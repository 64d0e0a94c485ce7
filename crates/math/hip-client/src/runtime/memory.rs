//! Device memory and copies.

use std::ffi::c_int;

use super::stream::outside_capture;
use super::{Stream, call};
use crate::Result;

/// A `hipMemcpyKind`. HIP 7 refuses a copy whose device side is memory that it doesn't know.
#[derive(Clone, Copy)]
pub enum Direction {
    /// From the host.
    ToDevice = 1,
    /// From the device.
    ToHost = 2,
    /// Whatever HIP tells from the addresses.
    Any = 4,
}

/// An allocation of device memory. Dropping it waits for the device, as `hipFree` does.
#[derive(Debug)]
pub struct Buffer {
    address: u64,
    size: usize,
}

impl Buffer {
    /// Allocates `size` bytes on the current device. They hold nothing in particular. An empty buffer is at address 0.
    pub fn new(size: usize) -> Result<Self> {
        let mut address = 0;
        if size > 0 {
            // SAFETY: the pointer is to a local.
            outside_capture(|| unsafe { call!(hipMalloc(&mut address, size)) })?;
        }
        Ok(Self { address, size })
    }

    /// The device address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.size > 0 {
            // SAFETY: this value owns the allocation.
            let _ = outside_capture(|| unsafe { call!(hipFree(self.address)) });
        }
    }
}

/// Whether `address` lies in memory that HIP allocated.
pub fn is_device_address(address: u64) -> bool {
    let (mut base, mut size) = (0, 0);
    // SAFETY: HIP only looks the address up, and the pointers are to locals. A miss is no error of the program's, so
    // it is taken back.
    unsafe {
        call!(hipMemGetAddressRange(&mut base, &mut size, address))
            .inspect_err(|_| drop(call!(hipGetLastError())))
            .is_ok()
    }
}

impl Stream {
    /// Copies device memory to `bytes` after the work queued so far, and waits for that.
    pub fn read(self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.copy(bytes.as_mut_ptr() as u64, from, bytes.len(), Direction::Any)?;
        self.synchronize()
    }

    /// Copies `bytes` to device memory after the work queued so far, and waits for that.
    pub fn write(self, to: u64, bytes: &[u8]) -> Result<()> {
        self.copy(to, bytes.as_ptr() as u64, bytes.len(), Direction::Any)?;
        self.synchronize()
    }

    /// Queues a copy of `size` bytes.
    pub fn copy(self, to: u64, from: u64, size: usize, direction: Direction) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the stream is alive, and the addresses are HIP's to interpret.
        unsafe { call!(hipMemcpyAsync(to, from, size, direction as c_int, self)) }
    }

    /// Queues a copy of `rows` rows of `width` bytes. Each side is an address and the bytes from one row to the next.
    pub fn copy_rows(
        self,
        to: (u64, usize),
        from: (u64, usize),
        width: usize,
        rows: usize,
        direction: Direction,
    ) -> Result<()> {
        if width == 0 || rows == 0 {
            return Ok(());
        }
        // SAFETY: as in `copy`.
        unsafe { call!(hipMemcpy2DAsync(to.0, to.1, from.0, from.1, width, rows, direction as c_int, self)) }
    }

    /// Queues the setting of `size` bytes to `value`.
    pub fn fill(self, to: u64, value: u8, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: as in `copy`.
        unsafe { call!(hipMemsetAsync(to, value.into(), size, self)) }
    }
}
