//! The `--report` file, which all processes share.
//!
//! Dispatches are added at its end. The findings come before them, so a gap of tabs is kept there for new ones while
//! commands run. JSON has no other raw tabs, which makes the gap easy to find.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::shared_list::{Locked, SharedList, changed};
use crate::{Counters, Site};

const HEAD: &str = "{\"version\": 1, \"findings\": [], \"dispatches\": [";
/// Ends the findings. It can't occur inside a JSON string, where quotes are escaped.
const MIDDLE: &str = ", \"dispatches\": [";
const LIST: SharedList = SharedList { tail: "\n]}\n" };
const GAP: u8 = b'\t';

/// One entry of the report's `dispatches`.
#[derive(Serialize)]
pub(crate) struct Record<'a> {
    pub kernel: &'a str,
    pub engine: &'static str,
    pub wave_instructions: u64,
    pub fallback_instructions: u64,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_seconds: Option<f64>,
    pub status: &'static str,
    pub target: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub waves: u64,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<&'a Counters>,
}

/// One entry of the report's `findings`.
#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    site: Site,
    /// The command that has yet to put in its final count.
    #[serde(skip_serializing_if = "Option::is_none")]
    provisional: Option<u32>,
}

/// The JSON report of a command and all of its child processes.
pub struct Report;

impl Report {
    /// Makes an empty report, or joins one that another running command has begun, and returns its absolute path.
    pub fn begin(path: &Path) -> io::Result<PathBuf> {
        LIST.begin(path, HEAD)
    }

    pub(crate) fn add_dispatch(path: &Path, record: &Record) -> io::Result<()> {
        LIST.append(path, record)
    }

    /// Adds a finding at once, so that it outlives a kill. `gap` is where the caller last saw the gap begin.
    pub(crate) fn add_provisional(path: &Path, command: u32, site: &Site, gap: &mut u64) -> io::Result<()> {
        let entry = Entry { site: site.clone(), provisional: Some(command) };
        let text = format!(",\n{}", serde_json::to_string(&entry)?);
        let file = Locked::open(path)?;
        if let Some(start) = find_room(&file, *gap, text.len())? {
            *gap = start + text.len() as u64;
            return file.0.write_all_at(text.as_bytes(), start);
        }
        *gap = 0;
        rewrite_findings(&file, true, |entries| entries.into_iter().chain([entry]).collect())
    }

    /// Puts a command's findings in place of its provisional ones, merged with those of other commands.
    pub fn settle_findings(path: &Path, command: u32, sites: &[Site]) -> io::Result<()> {
        rewrite_findings(&Locked::open(path)?, false, |entries| {
            let (settled, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| it.provisional.is_none());
            let merged = Site::merge(settled.into_iter().map(|it| it.site).chain(sites.iter().cloned()));
            let merged = merged.into_iter().map(|site| Entry { site, provisional: None });
            merged.chain(others.into_iter().filter(|it| it.provisional != Some(command))).collect()
        })
    }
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
fn rewrite_findings(file: &Locked, with_gap: bool, change: impl FnOnce(Vec<Entry>) -> Vec<Entry>) -> io::Result<()> {
    file.rewrite(|old| {
        let (start, end) =
            old.find('[').zip(old.find(MIDDLE)).filter(|(start, end)| start < end).ok_or_else(changed)?;
        let entries = change(serde_json::from_str(&old[start..end])?);
        let lines = entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?.join(",\n");
        let gap = char::from(GAP).to_string().repeat(if with_gap { lines.len() + (old.len() - end) / 8 } else { 0 });
        Ok(format!("{}[\n{lines}{gap}\n]{}", &old[..start], &old[end..]))
    })
}
