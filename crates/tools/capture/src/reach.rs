//! The memory that a dispatch may use, found as a conservative garbage collector finds it: whatever looks like a
//! pointer is taken for one, and what it points to is searched in turn.

use std::collections::BTreeMap;
use std::ops::Range;

use wavetank_machine::Mapping;

use crate::UNCLAIMED;
use crate::format::{self, PAGE, Region, pieces};
use crate::pages::HostReader;

/// Buffer descriptors and tagged pointers use the bits above these.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

pub(super) struct Reach<'a> {
    host: &'a HostReader,
    mappings: Vec<Mapping>,
    /// The mappings, with those that touch joined.
    extents: Vec<Range<u64>>,
    /// Those that lie in this GPU's memory, in order, and the code's image among them.
    allocations: Vec<Region>,
    image: Option<u64>,
    /// What has been pointed to, by its start.
    found: BTreeMap<u64, Region>,
    unsearched: Vec<Range<u64>>,
    /// The packet, the queue and the arguments.
    runtime_pages: Vec<Range<u64>>,
    /// What the program's own pointers led to, once the search has moved on to the runtime's.
    buffers: Option<Vec<Region>>,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The union of some ranges, in order.
fn join(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touch = next.start <= last.end;
        last.end = if touch { last.end.max(next.end) } else { last.end };
        touch
    });
    ranges
}

/// The one of some ordered ranges that holds an address.
fn holding(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
}

fn lies_in(ranges: &[Range<u64>], region: &Region) -> bool {
    holding(ranges, region.start).is_some_and(|range| region.range().end <= range.end)
}

impl<'a> Reach<'a> {
    pub fn new(host: &'a HostReader, mappings: Vec<Mapping>, mut allocations: Vec<Region>) -> Self {
        let extents = join(mappings.iter().map(|mapping| mapping.range.clone()).collect());
        allocations.retain(|allocation| lies_in(&extents, allocation));
        let (image, found, unsearched, runtime_pages, buffers) = Default::default();
        Self { host, mappings, extents, allocations, image, found, unsearched, runtime_pages, buffers }
    }

    /// Says where the code lies, which shares its mapping with other things.
    pub fn add_image(&mut self, range: Range<u64>) {
        let label = "the code object and its global variables".into();
        let image = Region { start: range.start, size: range.end - range.start, label };
        if lies_in(&self.extents, &image) {
            self.allocations.retain(|allocation| !overlap(&allocation.range(), &range));
            self.allocations.insert(self.allocations.partition_point(|it| it.start < range.start), image);
            self.image = Some(range.start);
        }
    }

    /// Saves a range without searching it: its neighbours are the leavings of all earlier dispatches.
    pub fn keep_runtime_pages(&mut self, range: Range<u64>) {
        self.runtime_pages.push(range.start / PAGE * PAGE..range.end.checked_next_multiple_of(PAGE).unwrap_or(0));
    }

    /// Follows the pointers in an argument, at any alignment.
    pub fn follow(&mut self, bytes: &[u8]) {
        bytes.array_windows().for_each(|&word| self.follow_address(u64::from_le_bytes(word)));
    }

    /// Takes everything that the program has allocated to be pointed to.
    pub fn follow_program_allocations(&mut self) {
        let claimed = self.allocations.iter().filter(|allocation| allocation.label != UNCLAIMED);
        claimed.map(|it| it.start).collect::<Vec<_>>().into_iter().for_each(|start| self.follow_address(start));
    }

    /// Follows hidden arguments. What only they lead to is saved but not compared, since the host works on it too.
    pub fn follow_runtime(&mut self, pointers: &[u64]) {
        self.search();
        self.buffers = Some(self.found.values().cloned().collect());
        pointers.iter().for_each(|&pointer| self.follow_address(pointer));
    }

    pub fn follow_address(&mut self, word: u64) {
        let address = word & ADDRESS_BITS;
        if self.found.range(..=address).next_back().is_some_and(|(_, region)| region.range().contains(&address)) {
            return;
        }
        // A pointer to the end of an array is as good as one into it.
        for address in [address, address.wrapping_sub(1)] {
            let Some(region) = self.region_at(address) else { continue };
            let range = region.range();
            let is_stale = self.buffers.is_some() && self.runtime_pages.iter().any(|pages| overlap(pages, &range));
            if !is_stale && self.found.insert(region.start, region).is_none() {
                self.unsearched.push(range);
            }
            return;
        }
    }

    /// The allocation whose pages hold an address, or else the mapped stretch between allocations.
    fn region_at(&self, address: u64) -> Option<Region> {
        let extent = holding(&self.extents, address)?;
        let (below, above) = self.allocations.split_at(self.allocations.partition_point(|it| it.start <= address));
        let start = below.last().map_or(0, |allocation| allocation.range().end.next_multiple_of(PAGE));
        if address < start {
            return below.last().cloned();
        }
        let (start, end) = (start.max(extent.start), above.first().map_or(extent.end, |it| it.start.min(extent.end)));
        let mapping = &self.mappings[self.mappings.partition_point(|mapping| mapping.range.end <= address)];
        Some(Region { start, size: end - start, label: mapping.label.clone() })
    }

    fn search(&mut self) {
        let (Some(first), Some(last)) = (self.extents.first(), self.extents.last()) else { return };
        let (plausible, mut bytes) = (first.start..=last.end, Vec::new());
        while let Some(range) = self.unsearched.pop() {
            for (address, size) in pieces(range.clone()) {
                // A pointer may straddle two pieces.
                bytes.resize((size + 4).min((range.end - address) as usize), 0);
                self.host.read(address, &mut bytes);
                for &[low, high] in bytes.as_chunks::<4>().0.array_windows() {
                    let word = u64::from(u32::from_le_bytes(high)) << 32 | u64::from(u32::from_le_bytes(low));
                    if plausible.contains(&(word & ADDRESS_BITS)) {
                        self.follow_address(word);
                    }
                }
            }
        }
    }

    /// The mappings to save, the allocations in them, and the buffers to compare.
    pub fn finish(mut self, all_memory: bool) -> (Vec<format::Mapping>, Vec<Region>, Vec<Region>) {
        self.search();
        // Whole mappings, so that a kernel that strays into a neighbour does the same when replayed.
        let is_used = |mapping: &&Mapping| {
            let last = self.found.range(..mapping.range.end).next_back();
            all_memory || last.is_some_and(|(_, region)| overlap(&region.range(), &mapping.range))
        };
        let used = self.mappings.iter().filter(is_used).map(|mapping| mapping.range.clone());
        let wanted = join(used.chain(self.runtime_pages).filter(|range| !range.is_empty()).collect());
        let mut mappings = Vec::new();
        for Mapping { range, writable, label } in self.mappings {
            let from = &wanted[wanted.partition_point(|part| part.end <= range.start)..];
            for part in from.iter().take_while(|part| part.start < range.end) {
                let (start, end) = (part.start.max(range.start), part.end.min(range.end));
                let region = Region { start, size: end - start, label: label.clone() };
                mappings.push(format::Mapping { region, writable });
            }
        }
        self.allocations.retain(|allocation| Some(allocation.start) != self.image && lies_in(&wanted, allocation));
        (mappings, self.allocations, self.buffers.unwrap_or_else(|| self.found.into_values().collect()))
    }
}
