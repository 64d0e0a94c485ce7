//! Spare waves, whose reads race to no effect.
//!
//! Where a block has fewer elements than its workgroup has lanes, Triton has the further waves load the same elements
//! again, and store nothing. So an update in place seems to race.

use std::cell::Cell;
use std::ops::Range;

use wavetank_ir::Space;

use super::races::{Other, Problem, Whose};
use crate::order::{DISPATCH, Habit, Habits, may_steer};
use crate::sites::{Class, Site};
use crate::watch::{Watch, WaveWatch};

/// A wave is spare if it writes nothing, and would not have, whichever value it had read.
#[derive(Default)]
pub struct Spare {
    /// Whether it has shown that it is not spare.
    pub matters: bool,
    /// A bit for each wave of the workgroup whose read this wave has found to race with a store there.
    readers: Cell<u64>,
}

impl Spare {
    /// A workgroup has ended. Shadow memory keeps only a word's first readers, so all later waves must be spare too.
    pub fn judge(waves: &[WaveWatch], habits: &Habits) {
        let readers = waves.iter().fold(0, |all, wave| all | wave.spare.readers.get());
        if waves.iter().skip(readers.trailing_zeros() as usize).any(|wave| wave.spare.matters) {
            habits.note(DISPATCH, Habit::MeetsOthers);
        }
    }
}

impl Watch<'_> {
    /// Notes a conflict between a plain read and a plain store in global memory.
    pub(super) fn note_reader(&self, this: &Site, problem: Problem, other: &Other) {
        let (reader, read, store) = match this.class() {
            Class::Read => (self.wave.id, this, &other.site),
            _ => (other.wave, &other.site, this),
        };
        let habits = &self.dispatch.habits;
        if problem == Problem::Unordered && other.whose == Whose::Wave && !self.steers(read) {
            self.wave.spare.readers.update(|readers| readers | 1 << reader.wave);
            habits.note(store.pc, Habit::MeetsSpareWave);
        } else {
            habits.note(store.pc, Habit::MeetsOthers);
        }
    }

    /// The wave has ended. A read takes the place of its earlier ones in shadow memory, and those may have steered it.
    pub fn note_rereads(&mut self) {
        if self.wave.spare.matters {
            return;
        }
        let reads = self.wave.reads.ring.clone();
        for earlier in &reads {
            let overlaps = |bytes: &Range<u64>| bytes.start < earlier.bytes.end && earlier.bytes.start < bytes.end;
            if reads.iter().any(|later| later.time > earlier.time && overlaps(&later.bytes))
                && let Some(site) = self.site(earlier.site).filter(|site| site.space == Space::Global)
            {
                self.wave.spare.matters |= self.steers(&site);
            }
        }
    }

    fn steers(&self, read: &Site) -> bool {
        let examine = || may_steer(read, self.dispatch.caches.target, self.wave.lanes, self.memory);
        self.dispatch.habits.steers(read.pc, examine)
    }
}
