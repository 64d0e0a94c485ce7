//! Findings by site: the first of each cause is printed, and all are counted and logged for the command to sum up.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wavetank_device::tool::Tool;
use wavetank_device::{Running, lose, say};
use wavetank_machine::lock;
use wavetank_report::Report;
use wavetank_shared_file::log;

use crate::cause::fingerprint;
use crate::sarif::Sarif;
use crate::{Bug, Finding, HostBug, Rank, Suppression, known};

/// One missing wait in an unrolled loop can show at hundreds of instructions.
const MOST_PRINTED_A_KIND: usize = 20;

/// What a [`Journal`] does with findings. By default it only keeps them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The kinds that the tools know.
    pub kinds: Vec<String>,
    pub(crate) prints: bool,
    pub(crate) suppressions: Vec<Suppression>,
    pub(crate) marks_known_bugs: bool,
    /// An existing file that every process adds its findings to.
    pub(crate) log: Option<PathBuf>,
    /// Tells this command's findings from those of others that share its report or SARIF file.
    pub(crate) command: u32,
    pub(crate) sarif: Option<Sarif>,
}

/// The findings of one process. It is in the toolbox before the tools that use it.
#[derive(Default)]
pub struct Journal {
    /// What it does with them.
    pub settings: Settings,
    report: Option<Arc<Report>>,
    has_findings: AtomicBool,
    state: Mutex<State>,
}

/// A bug's kind, its kernel, and the addresses of its instructions.
type Addresses = (String, String, Vec<u64>);

#[derive(Default)]
struct State {
    findings: Vec<Finding>,
    by_site: HashMap<String, usize>,
    causes: HashSet<String>,
    /// Saves reading debug information again. `None` is a suppressed finding.
    by_addresses: HashMap<Addresses, Option<usize>>,
    /// How many causes each kind has in each kernel.
    per_kernel: HashMap<(String, String), usize>,
    /// Where the report last had room for a finding.
    report_gap: u64,
    recent_kinds: Vec<String>,
}

/// One entry of the report's `findings`.
#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    finding: Finding,
    /// The command that has yet to put in its final count.
    #[serde(skip_serializing_if = "Option::is_none")]
    provisional: Option<u32>,
}

impl Tool for Journal {
    fn has_findings(&self) -> bool {
        self.has_findings.load(Relaxed)
    }
}

impl Journal {
    /// An empty journal, which also writes to a report.
    pub fn new(settings: Settings, report: Option<Arc<Report>>) -> Self {
        Self { settings, report, ..Self::default() }
    }

    /// The findings since the last call. Those that come again then count as new.
    pub fn take(&self) -> Vec<Finding> {
        let mut state = lock(&self.state);
        self.has_findings.store(false, Relaxed);
        Finding::merge(std::mem::take(&mut *state).findings)
    }

