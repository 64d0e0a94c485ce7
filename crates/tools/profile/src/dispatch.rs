//! Profiling a dispatch: what the device tells the profiler, and what it gets back.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_ir::Frontend;
use wavetank_machine::Wave;

use crate::measure::{Measured, measure};
use crate::model::{Banks, CacheUse, Demand, Placement};
use crate::record::{Backlog, Counts, Instrumenter, Purpose, Setup, Tag, Tally};
use crate::{DispatchEvent, Hardware, Observer, Sampling, Traffic, Usage, WaveId, lock};

/// The accesses that each thread models in a dispatch before it starts to sample.
const ALLOWANCE: u64 = 4096;
/// The accesses that the models may look at in a process, and the instructions that earn them another. Past that,
/// repeated dispatches reuse earlier hit rates, which bounds the cost of a program with many short ones.
const FIRST_CREDIT: i64 = 1 << 19;
const INSTRUCTIONS_A_CREDIT: u64 = 64;

/// The cache model's outcome for each instruction.
type CacheUses = Arc<FxHashMap<u64, CacheUse>>;

/// What the profiler must know of a dispatch.
#[derive(Clone, Debug)]
pub struct DispatchInfo {
    /// The kernel's mangled name.
    pub kernel: String,
    /// The address of its first instruction.
    pub entry: u64,
    /// The number of workgroups.
    pub grid: [u32; 3],
    /// The work-items in each.
    pub block: [u32; 3],
    /// Its registers and LDS.
    pub usage: Usage,
}

/// The profiler of one GPU.
pub struct Profiler {
    hardware: Hardware,
    observer: Option<Arc<dyn Observer>>,
    history: Mutex<History>,
}

struct History {
    credit: i64,
    /// The last outcome for each kernel, entry, grid and block.
    caches: FxHashMap<Signature, CacheUses>,
}

type Signature = (String, u64, [u32; 3], [u32; 3]);

impl DispatchInfo {
    fn signature(&self) -> Signature {
        (self.kernel.clone(), self.entry, self.grid, self.block)
    }

    fn event(&self) -> DispatchEvent<'_> {
        DispatchEvent { kernel: &self.kernel, entry: self.entry, grid: self.grid, block: self.block }
    }
}

impl Profiler {
    /// A profiler that models `hardware`, and tells `observer` of all that happens.
    pub fn new(hardware: Hardware, observer: Option<Arc<dyn Observer>>) -> Arc<Profiler> {
        let history = Mutex::new(History { credit: FIRST_CREDIT, caches: FxHashMap::default() });
        Arc::new(Profiler { hardware, observer, history })
    }

    /// The GPU that it models.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// The lifter, with probes. Its blocks may run only within [`ProfiledDispatch::on_this_thread`].
    /// If the checker will rewrite them, they keep to the spare tool registers.
    pub fn frontend(&self, is_checked: bool) -> Arc<dyn Frontend> {
        Arc::new(Instrumenter::new(self.hardware.target, Purpose { is_observed: self.observer.is_some(), is_checked }))
    }

    /// Starts to profile a dispatch.
    pub fn begin(self: &Arc<Self>, info: DispatchInfo) -> ProfiledDispatch {
        if let Some(observer) = &self.observer {
            observer.dispatch(&info.event());
        }
        let workgroups = info.grid.iter().fold(1u64, |count, &size| count.saturating_mul(size.into()));
        let waves = u64::from(info.usage.workgroup.div_ceil(info.usage.wave_size.lanes()));
        let resident = info.usage.resident_workgroups(self.hardware.compute_units);
        let placement = Placement::new(&self.hardware, workgroups, waves, resident);
        let history = lock(&self.history);
        let reused = (history.credit <= 0).then(|| history.caches.get(&info.signature()).cloned()).flatten();
        let setup = Setup {
            banks: Banks::of(self.hardware.target),
            line_bytes: self.hardware.line_bytes(),
            allowance: if reused.is_some() { 0 } else { ALLOWANCE },
            traced_accesses: placement.accesses_a_wave(),
        };
        let (profiler, tallies) = (self.clone(), Mutex::default());
        ProfiledDispatch { profiler, info, workgroups, resident, placement, setup, reused, tallies }
    }
}

