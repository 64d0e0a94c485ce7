//! The granules that a thread may read without a look at their shadow.
//!
//! Inputs are often read many times over. Once a granule is [spent](super::marks::Granules::is_spent), any write to it
//! races with a mark that is there, so further reads need neither a check nor a mark.

use std::ops::Range;

use super::marks::GRANULE_BYTES;
use super::shadow::{PAGE_BYTES, Page};

const WAYS: usize = 1 << 13;

#[derive(Clone, Copy, Default)]
struct Way {
    page: u64,
    /// The [`Spent::epoch`] for which it holds.
    epoch: u32,
    granules: u32,
}

pub struct Spent {
    ways: Box<[Way; WAYS]>,
    epoch: u32,
    /// Most kernels read nothing twice.
    pub is_empty: bool,
}

impl Default for Spent {
    fn default() -> Spent {
        Spent { ways: vec![Way::default(); WAYS].try_into().ok().expect("it has that many"), epoch: 1, is_empty: true }
    }
}

impl Spent {
    pub fn clear(&mut self) {
        if !std::mem::replace(&mut self.is_empty, true) {
            self.epoch = self.epoch.checked_add(1).unwrap_or_else(|| {
                self.ways.fill(Way::default());
                1
            });
        }
    }

    pub fn add(&mut self, address: u64) {
        let (page, way) = (address / PAGE_BYTES, &mut self.ways[(address / PAGE_BYTES) as usize % WAYS]);
        let known = if (way.page, way.epoch) == (page, self.epoch) { way.granules } else { 0 };
        (*way, self.is_empty) = (Way { page, epoch: self.epoch, granules: known | 1 << Page::granule(address) }, false);
    }

    #[inline(always)]
    pub fn has(&self, range: &Range<u64>) -> bool {
        (range.start / GRANULE_BYTES..range.end.div_ceil(GRANULE_BYTES)).all(|granule| {
            let address = granule * GRANULE_BYTES;
            let way = &self.ways[(address / PAGE_BYTES) as usize % WAYS];
            (way.page, way.epoch) == (address / PAGE_BYTES, self.epoch)
                && way.granules >> Page::granule(address) & 1 != 0
        })
    }
}
