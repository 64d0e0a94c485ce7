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
    RegisterOverrun,
    BarrierDivergence,
    Deadlock,
    MissingFence,
    MisalignedAtomic,
    DroppedAtomic,
    MatrixOperand,
    HostAccess,
    Leak,
    UninitializedCopy,
    ApiError,
}

impl Kind {
    /// Every kind, with its name on the command line and in reports.
    pub const NAMED: [(Kind, &'static str); 18] = [
        (Kind::OutOfBounds, "out-of-bounds"),
        (Kind::UseAfterFree, "use-after-free"),
        (Kind::Uninitialized, "uninitialized"),
        (Kind::LdsRace, "lds-race"),
        (Kind::GlobalRace, "global-race"),
        (Kind::MissingWait, "missing-wait"),
        (Kind::MissingNop, "missing-nop"),
        (Kind::RegisterOverrun, "register-overrun"),
        (Kind::BarrierDivergence, "barrier-divergence"),
        (Kind::Deadlock, "deadlock"),
        (Kind::MissingFence, "missing-fence"),
        (Kind::MisalignedAtomic, "misaligned-atomic"),
        (Kind::DroppedAtomic, "dropped-atomic"),
        (Kind::MatrixOperand, "matrix-operand"),
        (Kind::HostAccess, "host-access"),
        (Kind::Leak, "leak"),
        (Kind::UninitializedCopy, "uninitialized-copy"),
        (Kind::ApiError, "api-error"),
    ];

    /// Whether correct programs show it too, so that `all` leaves it out.
    pub fn is_on_request(self) -> bool {
        matches!(self, Kind::Leak | Kind::UninitializedCopy | Kind::ApiError)
    }

    /// The kinds that `all` stands for.
    pub fn defaults() -> Vec<Kind> {
        Self::NAMED.iter().map(|&(kind, _)| kind).filter(|kind| !kind.is_on_request()).collect()
    }

    /// Its name on the command line and in reports.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// A bug of this kind that has not been counted yet.
    pub(crate) fn bug(self, summary: impl Into<String>, parties: Vec<Party>, help: impl Into<String>) -> Bug {
        Bug::new(self.name(), summary, parties, help)
    }
}
