//! The program's allocations, exact to the byte.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Allocation, lock};

#[derive(Default)]
pub struct Allocations {
    table: Mutex<Table>,
    /// Counts the changes that can turn a valid address into an invalid one.
    generation: AtomicU64,
}

/// Both by start address, with no overlaps. Freed allocations stay until their addresses are reused.
#[derive(Default)]
struct Table {
    allocations: BTreeMap<u64, Allocation>,
    pools: BTreeMap<u64, Range<u64>>,
    /// The starts of the allocations that the host cannot write.
    device_only: BTreeSet<u64>,
}

/// What an address is part of.
pub enum Standing {
    /// A live allocation, or memory that goes unobserved.
    Valid(Range<u64>),
    Freed(Allocation),
    /// A gap in a pool, with the nearest live allocation.
    Outside(Option<Allocation>),
}

fn remove_overlaps<T>(map: &mut BTreeMap<u64, T>, range: &Range<u64>, end_of: impl Fn(&T) -> u64) {
    while let Some((&start, _)) = map.range(..range.end).next_back().filter(|(_, last)| end_of(last) > range.start) {
        map.remove(&start);
    }
}

impl Allocations {
    fn change(&self, change: impl FnOnce(&mut Table)) {
        change(&mut lock(&self.table));
        self.generation.fetch_add(1, Ordering::Release);
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn add_pool(&self, range: Range<u64>) {
        self.change(|table| {
            remove_overlaps(&mut table.pools, &range, |pool| pool.end);
            table.pools.insert(range.start, range);
        });
    }

    pub fn add(&self, allocation: Allocation, is_device_only: bool) {
        self.change(|table| {
            if is_device_only {
                table.device_only.insert(allocation.range.start);
            } else {
                table.device_only.remove(&allocation.range.start);
            }
            remove_overlaps(&mut table.allocations, &allocation.range, |old| old.range.end);
            table.allocations.insert(allocation.range.start, allocation);
        });
    }

    pub fn free(&self, start: u64) {
        self.change(|table| table.allocations.get_mut(&start).into_iter().for_each(|found| found.freed = true));
    }

    pub fn forget(&self, range: &Range<u64>) {
        self.change(|table| {
            remove_overlaps(&mut table.pools, range, |pool| pool.end);
            remove_overlaps(&mut table.allocations, range, |old| old.range.end);
        });
    }

    /// The allocation that holds `address`.
    pub fn at(&self, address: u64) -> Option<Allocation> {
        let table = lock(&self.table);
        table
            .allocations
            .range(..=address)
            .next_back()
            .map(|(_, below)| below)
            .filter(|below| below.range.contains(&address))
            .cloned()
    }

    /// Whether every write to `address` is seen. Elsewhere the host may overwrite undefined bytes at any time.
    pub fn is_device_only(&self, address: u64) -> bool {
        let table = lock(&self.table);
        let below = table.allocations.range(..=address).next_back();
        below.is_some_and(|(start, below)| below.range.contains(&address) && table.device_only.contains(start))
    }

    pub fn standing(&self, address: u64) -> Standing {
        let table = lock(&self.table);
        let (mut below, mut above) = (
            table.allocations.range(..=address).rev().map(|entry| entry.1),
            table.allocations.range(address..).map(|entry| entry.1),
        );
        let (previous, next) = (below.clone().next(), above.clone().next());
        let (pool, next_pool) = (table.pools.range(..=address).next_back(), table.pools.range(address..).next());
        match previous.filter(|previous| previous.range.contains(&address)) {
            Some(holder) if holder.freed => Standing::Freed(holder.clone()),
            Some(holder) => Standing::Valid(holder.range.clone()),
            None if pool.is_some_and(|(_, pool)| pool.contains(&address)) => {
                let distance = |near: &&Allocation| {
                    near.range.start.saturating_sub(address) + address.saturating_sub(near.range.end)
                };
                let live = below.find(|near| !near.freed).into_iter().chain(above.find(|near| !near.freed));
                Standing::Outside(live.min_by_key(distance).cloned())
            }
            None => {
                let start = previous.map_or(0, |previous| previous.range.end).max(pool.map_or(0, |(_, pool)| pool.end));
                Standing::Valid(
                    start
                        ..next
                            .map_or(u64::MAX, |next| next.range.start)
                            .min(next_pool.map_or(u64::MAX, |(&start, _)| start)),
                )
            }
        }
    }
}
