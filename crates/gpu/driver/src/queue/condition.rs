//! The comparisons that packets and threads wait for.

use std::cmp::Ordering;

/// The orderings that satisfy it: less, equal, greater.
#[derive(Clone, Copy)]
pub(crate) struct Condition([bool; 3]);

impl Condition {
    const ALWAYS: Self = Self([true, true, true]);
    const LESS: Self = Self([true, false, false]);
    const AT_MOST: Self = Self([true, true, false]);
    const EQUAL: Self = Self([false, true, false]);
    const UNEQUAL: Self = Self([true, false, true]);
    const AT_LEAST: Self = Self([false, true, true]);
    const GREATER: Self = Self([false, false, true]);

    /// An `hsa_signal_condition_t`.
    pub fn of_hsa(code: u32) -> Option<Self> {
        [Self::EQUAL, Self::UNEQUAL, Self::LESS, Self::AT_LEAST].get(code as usize).copied()
    }

    /// The function of a PM4 or SDMA poll.
    pub fn of_poll(code: u32) -> Option<Self> {
        let all = [Self::ALWAYS, Self::LESS, Self::AT_MOST, Self::EQUAL, Self::UNEQUAL, Self::AT_LEAST, Self::GREATER];
        all.get(code as usize).copied()
    }

    pub fn holds<T: Ord>(self, value: T, reference: T) -> bool {
        match value.cmp(&reference) {
            Ordering::Less => self.0[0],
            Ordering::Equal => self.0[1],
            Ordering::Greater => self.0[2],
        }
    }
}
