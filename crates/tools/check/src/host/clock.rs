//! Vector clocks over the work outside a kernel's waves.

use std::collections::BTreeMap;

/// One piece of work: a dispatch, a copy, a fill, or a stretch of the host's own accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// The queue, stream or thread that does it, in order.
    pub(super) line: u64,
    pub(super) tick: u64,
}

/// Work that has happened: for each line, all before some tick.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<u64, u64>);

impl Clock {
    pub fn has(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.line).is_some_and(|&end| stamp.tick < end)
    }

    pub fn join(&mut self, other: &Clock) {
        for (&line, &end) in &other.0 {
            self.extend(line, end);
        }
    }

    /// Adds a piece of work, and so all before it on its line.
    pub fn add(&mut self, stamp: Stamp) {
        self.extend(stamp.line, stamp.tick + 1);
    }

    fn extend(&mut self, line: u64, end: u64) {
        let known = self.0.entry(line).or_default();
        *known = end.max(*known);
    }
}
