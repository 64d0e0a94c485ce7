//! What a debugger and its target share. Either may be stopped at any instruction, so it has no locks.

use std::fs::{self, File};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rustix::thread::futex;
use wavetank_device::Gpu;
use wavetank_isa::Family;

use crate::abi::layout;
use crate::errno::{Errno, Result};
use crate::host::os;
use crate::host::pages::{self, Shared};
use crate::node::MOST_GPUS;

pub const WATCHES: usize = 4;
/// Those of `kfd_dbg_device_info_entry`.
pub const DEVICE_WORDS: usize = 16;

/// Masks of `kfd_dbg_trap_exception_code`.
pub mod exception {
    pub const WAVE_TRAP: u64 = 1 << 1;
    pub const ILLEGAL_INSTRUCTION: u64 = 1 << 3;
    pub const MEMORY_VIOLATION: u64 = 1 << 4;
    pub const QUEUE_NEW: u64 = 1 << 30;
    pub const RUNTIME: u64 = 1 << 47;
}

/// `HSA_CAP_*`: watches and their number, debugging, trap overrides, launch modes, and precise memory operations.
/// No debugger knows gfx1250's save area yet.
pub fn capability(gpu: &Gpu) -> u64 {
    if gpu.target.family() == Family::Gfx1250 { 0 } else { 0x80 | u64::from(WATCHES.ilog2()) << 8 | 0xf << 15 }
}

/// `HSA_DBG_*`: watches mask bits 0 to 29 of an address, and waves always know their dispatch.
pub const fn properties() -> u64 {
    29 << 4 | 0x400
}

/// A count that can be waited on from both processes.
#[repr(transparent)]
pub struct Bell(AtomicU32);

impl Bell {
    pub fn count(&self) -> u32 {
        self.0.load(SeqCst)
    }

    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Returns once the count is another, and at the latest after a time below a second.
    pub fn wait(&self, count: u32, longest: Duration) {
        let time = futex::Timespec { tv_sec: 0, tv_nsec: longest.subsec_nanos().into() };
        _ = futex::wait(&self.0, futex::Flags::empty(), count, Some(&time));
    }

    pub fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        loop {
            let count = self.count();
            if holds() {
                return;
            }
            self.wait(count, Duration::from_millis(100));
        }
    }
}

#[repr(C)]
pub struct Board {
    /// The debugger's process, or 0.
    pub debugger: AtomicU32,
    /// It rings when the debugger has an event, and when anything else has changed.
    pub raised: Bell,
    pub changed: Bell,
    pub launch_mode: AtomicU32,
    pub trap_mask: AtomicU32,
    pub flags: AtomicU32,
    /// The exceptions that the debugger wants, and those of the process itself.
    pub reported: AtomicU64,
    pub exceptions: AtomicU64,
    /// `kfd_runtime_info`, and whether the runtime waits for the debugger to have seen it.
    pub runtime: [AtomicU64; 2],
    pub runtime_waits: AtomicU64,
    /// Zeros until the target's runtime starts, since a debugger that attaches may have other GPUs.
    pub devices: [[AtomicU64; DEVICE_WORDS]; MOST_GPUS],
    pub watches: [[Watch; WATCHES]; MOST_GPUS],
    pub queues: [Slot; layout::DOORBELLS as usize],
}

// SAFETY: it has only atomics.
#[allow(unsafe_code, reason = "a promise about its layout")]
unsafe impl Shared for Board {}

#[repr(C)]
pub struct Watch {
    pub start: AtomicU64,
    /// Zero if it is free.
    pub size: AtomicU64,
    /// A `kfd_dbg_trap_address_watch_mode`.
    pub mode: AtomicU64,
}

/// One queue.
#[repr(C)]
pub struct Slot {
    pub state: AtomicU64,
    pub exceptions: AtomicU64,
    /// Those that the debugger has passed on to the runtime.
    pub sent: AtomicU64,
    /// The rest of its `kfd_queue_snapshot_entry`.
    pub entry: [AtomicU64; 7],
}

impl Slot {
    pub const EXISTS: u64 = 1;
    /// It runs a dispatch.
    pub const BUSY: u64 = 2;
    pub const SUSPENDED: u64 = 4;
    /// Its waves are in its save area, from which they will be read again.
    pub const SAVED: u64 = 8;
    /// The debugger may know some of its dispatch's waves.
    pub const SHOWN: u64 = 16;

    pub fn is(&self, flag: u64) -> bool {
        self.state.load(SeqCst) & flag != 0
    }

    /// Changes its state, if it has just those of the flags in `mask` that are in `wanted`.
    pub fn change_if(&self, mask: u64, wanted: u64, change: impl Fn(u64) -> u64) -> bool {
        self.state.fetch_update(SeqCst, SeqCst, |state| (state & mask == wanted).then(|| change(state))).is_ok()
    }

    fn half(&self, index: usize) -> u32 {
        (self.entry[index / 2].load(SeqCst) >> (index % 2 * 32)) as u32
    }

    pub fn read_pointer(&self) -> u64 {
        self.entry[2].load(SeqCst)
    }

    pub fn save_area(&self) -> u64 {
        self.entry[3].load(SeqCst)
    }

    pub fn gpu_id(&self) -> u32 {
        self.half(9)
    }

    pub fn ring_size(&self) -> u32 {
        self.half(10)
    }

    /// Those of one die's save area, and of the control stack within it. The latter takes the place of a reserved field.
    pub fn save_area_sizes(&self) -> (u32, u32) {
        (self.half(12), self.half(13))
    }
}

impl Board {
    fn name(target: u32) -> String {
        format!("wavetank debug {target}")
    }

    fn map(file: File) -> Result<(File, &'static Self)> {
        if file.metadata()?.len() != size_of::<Self>() as u64 {
            return Err(Errno(libc::EPROTO));
        }
        pages::shared(&file).map(|board| (file, board)).map_err(Into::into)
    }

    /// Makes one for a process, which can be found for as long as the file is open.
    pub fn new(target: u32) -> Result<(File, &'static Self)> {
        let file = os::memory_file(&Self::name(target))?;
        file.set_len(size_of::<Self>() as u64)?;
        Self::map(file)
    }

    /// The one for `target` that another process has open, or `target` itself.
    pub fn find(holder: u32, target: u32) -> Option<(File, &'static Self)> {
        let link = format!("/memfd:{} (deleted)", Self::name(target));
        let mut files = fs::read_dir(format!("/proc/{holder}/fd")).ok()?.flatten().map(|entry| entry.path());
        let path = files.find(|path| fs::read_link(path).is_ok_and(|it| it.as_os_str() == link.as_str()))?;
        Self::map(File::options().read(true).write(true).open(path).ok()?).ok()
    }

    /// A debugger that has died can't say so.
    pub fn has_debugger(&self) -> bool {
        matches!(self.debugger.load(SeqCst), process @ 1.. if os::is_alive(process))
    }

    /// Adds to the exceptions of the process or of a queue.
    pub fn raise(&self, exceptions: &AtomicU64, new: u64) {
        exceptions.fetch_or(new, SeqCst);
        if self.reported.load(SeqCst) & new != 0 {
            self.raised.ring();
        }
    }
}
