//! The copies, fills and frees that the program asks of HIP.

use std::ops::Range;

use wavetank_device::tool::{Allocation, Toolbox, Transfer, Work};
use wavetank_findings::HostBug;
use wavetank_machine::lock;

use super::report::Conflict;
use super::streams::{Due, Operation, Streams};
use super::{Clock, Validity, holder, validity};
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
    pub(super) fn in_order<T>(&self, toolbox: &Toolbox, change: impl FnOnce(&mut Streams) -> (T, Due)) -> T {
        let mut streams = lock(&self.host.streams);
        let (result, due) = change(&mut streams);
        let found =
            due.into_iter().map(|(it, after)| (self.record(&it, after, toolbox), self.undefined_download(&it), it));
        let found = Vec::from_iter(found);
        drop(streams);
        for (race, undefined, operation) in found {
            race.inspect(|(earlier, is_write)| self.report_race(&operation, earlier, *is_write, toolbox));
            undefined.inspect(|&address| self.report_undefined(&operation, address, toolbox));
        }
        result
    }

    /// Gives the first access that it races with, and whether its own is a write.
    fn record(&self, operation: &Operation, after: Clock, toolbox: &Toolbox) -> Option<(Conflict, bool)> {
        self.wants(Kind::GlobalRace).then_some(())?;
        let label = lock(&self.host.names).label(operation.name, &operation.stack);
        let agent = self.agent(label, operation.stamp, after);
        let freed = if let Work::Free(start) = operation.work { holder(toolbox, start) } else { None };
        let all = operation.transfers().iter().flat_map(accesses).chain(freed.map(|it| (it.range, true)));
        all.fold(None, |first, (range, is_write)| {
            first.or(self.access(&agent, range, is_write).map(|it| (it, is_write)))
        })
    }

    fn report_race(&self, operation: &Operation, earlier: &Conflict, is_write: bool, toolbox: &Toolbox) {
        let action = if matches!(operation.work, Work::Free(_)) { "frees" } else { verb(is_write) };
        let Conflict { address, ref what, ref other, .. } = *earlier;
        let role = format!("{} {action}", operation.name);
        self.report_on_host(Kind::GlobalRace, toolbox, (&operation.stack, &role), other.as_ref(), 1, || HostBug {
            summary: format!("{role} {address:#x} in no fixed order with a {what} it"),
            allocation: holder(toolbox, address),
            help: "put both on one stream, or order them with an event or a synchronisation".into(),
            ..HostBug::default()
        });
    }

    /// The first byte that an operation copies to the host, though nothing has written it.
    fn undefined_download(&self, operation: &Operation) -> Option<u64> {
        let downloads = operation.transfers().iter().filter(|it| it.is_to_host && self.wants(Kind::UninitializedCopy));
        downloads.filter_map(|it| it.from).flat_map(|rows| rows.ranges()).find_map(|it| self.shadow.first_undefined(it))
    }

    fn report_undefined(&self, operation: &Operation, address: u64, toolbox: &Toolbox) {
        let (role, allocation) = (format!("{} reads", operation.name), holder(toolbox, address));
        let place = |it: &Allocation| format!("offset {} of {}", address - it.range.start, it.label);
        let place = allocation.as_ref().map_or(format!("{address:#x}"), place);
        self.report_on_host(Kind::UninitializedCopy, toolbox, (&operation.stack, &role), None, 1, || HostBug {
            summary: format!("{} copies memory to the host that was never written, from {place}", operation.name),
            allocation,
            help: "check that the grid covers it, or clear it first".into(),
            ..HostBug::default()
        });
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
