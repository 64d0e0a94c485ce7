//! The allocations that the checker has been told of, and when it is to forget them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use wavetank_check::Checker;

use crate::lock;

/// Each allocation has a pool of its own: itself, and the bytes around it that nothing else can be using.
pub struct Heap {
    checker: Arc<Checker>,
    /// By the start of the pool. They never overlap.
    blocks: Mutex<BTreeMap<u64, Block>>,
}

struct Block {
    pool: Range<u64>,
    start: u64,
    is_freed: bool,
    /// Whether a new mapping over it means that its addresses have another use.
    is_gone: bool,
}

impl Heap {
    pub(super) fn new(checker: Arc<Checker>) -> Self {
        Self { checker, blocks: Mutex::default() }
    }

    /// Adds an allocation, in place of any that its pool overlaps.
    pub fn allocate(&self, pool: Range<u64>, range: Range<u64>, label: &str, defined: bool) {
        let mut blocks = lock(&self.blocks);
        self.remove(&mut blocks, &pool, |_| true);
        self.checker.pool(pool.clone());
        self.checker.allocate(range.clone(), label, defined);
        blocks.insert(pool.start, Block { pool, start: range.start, is_freed: false, is_gone: false });
    }

    /// Frees the allocations in a range, whose memory stays out of anyone else's hands.
    pub fn free(&self, range: &Range<u64>) {
        self.retire(range, false);
    }

    /// Frees the allocations in a range that is being unmapped. They are remembered until it is [`Self::reused`].
    pub fn unmapped(&self, range: &Range<u64>) {
        self.retire(range, true);
    }

    /// A range has been mapped.
    pub fn reused(&self, range: &Range<u64>) {
        self.remove(&mut lock(&self.blocks), range, |block| block.is_gone);
    }

    /// Says nothing more about the allocations in a range.
    pub fn forget(&self, range: &Range<u64>) {
        self.remove(&mut lock(&self.blocks), range, |_| true);
    }

    fn retire(&self, range: &Range<u64>, is_gone: bool) {
        let mut blocks = lock(&self.blocks);
        let below_end = blocks.range_mut(..range.end).rev().map(|(_, block)| block);
        for block in below_end.take_while(|block| block.pool.end > range.start) {
            if !std::mem::replace(&mut block.is_freed, true) {
                self.checker.free(block.start);
            }
            block.is_gone |= is_gone;
        }
    }

    fn remove(&self, blocks: &mut BTreeMap<u64, Block>, range: &Range<u64>, which: impl Fn(&Block) -> bool) {
        let below_end = blocks.range(..range.end).rev().map(|(_, block)| block);
        let overlapping = below_end.take_while(|block| block.pool.end > range.start);
        for pool in overlapping.filter(|block| which(block)).map(|block| block.pool.clone()).collect::<Vec<_>>() {
            blocks.remove(&pool.start);
            self.checker.forget(pool);
        }
    }
}
