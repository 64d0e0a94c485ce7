//! Sleeping until something happens that may also happen unannounced, such as a plain store to memory.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::thread::futex;

use crate::clock_nanoseconds;

/// How long a thread that has nothing to do stays awake, because being woken would take about as long.
const AWAKE: Duration = Duration::from_micros(60);

/// Yields and returns true, if a thread that has waited this long should look again without sleeping.
pub fn stay_awake(waited: Duration) -> bool {
    waited < AWAKE && yield_unless_crowded()
}

/// On a crowded machine a yield gives away a whole time slice, where a sleeper would run as soon as it was woken.
/// So after one slow yield, all threads sleep instead for a while.
fn yield_unless_crowded() -> bool {
    const SLOW_YIELD_NS: u64 = 500_000;
    const CROWDED_NS: u64 = 100_000_000;
    static CROWDED_UNTIL: AtomicU64 = AtomicU64::new(0);
    let before = clock_nanoseconds();
    if before < CROWDED_UNTIL.load(Ordering::Relaxed) {
        return false;
    }
    // This goes around libc, whose function `run` replaces.
    rustix::thread::sched_yield();
    let after = clock_nanoseconds();
    if after - before > SLOW_YIELD_NS {
        CROWDED_UNTIL.store(after + CROWDED_NS, Ordering::Relaxed);
    }
    true
}

/// A count of announcements that threads can sleep on.
#[derive(Default)]
pub struct Beacon {
    epoch: AtomicU32,
    sleepers: AtomicU32,
}

impl Beacon {
    /// Read this before looking at what is awaited, and pass it to [`Self::sleep`].
    pub fn epoch(&self) -> u32 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub fn announce(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        if self.sleepers.load(Ordering::SeqCst) != 0 {
            _ = futex::wake(&self.epoch, futex::Flags::PRIVATE, i32::MAX as u32);
        }
    }

    /// Whether any thread has gone to sleep on it.
    pub fn has_sleepers(&self) -> bool {
        self.sleepers.load(Ordering::Relaxed) != 0
    }

    /// Waits for an announcement since `epoch` without sleeping, for at most `longest`, and tells whether one came.
    pub fn watch(&self, epoch: u32, longest: Duration) -> bool {
        const LOOKS_BETWEEN_YIELDS: u32 = 128;
        let start = Instant::now();
        loop {
            for _ in 0..LOOKS_BETWEEN_YIELDS {
                if self.epoch() != epoch {
                    return true;
                }
                std::hint::spin_loop();
            }
            if start.elapsed() >= longest || !yield_unless_crowded() {
                return false;
            }
        }
    }

    /// Returns at the first announcement since `epoch`, or after `longest`. It may return early.
    pub fn sleep(&self, epoch: u32, longest: Duration) {
        self.sleepers.fetch_add(1, Ordering::SeqCst);
        _ = futex::wait(&self.epoch, futex::Flags::PRIVATE, epoch, longest.try_into().ok().as_ref());
        self.sleepers.fetch_sub(1, Ordering::SeqCst);
    }

    /// Waits without taking a core from the GPU. An unannounced change is noticed within half the time waited so far.
    pub fn wait_until(&self, timeout: Duration, mut done: impl FnMut() -> bool) {
        const SHORTEST_NAP: Duration = Duration::from_micros(250);
        const LONGEST_NAP: Duration = Duration::from_millis(100);
        let start = Instant::now();
        loop {
            let epoch = self.epoch();
            let waited = start.elapsed();
            if done() || waited >= timeout {
                return;
            } else if !stay_awake(waited) {
                self.sleep(epoch, (waited / 2).clamp(SHORTEST_NAP, LONGEST_NAP).min(timeout - waited));
            }
        }
    }
}
