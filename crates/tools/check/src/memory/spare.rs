//! Spare waves, whose reads race to no effect.
//!
//! Where a block has fewer elements than its workgroup has lanes, Triton has the further waves load the same elements
//! again, and gives their stores offsets that the buffer's range check refuses. So an update in place seems to race.

use std::cell::Cell;

use super::races::{Other, Problem, Whose};
use crate::order::{DISPATCH, Habit, Habits};
use crate::sites::{Class, Site};
use crate::watch::{Watch, WaveWatch};

/// A wave is spare if a range check has refused a whole store of its, and it writes nothing and meets no barrier.
#[derive(Default)]
pub struct Spare {
    pub has_lost_a_store: bool,
    /// A bit for each wave of the workgroup whose read this wave has found to race with a store there.
    readers: Cell<u64>,
}

impl Spare {
    /// A workgroup has ended. Shadow memory doesn't keep every reader, so all waves that lost a store must be spare.
    pub fn judge(waves: &[WaveWatch], habits: &Habits) {
        let readers = waves.iter().fold(0, |all, wave| all | wave.spare.readers.get());
        let matters = |wave: &WaveWatch| match wave.spare.has_lost_a_store {
            true => wave.last_write != 0,
            false => readers >> wave.index() & 1 == 1,
        };
        if readers != 0 && waves.iter().any(matters) {
            habits.note(DISPATCH, Habit::MeetsOthers);
        }
    }
}

impl Watch<'_> {
    /// Notes a conflict between a plain read and a plain store in global memory.
    pub(super) fn note_reader(&self, this: &Site, problem: Problem, other: &Other) {
        let (reader, store) =
            if this.class() == Class::Read { (self.wave.id, &other.site) } else { (other.wave, this) };
        if problem == Problem::Unordered && other.whose == Whose::Wave {
            self.wave.spare.readers.update(|readers| readers | 1 << reader.wave);
            self.dispatch.habits.note(store.pc, Habit::MeetsSpareWave);
        } else {
            self.dispatch.habits.note(store.pc, Habit::MeetsOthers);
        }
    }
}
