//! The calls of the HSA runtime that pass through the driver.
//!
//! None changes what the runtime does for the program. They make up for what a process can't do and hardware can:
//! notice a store to a doorbell, spin at no cost to the GPU, and give host memory a second address.
#![allow(unsafe_code, reason = "the runtime's arguments are raw pointers")]

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use wavetank_preload::{Arguments, Call};

use crate::entry::in_driver;
use crate::host::os;
use crate::process::Process;
use crate::queue::Condition;
use crate::say;

const SUCCESS: u32 = 0;
/// `amd_signal_t::kind` of an ordinary signal. Doorbells have negative kinds.
const USER_SIGNAL: i64 = 1;

thread_local! {
    static LOCKING: Cell<bool> = const { Cell::new(false) };
    /// When this thread began to call `sched_yield` in a loop, and when it last did.
    static YIELDS: Cell<Option<(Instant, Instant)>> = const { Cell::new(None) };
}

/// Whether this thread is inside `hsa_amd_memory_lock`, which the driver will account for as a whole.
pub(crate) fn is_locking() -> bool {
    LOCKING.get()
}

/// # Safety
/// `arguments` keep the contract of the runtime's function, which `original` calls with them.
pub(crate) unsafe fn call(
    process: &'static Process,
    call: Call,
    arguments: &Arguments,
    original: impl FnOnce() -> usize,
) -> usize {
    let [first, second, third, fourth, ..] = *arguments;
    // SAFETY: a signal's handle is the address of an `amd_signal_t`, which starts with its kind and value.
    let signal = || unsafe { (first as *const [AtomicI64; 2]).as_ref() };
    match call {
        Call::ListAgents => {
            warn_of_unknown_gpu(process);
            original()
        }
        Call::SignalWait => match (signal(), Condition::of_hsa(second as u32)) {
            (Some([kind, value]), Some(condition)) if kind.load(Ordering::Relaxed) == USER_SIGNAL => {
                let mut seen = 0;
                in_driver(|| process.queues.nudge());
                // The timeout counts ticks of the system clock, which are nanoseconds.
                process.progress.wait_until(Duration::from_nanos(fourth as u64), || {
                    seen = value.load(Ordering::Acquire);
                    condition.holds(seen, third as i64)
                });
                seen as usize
            }
            _ => original(),
        },
        Call::SignalChange => {
            // Read first: whoever waits for the change may destroy the signal.
            let is_doorbell = signal().is_some_and(|[kind, _]| kind.load(Ordering::Relaxed) < 0);
            let result = original();
            in_driver(|| process.queues.nudge());
            if !is_doorbell {
                process.progress.announce();
            }
            result
        }
        Call::MemoryLock | Call::MemoryLockToPool => {
            LOCKING.set(true);
            let status = original();
            LOCKING.set(false);
            if status as u32 == SUCCESS {
                in_driver(|| process.space.lock(first as u64, second as u64));
                let device_pointer = arguments[if matches!(call, Call::MemoryLock) { 4 } else { 6 }];
                // SAFETY: the runtime has just written its own answer there.
                unsafe { *(device_pointer as *mut usize) = first };
            }
            status
        }
        Call::MemoryUnlock => {
            let status = original();
            if status as u32 == SUCCESS {
                in_driver(|| process.space.unlock(first as u64));
            }
            status
        }
        // Before ROCm 5.4, host memory gets a second address for the GPU. Here the GPU uses the first.
        Call::ThunkMap => {
            let status = original();
            // SAFETY: the third argument is null, or where the thunk has written that address or zero.
            if let (SUCCESS, Some(alternate @ 1..)) = (status as u32, unsafe { (third as *mut usize).as_mut() }) {
                *alternate = first;
            }
            status
        }
    }
}

/// A runtime silently leaves out a GPU that is newer than itself.
fn warn_of_unknown_gpu(process: &Process) {
    let is_hidden = std::env::var_os("ROCR_VISIBLE_DEVICES").is_some();
    if process.is_in_use() && !is_hidden && !process.has_agent.swap(true, Ordering::Relaxed) {
        say(format_args!(
            "warning: this program's HSA runtime doesn't know {}, so it sees no GPU\n\
             help: use a newer ROCm, or an older GPU such as `--gpu gfx90a`",
            process.session.gpu.target
        ));
    }
}

/// HIP and RCCL also wait for the GPU in loops of `sched_yield`. Once such a loop has gone on for a while, sleep.
pub(crate) fn yielding(process: &'static Process) {
    const LOOP_GAP: Duration = Duration::from_micros(50);
    const LONGEST_NAP: Duration = Duration::from_millis(1);
    let now = Instant::now();
    let began = YIELDS.get().filter(|(_, last)| now - *last < LOOP_GAP).map_or(now, |(began, _)| began);
    if now - began > LOOP_GAP {
        let epoch = process.progress.epoch();
        process.queues.nudge();
        if process.queues.are_busy() {
            process.progress.sleep(epoch, ((now - began) / 4).min(LONGEST_NAP));
        }
    }
    // This may take a whole time slice, which must not count as a gap in the loop.
    os::yield_now();
    YIELDS.set(Some((began, Instant::now())));
}
