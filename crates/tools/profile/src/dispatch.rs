//! The profiler as a tool, and its work on one dispatch.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_device::tool::{Annotator, DispatchTool, Lifting, Needs, Tool, ToolContext, ToolRegisters};
use wavetank_device::{Ending, Gpu, Running, lose};
use wavetank_machine::{Pinned, Wave, lock};

use crate::log::Writer;
use crate::measure::{Measured, measure};
use crate::model::{Banks, CacheUse, Demand, Placement};
use crate::record::{Counts, Pass, Setup, TRACED, Tally, backlog};
use crate::{Counters, Hardware, Sampling, Traffic, Usage};

/// The accesses that each thread models in a dispatch before it starts to sample.
const ALLOWANCE: u64 = 4096;
/// The accesses that the models may look at in a process, and the instructions that earn them another. Past that,
/// repeated dispatches reuse earlier hit rates, which bounds the cost of a program with many short ones.
const FIRST_CREDIT: i64 = 1 << 19;
const INSTRUCTIONS_A_CREDIT: u64 = 64;

/// The cache model's outcome for each instruction.
type CacheUses = Arc<FxHashMap<u64, CacheUse>>;

/// A kernel's name and entry, with a grid and a block.
type Signature = (String, u64, [u32; 3], [u32; 3]);

/// The tool.
#[derive(Default)]
pub struct Profiler {
    log: Option<PathBuf>,
    writer: Mutex<Writer>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    credit: i64,
    /// The last outcome for each signature.
    caches: FxHashMap<Signature, CacheUses>,
    /// The figures of the dispatch that ended last.
    last: Option<Counters>,
    /// Tallies' tables, between dispatches.
    spare_positions: Vec<Vec<u32>>,
}

impl Profiler {
    /// `log` is an existing file that every process adds its dispatches to, for [`Profile::read`](crate::Profile::read).
    pub fn new(log: Option<PathBuf>) -> Self {
        Self { log, history: Mutex::new(History { credit: FIRST_CREDIT, ..History::default() }), ..Self::default() }
    }

    /// The figures of the dispatch that ended last.
    pub fn take_counters(&self) -> Option<Counters> {
        lock(&self.history).last.take()
    }
}

impl Tool for Profiler {
    fn needs(&self) -> Needs {
        Needs { waves: Some("--profile"), scalars: 96, vector_words: 2048, ..Needs::default() }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        Some(Box::new(Pass::new(lifting.registers)))
    }

    fn begin(self: Arc<Self>, running: &Arc<Running>, registers: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        let (plan, gpu) = (running.plan.as_ref()?, running.device.gpu());
        let (hardware, &Gpu { target, compute_units, .. }) = (Hardware(gpu.clone()), gpu);
        let usage = Usage {
            target,
            wave_size: plan.wave_size,
            spans_two_units: plan.is_in_wgp_mode,
            vgprs: plan.vgprs as u32,
            sgprs: plan.sgprs,
            lds_bytes: plan.lds_bytes as u32,
            workgroup: plan.grid.block.iter().product(),
            may_be_smaller: false,
        };
        let workgroups = plan.grid.workgroups.iter().fold(1u64, |count, &size| count.saturating_mul(size.into()));
        let resident = usage.resident_workgroups(compute_units);
        let placement = Placement::new(&hardware, workgroups, plan.waves_per_workgroup().into(), resident);
        let signature = (running.kernel().into(), plan.entry.pc, plan.grid.workgroups, plan.grid.block);
        let history = lock(&self.history);
        let reused = (history.credit <= 0).then(|| history.caches.get(&signature).cloned()).flatten();
        drop(history);
        Some(Arc::new(ProfiledDispatch {
            profiler: self,
            registers,
            hardware,
            usage,
            signature,
            workgroups,
            resident,
            placement,
            reused,
            tallies: Mutex::default(),
        }))
    }
}

pub(crate) struct ProfiledDispatch {
    profiler: Arc<Profiler>,
    registers: ToolRegisters,
    pub hardware: Hardware,
    pub usage: Usage,
    pub signature: Signature,
    workgroups: u64,
    resident: u64,
    placement: Placement,
    reused: Option<CacheUses>,
    tallies: Mutex<Vec<Tally>>,
}

/// One thread's part in a dispatch.
pub(crate) struct Counting {
    dispatch: Arc<ProfiledDispatch>,
    pub tally: Tally,
}

impl ToolContext for Counting {
    fn start_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        let ProfiledDispatch { registers, signature: (_, _, grid, _), placement, reused, .. } = &*self.dispatch;
        let ([x, y, z], [across, down, _]) = (wave.id.workgroup.map(u64::from), grid.map(u64::from));
        let traced = placement.position((z * down + y) * across + x, wave.id.wave).filter(|_| reused.is_none());
        let (scalars, _) = registers.of(wave);
        scalars[TRACED] = traced.map_or(0, |position| position + 1);
        backlog::clear(scalars);
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        lock(&self.dispatch.profiler.history).spare_positions.push(self.tally.finish());
        lock(&self.dispatch.tallies).push(std::mem::take(&mut self.tally));
    }
}

impl DispatchTool for ProfiledDispatch {
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        let setup = Setup {
            banks: Banks::of(self.hardware.target),
            line_bytes: self.hardware.line_bytes(),
            allowance: if self.reused.is_some() { 0 } else { ALLOWANCE },
            traced_accesses: self.placement.accesses_a_wave(),
        };
        let positions = lock(&self.profiler.history).spare_positions.pop().unwrap_or_default();
        Some(Box::new(Counting { dispatch: self, tally: Tally::new(setup, positions) }))
    }

    fn end(&self, running: &Running, ending: &mut Ending) {
        let measured = self.run_models(ending.stats.waves);
        ending.predicted_seconds = Some(measured.counters.estimate.seconds);
        ending.details.insert("profile", Box::new(measured.counters.clone()));
        lock(&self.profiler.history).last = Some(measured.counters.clone());
        if let Some(path) = &self.profiler.log {
            // Held until the lines are written, so that no other queue's dispatch gets ahead of the code that it ran.
            let mut writer = lock(&self.profiler.writer);
            let written = wavetank_shared_file::log::append(path, &writer.records(self, measured, running, ending));
            written.unwrap_or_else(|error| lose("the profile", &error));
        }
    }
}

impl ProfiledDispatch {
    /// `waves` is how many started.
    fn run_models(&self, waves: u64) -> Measured {
        let (mut counts, mut traces) = (FxHashMap::<usize, Counts>::default(), Vec::new());
        let (mut copied, mut modelled) = ([Traffic::default(); 2], 0);
        for tally in std::mem::take(&mut *lock(&self.tallies)) {
            for part in tally.counts {
                match counts.entry(part.fragment.id) {
                    Entry::Occupied(sum) => sum.into_mut().add(&part),
                    Entry::Vacant(place) => _ = place.insert(part),
                }
            }
            modelled += tally.modelled + tally.traces.values().map(|trace| trace.accesses.len() as u64).sum::<u64>();
            traces.extend(tally.traces);
            for (sum, part) in copied.iter_mut().zip(tally.copied) {
                sum.add(part);
            }
        }

        let is_whole = self.placement.followed == self.workgroups
            && traces.iter().all(|(_, trace)| !trace.is_cut_short)
            && counts.values().all(|counts| counts.fragment.sites.is_empty() || counts.modelled_runs == counts.runs);
        let hardware = &self.hardware;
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
            history.caches.insert(self.signature.clone(), caches);
        }
        measured
    }
}
