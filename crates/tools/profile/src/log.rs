//! The log through which a command's processes hand their profiles to it. Each line is one record.
//!
//! Code is described once, when it first runs, so that a dispatch's own record holds only numbers.

use std::io::{self, Write};
use std::process;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::record::{Destination, Stretch};
use crate::{AccessKind, Counters, DispatchInfo, Hardware, Measured, Peaks};

/// Where an instruction comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Its address within its code object.
    pub offset: u64,
    /// Its source file and line, then those of the calls that it was inlined through.
    pub lines: Vec<(String, u32)>,
}

/// What the device knows of an ended dispatch.
pub struct Ending<'a> {
    /// Tells apart kernels of one name from different code objects.
    pub code_id: u64,
    /// The report's `status`.
    pub status: &'a str,
    /// Its time in the emulator.
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    /// A process, and the GPU that it has.
    Gpu(u32, Peaks),
    Code(Code),
    Dispatch(Box<Dispatch>),
}

/// A stretch. Its id is unique among those of its process.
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
    pub code_id: u64,
    pub status: String,
    pub seconds: f64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Waves a SIMD.
    pub occupancy: u32,
    pub counters: Counters,
    pub stretches: Vec<StretchRun>,
}

/// A stretch's id, its runs, the lanes in each of its masks, and its accesses.
#[derive(Serialize, Deserialize)]
pub(crate) struct StretchRun(pub usize, pub u64, pub Vec<u64>, pub Vec<SiteRun>);

/// An access's actual and ideal cost, and its hits in L1 and L2.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SiteRun(pub u64, pub u64, pub u64, pub u64);

/// One GPU's way into the log.
#[derive(Default)]
pub struct Writer {
    /// The process that has described `described`. A forked child starts afresh.
    pid: u32,
    described: FxHashSet<usize>,
}

impl Writer {
    /// The lines for a dispatch. `origins` is asked about the addresses of the instructions that are new.
    pub fn lines(
        &mut self,
        hardware: &Hardware,
        info: &DispatchInfo,
        measured: Measured,
        ending: Ending<'_>,
        origins: impl FnOnce(&[u64]) -> Vec<Origin>,
    ) -> io::Result<Vec<u8>> {
        let (pid, mut records) = (process::id(), Vec::new());
        if std::mem::replace(&mut self.pid, pid) != pid {
            self.described.clear();
            records.push(Record::Gpu(pid, hardware.peaks()));
        }
        let all = measured.stretches.iter().map(|(stretch, _)| &**stretch);
        let new: Vec<&Stretch> = all.filter(|stretch| self.described.insert(stretch.id)).collect();
        if !new.is_empty() {
            let addresses: Vec<u64> = new.iter().flat_map(|&stretch| addresses(stretch)).collect();
            let mut origins = origins(&addresses).into_iter();
            records.extend(new.into_iter().map(|stretch| Record::Code(describe(pid, stretch, &mut origins))));
        }
        let (Ending { code_id, status, seconds }, DispatchInfo { kernel, grid, block, usage, .. }) = (ending, info);
        records.push(Record::Dispatch(Box::new(Dispatch {
            pid,
            name: kernel.clone(),
            code_id,
            status: status.into(),
            seconds,
            grid: *grid,
            block: *block,
            occupancy: usage.waves(),
            counters: measured.counters,
            stretches: measured.stretches.into_iter().map(|(_, run)| run).collect(),
        })));
        let mut text = Vec::with_capacity(2048);
        for record in &records {
            // First, since a process that was killed may have left half a line.
            text.write_all(b"\n")?;
            serde_json::to_writer(&mut text, record)?;
        }
        Ok(text)
    }
}

fn addresses(stretch: &Stretch) -> impl Iterator<Item = u64> {
    stretch.steps.iter().map(|step| step.pc).chain(stretch.sites.iter().map(|site| site.pc))
}

/// Takes the origins of the stretch's [`addresses`].
fn describe(pid: u32, stretch: &Stretch, origins: &mut impl Iterator<Item = Origin>) -> Code {
    let steps = stretch.steps.iter().zip(&mut *origins).map(|(step, origin)| {
        (origin, step.instruction.to_string(), step.exec.filter(|_| step.work.class.has_lanes()))
    });
    let steps = steps.collect();
    let sites = stretch.sites.iter().zip(origins).map(|(site, origin)| match site.kind {
        _ if site.destination() == Destination::Lds => (origin.offset, Payer::Lds),
        AccessKind::Load => (origin.offset, Payer::Load),
        _ => (origin.offset, Payer::Write),
    });
    Code { pid, id: stretch.id, lanes: stretch.lanes as u64, steps, sites: sites.collect() }
}
