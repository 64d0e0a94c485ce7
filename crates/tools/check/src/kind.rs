//! What the checker reports.

use wavetank_findings::{Bug, Party};

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    Uninitialized,
    LdsRace,
    GlobalRace,
    MissingWait,
    MissingNop,
    BarrierDivergence,
    Deadlock,
}

impl Kind {
    /// Every kind, with its name on the command line and in reports.
    pub const NAMED: [(Kind, &'static str); 9] = [
        (Kind::OutOfBounds, "out-of-bounds"),
        (Kind::UseAfterFree, "use-after-free"),
        (Kind::Uninitialized, "uninitialized"),
        (Kind::LdsRace, "lds-race"),
        (Kind::GlobalRace, "global-race"),
        (Kind::MissingWait, "missing-wait"),
        (Kind::MissingNop, "missing-nop"),
        (Kind::BarrierDivergence, "barrier-divergence"),
        (Kind::Deadlock, "deadlock"),
    ];

    /// Its name on the command line and in reports.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// A bug of this kind that has not been counted yet.
    pub(crate) fn bug(self, summary: impl Into<String>, parties: Vec<Party>, help: impl Into<String>) -> Bug {
        Bug::new(self.name(), summary, parties, help)
    }
}
