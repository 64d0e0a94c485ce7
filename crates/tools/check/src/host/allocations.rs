//! What the checker makes of the device's registry of allocations.

use std::ops::Range;
use std::sync::LazyLock;

use rangemap::RangeMap;
use wavetank_device::tool::{Allocation, Life, Toolbox};
use wavetank_machine::{PagedIn, Pinned};

/// Under HIP, an allocation that none of its observed calls claims is the runtime's own, or holds a pool.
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
    allocation.is_device_memory && !allocation.is_open_to_host && (allocation.is_claimed || !*HAS_HIP)
}

/// Whether the runtime has allocated it for its own ends.
pub fn is_runtimes(allocation: &Allocation) -> bool {
    allocation.is_runtimes || !allocation.is_claimed && *HAS_HIP
}

pub fn is_device_only_at(toolbox: &Toolbox, address: u64) -> bool {
    holder(toolbox, address).as_ref().is_some_and(is_device_only)
}

/// The allocation that holds `address`.
pub fn holder(toolbox: &Toolbox, address: u64) -> Option<Allocation> {
    toolbox.allocations().innermost(address).filter(|around| around.range.contains(&address))
}

/// The same, or else the host's ordinary memory that a GPU with XNACK has there.
pub fn holder_or_pages(toolbox: &Toolbox, memory: &Pinned, address: u64) -> Option<Allocation> {
    holder(toolbox, address).or_else(|| {
        let PagedIn { mapping, whole } = memory.pageable_at(address)?;
        let pages = Allocation::new(mapping.range.clone(), mapping.range.clone(), &mapping.label);
        Some(Allocation { is_fine_grained: whole.is_fine_grained, ..pages })
    })
}

pub fn validity(toolbox: &Toolbox, address: u64) -> Validity {
    let allocations = toolbox.allocations();
    allocations.read_parts(|parts| look_up(parts, address)).unwrap_or_else(|between_parts| {
        match allocations.read(|all| look_up(all, address)).unwrap_or_else(Validity::Valid) {
            Validity::Valid(range) => Validity::Valid(overlap(&range, &between_parts)),
            invalid => invalid,
        }
    })
}

pub(super) fn overlap(first: &Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}

/// What one layer of the registry says of an address, or else the range around it of which it says nothing.
fn look_up(all: &RangeMap<u64, Allocation>, address: u64) -> Result<Validity, Range<u64>> {
    let mut below = all.overlapping(0..address.saturating_add(1)).rev();
    let mut above = all.overlapping(address..u64::MAX);
    let Some((piece, holder)) = all.get_key_value(&address) else {
        return Err(below.next().map_or(0, |(it, _)| it.end)..above.next().map_or(u64::MAX, |(it, _)| it.start));
    };
    Ok(match holder.life {
        Life::Live if holder.range.contains(&address) => Validity::Valid(overlap(&holder.range, piece)),
        _ if holder.range.contains(&address) => Validity::Freed(holder.clone()),
        _ => {
            let distance =
                |near: &&Allocation| near.range.start.saturating_sub(address) + address.saturating_sub(near.range.end);
            let is_usable = |near: &&Allocation| near.life == Life::Live && !near.range.is_empty();
            let below = below.map(|(_, it)| it).filter(is_usable).find(|near| near.range.start <= address);
            let above = above.map(|(_, it)| it).filter(is_usable).find(|near| near.range.start >= address);
            Validity::Outside(below.into_iter().chain(above).min_by_key(distance).cloned())
        }
    })
}
