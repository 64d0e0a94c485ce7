//! A dispatch under the checker, and its bugs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use wavetank_device::tool::{DispatchTool, ToolContext, ToolRegisters, Toolbox};
use wavetank_device::{Diagnostic, Ending, Running, WaveId, say};
use wavetank_findings::Bug;
use wavetank_hazards::Pending;
use wavetank_machine::lock;

use crate::context::Context;
use crate::host::{Stamp, Turn};
use crate::{Checker, Kind, aborts};

/// What shadow memory needs of a dispatch, also after it has ended.
pub(crate) struct Record {
    stamp: Stamp,
    workgroups: [u32; 3],
    pub waves_per_workgroup: u32,
    /// The numbers that stand for its waves in shadow memory. Empty once a process has used them all up.
    pub waves: Range<u32>,
    /// For each workgroup, how often it has let others see its earlier accesses. Most dispatches never do.
    releases: OnceLock<Box<[AtomicU8]>>,
}

/// Every dispatch so far, in order.
#[derive(Default)]
pub(crate) struct History(Vec<Arc<Record>>);

impl History {
    /// The dispatch of a wave in shadow memory.
    pub fn of_wave(&self, wave: u32) -> Arc<Record> {
        self.0[self.0.partition_point(|record| record.waves.end <= wave)].clone()
    }
}

impl Record {
    pub fn workgroup_of(&self, wave: u32) -> usize {
        ((wave - self.waves.start) / self.waves_per_workgroup) as usize
    }

    pub fn id_of(&self, wave: u32) -> WaveId {
        let (index, [across, down, _]) = (self.workgroup_of(wave) as u32, self.workgroups);
        let workgroup = [index % across, index / across % down, index / across / down];
        WaveId { workgroup, wave: (wave - self.waves.start) % self.waves_per_workgroup }
    }

    /// What stands for a wave in shadow memory.
    pub fn number_of(&self, WaveId { workgroup: [x, y, z], wave }: WaveId) -> Option<u32> {
        let [across, down, _] = self.workgroups;
        (!self.waves.is_empty())
            .then(|| self.waves.start + ((z * down + y) * across + x) * self.waves_per_workgroup + wave)
    }

    /// How often a wave's workgroup has released, up to a small limit.
    pub fn releases(&self, wave: u32) -> u8 {
        self.releases.get().map_or(0, |counts| counts[self.workgroup_of(wave)].load(Relaxed))
    }

    pub fn release(&self, wave: u32) {
        let make = || (0..self.waves.len() / self.waves_per_workgroup as usize).map(|_| AtomicU8::new(0)).collect();
        let count = &self.releases.get_or_init(make)[self.workgroup_of(wave)];
        if count.load(Relaxed) < u8::MAX / 2 {
            count.fetch_add(1, Relaxed);
        }
    }
}

pub(crate) struct CheckedDispatch {
    pub checker: Arc<Checker>,
    pub running: Arc<Running>,
    pub registers: ToolRegisters,
    pub record: Arc<Record>,
    /// The runtime's own kernels carry definedness, and report nothing.
    pub quiet: bool,
    /// The number of the hazard state that its waves start in.
    pub pending_at_entry: u32,
    turn: Turn,
    /// By kind and by the addresses of the instructions.
    bugs: Mutex<BTreeMap<(Kind, [u64; 2]), Bug>>,
}

impl CheckedDispatch {
    pub fn new(checker: Arc<Checker>, running: &Arc<Running>, registers: ToolRegisters) -> Self {
        let (plan, turn) = (running.planned(), checker.host.begin_dispatch(running));
        let (workgroups, waves_per_workgroup) = (plan.grid.workgroups, plan.waves_per_workgroup());
        let mut history = lock(&checker.history);
        let first = history.0.last().map_or(1, |last| last.waves.end);
        let count = workgroups.into_iter().try_fold(waves_per_workgroup, u32::checked_mul);
        let end = count.and_then(|count| first.checked_add(count));
        if end.is_none() && checker.wants(Kind::GlobalRace) {
            say("warning: a dispatch is not checked for global races, since the process has run 2^32 waves");
        }
        let (stamp, waves, releases) = (turn.stamp, first..end.unwrap_or(first), OnceLock::new());
        let record =
            history.0.push_mut(Arc::new(Record { stamp, workgroups, waves_per_workgroup, waves, releases })).clone();
        drop(history);
        let at_entry = Pending::at_entry(running.device.gpu().target, plan.wave_size, plan.rsrc);
        let pending_at_entry = lock(&checker.pending_states).number(at_entry);
        let (running, quiet) = (running.clone(), turn.runtime_work.is_some());
        Self { checker, running, registers, record, quiet, pending_at_entry, turn, bugs: Mutex::default() }
    }

    pub fn toolbox(&self) -> &Toolbox {
        self.running.device.toolbox()
    }

    pub fn follows(&self, earlier: &Record) -> bool {
        self.turn.after.has(earlier.stamp)
    }

    /// Counts a bug. Only the first at each site is described.
    pub fn report(&self, kind: Kind, site: [u64; 2], describe: impl FnOnce() -> Bug) {
        if !self.quiet && self.checker.wants(kind) {
            lock(&self.bugs).entry((kind, site)).or_insert_with(describe).count += 1;
        }
    }

    pub fn has_reported(&self, kind: Kind, site: [u64; 2]) -> bool {
        lock(&self.bugs).contains_key(&(kind, site))
    }

    /// Hands the bugs so far to the journal.
    pub fn flush(&self) {
        for bug in std::mem::take(&mut *lock(&self.bugs)).values() {
            self.checker.journal.add(&self.running, bug);
        }
    }

    /// Takes out the bug that an early end amounts to, if any.
    fn take_last_bug(&self, ending: &Ending) -> Option<Bug> {
        if let Some(pc) = self.running.call_for_runtime(ending) {
            lock(&self.bugs).retain(|_, bug| bug.parties.first().is_none_or(|party| party.pc != pc));
            return None;
        }
        let (kind, bug) = aborts::bug_of(&self.running, ending).filter(|(kind, _)| self.checker.wants(*kind))?;
        // A probe runs before its access, and knows more than the fault does.
        let seen = |kind| lock(&self.bugs).remove(&(kind, [bug.parties.first()?.pc, 0]));
        let seen = (kind == Kind::OutOfBounds).then(|| seen(Kind::OutOfBounds).or_else(|| seen(Kind::UseAfterFree)));
        seen.flatten().or(Some(bug))
    }
}

impl DispatchTool for CheckedDispatch {
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        Some(Box::new(Context::new(self)))
    }

    fn end(&self, running: &Running, ending: &mut Ending) {
        self.checker.host.end_dispatch(&self.turn, self.toolbox());
        let (last, journal) = (self.take_last_bug(ending), &self.checker.journal);
        self.flush();
        if let Some((bug, failure)) = last.zip(ending.failure.as_mut())
            && !self.toolbox().host().is_some_and(|host| host.allows_faults())
            && journal.add(running, &bug)
        {
            // The finding has said the rest.
            *failure.diagnostic = Diagnostic::new(&failure.diagnostic.title);
        }
    }
}
