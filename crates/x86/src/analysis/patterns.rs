//! Learns how the lanes of each access lie in memory, from the wave that is about to run the block.
//!
//! Most accesses keep the same distances between the lanes of a slice, in every slice of every wave. Code that
//! knows them needs one address and one range check a slice. It is only a guess, so that code tests it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_interp::{Guest, Values};
use wavetank_ir::{Block, Node, Op, Shape, Space, Value, operand};
use wavetank_machine::Wave;

use crate::SLICE;

/// Keeps every sum of distances and displacements well within 32 bits.
const MOST_DISTANCE: u64 = 1 << 28;

/// Each lane's address, less that of the slice's first lane.
pub type Distances = [i32; SLICE];

/// The pattern of each access that shows one. `irregular` holds the instructions whose guess has proved wrong.
pub fn learn(
    block: &Block,
    irregular: &FxHashSet<u64>,
    wave: &mut Wave,
    guest: &mut Guest<'_>,
) -> FxHashMap<Value, Distances> {
    let is_candidate = |node: &Node| {
        let near = |access: wavetank_ir::Access| u64::from(access.displacement.unsigned_abs()) < MOST_DISTANCE;
        matches!(node.op, Op::Load(access) | Op::Store(access) if near(access))
            && node.shape == Shape::Lane
            && !irregular.contains(&block.pc_of(node))
    };
    let mut wanted = vec![false; block.nodes.len()];
    for (index, node) in block.nodes.iter().enumerate().rev() {
        if wanted[index] || is_candidate(node) {
            node.args.iter().take(operand::DATA).for_each(|arg| wanted[arg.index()] = true);
        }
    }
    let mut values = Values::default();
    values.foretell(block, &wanted, wave, guest);
    let candidates = (0..).map(Value).zip(&block.nodes).filter(|(_, node)| is_candidate(node));
    candidates.filter_map(|(value, node)| Some((value, distances(&values, node, wave.lanes())?))).collect()
}

fn distances(values: &Values, node: &Node, lanes: usize) -> Option<Distances> {
    let get = |position: usize, lane| values.get(node.args[position], lane);
    let address = |lane| get(operand::BASE, lane).wrapping_add(get(operand::OFFSET, lane));
    let is_active = |first: &usize| (*first..first + SLICE).any(|lane| get(operand::MASK, lane) != 0);
    let mut slices = (0..lanes).step_by(SLICE).filter(is_active).map(|first| -> [i64; SLICE] {
        std::array::from_fn(|lane| address(first + lane).wrapping_sub(address(first)) as i64)
    });
    let first = slices.next()?;
    // Scratch interleaves its lanes, so there only equal offsets make a pattern.
    let most = if node.op.access()?.space == Space::Scratch { 0 } else { MOST_DISTANCE };
    let regular = first.iter().all(|distance| distance.unsigned_abs() <= most) && slices.all(|other| other == first);
    regular.then(|| first.map(|distance| distance as i32))
}
