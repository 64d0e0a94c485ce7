//! The barriers of a workgroup on the fast path. While all its waves arrive together, there is nothing to keep count of.

use arrayvec::ArrayVec;
use wavetank_ir::{Event, scalar};
use wavetank_machine::{MOST_WAVES, Outcome, Seat};

use super::barrier::WORKGROUP;

/// What a workgroup's waves have been through together.
#[derive(Clone, Copy, Default)]
pub(super) struct Meetings {
    pub has_met: bool,
    /// All have signalled a split barrier, and none has yet passed its wait.
    pub has_signalled: bool,
}

/// A wave's number within its workgroup.
#[inline]
pub(super) fn number_of(seat: &Seat) -> usize {
    seat.wave.scalars[usize::from(scalar::WAVE_IN_GROUP)] as usize
}

impl Meetings {
    /// If some waves are at the workgroup's barrier and all others have ended, seats those to go on, and says so.
    #[inline]
    pub fn release(&mut self, seats: &mut ArrayVec<Seat, MOST_WAVES>) -> bool {
        let (mut meeting, mut has_any_ended) = (None, false);
        for seat in seats.iter() {
            match seat.outcome {
                Outcome::Ended => has_any_ended = true,
                Outcome::Event { event, operand, .. }
                    if operand == WORKGROUP as u32 as u64 && *meeting.get_or_insert(event) == event => {}
                _ => return false,
            }
        }
        match (meeting, self.has_signalled) {
            (Some(Event::Barrier), false) | (Some(Event::BarrierWait), true) => {
                *self = Meetings { has_met: true, has_signalled: false }
            }
            (Some(Event::BarrierSignal), false) => self.has_signalled = true,
            _ => return false,
        }
        if has_any_ended {
            seats.retain(|seat| !matches!(seat.outcome, Outcome::Ended));
        }
        for (position, seat) in seats.iter_mut().enumerate() {
            (seat.budget, seat.outcome) = (seat.budget.saturating_sub(1).max(1), Outcome::BudgetSpent);
            if self.has_signalled {
                seat.wave.scalars[usize::from(scalar::REPLY)] = (position == 0).into();
            }
        }
        if meeting != Some(Event::Barrier) {
            seats.sort_unstable_by_key(|seat| (seat.wave.clock(), number_of(seat)));
        }
        true
    }
}
