//! Findings by site: each is printed the first time, counted after that, and logged for the command to sum up.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wavetank_check::{Finding, Kind};

use super::describe::describe;
use super::{CheckOptions, Suppression};
use crate::diagnostic::Subject;
use crate::lock;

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
    suppressions: Vec<Suppression>,
    log: Option<PathBuf>,
    is_silent: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sites: Vec<Site>,
    by_key: HashMap<String, usize>,
    /// Saves reading debug information again. `None` is a suppressed finding.
    by_addresses: HashMap<(Kind, String, Vec<u64>), Option<usize>>,
}

impl Journal {
    pub fn new(options: &CheckOptions) -> Self {
        Self {
            suppressions: options.suppressions.clone(),
            log: options.log.clone(),
            is_silent: options.is_silent,
            state: Mutex::default(),
        }
    }

    pub fn sites(&self) -> Vec<Site> {
        lock(&self.state).sites.clone()
    }

    pub fn take_sites(&self) -> Vec<Site> {
        std::mem::take(&mut *lock(&self.state)).sites
    }

    /// Returns false if the finding is suppressed.
    pub fn add(&self, subject: &Subject, serial: u64, finding: &Finding) -> bool {
        let mut state = lock(&self.state);
        let addresses = (finding.kind, subject.kernel.to_owned(), finding.parties.iter().map(|it| it.pc).collect());
        let known = state.by_addresses.get(&addresses).copied();
        let index = known.unwrap_or_else(|| self.enter(&mut state, describe(subject, serial, finding)));
        state.by_addresses.insert(addresses, index);
        let Some(site) = index.map(|index| &mut state.sites[index]) else { return false };
        let message = if site.count == 0 { site.message.clone() } else { String::new() };
        site.count += finding.count.max(1);
        if let Some(log) = &self.log
            && let Err(error) = append(log, &Site { count: finding.count.max(1), message, ..site.clone() })
        {
            say(&format!("warning: a finding is missing from the summary and the exit status: {error}"));
        }
        true
    }

    /// The index of a site, which is printed if it is new.
    fn enter(&self, state: &mut State, site: Site) -> Option<usize> {
        if self.suppressions.iter().any(|rule| rule.covers(&site)) {
            return None;
        }
        let index = *state.by_key.entry(site.key()).or_insert(state.sites.len());
        if index == state.sites.len() {
            match state.sites.iter().filter(|other| other.kind == site.kind && other.kernel == site.kernel).count() {
                _ if self.is_silent => {}
                ..MOST_PRINTED_A_KIND => say(&format!("{}\n", site.message)),
                MOST_PRINTED_A_KIND => {
                    say(&format!("note: this kernel's further {} findings go only to --report\n", site.kind));
                }
                _ => {}
            }
            state.sites.push(Site { count: 0, ..site });
        }
        Some(index)
    }
}

/// The file is opened anew each time, since programs close descriptors that aren't theirs.
fn append(log: &Path, site: &Site) -> io::Result<()> {
    let mut file = File::options().append(true).open(log)?;
    file.lock()?;
    let written = file.write_all(format!("\n{}", serde_json::to_string(site)?).as_bytes());
    file.unlock().and(written)
}

/// The program may have closed its standard error, which is no reason to panic.
fn say(message: &str) {
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
