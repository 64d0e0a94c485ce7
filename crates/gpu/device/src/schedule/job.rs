//! What the threads that work on one dispatch share.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use wavetank_machine::{Engine, Fault, Memory, TimeLimit};

use super::gws::Gws;
use super::worker::Worker;
use super::{Crew, Tools};
use crate::plan::Plan;
use crate::{Stats, lock};

/// Stops dispatches from another thread. Clones share one flag, which stays set.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Makes every [`Device::run_until`](crate::Device::run_until) with this flag return soon.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

type InterruptHandler = Arc<dyn Fn(u32) + Send + Sync>;

/// The parts of a device that running waves reach.
pub(crate) struct Machine {
    pub memory: Arc<Memory>,
    pub engine: Box<dyn Engine>,
    pub threads: usize,
    pub interrupt: Mutex<Option<InterruptHandler>>,
    pub gws: Gws,
    idle_workers: Mutex<Vec<Worker>>,
}

impl Machine {
    pub fn new(memory: Arc<Memory>, engine: Box<dyn Engine>, threads: usize) -> Self {
        Self {
            memory,
            engine,
            threads,
            interrupt: Mutex::default(),
            gws: Gws::default(),
            idle_workers: Mutex::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaveId {
    pub workgroup: [u32; 3],
    pub wave: u32,
}

/// Why a dispatch ends early.
pub(crate) enum Stop {
    Fault(WaveId, Box<Fault>),
    Trap {
        wave: WaveId,
        pc: u64,
        exec: u64,
    },
    NoScratch(String),
    Deadlock,
    /// All waves spin, and nothing can change what they see.
    Stalled,
    Timeout,
    Cancelled,
    /// A helper thread panicked.
    Bug,
}

/// What a wave was doing when its dispatch was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Running,
    Spinning,
    AtBarrier,
    AtGlobalSync,
}

impl Standing {
    pub fn doing(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Spinning => "spinning",
            Self::AtBarrier => "waiting at a barrier",
            Self::AtGlobalSync => "waiting for the rest of the grid",
        }
    }
}

pub(crate) struct WaveReport {
    pub id: WaveId,
    pub pc: u64,
    pub standing: Standing,
}

/// What the threads have found, once they have left.
#[derive(Default)]
pub(crate) struct Ending {
    pub stats: Stats,
    pub stop: Option<Stop>,
    pub clusters_done: u64,
    /// The waves that a time-out or deadlock left unfinished.
    pub waves: Vec<WaveReport>,
    helpers: usize,
}

/// The counter that all threads write gets a cache line of its own.
#[repr(align(128))]
struct Alone(AtomicU64);

pub(crate) struct Job {
    pub plan: Plan,
    pub tools: Tools,
    pub(super) machine: Arc<Machine>,
    pub(super) began: Instant,
    pub(super) time_limit: Option<TimeLimit>,
    /// Whether some wave has waited for another workgroup.
    pub(super) has_stalled: AtomicBool,
    /// The threads that are working on it.
    pub(super) threads: AtomicU64,
    cancel: Option<Cancel>,
    next_cluster: Alone,
    stopped: AtomicBool,
    ending: Mutex<Ending>,
    helper_left: Condvar,
}

impl Job {
    pub fn new(
        plan: Plan,
        tools: Tools,
        machine: Arc<Machine>,
        timeout: Option<Duration>,
        cancel: Option<Cancel>,
    ) -> Arc<Self> {
        let began = Instant::now();
        Arc::new(Self {
            plan,
            tools,
            machine,
            began,
            time_limit: timeout.map(TimeLimit::new),
            has_stalled: AtomicBool::new(false),
            threads: AtomicU64::new(0),
            cancel,
            next_cluster: Alone(AtomicU64::new(0)),
            stopped: AtomicBool::new(false),
            ending: Mutex::default(),
            helper_left: Condvar::new(),
        })
    }

    /// Works on the job until it has ended on all threads.
    pub fn lead(self: &Arc<Self>, crew: &Crew) -> Ending {
        self.work((self.machine.threads > 1).then_some(crew));
        crew.withdraw(self);
        let mut ending = lock(&self.ending);
        while ending.helpers != 0 {
            ending = self.helper_left.wait(ending).unwrap_or_else(std::sync::PoisonError::into_inner);
        }
        ending.stats.time = self.began.elapsed();
        std::mem::take(&mut ending)
    }

    /// Announces a helper, which must then call [`Self::help`].
    pub(super) fn join(&self) {
        lock(&self.ending).helpers += 1;
    }

    pub(super) fn help(self: &Arc<Self>) {
        if catch_unwind(AssertUnwindSafe(|| self.work(None))).is_err() {
            self.stop(Stop::Bug);
        }
        lock(&self.ending).helpers -= 1;
        self.helper_left.notify_one();
    }

    fn work(self: &Arc<Self>, crew: Option<&Crew>) {
        let idle = lock(&self.machine.idle_workers).pop();
        let mut worker = idle.unwrap_or_else(|| Worker::new(self.machine.engine.runner()));
        self.threads.fetch_add(1, Relaxed);
        match &self.tools.profile {
            Some(dispatch) => dispatch.on_this_thread(|| worker.work(self, crew)),
            None => worker.work(self, crew),
        }
        self.threads.fetch_sub(1, Relaxed);
        lock(&self.machine.idle_workers).push(worker);
    }

    pub(super) fn unclaimed(&self) -> u64 {
        self.plan.grid.cluster_count.saturating_sub(self.next_cluster.0.load(Relaxed))
    }

    pub(super) fn has_unclaimed_work(&self) -> bool {
        self.unclaimed() != 0 && !self.is_stopped()
    }

    /// Takes the next clusters, up to `count` of them. The range is empty when none are left.
    pub(super) fn claim(&self, count: u64) -> Range<u64> {
        let first = self.next_cluster.0.fetch_add(count, Relaxed);
        first..self.plan.grid.cluster_count.min(first + count)
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(Cancel::is_set)
    }

    /// Ends the job on all threads. Only the first reason counts.
    pub(super) fn stop(&self, reason: Stop) {
        lock(&self.ending).stop.get_or_insert(reason);
        self.stopped.store(true, Relaxed);
    }

    pub(super) fn record(&self, change: impl FnOnce(&mut Ending)) {
        change(&mut lock(&self.ending));
    }
}
