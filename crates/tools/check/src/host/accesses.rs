//! The host's own accesses: to a GPU's memory, and to memory that work which it hasn't waited for uses.
//!
//! The driver watches those pages and no others, so a correct program seldom notices.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;
use wavetank_device::tool::{Allocation, Host, Life, Toolbox, Watch};
use wavetank_findings::HostBug;
use wavetank_machine::lock;

use super::allocations::overlap;
use super::report::Other;
use super::streams::Operation;
use super::transfers::{accesses, verb};
use super::usage::Usage;
use super::{PAGE, Stamp, holder};
use crate::agents::Agent;
use crate::{Checker, Kind};

/// Pages that the host can reach, and that a piece of work uses.
struct Flight {
    stamp: Stamp,
    pages: Range<u64>,
    watch: Watch,
    /// Unless it is a kernel's.
    operation: Option<Arc<Operation>>,
}

#[derive(Default)]
pub(super) struct Watched {
    /// The program's live allocations that the host can reach, each with the pages that hold nothing else.
    reachable: RangeMap<u64, Range<u64>>,
    /// Stands for the host in the shadow, until that learns more.
    agent: Option<Arc<Agent>>,
    flights: Vec<Flight>,
    /// What the driver has been told of those pages.
    told: RangeMap<u64, Watch>,
}

impl Watched {
    pub fn reachable(&self) -> Vec<Range<u64>> {
        self.reachable.iter().map(|(range, _)| range.clone()).collect()
    }

    fn add(&mut self, flight: Flight, host: &dyn Host) {
        let own_pages = self.reachable.overlapping(&flight.pages).map(|(_, own)| overlap(own, &flight.pages));
        for pages in Vec::from_iter(own_pages.filter(|it| !it.is_empty())) {
            for raised in raise(&mut self.told, &pages, flight.watch) {
                host.watch(raised, flight.watch);
            }
            // Whoever waits for a kernel has waited for the earlier ones of its stream.
            let is_like = |old: &Flight| old.stamp.own.line == flight.stamp.own.line && old.operation.is_none();
            let is_replaced = |old: &Flight| is_like(old) && old.pages == pages && old.watch <= flight.watch;
            self.flights.retain(|old| flight.operation.is_some() || !is_replaced(old));
            self.flights.push(Flight { pages, operation: flight.operation.clone(), ..flight });
        }
    }

    fn retain(&mut self, is_kept: impl Fn(&Flight) -> bool, host: &dyn Host) {
        let count = self.flights.len();
        self.flights.retain(is_kept);
        if self.flights.len() == count {
            return;
        }
        let mut wanted = RangeMap::new();
        for flight in &self.flights {
            raise(&mut wanted, &flight.pages, flight.watch);
        }
        for (pages, &watch) in self.told.iter() {
            wanted.gaps(pages).for_each(|gap| host.watch(gap, Watch::Nothing));
            let lowered = wanted.overlapping(pages).filter(|(_, lower)| **lower < watch);
            lowered.for_each(|(it, &lower)| host.watch(overlap(it, pages), lower));
        }
        self.told = wanted;
    }
}

/// Watches pages at least so closely, and gives those for which that is a change.
fn raise(watches: &mut RangeMap<u64, Watch>, pages: &Range<u64>, watch: Watch) -> Vec<Range<u64>> {
    let lower = watches.overlapping(pages).filter(|(_, old)| **old < watch).map(|(it, _)| overlap(it, pages));
    let raised: Vec<_> = lower.chain(watches.gaps(pages)).collect();
    watches.extend(raised.iter().map(|it| (it.clone(), watch)));
    raised
}

/// A program asks for fine-grained device memory in order to share it.
fn is_for_host(allocation: &Allocation) -> bool {
    !allocation.is_device_memory || allocation.is_fine_grained || allocation.is_open_to_host
}

