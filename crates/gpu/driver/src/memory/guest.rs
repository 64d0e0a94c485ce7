//! Memory as one GPU sees it. Every address that comes from a packet goes through here, and is checked.
#![allow(unsafe_code, reason = "mapping host memory for a GPU, and copying within it")]

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use wavetank_device::Device;
use wavetank_device::tool::Notice;
use wavetank_machine::{Intent, Mapping, Pinned};

use crate::host::client::Plain;

/// Long copies let go of the mappings this often, so that other threads can allocate.
const CHUNK: u64 = 32 << 20;

/// An access that the GPU may not make.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BadAddress {
    pub address: u64,
    pub write: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Guest<'a>(pub &'a Device);

impl Guest<'_> {
    pub(super) fn map(self, range: Range<u64>, writable: bool, label: &'static str) {
        self.0.toolbox().allocations().mapped(&range);
        // SAFETY: the range is a buffer that the driver has backed, or host memory that the client has asked the GPU
        // to use. Either way the client keeps it mapped until it says otherwise, and Rust holds no reference to it.
        unsafe { self.0.memory().map(Mapping { range, writable, label: label.into() }) };
    }

    pub(super) fn unmap(self, range: Range<u64>) {
        self.0.memory().unmap(range.clone());
        self.0.invalidate_code(range);
    }

    /// Lets the engine keep a new buffer of device memory elsewhere.
    pub(super) fn entrust(self, range: Range<u64>) {
        // SAFETY: the driver has just backed the range, takes it back before it is freed, and reaches it only from here.
        unsafe { self.0.memory().entrust(range) };
    }

    /// Runs `work` while none of these GPUs touches memory.
    pub(super) fn paused<T>(devices: &[Device], work: impl FnOnce() -> T) -> T {
        match devices {
            [] => work(),
            [first, others @ ..] => first.memory().paused(|| Self::paused(others, work)),
        }
    }

    /// The instruction cache has been invalidated.
    pub fn code_may_have_changed(self) {
        self.0.invalidate_code(0..u64::MAX);
    }

    pub fn read<T: Plain>(self, address: u64) -> Result<T, BadAddress> {
        let mut value = T::new_zeroed();
        self.0.memory().pin().read(address, value.as_mut_bytes()).map_err(|_| BadAddress { address, write: false })?;
        fence(Ordering::Acquire);
        Ok(value)
    }

    pub fn write<T: Plain>(self, address: u64, value: T) -> Result<(), BadAddress> {
        fence(Ordering::Release);
        self.0.memory().pin().write(address, value.as_bytes()).map_err(|_| BadAddress { address, write: true })
    }

    /// Changes 4 or 8 bytes atomically, and returns what they were.
    pub fn update(self, address: u64, bytes: usize, change: impl Fn(u64) -> u64) -> Result<u64, BadAddress> {
        self.0.memory().pin().update(address, bytes, change).map_err(|_| BadAddress { address, write: true })
    }

    pub fn copy(self, to: u64, from: u64, bytes: u64) -> Result<(), BadAddress> {
        for done in (0..bytes).step_by(CHUNK as usize) {
            let (to, from, length) = (to.wrapping_add(done), from.wrapping_add(done), CHUNK.min(bytes - done));
            let pinned = self.0.memory().pin();
            check(&pinned, from, length, false)?;
            check(&pinned, to, length, true)?;
            self.0.memory().fetch(from..from + length, Intent::Read);
            self.0.memory().fetch(to..to + length, Intent::Overwrite);
            // SAFETY: both ranges are mapped, and stay so while the pin lasts.
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, length as usize) };
        }
        self.0.toolbox().announce(Notice::Copied { from, to, bytes });
        Ok(())
    }

    /// Gives each of two ranges the other's bytes. Tools then take both for defined.
    pub fn exchange(self, first: u64, second: u64, bytes: u64) -> Result<(), BadAddress> {
        let mut blocks = [[0; 4096]; 2];
        for done in (0..bytes).step_by(blocks[0].len()) {
            let (places, length) = ([first, second].map(|it| it.wrapping_add(done)), 4096.min(bytes - done));
            let pinned = self.0.memory().pin();
            for (address, block) in places.into_iter().zip(&mut blocks) {
                check(&pinned, address, length, true)?;
                pinned.read(address, &mut block[..length as usize]).expect("it has been checked");
            }
            for (address, block) in places.into_iter().rev().zip(&blocks) {
                pinned.write(address, &block[..length as usize]).expect("it has been checked");
            }
        }
        self.define(first, bytes);
        self.define(second, bytes);
        Ok(())
    }

    /// Tells the tools of bytes that a packet has filled or written.
    pub fn define(self, start: u64, bytes: u64) {
        self.0.toolbox().announce(Notice::Written(start..start.saturating_add(bytes)));
    }

    pub fn fill(self, to: u64, pattern: [u8; 4], bytes: u64) -> Result<(), BadAddress> {
        let block = [pattern; 1024];
        let block = block.as_flattened();
        (0..bytes).step_by(block.len()).try_for_each(|done| {
            let (address, length) = (to.wrapping_add(done), block.len().min((bytes - done) as usize));
            self.0.memory().pin().write(address, &block[..length]).map_err(|_| BadAddress { address, write: true })
        })
    }
}

/// Finds the first byte of a range that the GPU may not access.
fn check(pinned: &Pinned, start: u64, length: u64, write: bool) -> Result<(), BadAddress> {
    let mut address = start;
    while address - start < length {
        let mapping = pinned.reach(address).filter(|mapping| mapping.writable || !write);
        address = mapping.ok_or(BadAddress { address, write })?.range.end;
    }
    Ok(())
}
