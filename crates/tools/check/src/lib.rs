//! The checker: finds the bugs that hardware hides, whatever order the waves happened to run in.
//!
//! `instrument` rewrites each block as it is lifted. It computes which bits are undefined alongside every value, and
//! calls a probe at the block's start and before each memory access. So the checks run on any engine, and cost
//! nothing when they are off.

mod allocations;
mod dispatch;
mod engine;
mod finding;
pub mod hazards;
mod instrument;
mod memory;
mod progress;
mod watch;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use dispatch::{CheckedDispatch, Clock, DispatchInfo};
pub use finding::*;
use wavetank_ir::Frontend;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Engine;

/// What is known about one process's memory and dispatches.
pub struct Checker {
    settings: Settings,
    allocations: allocations::Allocations,
    shadow: memory::Shadow,
    sites: Mutex<memory::Sites>,
    history: Mutex<dispatch::History>,
    pending_states: Mutex<progress::PendingStates>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Checker {
    /// A checker that knows of no memory yet. A process's GPUs share one.
    pub fn new(settings: Settings) -> Arc<Checker> {
        let (allocations, shadow, sites, history, pending_states) = Default::default();
        Arc::new(Checker { settings, allocations, shadow, sites, history, pending_states })
    }

    fn wants(&self, kind: Kind) -> bool {
        self.settings.kinds.contains(&kind)
    }

    /// The engine that `make` builds, with checks. Its waves must start with [`CheckedDispatch::start_wave`].
    pub fn engine<E>(
        self: &Arc<Self>,
        target: Target,
        make: impl FnOnce(Arc<dyn Frontend>) -> Result<Box<dyn Engine>, E>,
    ) -> Result<Box<dyn Engine>, E> {
        self.engine_over(target, Arc::new(Lifter::new(target)), make)
    }

    /// As [`Self::engine`], for the blocks of another tool, which must keep to the spare tool registers.
    pub fn engine_over<E>(
        self: &Arc<Self>,
        target: Target,
        lifter: Arc<dyn Frontend>,
        make: impl FnOnce(Arc<dyn Frontend>) -> Result<Box<dyn Engine>, E>,
    ) -> Result<Box<dyn Engine>, E> {
        let instrumenter = instrument::Instrumenter::new(self.clone(), target, lifter);
        Ok(Box::new(engine::CheckedEngine(make(Arc::new(instrumenter))?)))
    }

    /// Notes a block that allocations are carved from. Its bytes outside them are out of bounds.
    pub fn pool(&self, range: Range<u64>) {
        self.allocations.add_pool(range);
    }

    /// Notes memory as the program asked for it. What the host can write starts out `defined`.
    pub fn allocate(&self, range: Range<u64>, label: &str, defined: bool) {
        self.shadow.reset(range.clone(), !defined);
        self.allocations.add(Allocation { range, label: label.into(), freed: false }, !defined);
    }

    /// Notes that the allocation at `start` is freed.
    pub fn free(&self, start: u64) {
        self.allocations.free(start);
    }

    /// Drops all that is known about a range, which is now used in ways that go unobserved.
    pub fn forget(&self, range: Range<u64>) {
        self.allocations.forget(&range);
        self.shadow.forget(range);
    }

    /// Notes a fill, or a write by the host.
    pub fn define(&self, range: Range<u64>) {
        self.shadow.reset(range, false);
    }

    /// Notes a copy by the runtime, which carries definedness unless the host can write to its destination.
    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        if self.allocations.is_device_only(to) {
            self.shadow.copy(from, to, bytes)
        } else {
            self.define(to..to + bytes)
        }
    }
}
