//! Where a stepping interpreter has stored, for a debugger's watches.

use std::cell::RefCell;
use std::ops::Range;

use wavetank_ir::{Block, Op, Shape, Space};

use crate::Values;

/// Up to a word that one lane has stored, or updated atomically.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    pub space: Space,
    pub range: Range<u64>,
    /// Absent if the store is wave-shaped.
    pub lane: Option<u32>,
}

thread_local! {
    /// Other runners may wrap the interpreter's, and this passes through them.
    static LAST: RefCell<Vec<Store>> = const { RefCell::new(Vec::new()) };
}

/// The stores of the last instruction that a stepping interpreter has finished on this thread.
pub fn take_stores() -> Vec<Store> {
    LAST.take()
}

pub(crate) fn note(block: &Block, values: &Values) {
    let mut stores = Vec::new();
    for node in &block.nodes {
        let (Op::Store(access) | Op::Atomic(access, _)) = node.op else { continue };
        let (bytes, lanes) =
            (usize::from(access.bytes), if node.shape == Shape::Lane { block.location.lanes() } else { 1 });
        for operands in (0..lanes).map(|lane| values.lane_access(node, lane)) {
            for word in (0..access.words()).filter(|word| operands.reaches(4 * word + bytes.min(4))) {
                let start = operands.word_address(access, word);
                let range = start..start.saturating_add(bytes.min(4) as u64);
                stores.push(Store { space: access.space, range, lane: operands.lane });
            }
        }
    }
    LAST.set(stores);
}
