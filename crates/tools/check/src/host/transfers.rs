//! The copies, fills and frees that the program asks of HIP.

use std::ops::Range;

use wavetank_device::tool::{Toolbox, Transfer};
use wavetank_findings::HostBug;

use super::streams::{Due, Operation, Streams};
use super::{Validity, validity};
use crate::{Checker, Kind};

/// Each range that a transfer reads or writes, and whether it writes.
pub(super) fn accesses(transfer: &Transfer) -> impl Iterator<Item = (Range<u64>, bool)> {
    let sides = [(transfer.from, false), (transfer.to, true)].into_iter();
    sides.flat_map(|(rows, is_write)| rows.into_iter().flat_map(|rows| rows.ranges()).map(move |it| (it, is_write)))
}

pub(super) fn verb(is_write: bool) -> &'static str {
    if is_write { "writes" } else { "reads" }
}

impl Checker {
    /// Changes the order, and records the operations whose turn has then come before anything can follow them.
    pub(super) fn in_order<T>(&self, _toolbox: &Toolbox, change: impl FnOnce(&mut Streams) -> (T, Due)) -> T {
        change(&mut wavetank_machine::lock(&self.host.streams)).0
    }

    /// HIP itself refuses a transfer that leaves one of its allocations, but knows no blocks and no freed memory.
    pub(super) fn check_bounds_of(&self, operation: &Operation, toolbox: &Toolbox) {
        let first_invalid = |(range, is_write): (Range<u64>, bool)| {
            let mut next = range.start;
            while next < range.end {
                match validity(toolbox, next) {
                    Validity::Valid(valid) => next = valid.end,
                    invalid => return Some((next, is_write, invalid)),
                }
            }
            None
        };
        let Some((address, is_write, invalid)) =
            operation.transfers().iter().flat_map(accesses).find_map(first_invalid)
        else {
            return;
        };
        let (kind, place, allocation, help) = match invalid {
            Validity::Freed(freed) => {
                (Kind::UseAfterFree, "which was freed", Some(freed), "free the memory only after its last use")
            }
            Validity::Outside(nearest) => {
                (Kind::OutOfBounds, "which is in no allocation", nearest, "check the size, or allocate more")
            }
            Validity::Valid(_) => return,
        };
        let role = format!("{} {}", operation.name, verb(is_write));
        self.report_on_host(kind, toolbox, (&operation.stack, &role), None, 1, || HostBug {
            summary: format!("{role} {address:#x}, {place}"),
            allocation,
            help: help.into(),
            ..HostBug::default()
        });
    }
}
