//! The `--report` file, which all processes share.
//!
//! Dispatches are added at its end. The findings come before them, so a gap of tabs is kept there for new ones while
//! commands run. JSON has no other raw tabs, which makes the gap easy to find.

#[cfg(feature = "cli")]
mod flags;
mod rank;

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, process};

#[cfg(feature = "cli")]
pub use flags::{Flags, KIND};
pub use rank::Rank;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wavetank_device::tool::{DispatchTool, Tool, ToolRegisters};
use wavetank_device::{Ending, Running, lose};
use wavetank_shared_file::{Locked, SharedList, changed};

const HEAD: &str = "{\"version\": 1, \"findings\": [], \"dispatches\": [";
/// Ends the findings. It can't occur inside a JSON string, where quotes are escaped.
const MIDDLE: &str = ", \"dispatches\": [";
const LIST: SharedList = SharedList { tail: "\n]}\n" };
const GAP: u8 = b'\t';

/// One entry of the report's `dispatches`.
#[derive(Serialize)]
struct Record<'a> {
    kernel: &'a str,
    engine: &'static str,
    wave_instructions: u64,
    fallback_instructions: u64,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_seconds: Option<f64>,
    status: &'static str,
    target: &'a str,
    grid: [u32; 3],
    block: [u32; 3],
    waves: u64,
    pid: u32,
    #[serde(flatten)]
    rank: Option<&'a Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    details: &'a BTreeMap<&'static str, Box<dyn erased_serde::Serialize + Send>>,
}

/// The JSON report of a command and all of its child processes, by its absolute path.
pub struct Report(pub PathBuf);

impl Report {
    /// Makes an empty report, or joins one that another running command has begun.
    pub fn create(path: &Path) -> io::Result<Self> {
        LIST.begin(path, HEAD).map(Self)
    }

    /// Adds an entry to the dispatches.
    pub fn add_dispatch(&self, entry: &impl Serialize) {
        self.note(LIST.append(&self.0, entry));
    }

    /// Adds an entry to the findings. `gap` is where the caller last saw the gap begin.
    pub fn add_finding<T: Serialize + DeserializeOwned>(&self, entry: T, gap: &mut u64) -> io::Result<()> {
        let (file, text) = (Locked::open(&self.0)?, format!(",\n{}", serde_json::to_string(&entry)?));
        if let Some(start) = find_room(&file, *gap, text.len())? {
            *gap = start + text.len() as u64;
            return file.0.write_all_at(text.as_bytes(), start);
        }
        *gap = 0;
        rewrite_findings(&file, true, |entries| entries.into_iter().chain([entry]).collect())
    }

    /// Changes the findings, and closes the gap.
    pub fn settle_findings<T: Serialize + DeserializeOwned>(
        &self,
        change: impl FnOnce(Vec<T>) -> Vec<T>,
    ) -> io::Result<()> {
        rewrite_findings(&Locked::open(&self.0)?, false, change)
    }

    /// Says that the report is incomplete, if a write has failed.
    pub fn note(&self, written: io::Result<()>) {
        written.unwrap_or_else(|error| lose(&format!("the report {}", self.0.display()), &error));
    }
}

impl Tool for Report {
    fn begin(self: Arc<Self>, _: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        Some(self)
    }
}

impl DispatchTool for Report {
    fn end(&self, running: &Running, ending: &mut Ending) {
        let record = Record {
            kernel: running.kernel(),
            engine: ending.engine,
            wave_instructions: ending.stats.wave_instructions,
            fallback_instructions: ending.stats.fallback_instructions,
            seconds: ending.stats.time.as_secs_f64(),
            kernel_seconds: ending.stats.kernel_time.map(|time| time.as_secs_f64()),
            status: ending.status(),
            target: running.device.gpu().target.name(),
            grid: running.dispatch.workgroups(),
            block: running.dispatch.workgroup,
            waves: ending.stats.waves,
            pid: process::id(),
            rank: Rank::own(),
            error: ending.failure.as_ref().map(ToString::to_string),
            details: &ending.details,
        };
        self.add_dispatch(&record);
    }
}

/// The text of a report that is complete.
pub fn whole(findings: &[impl Serialize], dispatches: &[impl Serialize]) -> io::Result<String> {
    let start = &HEAD[..HEAD.len() - MIDDLE.len() - "]".len()];
    Ok(format!("{start}\n{}\n]{MIDDLE}\n{}{}", lines(findings)?, lines(dispatches)?, LIST.tail))
}

fn lines(entries: &[impl Serialize]) -> io::Result<String> {
    Ok(entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?.join(",\n"))
}

/// The start of the gap, if that lies at or after `from` and has `size` bytes.
fn find_room(Locked(file): &Locked, from: u64, size: usize) -> io::Result<Option<u64>> {
    let (mut position, mut bytes) = (from.saturating_sub(1), vec![0; size.max(4096)]);
    loop {
        let length = file.read_at(&mut bytes, position)?;
        match bytes[..length].iter().position(|byte| *byte == GAP) {
            None if length != 0 => position += length as u64,
            // Another command has rewritten the findings if the gap began earlier.
            Some(offset) if position + offset as u64 >= from => {
                let (start, room) = (position + offset as u64, &mut bytes[..size]);
                let fits = file.read_exact_at(room, start).is_ok() && room.iter().all(|byte| *byte == GAP);
                return Ok(fits.then_some(start));
            }
            _ => return Ok(None),
        }
    }
}

/// A gap grows with the file, so that moving the dispatches costs each finding little.
fn rewrite_findings<T: Serialize + DeserializeOwned>(
    file: &Locked,
    with_gap: bool,
    change: impl FnOnce(Vec<T>) -> Vec<T>,
) -> io::Result<()> {
    file.rewrite(|old| {
        let (start, end) =
            old.find('[').zip(old.find(MIDDLE)).filter(|(start, end)| start < end).ok_or_else(changed)?;
        let lines = lines(&change(serde_json::from_str(&old[start..end])?))?;
        let gap = char::from(GAP).to_string().repeat(if with_gap { lines.len() + (old.len() - end) / 8 } else { 0 });
        Ok(format!("{}[\n{lines}{gap}\n]{}", &old[..start], &old[end..]))
    })
}
