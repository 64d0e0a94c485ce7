//! A whole command's profile, gathered from the log.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use wavetank_object::demangle;

use crate::log::{Code, Dispatch, FragmentRun, Origin, Payer, Record, SiteRun};
use crate::model::Cost;
use crate::{Counters, Peaks};

/// Later dispatches count only towards their kernels.
const MOST_LISTED_DISPATCHES: usize = 1000;

/// The dispatches of a command and its child processes.
#[derive(Default)]
pub struct Profile {
    pub(crate) gpus: Vec<Peaks>,
    /// In the order of their first dispatches.
    pub(crate) kernels: Vec<Kernel>,
    /// The first ones, each with its kernel's position.
    pub(crate) dispatches: Vec<(usize, Dispatch)>,
    pub(crate) dispatch_count: u64,
}

/// All dispatches of one kernel.
#[derive(Default)]
pub(crate) struct Kernel {
    pub name: String,
    /// A position in [`Profile::gpus`].
    pub gpu: usize,
    pub dispatches: u64,
    /// How many of them didn't finish.
    pub failures: u64,
    pub counters: Counters,
    /// The instructions that ran, by their offsets.
    pub rows: BTreeMap<u64, Row>,
}

/// One instruction.
#[derive(Default)]
pub(crate) struct Row {
    pub text: String,
    pub origin: Origin,
    pub figures: RowFigures,
}

/// The figures of an instruction, or of several.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowFigures {
    pub runs: u64,
    pub active_lanes: u64,
    pub available_lanes: u64,
    pub lds_cycles: Cost,
    pub lines: Cost,
    pub l1_requests: u64,
    pub l1_hits: u64,
    pub l2_hits: u64,
}

impl RowFigures {
    pub fn add(&mut self, other: &RowFigures) {
        self.runs += other.runs;
        self.active_lanes += other.active_lanes;
        self.available_lanes += other.available_lanes;
        self.lds_cycles.add(other.lds_cycles, 1);
        self.lines.add(other.lines, 1);
        self.l1_requests += other.l1_requests;
        self.l1_hits += other.l1_hits;
        self.l2_hits += other.l2_hits;
    }
}

impl Profile {
    /// Reads a log.
    pub fn read(log: &Path) -> io::Result<Profile> {
        let mut profile = Profile::default();
        let (mut code, mut kernels, mut gpus) = (HashMap::new(), HashMap::new(), HashMap::new());
        wavetank_shared_file::log::read(log, |record| match record {
            Record::Gpu(pid, peaks) => {
                let known = profile.gpus.iter().position(|known| *known == peaks);
                gpus.insert(pid, known.unwrap_or(profile.gpus.len()));
                profile.gpus.extend(known.is_none().then_some(peaks));
            }
            Record::Code(fragment) => _ = code.insert((fragment.pid, fragment.id), fragment),
            Record::Dispatch(dispatch) => {
                let Some(&gpu) = gpus.get(&dispatch.pid) else { return };
                let position = *kernels.entry((dispatch.name.clone(), dispatch.code_id, gpu)).or_insert_with(|| {
                    profile.kernels.push(Kernel { name: demangle(&dispatch.name), gpu, ..Kernel::default() });
                    profile.kernels.len() - 1
                });
                profile.add(position, *dispatch, &code);
            }
        })?;
        Ok(profile)
    }

    fn add(&mut self, position: usize, mut dispatch: Dispatch, code: &HashMap<(u32, usize), Code>) {
        let kernel = &mut self.kernels[position];
        kernel.dispatches += 1;
        kernel.failures += u64::from(dispatch.status != "ok");
        kernel.counters.add(&dispatch.counters);
        for run in std::mem::take(&mut dispatch.fragments) {
            if let Some(fragment) = code.get(&(dispatch.pid, run.0)) {
                kernel.add_run(fragment, &run);
            }
        }
        self.dispatch_count += 1;
        if self.dispatches.len() < MOST_LISTED_DISPATCHES {
            self.dispatches.push((position, dispatch));
        }
    }

    /// The kernels with their positions, the longest on the real GPU first.
    pub(crate) fn ranked(&self) -> Vec<(usize, &Kernel)> {
        let mut kernels: Vec<_> = self.kernels.iter().enumerate().collect();
        kernels.sort_by(|one, other| other.1.counters.estimate.seconds.total_cmp(&one.1.counters.estimate.seconds));
        kernels
    }

    pub(crate) fn estimated_seconds(&self) -> f64 {
        self.kernels.iter().map(|kernel| kernel.counters.estimate.seconds).sum()
    }

    /// The names of the GPUs. There are several only if one `run` was inside another.
    pub(crate) fn products(&self) -> String {
        self.gpus.iter().map(|gpu| gpu.product.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl Kernel {
    fn add_run(&mut self, fragment: &Code, FragmentRun(_, runs, lanes, sites): &FragmentRun) {
        for (origin, text, exec) in &fragment.steps {
            let row = self.rows.entry(origin.offset).or_default();
            if row.text.is_empty() {
                (row.text, row.origin) = (text.clone(), origin.clone());
            }
            row.figures.runs += runs;
            if let Some(active) = exec.and_then(|mask| lanes.get(mask)) {
                row.figures.active_lanes += active;
                row.figures.available_lanes += runs * fragment.lanes;
            }
        }
        for (&(offset, payer), &SiteRun(actual, ideal, l1_hits, l2_hits)) in fragment.sites.iter().zip(sites) {
            let (cost, none) = (Cost { actual, ideal }, RowFigures::default());
            self.rows.entry(offset).or_default().figures.add(&match payer {
                Payer::Lds => RowFigures { lds_cycles: cost, ..none },
                Payer::Load => RowFigures { lines: cost, l1_requests: actual, l1_hits, l2_hits, ..none },
                Payer::Write => RowFigures { lines: cost, l2_hits, ..none },
            });
        }
    }
}