/// A dispatch under the profiler.
pub struct ProfiledDispatch {
    profiler: Arc<Profiler>,
    info: DispatchInfo,
    workgroups: u64,
    resident: u64,
    placement: Placement,
    setup: Setup,
    reused: Option<CacheUses>,
    tallies: Mutex<Vec<Tally>>,
}

impl ProfiledDispatch {
    /// What it was begun with.
    pub fn info(&self) -> &DispatchInfo {
        &self.info
    }

    /// Tells the probes which wave this is. It must follow any other tool's start.
    #[inline]
    pub fn start_wave(&self, wave: &mut Wave, workgroup: [u32; 3], index: u32) {
        let ([x, y, z], [across, down, _]) = (workgroup.map(u64::from), self.info.grid.map(u64::from));
        let traced = self.placement.position((z * down + y) * across + x, index).filter(|_| self.reused.is_none());
        Tag { id: WaveId { workgroup, wave: index }, traced }.write(wave.tool_registers().0);
        Backlog::of(wave.tool_registers().0).clear();
    }

    /// Counts the waves that `work` runs on this thread.
    pub fn on_this_thread(&self, work: impl FnOnce()) {
        struct Ending<'a>(&'a Mutex<Vec<Tally>>);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                lock(self.0).push(Tally::end());
            }
        }
        Tally::begin(self.setup, self.profiler.observer.clone());
        let _ending = Ending(&self.tallies);
        work();
    }

    /// Runs the models, once all threads have left. `waves` is how many started.
    ///
    /// # Panics
    /// With the observer's panic, if it had one.
    pub fn end(&self, waves: u64) -> Measured {
        let (mut counts, mut traces) = (FxHashMap::<usize, Counts>::default(), Vec::new());
        let (mut copied, mut modelled) = ([Traffic::default(); 2], 0);
        let tallies = std::mem::take(&mut *lock(&self.tallies));
        for tally in tallies {
            if let Some(panic) = tally.notifier.panic {
                std::panic::resume_unwind(panic);
            }
            for part in tally.counts {
                match counts.entry(part.stretch.id) {
                    Entry::Occupied(sum) => sum.into_mut().add(&part),
                    Entry::Vacant(place) => _ = place.insert(part),
                }
            }
            modelled += tally.modelled + tally.traces.values().map(|trace| trace.accesses.len() as u64).sum::<u64>();
            traces.extend(tally.traces);
            copied.iter_mut().zip(tally.copied).for_each(|(sum, part)| sum.add(part));
        }
        if let Some(observer) = &self.profiler.observer {
            observer.dispatch_end(&self.info.event());
        }

        let is_whole = self.placement.followed_workgroups() == self.workgroups
            && traces.iter().all(|(_, trace)| !trace.is_cut_short)
            && counts.values().all(|counts| counts.stretch.sites.is_empty() || counts.modelled_runs == counts.runs);
        let hardware = &self.profiler.hardware;
        let (caches, sampling) = match &self.reused {
            Some(caches) => (caches.clone(), Sampling::Reused),
            None if is_whole => (Arc::new(self.placement.replay(hardware, traces)), Sampling::Complete),
            None => (Arc::new(self.placement.replay(hardware, traces)), Sampling::Sampled),
        };
        let demand = Demand { workgroups: self.workgroups, resident: self.resident, waves, ..Demand::default() };
        let mut measured = measure(hardware, demand, counts.into_values().collect(), &caches, copied);
        measured.counters.sampling = sampling;

        let mut history = lock(&self.profiler.history);
        history.credit += (measured.counters.wave_instructions() / INSTRUCTIONS_A_CREDIT) as i64 - modelled as i64;
        if self.reused.is_none() {
            history.caches.insert(self.info.signature(), caches);
        }
        measured
    }
}
