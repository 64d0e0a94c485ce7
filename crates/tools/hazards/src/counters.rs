//! Each generation's counters of outstanding memory instructions: what raises them, and what waits for them.

use wavetank_isa::{Counter, Generation, Target};

use crate::step::Step;

/// A line of instructions that a wait can count. Lines may share one hardware counter, and overtake each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Queue {
    /// Vector memory loads, in order, and on gfx9 stores too: `vmcnt` or `loadcnt`.
    Vector,
    /// LDS, in order: `lgkmcnt` or `dscnt`.
    Lds,
    /// GDS, in order: `lgkmcnt`.
    Gds,
    /// Scalar memory and messages, in any order: `lgkmcnt` or `kmcnt`.
    Scalar,
    /// gfx1250's loads to LDS: `asynccnt`.
    Async,
}

impl Queue {
    /// The queues that an instruction joins.
    pub(crate) fn joined_by(step: &Step) -> &'static [Queue] {
        let (instruction, raises) = (step.instruction, |counter| step.instruction.raises(counter));
        let is_gfx9 = instruction.target.generation() == Generation::Gfx9;
        match (raises(Counter::Load) || is_gfx9 && raises(Counter::Store), raises(Counter::Ds)) {
            (true, true) => &[Queue::Vector, Queue::Lds],
            (true, false) => &[Queue::Vector],
            (false, true) if instruction.modifiers.gds => &[Queue::Gds],
            (false, true) => &[Queue::Lds],
            _ if raises(Counter::Km) => &[Queue::Scalar],
            _ if raises(Counter::Async) => &[Queue::Async],
            _ => &[],
        }
    }

    pub(crate) fn is_in_order(self) -> bool {
        self != Queue::Scalar
    }

    /// The most that its counter holds. One more instruction stalls until the oldest is done.
    pub(crate) fn capacity(self, target: Target) -> u8 {
        if self != Queue::Vector && target.generation() == Generation::Gfx9 { 15 } else { 63 }
    }

    /// How many instructions a wait leaves in this queue, if it is a wait for it.
    pub(crate) fn left_by(self, step: &Step) -> Option<u8> {
        step.instruction.count_left(match self {
            Queue::Vector => Counter::Load,
            Queue::Lds | Queue::Gds => Counter::Ds,
            Queue::Scalar => Counter::Km,
            Queue::Async => Counter::Async,
        })
    }

    /// The instruction that waits until `count` are left.
    pub(crate) fn wait(self, target: Target, count: u8) -> String {
        match (self, target.generation() == Generation::Gfx12) {
            (Queue::Vector, false) => format!("s_waitcnt vmcnt({count})"),
            (_, false) => format!("s_waitcnt lgkmcnt({count})"),
            (Queue::Vector, true) => format!("s_wait_loadcnt {count}"),
            (Queue::Lds | Queue::Gds, true) => format!("s_wait_dscnt {count}"),
            (Queue::Scalar, true) => format!("s_wait_kmcnt {count}"),
            (Queue::Async, true) => format!("s_wait_asynccnt {count}"),
        }
    }
}
