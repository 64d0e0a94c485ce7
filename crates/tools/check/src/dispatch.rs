//! Dispatches, the order between them, and their findings.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use wavetank_machine::Wave;

use crate::watch::WaveWatch;
use crate::{Checker, Finding, Kind, WaveName, instrument, lock};

/// A set of dispatches that have happened: for each queue, all before some point.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<u64, u64>);

impl Clock {
    /// Adds all that `other` holds.
    pub fn join(&mut self, other: &Clock) {
        for (&queue, &end) in &other.0 {
            let known = self.0.entry(queue).or_default();
            *known = end.max(*known);
        }
    }
}

/// What the checker must know of a dispatch.
#[derive(Clone, Debug)]
pub struct DispatchInfo {
    pub queue: u64,
    /// The dispatches that happen before it.
    pub after: Clock,
    pub workgroups: [u32; 3],
    pub waves_per_workgroup: u32,
    /// What the kernel asked for, which may be less than a workgroup is given.
    pub lds_bytes: u32,
    /// The runtime's own kernels carry definedness, and report nothing.
    pub quiet: bool,
}

/// What shadow memory needs of a dispatch, also after it has ended.
pub(crate) struct Record {
    serial: u64,
    queue: u64,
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

    pub fn name_of(&self, wave: u32) -> WaveName {
        let (index, [across, down, _]) = (self.workgroup_of(wave) as u32, self.workgroups);
        let workgroup = [index % across, index / across % down, index / across / down];
        WaveName { dispatch: self.serial, workgroup, wave: (wave - self.waves.start) % self.waves_per_workgroup }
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

/// A dispatch under the checker.
pub struct CheckedDispatch {
    pub(crate) checker: Arc<Checker>,
    pub(crate) record: Arc<Record>,
    pub(crate) quiet: bool,
    pub(crate) lds_bytes: usize,
    after: Clock,
    /// By kind and by the addresses of the instructions.
    findings: Mutex<BTreeMap<(Kind, [u64; 2]), Finding>>,
}

impl Checker {
    /// Starts to check a dispatch.
    pub fn begin(self: &Arc<Self>, info: DispatchInfo) -> Arc<CheckedDispatch> {
        let DispatchInfo { queue, after, workgroups, waves_per_workgroup, lds_bytes, quiet } = info;
        let mut history = lock(&self.history);
        let first = history.0.last().map_or(1, |last| last.waves.end);
        let end = workgroups
            .into_iter()
            .try_fold(waves_per_workgroup, u32::checked_mul)
            .and_then(|count| first.checked_add(count));
        if end.is_none() && self.wants(Kind::GlobalRace) {
            eprintln!("warning: a dispatch is not checked for global races, since the process has run 2^32 waves");
        }
        let (serial, waves, releases) = (history.0.len() as u64, first..end.unwrap_or(first), OnceLock::new());
        let record = Arc::new(Record { serial, queue, workgroups, waves_per_workgroup, waves, releases });
        history.0.push(record.clone());
        Arc::new(CheckedDispatch {
            checker: self.clone(),
            record,
            quiet,
            lds_bytes: lds_bytes as usize,
            after,
            findings: Mutex::default(),
        })
    }
}

impl CheckedDispatch {
    /// Its number in [`WaveName::dispatch`].
    pub fn serial(&self) -> u64 {
        self.record.serial
    }

    /// The dispatch itself, and all that happens before it.
    pub fn clock(&self) -> Clock {
        let mut clock = Clock([(self.record.queue, self.record.serial + 1)].into());
        clock.join(&self.after);
        clock
    }

    pub(crate) fn follows(&self, earlier: &Record) -> bool {
        self.after.0.get(&earlier.queue).is_some_and(|&end| earlier.serial < end)
    }

    /// Starts to watch a wave that is ready to run. Its first `scalars` and `vectors` registers are defined.
    pub fn start_wave(self: &Arc<Self>, wave: &mut Wave, workgroup: [u32; 3], index: u32, scalars: u32, vectors: u32) {
        let Record { workgroups: [across, down, _], waves_per_workgroup, ref waves, .. } = *self.record;
        let number = || {
            waves.start + ((workgroup[2] * down + workgroup[1]) * across + workgroup[0]) * waves_per_workgroup + index
        };
        let name = WaveName { dispatch: self.serial(), workgroup, wave: index };
        instrument::define_inputs(wave, scalars as usize, vectors as usize);
        let watch = WaveWatch::new(self.clone(), name, (!waves.is_empty()).then(number), wave, vectors as usize);
        wave.tool = Some(Box::new(watch));
    }

    /// Counts a finding. Only the first at each site is described.
    pub(crate) fn report(&self, kind: Kind, site: [u64; 2], describe: impl FnOnce() -> Finding) {
        if !self.quiet && self.checker.wants(kind) {
            lock(&self.findings).entry((kind, site)).or_insert_with(describe).count += 1;
        }
    }

    pub(crate) fn has_reported(&self, kind: Kind, site: [u64; 2]) -> bool {
        lock(&self.findings).contains_key(&(kind, site))
    }

    /// What has been found since the last call.
    pub fn take_findings(&self) -> Vec<Finding> {
        std::mem::take(&mut *lock(&self.findings)).into_values().collect()
    }
}
