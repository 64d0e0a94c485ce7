//! What the threads that work on one dispatch share.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use wavetank_machine::TimeLimit;

use super::{Shared, ThreadPool, Worker};
use crate::tool::DispatchTools;
use crate::{Abort, Ending, Plan, Running, lock};

const MILLISECONDS_A_TICK: u64 = 200;

/// The counter that all threads write gets a cache line of its own.
#[repr(align(128))]
struct CacheLine(AtomicU64);

pub(super) struct Job {
    pub running: Arc<Running>,
    pub plan: Arc<Plan>,
    pub tools: Box<DispatchTools>,
    pub scheduler: Arc<Shared>,
    pub began: Instant,
    pub time_limit: Option<TimeLimit>,
    /// Whether some wave has waited for another workgroup.
    pub has_stalled: AtomicBool,
    /// The threads that are working on it.
    pub threads: AtomicU64,
    pub clusters_done: AtomicU64,
    pub ending: Mutex<Ending>,
    next_cluster: CacheLine,
    stopped: AtomicBool,
    ticks: AtomicU64,
}

impl Job {
    pub fn new(running: Arc<Running>, tools: Box<DispatchTools>, scheduler: Arc<Shared>) -> Self {
        Self {
            plan: running.planned().clone(),
            time_limit: running.device.timeout().map(TimeLimit::new),
            running,
            tools,
            scheduler,
            began: Instant::now(),
            has_stalled: AtomicBool::new(false),
            threads: AtomicU64::new(0),
            clusters_done: AtomicU64::new(0),
            ending: Mutex::default(),
            next_cluster: CacheLine(AtomicU64::new(0)),
            stopped: AtomicBool::new(false),
            ticks: AtomicU64::new(0),
        }
    }

    /// Works on the job until it has nothing left for this thread. With a pool, it may invite helpers.
    pub fn work(self: &Arc<Self>, pool: Option<&ThreadPool>) {
        let idle = lock(&self.scheduler.idle_workers).pop();
        let mut worker = idle.unwrap_or_else(|| Worker::new(self.scheduler.backend.runner()));
        self.threads.fetch_add(1, Relaxed);
        worker.work(self, pool);
        self.threads.fetch_sub(1, Relaxed);
        lock(&self.scheduler.idle_workers).push(worker);
    }

    /// What the threads have found, once they have left.
    pub fn ending(&self) -> Ending {
        let mut ending = std::mem::take(&mut *lock(&self.ending));
        ending.stats.time = self.began.elapsed();
        if ending.abort.is_some() {
            let workgroups = |clusters: u64| u128::from(clusters) * u128::from(self.plan.grid.cluster_size());
            let [done, total] = [self.clusters_done.load(Relaxed), self.plan.grid.cluster_count].map(workgroups);
            ending.note = Some(format!("{done} of {total} workgroups had finished"));
        }
        ending
    }

    /// Whether it falls to the caller to [`Self::tick`] now.
    pub fn is_tick_due(&self) -> bool {
        let due = || self.began.elapsed().as_millis() as u64 / MILLISECONDS_A_TICK;
        !self.tools.is_empty()
            && self.ticks.fetch_update(Relaxed, Relaxed, |last| Some(due()).filter(|&due| due > last)).is_ok()
    }

    pub fn tick(&self) {
        let done = self.plan.grid.cluster_count.saturating_sub(self.unclaimed() + self.threads.load(Relaxed));
        for tool in self.tools.iter().flatten() {
            tool.tick(&self.running, self.began.elapsed(), done);
        }
    }

    pub fn unclaimed(&self) -> u64 {
        self.plan.grid.cluster_count.saturating_sub(self.next_cluster.0.load(Relaxed))
    }

    pub fn has_unclaimed_work(&self) -> bool {
        self.unclaimed() != 0 && !self.is_stopped()
    }

    /// Takes the next clusters, up to `count` of them. The range is empty when none are left.
    pub fn claim(&self, count: u64) -> Range<u64> {
        let first = self.next_cluster.0.fetch_add(count, Relaxed);
        first..self.plan.grid.cluster_count.min(first + count)
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Ends the job on all threads. Only the first reason counts.
    pub fn stop(&self, reason: Abort) {
        lock(&self.ending).abort.get_or_insert(reason);
        self.stopped.store(true, Relaxed);
    }
}