fn pages_around(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

/// The pages of an allocation that hold nothing else of the host's.
fn own_pages(allocation: &Allocation, toolbox: &Toolbox) -> Range<u64> {
    let Range { start, end } = allocation.range;
    let is_gpu_memory = allocation.is_device_memory || toolbox.allocations().around(start).is_some();
    if is_gpu_memory { pages_around(&allocation.range) } else { start.next_multiple_of(PAGE)..end / PAGE * PAGE }
}

impl Checker {
    fn watcher<'a>(&self, toolbox: &'a Toolbox) -> Option<&'a dyn Host> {
        toolbox.host().filter(|_| self.wants(Kind::HostAccess))
    }

    pub(super) fn watch_allocation(&self, new: &Allocation, toolbox: &Toolbox) {
        if !new.is_claimed || new.range.is_empty() || toolbox.host().is_none() {
            return;
        }
        let pages = own_pages(new, toolbox);
        if is_for_host(new) {
            let mut watched = lock(&self.host.watched);
            // A block of a pool is searched with that.
            if watched.reachable.gaps(&new.range).next().is_some() {
                watched.reachable.insert(new.range.clone(), pages);
            }
        } else if let Some(host) = self.watcher(toolbox) {
            host.watch(pages, Watch::Everything);
        }
    }

    pub(super) fn unwatch_allocation(&self, old: &Allocation, toolbox: &Toolbox) {
        let Some(host) = toolbox.host().filter(|_| !old.range.is_empty()) else { return };
        // A block's pages are watched for as long as its pool's.
        let whole = toolbox.allocations().around(old.range.start);
        if whole.is_some_and(|it| it.is_claimed && it.life == Life::Live && it != *old) {
            return;
        }
        let (pages, mut watched) = (pages_around(&old.range), lock(&self.host.watched));
        watched.reachable.remove(old.range.clone());
        watched.retain(|flight| overlap(&flight.pages, &pages).is_empty(), host);
        host.watch(pages, Watch::Nothing);
    }

    pub(super) fn watch_transfers(&self, operation: &Arc<Operation>, toolbox: &Toolbox) {
        let Some(host) = self.watcher(toolbox).filter(|_| !operation.is_awaited) else { return };
        let mut pages = RangeMap::new();
        for (range, is_write) in operation.transfers().iter().flat_map(accesses) {
            raise(&mut pages, &pages_around(&range), if is_write { Watch::Everything } else { Watch::Writes });
        }
        for (pages, watch) in pages {
            lock(&self.host.watched)
                .add(Flight { stamp: operation.stamp, pages, watch, operation: Some(operation.clone()) }, host);
        }
    }

    pub(super) fn watch_dispatch(&self, stamp: Stamp, usage: Usage, toolbox: &Toolbox) {
        let Some(host) = self.watcher(toolbox) else { return };
        for (range, watch) in usage.pages {
            lock(&self.host.watched).add(Flight { stamp, pages: pages_around(&range), watch, operation: None }, host);
        }
    }

    /// Stops watching for the work that the host now follows.
    pub(super) fn update_watch(&self, toolbox: &Toolbox) {
        if let Some(host) = self.watcher(toolbox).filter(|_| !lock(&self.host.watched).flights.is_empty()) {
            let known = lock(&self.host.streams).known_to_host();
            let mut watched = lock(&self.host.watched);
            watched.agent = None;
            watched.retain(|flight| !known.has(flight.stamp), host);
        }
    }

    /// The host goes back to its own code.
    pub(super) fn resume_watch(&self, toolbox: &Toolbox) {
        self.update_watch(toolbox);
        self.watcher(toolbox).inspect(|host| host.resume_watch());
    }

    pub(super) fn host_accessing(&self, range: &Range<u64>, is_write: bool, toolbox: &Toolbox) {
        let Some(host) = self.watcher(toolbox) else { return };
        let (allocation, role) = (holder(toolbox, range.start), format!("the host {}", verb(is_write)));
        let (address, other, problem, help) = match toolbox.allocations().innermost(range.start) {
            Some(holder) if !is_for_host(&holder) => {
                let help = "copy it with hipMemcpy, or allocate it with hipMallocManaged or hipHostMalloc";
                (range.start, None, "which is in a GPU's own memory".into(), help)
            }
            _ => {
                self.hear_signals();
                let Some((address, other, what)) = self.conflict_of_host(range, is_write) else { return };
                let help = "wait for its stream, or for an event recorded after it, first";
                (address, Some(other), format!("but has not waited for {what} it"), help)
            }
        };
        let stack = host.stack();
        if !host.is_runtime(&stack) {
            self.report_on_host(Kind::HostAccess, toolbox, (&stack, &role), other.as_ref(), 1, || HostBug {
                summary: format!("{role} {address:#x}, {problem}"),
                allocation,
                help: help.into(),
                ..HostBug::default()
            });
        }
        host.suspend_watch(range.clone());
    }

    /// The first address at which the host meets work that it hasn't waited for, that work, and what it is in words.
    fn conflict_of_host(&self, range: &Range<u64>, is_write: bool) -> Option<(u64, Other, String)> {
        let known = lock(&self.host.streams).known_to_host();
        let mut watched = lock(&self.host.watched);
        let flights = watched.flights.iter().filter(|it| !overlap(&it.pages, range).is_empty() && !known.has(it.stamp));
        let stamps = Vec::from_iter(flights.clone().map(|flight| flight.stamp));
        let of_copy = flights.filter_map(|flight| flight.operation.as_ref()).find_map(|operation| {
            let mut touched = operation.transfers().iter().flat_map(accesses);
            let (bytes, writes) =
                touched.find(|(it, writes)| (is_write || *writes) && !overlap(it, range).is_empty())?;
            let other = Other::Call(operation.stack.clone(), format!("{} {}", operation.name, verb(writes)));
            Some((bytes.start.max(range.start), other, format!("the {} that {}", operation.name, verb(writes))))
        });
        let of_update = || {
            let (address, stamp, party) = self.update_by(&stamps, range)?;
            Some((address, lock(&self.host.names).kernel(stamp, party)?, "the kernel that updates".into()))
        };
        of_copy.or_else(of_update).or_else(|| {
            let agent =
                watched.agent.get_or_insert_with(|| self.agent("the host".into(), Stamp::default(), known.clone()));
            let earlier = self.access(agent, range.clone(), is_write).filter(|it| !known.has(it.stamp))?;
            let other = earlier.other.filter(|it| matches!(it, Other::Kernel(..)))?;
            Some((earlier.address, other, format!("the {}", earlier.what)))
        })
    }
}
