//! The host's clocks.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Nanoseconds on the host's raw monotonic clock, which guest code and the driver's time stamps both follow.
pub fn clock_nanoseconds() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC_RAW)
}

#[allow(unsafe_code, reason = "std gives no absolute clock, and no CPU time")]
fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A time limit that leaves out the time for which the process is stopped, as by SIGSTOP or at a debugger's prompt.
///
/// Whoever works or waits under it asks often. So a long gap between two questions, in which the process used no CPU,
/// was a stop.
pub struct TimeLimit {
    /// When it is worth taking the lock again.
    next_look: AtomicU64,
    state: Mutex<Look>,
}

struct Look {
    wall: u64,
    cpu: u64,
    left: u64,
}

impl TimeLimit {
    const BETWEEN_LOOKS: u64 = 10_000_000;
    const LONGEST_IDLE_GAP: u64 = 100_000_000;

    /// Starts the clock.
    pub fn new(limit: Duration) -> Self {
        let (wall, cpu) = (clock_nanoseconds(), nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID));
        let left = limit.as_nanos().try_into().unwrap_or(u64::MAX);
        Self { next_look: (wall + left.min(Self::BETWEEN_LOOKS)).into(), state: Mutex::new(Look { wall, cpu, left }) }
    }

    /// Whether the time is up.
    pub fn has_passed(&self) -> bool {
        if clock_nanoseconds() < self.next_look.load(Relaxed) {
            return false;
        }
        let Ok(mut last) = self.state.try_lock() else { return false };
        let (wall, cpu) = (clock_nanoseconds(), nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID));
        let left = last.left.saturating_sub((wall - last.wall).min(cpu - last.cpu + Self::LONGEST_IDLE_GAP));
        *last = Look { wall, cpu, left };
        self.next_look.store(wall + left.min(Self::BETWEEN_LOOKS), Relaxed);
        left == 0
    }
}
