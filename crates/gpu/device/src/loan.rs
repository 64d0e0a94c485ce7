//! Lending the caller's own memory to kernels, with no copy.
#![allow(unsafe_code, reason = "it maps host memory that the caller vouches for")]

use std::ops::Range;

use wavetank_machine::Mapping;

use crate::Device;
use crate::tool::Allocation;

const PAGE: u64 = 4 << 10;

/// Host memory that a device's kernels can reach until this is dropped.
///
/// Kernels can write exactly the writable ranges. They can also read the rest of those pages, because compilers widen
/// loads; the checker reports such reads where they are bugs.
pub struct Loan {
    device: Device,
    /// Whole pages.
    pages: Vec<Range<u64>>,
}

impl Loan {
    /// Maps `ranges`, which may overlap. The `padding` after some of them is writable, but no part of an allocation.
    ///
    /// # Safety
    /// As for [`Memory::map`](wavetank_machine::Memory::map). A device must have only one loan at a time, and the
    /// ranges must not be in its [`Buffer`](crate::Buffer)s.
    pub unsafe fn new(device: &Device, mut ranges: Vec<Mapping>, padding: Vec<Mapping>) -> Self {
        ranges.retain(|lent| !lent.range.is_empty());
        ranges.sort_by_key(|lent| lent.range.start);
        let around = |range: &Range<u64>| range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE);
        let margin = |range, side: &str, lent: &Mapping| {
            let label = format!("the host's memory {side} {}", lent.label);
            Mapping { range, writable: false, label }
        };
        let before = ranges.iter().map(|lent| margin(around(&lent.range).start..lent.range.start, "before", lent));
        let after = ranges.iter().map(|lent| margin(lent.range.end..around(&lent.range).end, "past the end of", lent));
        let (writable, read_only): (Vec<_>, Vec<_>) = ranges.iter().cloned().partition(|lent| lent.writable);
        // Each mapping takes the place of earlier ones.
        for mapping in before.chain(after).chain(padding).chain(read_only).chain(writable) {
            // SAFETY: the caller vouches for the ranges, and a page is readable if any of its bytes is.
            unsafe { device.memory().map(mapping) };
        }
        let pages = ranges.iter().map(|lent| around(&lent.range)).collect();

        if device.toolbox().needs().allocations {
            ranges.dedup_by(|later, earlier| {
                let overlaps = later.range.start < earlier.range.end;
                if overlaps {
                    earlier.range.end = earlier.range.end.max(later.range.end);
                }
                overlaps
            });
            let mut taken = 0;
            for (index, lent) in ranges.iter().enumerate() {
                let (whole, next) = (around(&lent.range), ranges.get(index + 1).map_or(u64::MAX, |it| it.range.start));
                let pool = whole.start.max(taken)..whole.end.min(next);
                taken = pool.end;
                device.toolbox().allocations().add(Allocation::new(lent.range.clone(), pool, &lent.label));
            }
        }
        Self { device: device.clone(), pages }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for pages in &self.pages {
            self.device.memory().unmap(pages.clone());
            self.device.toolbox().allocations().forget(pages);
        }
    }
}
