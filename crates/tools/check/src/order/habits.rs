//! What a dispatch's instructions have been seen to do, where that tells synchronisation from a bug.

use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_machine::lock;

use super::Polling;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Habit {
    /// A plain read whose wave goes on to a compare-and-swap, minimum or maximum of the same bytes.
    StartsUpdate,
    /// A read that its wave repeats, with nothing in between, until another wave has written.
    Repeats,
    /// A store of a register that was never written, which is loaded again.
    SavesRegister,
    /// A store of a register that no instruction has written.
    StoresBlank,
    /// Of the [`DISPATCH`]: it has loaded such a register back, so it keeps its stack in global memory.
    KeepsStack,
    /// One lane's store that is atomic, or that its wave follows with an atomic store or a fence, for others to read.
    Announces,
    /// A store whose wave writes the L2 cache back before it stores again.
    WritesBack,
    /// A barrier that a wave has reached with no lane on, so no branch guards it.
    IsUnguarded,
    /// One lane's store that has met unordered accesses, and has left the bytes as they were.
    Rewrites,
    /// One that has changed them, which cancels that.
    Changes,
    /// A store that has raced with a read of its own workgroup, which may be a [spare wave's](crate::memory::Spare).
    MeetsSpareWave,
    /// A store that has raced in another way, which cancels that. Of the [`DISPATCH`]: some such reader was not spare.
    MeetsOthers,
}

/// Stands for an instruction's address in a habit of all the code.
pub const DISPATCH: u64 = 0;

/// By the addresses of instructions.
#[derive(Default)]
pub struct Habits {
    seen: Mutex<FxHashSet<(u64, Habit)>>,
    polling: Mutex<FxHashMap<u64, Option<Polling>>>,
    steering: Mutex<FxHashMap<u64, bool>>,
}

impl Habits {
    pub fn note(&self, pc: u64, habit: Habit) {
        lock(&self.seen).insert((pc, habit));
    }

    pub fn has(&self, pc: u64, habit: Habit) -> bool {
        let seen = lock(&self.seen);
        let is_cancelled = match habit {
            Habit::Rewrites => seen.contains(&(pc, Habit::Changes)),
            Habit::MeetsSpareWave => [pc, DISPATCH].iter().any(|&pc| seen.contains(&(pc, Habit::MeetsOthers))),
            _ => false,
        };
        seen.contains(&(pc, habit)) && !is_cancelled
    }

    pub fn has_any(&self, habits: &[(u64, Habit)]) -> bool {
        habits.iter().any(|&(pc, habit)| self.has(pc, habit))
    }

    /// Whether a load's value may steer its wave. `examine` looks at the code.
    pub fn steers(&self, pc: u64, examine: impl FnOnce() -> bool) -> bool {
        *lock(&self.steering).entry(pc).or_insert_with(examine)
    }

    /// How an instruction polls, if it does. `examine` looks at its code.
    pub fn polling(&self, pc: u64, examine: impl FnOnce() -> Option<Polling>) -> Option<Polling> {
        let by_code = *lock(&self.polling).entry(pc).or_insert_with(examine);
        by_code.or_else(|| self.has(pc, Habit::Repeats).then_some(Polling { invalidates: true }))
    }
}
