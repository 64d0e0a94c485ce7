//! The log through which a command's processes hand their profiles to it. Each line is one record.
//!
//! Code is described once, when it first runs, so that a dispatch's own record holds only numbers.

use std::cell::LazyCell;
use std::process;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use wavetank_device::{Ending, Running};

use crate::dispatch::ProfiledDispatch;
use crate::measure::Measured;
use crate::record::{Destination, Fragment};
use crate::{AccessKind, Counters, Peaks};

/// Where an instruction comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Its address within its code object.
    pub offset: u64,
    /// Its source file and line, then those of the calls that it was inlined through.
    pub lines: Vec<(String, u32)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    /// A process, and the GPU that it has.
    Gpu(u32, Peaks),
    Code(Code),
    Dispatch(Box<Dispatch>),
}

/// A fragment. Its id is unique among those of its process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Code {
    pub pid: u32,
    pub id: usize,
    pub lanes: u64,
    /// Each instruction's origin, its text, and the position of its EXEC among the run's lanes.
    pub steps: Vec<(Origin, String, Option<usize>)>,
    /// Each access's offset, and whose cost it has.
    pub sites: Vec<(u64, Payer)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Payer {
    Lds,
    Load,
    Write,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Dispatch {
    pub pid: u32,
    pub name: String,
    /// Tells apart kernels of one name from different code objects.
    pub code_id: u64,
    pub status: String,
    pub seconds: f64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Waves a SIMD.
    pub occupancy: u32,
    pub counters: Counters,
    pub fragments: Vec<FragmentRun>,
}

/// A fragment's id, its runs, the lanes in each of its masks, and its accesses.
#[derive(Serialize, Deserialize)]
pub(crate) struct FragmentRun(pub usize, pub u64, pub Vec<u64>, pub Vec<SiteRun>);

/// An access's actual and ideal cost, and its hits in L1 and L2.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SiteRun(pub u64, pub u64, pub u64, pub u64);

/// One process's way into the log.
#[derive(Default)]
pub(crate) struct Writer {
    /// The process that has described `described`. A forked child starts afresh.
    pid: u32,
    described: FxHashSet<usize>,
}

impl Writer {
    /// The records for a dispatch that has ended.
    pub fn records(
        &mut self,
        dispatch: &ProfiledDispatch,
        measured: Measured,
        running: &Running,
        ending: &Ending,
    ) -> Vec<Record> {
        let (pid, mut records, plan) = (process::id(), Vec::new(), running.planned());
        if std::mem::replace(&mut self.pid, pid) != pid {
            self.described.clear();
            records.push(Record::Gpu(pid, dispatch.hardware.peaks()));
        }
        let image = running.device.image_range(plan.entry.pc).unwrap_or(plan.entry.pc..plan.entry.pc);
        let object = LazyCell::new(|| running.device.code_at(plan.entry.pc));
        let origin = |address: u64| {
            let offset = address.wrapping_sub(image.start);
            let lines = object.iter().flat_map(|(_, object)| object.source_lines(offset));
            Origin { offset, lines: lines.map(|place| (place.file, place.line)).collect() }
        };
        for (fragment, _) in measured.fragments.iter().filter(|(fragment, _)| self.described.insert(fragment.id)) {
            records.push(Record::Code(describe(pid, fragment, origin)));
        }
        records.push(Record::Dispatch(Box::new(Dispatch {
            pid,
            name: dispatch.signature.0.clone(),
            code_id: (image.end - image.start) << 32 ^ (plan.entry.pc - image.start),
            status: ending.status().into(),
            seconds: ending.stats.time.as_secs_f64(),
            grid: plan.grid.workgroups,
            block: plan.grid.block,
            occupancy: dispatch.usage.waves(),
            counters: measured.counters,
            fragments: measured.fragments.into_iter().map(|(_, run)| run).collect(),
        })));
        records
    }
}

fn describe(pid: u32, fragment: &Fragment, origin: impl Fn(u64) -> Origin) -> Code {
    let steps = fragment
        .steps
        .iter()
        .map(|step| (origin(step.pc), step.instruction.to_string(), step.exec.filter(|_| step.work.class.has_lanes())));
    let sites = fragment.sites.iter().map(|site| match site.kind {
        _ if site.destination() == Destination::Lds => (origin(site.pc).offset, Payer::Lds),
        AccessKind::Load => (origin(site.pc).offset, Payer::Load),
        _ => (origin(site.pc).offset, Payer::Write),
    });
    Code { pid, id: fragment.id, lanes: fragment.lanes as u64, steps: steps.collect(), sites: sites.collect() }
}
