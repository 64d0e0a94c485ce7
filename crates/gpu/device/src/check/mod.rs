//! The device's side of `--check`: what the checker is told, and what becomes of its findings.

mod describe;
mod heap;
mod journal;
mod sarif;
mod stall;
mod suppression;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wavetank_check::{CheckedDispatch, Checker, Clock, DispatchInfo, Kind, Settings};

pub(crate) use self::describe::finding_of_stop;
pub use self::heap::Heap;
use self::journal::Journal;
pub use self::journal::{Access, Site, read_log};
pub use self::sarif::Sarif;
pub(crate) use self::stall::{Stall, Watcher};
pub use self::suppression::Suppression;
pub(crate) use self::suppression::matches;
use crate::diagnostic::Subject;
use crate::lock;
use crate::plan::Plan;

/// What `--check` and `--suppress` ask for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckOptions {
    /// The names of the kinds to look for.
    pub kinds: Vec<String>,
    /// Whether unordered writes of equal values count as a race.
    pub same_value_races: bool,
    /// The findings to leave out.
    pub suppressions: Vec<Suppression>,
    /// An existing file that every process adds its findings to, for [`read_log`].
    pub log: Option<PathBuf>,
    /// Tells this command's findings from those of others that share its report or SARIF file.
    pub command: u32,
    /// Where findings go as SARIF.
    pub sarif: Option<Sarif>,
    /// Whether the bad access or deadlock that ends a dispatch is only a fault, and no finding.
    pub allows_faults: bool,
    /// Whether findings are only kept, and not printed.
    #[serde(default)]
    pub is_silent: bool,
}

/// A dispatch's place among the others.
#[derive(Clone, Default)]
pub struct Order {
    /// Tells its queue from others.
    pub queue: u64,
    /// The dispatches that happen before it. Running it adds the dispatch itself.
    pub clock: Clock,
    /// Whether it is one of the runtime's own kernels, which report nothing.
    pub quiet: bool,
}

/// The checker of a process, which its GPUs share.
pub struct Checking {
    /// The checker itself, to be told of copies and fills.
    pub checker: Arc<Checker>,
    /// The program's allocations.
    pub heap: Heap,
    pub(crate) stall: Stall,
    kinds: Vec<Kind>,
    journal: Journal,
    begun: Mutex<Clock>,
}

impl Checking {
    pub(crate) fn new(options: &CheckOptions, report: Option<PathBuf>) -> Self {
        let wanted = Kind::NAMED.iter().filter(|(_, name)| options.kinds.iter().any(|kind| kind == name));
        let kinds: Vec<Kind> = wanted.map(|&(kind, _)| kind).collect();
        let checker = Checker::new(Settings { kinds: kinds.clone(), same_value_races: options.same_value_races });
        Self {
            heap: Heap::new(checker.clone()),
            checker,
            stall: Stall::default(),
            kinds,
            journal: Journal::new(options, report),
            begun: Mutex::default(),
        }
    }

    /// Every dispatch that has begun.
    pub fn everything(&self) -> Clock {
        lock(&self.begun).clone()
    }

    /// Says how to ask whether anything but a kernel may yet write to memory. Without it, nothing may.
    pub fn on_stall(&self, may_write: impl Fn() -> bool + Send + Sync + 'static) {
        self.stall.set_outside(Box::new(may_write));
    }

    /// Something other than a kernel has written to guest memory.
    pub fn note_progress(&self) {
        self.stall.note_progress();
    }

    /// This process's findings so far.
    pub fn sites(&self) -> Vec<Site> {
        self.journal.sites()
    }

    /// Whether there are any. It takes no lock, so that a signal handler that exits may ask.
    pub fn has_findings(&self) -> bool {
        self.journal.has_sites()
    }

    /// The findings since the last call. Those that come again then count as new.
    pub fn take_sites(&self) -> Vec<Site> {
        self.journal.take_sites()
    }

    pub(crate) fn wants(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    pub(crate) fn begin(&self, plan: &Plan, order: &mut Order) -> Arc<CheckedDispatch> {
        let dispatch = self.checker.begin(DispatchInfo {
            queue: order.queue,
            after: order.clock.clone(),
            workgroups: plan.grid.workgroups,
            waves_per_workgroup: plan.waves_per_workgroup(),
            lds_bytes: plan.lds_asked,
            quiet: order.quiet,
        });
        order.clock.join(&dispatch.clock());
        lock(&self.begun).join(&order.clock);
        dispatch
    }

    /// Records what a running dispatch has found since the last call. Returns the kinds that aren't suppressed.
    pub(crate) fn report_so_far(&self, dispatch: &CheckedDispatch, subject: &Subject) -> Vec<Kind> {
        let findings = dispatch.take_findings().into_iter();
        findings.filter(|it| self.journal.add(subject, dispatch.serial(), it)).map(|finding| finding.kind).collect()
    }

    /// Records what an ended dispatch has found, with the finding that its early end amounts to, if any.
    /// `not_a_bug_at` is an access that failed only for want of a runtime. Tells whether the end has been explained.
    pub(crate) fn end(
        &self,
        dispatch: &CheckedDispatch,
        subject: &Subject,
        ending: Option<wavetank_check::Finding>,
        not_a_bug_at: Option<u64>,
    ) -> bool {
        let mut findings = dispatch.take_findings();
        if let Some(pc) = not_a_bug_at {
            findings.retain(|finding| finding.parties.first().is_none_or(|party| party.pc != pc));
        }
        let ending = ending.filter(|_| not_a_bug_at.is_none()).filter(|ending| self.wants(ending.kind));
        // A probe runs before its access, and knows more than the fault does.
        let last = ending.map(|ending| {
            let pc = |finding: &wavetank_check::Finding| finding.parties.first().map(|party| party.pc);
            let is_bad_access = |kind| matches!(kind, Kind::OutOfBounds | Kind::UseAfterFree);
            let is_same =
                |other: &_| pc(other) == pc(&ending) && is_bad_access(other.kind) && is_bad_access(ending.kind);
            findings.iter().position(is_same).map_or(ending, |index| findings.remove(index))
        });
        for finding in findings {
            self.journal.add(subject, dispatch.serial(), &finding);
        }
        last.is_some_and(|finding| {
            !self.journal.options.allows_faults && self.journal.add(subject, dispatch.serial(), &finding)
        })
    }
}
