//! The order in which a workgroup's waves run between two barriers.

use arrayvec::ArrayVec;
use wavetank_ir::Event;

use crate::{Outcome, Wave};

/// The most waves in a workgroup.
pub const MOST_WAVES: usize = 32;

/// A wave among those that run together.
pub struct Seat<'a> {
    pub wave: &'a mut Wave,
    /// As for [`Runner::run`](crate::Runner::run).
    pub budget: u32,
    /// Why it stopped. If another wave cut the run short, it is [`Outcome::BudgetSpent`], with some budget left.
    pub outcome: Outcome,
}

impl<'a> Seat<'a> {
    /// A wave that is yet to run.
    #[inline]
    pub fn new(wave: &'a mut Wave, budget: u32) -> Self {
        Self { wave, budget, outcome: Outcome::BudgetSpent }
    }
}

/// Runs each wave until it stops for a reason other than [`Event::Turn`], or until one faults, traps or has spent its
/// budget. The others must not get ahead of that one.
///
/// The seats are in the order of their [clocks](Wave::clock). A wave that takes a turn goes behind all whose clocks are not ahead of its own.
pub fn take_turns<E>(
    seats: &mut [Seat<'_>],
    mut run: impl FnMut(usize, &mut Wave, &mut u32) -> Result<Outcome, E>,
) -> Result<(), E> {
    // The clock and seat of each wave that waits, the next one last.
    let mut queue: ArrayVec<(u64, usize), MOST_WAVES> =
        (0..seats.len()).rev().map(|index| (seats[index].wave.clock().into(), index)).collect();
    while let Some((_, index)) = queue.pop() {
        let seat = &mut seats[index];
        match run(index, seat.wave, &mut seat.budget)? {
            Outcome::Event { event: Event::Turn, operand: now, .. } => {
                queue.insert(queue.partition_point(|&(clock, _)| clock > now), (now, index));
            }
            outcome @ (Outcome::BudgetSpent | Outcome::Fault(_) | Outcome::Event { event: Event::Trap, .. }) => {
                seat.outcome = outcome;
                break;
            }
            outcome => seat.outcome = outcome,
        }
    }
    Ok(())
}
