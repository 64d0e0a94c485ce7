//! The comparisons that packets and threads wait for.

use std::cmp::Ordering;

/// Whether it holds, given how the value compares with the reference.
#[derive(Clone, Copy)]
pub(crate) struct Condition(fn(Ordering) -> bool);

impl Condition {
    /// An `hsa_signal_condition_t`.
    pub fn of_hsa(code: u32) -> Option<Self> {
        [Ordering::is_eq, Ordering::is_ne, Ordering::is_lt, Ordering::is_ge].map(Self).get(code as usize).copied()
    }

    /// The function of a PM4 or SDMA poll.
    pub fn of_poll(code: u32) -> Option<Self> {
        use Ordering as O;
        [|_| true, O::is_lt, O::is_le, O::is_eq, O::is_ne, O::is_ge, O::is_gt].map(Self).get(code as usize).copied()
    }

    pub fn holds<T: Ord>(self, value: T, reference: T) -> bool {
        self.0(value.cmp(&reference))
    }
}
