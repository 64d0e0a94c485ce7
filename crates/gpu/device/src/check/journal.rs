//! Findings by site: each is printed the first time, counted after that, and logged for the command to sum up.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use wavetank_check::{Finding, Kind};

use super::CheckOptions;
use super::describe::{Sources, describe};
use crate::diagnostic::Subject;
use crate::output::{lose, say};
use crate::{Report, lock};

/// One missing wait in an unrolled loop can show at hundreds of instructions.
const MOST_PRINTED_A_KIND: usize = 20;

/// One entry of the report's `findings`. The details are those of the first time that it happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// The kind's name.
    pub kind: String,
    /// The kernel's mangled name.
    pub kernel: String,
    /// How many wave instructions showed it.
    pub count: u64,
    /// `path:line` of every access, with the callers of inlined code.
    pub source: Vec<String>,
    /// What happened, in one line.
    pub summary: String,
    /// The instructions involved.
    pub accesses: Vec<Access>,
    /// The whole diagnostic.
    pub message: String,
}

/// An instruction that a [`Site`] involves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// Its part, such as "4-byte write".
    pub role: String,
    /// `function+offset: disassembly`.
    pub instruction: String,
    /// `path:line`, then those of the calls that it was inlined through.
    pub source: Vec<String>,
    /// Who ran it, where that is known.
    pub workgroup: Option<[u32; 3]>,
    /// The wave in that workgroup.
    pub wave: Option<u32>,
    /// The lane in that wave.
    pub lane: Option<u32>,
}

impl Site {
    /// Equal for findings at the same source lines, or without those, at the same instructions.
    pub fn key(&self) -> String {
        let place = |access: &Access| match &access.source[..] {
            [] => access.instruction.clone(),
            lines => lines.join("\n"),
        };
        let mut places: Vec<String> = self.accesses.iter().map(place).collect();
        places.sort();
        format!("{}\n{}\n{}", self.kind, self.kernel, places.join("\n\n"))
    }

    /// Adds up the counts of equal sites, and keeps the order in which they first came.
    pub fn merge(sites: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut merged, mut indices) = (Vec::<Self>::new(), HashMap::new());
        for site in sites {
            let index = *indices.entry(site.key()).or_insert(merged.len());
            match merged.get_mut(index) {
                Some(first) => first.count += site.count,
                None => merged.push(site),
            }
        }
        merged
    }
}

/// The findings of all processes that had this [`CheckOptions::log`].
pub fn read_log(path: &Path) -> io::Result<Vec<Site>> {
    let text = fs::read(path)?;
    // A process that was killed may have left half a line.
    Ok(Site::merge(text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())))
}

pub(super) struct Journal {
    pub options: CheckOptions,
    report: Option<PathBuf>,
    has_sites: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sites: Vec<Site>,
    by_key: HashMap<String, usize>,
    /// Saves reading debug information again. `None` is a suppressed finding.
    by_addresses: HashMap<(Kind, String, Vec<u64>), Option<usize>>,
    /// How many sites each kind has in each kernel.
    per_kernel: HashMap<(String, String), usize>,
    sources: Sources,
    /// Where the report last had room for a finding.
    report_gap: u64,
}

impl Journal {
    pub fn new(options: &CheckOptions, report: Option<PathBuf>) -> Self {
        Self { options: options.clone(), report, has_sites: AtomicBool::new(false), state: Mutex::default() }
    }

    pub fn has_sites(&self) -> bool {
        self.has_sites.load(Relaxed)
    }

    pub fn sites(&self) -> Vec<Site> {
        lock(&self.state).sites.clone()
    }

    pub fn take_sites(&self) -> Vec<Site> {
        let mut state = lock(&self.state);
        self.has_sites.store(false, Relaxed);
        std::mem::take(&mut *state).sites
    }

    /// Returns false if the finding is suppressed.
    pub fn add(&self, subject: &Subject, serial: u64, finding: &Finding) -> bool {
        let state = &mut *lock(&self.state);
        let addresses = (finding.kind, subject.kernel.to_owned(), finding.parties.iter().map(|it| it.pc).collect());
        let index = state.by_addresses.get(&addresses).copied().unwrap_or_else(|| {
            let site = describe(subject, serial, finding, &mut state.sources);
            self.enter(state, site)
        });
        state.by_addresses.insert(addresses, index);
        let Some(site) = index.map(|index| &mut state.sites[index]) else { return false };
        let (is_new, count) = (site.count == 0, finding.count.max(1));
        site.count += count;
        self.has_sites.store(true, Relaxed);
        if let Some(log) = &self.options.log {
            let message = if is_new { site.message.clone() } else { String::new() };
            append(log, &Site { count, message, ..site.clone() }).unwrap_or_else(|error| lose("the summary", &error));
        }
        if is_new {
            // Saved first, so that whatever has been printed is also in the files.
            self.save(site, &mut state.report_gap);
            let earlier = state.per_kernel.entry((site.kind.clone(), site.kernel.clone())).or_default();
            match std::mem::replace(earlier, *earlier + 1) {
                _ if self.options.is_silent => {}
                ..MOST_PRINTED_A_KIND => say(format!("{}\n", site.message)),
                MOST_PRINTED_A_KIND => {
                    say(format!("note: this kernel's further {} findings go only to --report\n", site.kind));
                }
                _ => {}
            }
        }
        true
    }

    /// The index of a site, unless it is suppressed.
    fn enter(&self, state: &mut State, site: Site) -> Option<usize> {
        if self.options.suppressions.iter().any(|rule| rule.covers(&site)) {
            return None;
        }
        let index = *state.by_key.entry(site.key()).or_insert(state.sites.len());
        if index == state.sites.len() {
            state.sites.push(Site { count: 0, ..site });
        }
        Some(index)
    }

    fn save(&self, site: &Site, report_gap: &mut u64) {
        if let Some(path) = &self.report
            && let Err(error) = Report::add_provisional(path, self.options.command, site, report_gap)
        {
            lose(&format!("the report {}", path.display()), &error);
        }
        if let Some(sarif) = &self.options.sarif
            && let Err(error) = sarif.add_provisional(self.options.command, site)
        {
            lose(&format!("the SARIF file {}", sarif.path().display()), &error);
        }
    }
}

/// The file is opened anew each time, since programs close descriptors that aren't theirs.
fn append(log: &Path, site: &Site) -> io::Result<()> {
    let mut file = File::options().append(true).open(log)?;
    file.lock()?;
    let written = file.write_all(format!("\n{}", serde_json::to_string(site)?).as_bytes());
    file.unlock().and(written)
}
