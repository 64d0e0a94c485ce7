//! What the checker makes of the device's registry of allocations.

use std::ops::Range;
use std::sync::LazyLock;

use wavetank_device::tool::{Allocation, Life, Toolbox};

/// Under HIP, an allocation that none of its observed calls claims is the runtime's own, or part of a pool.
static HAS_HIP: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/self/maps").map_or(true, |maps| String::from_utf8_lossy(&maps).contains("libamdhip64"))
});

/// What an address is part of.
pub enum Validity {
    /// A live allocation, or memory that goes unobserved.
    Valid(Range<u64>),
    Freed(Allocation),
    /// A gap in a pool, with the nearest live allocation.
    Outside(Option<Allocation>),
}

/// Whether every write to it is seen. Elsewhere the host may overwrite undefined bytes at any time.
pub fn is_device_only(allocation: &Allocation) -> bool {
    allocation.is_device_memory && (allocation.is_claimed || !*HAS_HIP)
}

pub fn is_device_only_at(toolbox: &Toolbox, address: u64) -> bool {
    holder(toolbox, address).as_ref().is_some_and(is_device_only)
}

/// The allocation that holds `address`.
pub fn holder(toolbox: &Toolbox, address: u64) -> Option<Allocation> {
    toolbox.allocations().around(address).filter(|around| around.range.contains(&address))
}

pub fn validity(toolbox: &Toolbox, address: u64) -> Validity {
    toolbox.allocations().read(|all| {
        let mut below = all.overlapping(0..address.saturating_add(1)).rev().map(|(_, it)| it);
        let mut above = all.overlapping(address..u64::MAX).map(|(_, it)| it);
        match all.get(&address) {
            Some(holder) if holder.range.contains(&address) && holder.life == Life::Live => {
                Validity::Valid(holder.range.clone())
            }
            Some(holder) if holder.range.contains(&address) => Validity::Freed(holder.clone()),
            Some(_) => {
                let distance = |near: &&Allocation| {
                    near.range.start.saturating_sub(address) + address.saturating_sub(near.range.end)
                };
                let below = below.find(|near| near.life == Life::Live && near.range.start <= address);
                let above = above.find(|near| near.life == Life::Live && near.range.start >= address);
                Validity::Outside(below.into_iter().chain(above).min_by_key(distance).cloned())
            }
            None => Validity::Valid(
                below.next().map_or(0, |it| it.pool.end)..above.next().map_or(u64::MAX, |it| it.pool.start),
            ),
        }
    })
}