    /// The kinds of what has been added since the last call. They are kept only where waves pause.
    pub fn take_recent_kinds(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.state).recent_kinds)
    }

    /// Returns false if the bug is suppressed, or is a known one of a library. No pin may be held.
    pub fn add(&self, running: &Running, bug: &Bug) -> bool {
        let addresses = (bug.kind.clone(), running.kernel().to_owned(), bug.parties.iter().map(|it| it.pc).collect());
        let keeps_kind = running.device.toolbox().needs().pauses;
        self.count(addresses, bug.count.max(1), keeps_kind, || bug.describe(running))
    }

    /// The same for a bug in the host's code, which is described only the first time that these addresses show it.
    pub fn add_of_host(&self, kind: &str, addresses: Vec<u64>, count: u64, describe: impl FnOnce() -> HostBug) -> bool {
        self.count((kind.into(), String::new(), addresses), count, false, || describe().describe(kind))
    }

    fn count(&self, addresses: Addresses, count: u64, keeps_kind: bool, describe: impl FnOnce() -> Finding) -> bool {
        let state = &mut *lock(&self.state);
        let seen = state.by_addresses.get(&addresses).copied();
        let index = seen.unwrap_or_else(|| {
            let mut finding = describe();
            if let Some(rank) = Rank::own().filter(|_| self.settings.prints) {
                finding.message = finding.message.replacen('\n', &format!(" ({rank})\n"), 1);
                finding.ranks = vec![rank.clone()];
            }
            if self.settings.marks_known_bugs {
                known::mark(&mut finding);
            }
            self.enter(state, finding)
        });
        state.by_addresses.insert(addresses, index);
        let Some(finding) = index.map(|index| &mut state.findings[index]) else { return false };
        let (is_new, counts) =
            (finding.count == 0 && state.causes.insert(finding.cause.clone()), finding.known.is_none());
        finding.count += count;
        self.has_findings.fetch_or(counts, Relaxed);
        state.recent_kinds.extend((keeps_kind && counts).then(|| finding.kind.clone()));
        if let Some(path) = &self.settings.log {
            let message = if is_new { finding.message.clone() } else { String::new() };
            let logged = log::append(path, &[Finding { count, message, ..finding.clone() }]);
            logged.unwrap_or_else(|error| lose("the summary", &error));
        }
        if is_new {
            self.announce(finding, &mut state.report_gap, &mut state.per_kernel);
        }
        counts
    }

    /// Adds a finding that no dispatch has shown, with its count.
    pub fn add_described(&self, finding: Finding) {
        let (state, count) = (&mut *lock(&self.state), finding.count);
        let Some(finding) = self.enter(state, finding).map(|index| &mut state.findings[index]) else { return };
        finding.count += count;
        if finding.count == count {
            self.announce(finding, &mut state.report_gap, &mut state.per_kernel);
        }
    }

    /// Whether a rule of `--suppress` covers a finding.
    pub fn suppresses(&self, finding: &Finding) -> bool {
        self.settings.suppressions.iter().any(|rule| rule.covers(finding))
    }

    fn announce(&self, finding: &Finding, report_gap: &mut u64, per_kernel: &mut HashMap<(String, String), usize>) {
        // Saved first, so that whatever has been printed is also in the files.
        self.save(finding, report_gap);
        let earlier = per_kernel.entry((finding.kind.clone(), finding.kernel.clone())).or_default();
        match std::mem::replace(earlier, *earlier + 1) {
            _ if !self.settings.prints || finding.known.is_some() => {}
            ..MOST_PRINTED_A_KIND => say(format!("{}\n", finding.message)),
            MOST_PRINTED_A_KIND => {
                say(format!("note: this kernel's further {} findings go only to --report\n", finding.kind));
            }
            _ => {}
        }
    }

    /// The index of a finding, unless it is suppressed. One that comes with no cause has its site for that.
    fn enter(&self, state: &mut State, mut finding: Finding) -> Option<usize> {
        if self.suppresses(&finding) {
            return None;
        }
        let site = finding.site();
        if finding.cause.is_empty() {
            finding.cause = fingerprint(&site);
        }
        let index = *state.by_site.entry(site).or_insert(state.findings.len());
        if index == state.findings.len() {
            state.findings.push(Finding { count: 0, ..finding });
        }
        Some(index)
    }

    /// Adds a finding to the files at once, so that it outlives a kill.
    fn save(&self, finding: &Finding, report_gap: &mut u64) {
        let command = self.settings.command;
        if let Some(report) = &self.report {
            report.note(report.add_finding(Entry { finding: finding.clone(), provisional: Some(command) }, report_gap));
        }
        if let Some(sarif) = &self.settings.sarif
            && let Err(error) = sarif.add_provisional(command, finding)
        {
            lose(&format!("the SARIF file {}", sarif.path.display()), &error);
        }
    }

    /// Puts a command's findings in the report, in place of its provisional ones and merged with other commands'.
    pub fn settle(&self, findings: &[Finding]) -> io::Result<()> {
        let Some(report) = self.report.as_ref().filter(|_| !findings.is_empty()) else { return Ok(()) };
        report.settle_findings(|entries: Vec<Entry>| {
            let (settled, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| it.provisional.is_none());
            let merged = Finding::merge(settled.into_iter().map(|it| it.finding).chain(findings.iter().cloned()));
            let merged = merged.into_iter().map(|finding| Entry { finding, provisional: None });
            merged.chain(others.into_iter().filter(|it| it.provisional != Some(self.settings.command))).collect()
        })
    }
}
