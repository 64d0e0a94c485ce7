//! What the checker reports.

use std::ops::Range;
use std::sync::Arc;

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
    /// The device's scheduler finds these.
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
}

/// What to look for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub kinds: Vec<Kind>,
    /// Whether unordered writes of equal values count as a race.
    pub same_value_races: bool,
}

/// One bug at one site, with the details of the first time that it happened in a dispatch.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    /// One line that says what happened.
    pub summary: String,
    /// The instruction at which it showed, then the earlier one that it conflicts with, if any.
    pub parties: Vec<Party>,
    /// The global allocation that it concerns, or the nearest one.
    pub allocation: Option<Allocation>,
    pub notes: Vec<String>,
    /// What would fix it.
    pub help: String,
    /// How many wave instructions showed it.
    pub count: u64,
}

/// An instruction that a finding involves.
#[derive(Clone, Debug)]
pub struct Party {
    pub pc: u64,
    /// Its part, such as "4-byte write".
    pub role: String,
    /// Absent if the checker no longer knows who ran it.
    pub wave: Option<WaveName>,
    pub lane: Option<u32>,
}

/// Names a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveName {
    /// Counts a process's dispatches, from 0.
    pub dispatch: u64,
    pub workgroup: [u32; 3],
    pub wave: u32,
}

/// Memory as the program asked for it, exact to the byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub range: Range<u64>,
    /// What it is, such as "hipMalloc(400)" or "argument 2".
    pub label: Arc<str>,
    pub freed: bool,
}

impl Finding {
    /// A finding that has not been counted yet.
    pub(crate) fn new(kind: Kind, summary: impl Into<String>, parties: Vec<Party>, help: impl Into<String>) -> Finding {
        Finding { kind, summary: summary.into(), parties, allocation: None, notes: vec![], help: help.into(), count: 0 }
    }
}
