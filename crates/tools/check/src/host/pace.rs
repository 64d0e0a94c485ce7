//! Holds the host back until the GPU has done what it was given.
//!
//! The host's next accesses then always come second, whatever the speed of the two, and an allocator's next word about
//! a block concerns no kernel that has yet to run. Work that waits for the host is left behind after a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wavetank_device::tool::{DispatchTool, Host, Notice, Tool, ToolRegisters, Toolbox};
use wavetank_device::{Ending, Running};

use crate::stall::Stall;

const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
/// How long kernels may run with no workgroup ending, at first and at least.
const MOST_PATIENCE: Duration = Duration::from_secs(4);
const LEAST_PATIENCE: Duration = Duration::from_millis(32);
/// Kernels that only spin get this part of it, since a loop that waits for the clock looks the same.
const SPINNING_SHARE: u32 = 4;
/// Queues that only wait get this part.
const WAITING_SHARE: u32 = 32;

/// A tool of its own, to hear how far each dispatch has got.
#[derive(Default)]
pub struct Pace {
    progress: AtomicU64,
    dispatches: AtomicU32,
    /// Each halves the patience.
    give_ups: AtomicU32,
    /// Whether work has been left behind, and the queues haven't been idle since.
    is_ahead: AtomicBool,
}

impl Pace {
    /// Tells whether the queues are idle.
    pub(super) fn wait(&self, host: &dyn Host, stall: &Stall) -> bool {
        let patience = (MOST_PATIENCE / (1 << self.give_ups.load(Relaxed).min(16))).max(LEAST_PATIENCE);
        let (mut seen, mut progressed, mut worked) = (self.progress.load(Relaxed), Instant::now(), Instant::now());
        let is_ahead = self.is_ahead.load(Relaxed);
        while !host.wait_for_queues(if is_ahead { Duration::ZERO } else { BETWEEN_LOOKS }) {
            if is_ahead {
                return false;
            }
            let (progress, now) = (self.progress.load(Relaxed), Instant::now());
            let has_dispatch = self.dispatches.load(Relaxed) != 0;
            if progress != seen {
                (seen, progressed, worked) = (progress, now, now);
            } else if has_dispatch && !stall.do_all_spin() {
                worked = now;
            }
            let share = if has_dispatch { SPINNING_SHARE } else { WAITING_SHARE };
            if now - progressed > patience || now - worked > patience / share {
                self.give_ups.fetch_add(1, Relaxed);
                self.is_ahead.store(true, Relaxed);
                return false;
            }
        }
        self.is_ahead.store(false, Relaxed);
        true
    }

    /// Notes whether the queues have caught up, before they get more.
    pub(super) fn look(&self, host: &dyn Host) {
        if self.is_ahead.load(Relaxed) && host.wait_for_queues(Duration::ZERO) {
            self.is_ahead.store(false, Relaxed);
        }
    }
}

struct PacedDispatch {
    pace: Arc<Pace>,
    done: AtomicU64,
}

impl Tool for Pace {
    fn begin(self: Arc<Self>, _: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        self.dispatches.fetch_add(1, Relaxed);
        Some(Arc::new(PacedDispatch { pace: self, done: AtomicU64::new(0) }))
    }

    fn hear(&self, notice: &Notice, _: &Toolbox) {
        if let Notice::Queue(..) | Notice::Transferred { .. } = notice {
            self.progress.fetch_add(1, Relaxed);
        }
    }
}

impl DispatchTool for PacedDispatch {
    fn tick(&self, _: &Running, _: Duration, done: u64) {
        self.pace.progress.fetch_add((self.done.fetch_max(done, Relaxed) < done).into(), Relaxed);
    }

    fn end(&self, _: &Running, _: &mut Ending) {
        self.pace.progress.fetch_add(1, Relaxed);
        self.pace.dispatches.fetch_sub(1, Relaxed);
    }
}
