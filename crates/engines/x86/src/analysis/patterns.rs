//! Learns how the lanes of each access lie in memory, from the wave that is about to run the block.
//!
//! Most accesses keep the same distances between the lanes of a slice, in every slice of every wave. Code that
//! knows them needs one address and one range check a slice. It is only a guess, so that code tests it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_interp::{Guest, Values};
use wavetank_ir::{Block, Node, Op, Shape, Space, Value, operand};
use wavetank_machine::Wave;

use super::tables::Table;
use crate::host::MOST_LANES;

/// Keeps every sum of distances and displacements well within 32 bits.
const MOST_DISTANCE: u64 = 1 << 28;

/// Each lane's address, less that of the slice's first lane. Past a narrower slice's end they repeat.
pub type Distances = [i32; MOST_LANES];

/// A guess that an instruction has proved wrong, and that is not made for it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Misguess {
    /// Its addresses did not keep their first pattern.
    Irregular,
    /// It aims lanes past the end of LDS, as compilers do to switch them off.
    Overruns,
    /// The block that it starts has pointers that don't rise in the steps first seen.
    NotAffine,
    /// The block that it starts sees buffer descriptors of several kinds.
    FlagsVary,
    /// The block that it starts has slices that load different words.
    SlicesDiffer,
    /// The block that it starts has lanes that add different numbers.
    AddendsVary,
}

/// Those so far, with the addresses of their instructions.
pub type Misguesses = FxHashSet<(u64, Misguess)>;

/// The wave that is about to run a block, and the memory that it sees.
pub struct Waiting<'a, 'b> {
    pub wave: &'a mut Wave,
    pub guest: &'a mut Guest<'b>,
    pub lds_bytes: u64,
}

/// The pattern of each access that shows one, in slices of `width` lanes.
pub fn learn(
    block: &Block,
    misguesses: &Misguesses,
    width: usize,
    waiting: Waiting<'_, '_>,
) -> FxHashMap<Value, Distances> {
    let is_candidate = |node: &Node| {
        let near = |access: wavetank_ir::Access| u64::from(access.displacement.unsigned_abs()) < MOST_DISTANCE;
        matches!(node.op, Op::Load(access) | Op::Store(access) if near(access))
            && node.shape == Shape::Lane
            && !misguesses.contains(&(block.pc_of(node), Misguess::Irregular))
    };
    let candidates = block.values().filter(|(_, node)| is_candidate(node));
    if candidates.clone().next().is_none() {
        return FxHashMap::default();
    }
    let wanted = block.sources(candidates.clone().flat_map(|(_, node)| &node.args[..operand::DATA]).copied());
    let mut values = Values::default();
    values.foretell(block, &wanted, waiting.wave, waiting.guest);
    let pattern = |(value, node): (Value, &Node)| {
        let is_clipped =
            node.op.access()?.space == Space::Lds && misguesses.contains(&(block.pc_of(node), Misguess::Overruns));
        let end = if is_clipped { waiting.lds_bytes } else { u64::MAX };
        Some((value, distances(&values, node, block.location.lanes(), width, end)?))
    };
    candidates.filter_map(pattern).collect()
}

/// The patterns of a fused block: those of the accesses whose offsets are a table, perhaps plus a scalar.
pub fn of_tables(block: &Block, tables: &[Table]) -> FxHashMap<Value, Distances> {
    let pattern = |(value, node): (Value, &Node)| {
        let (Op::Load(access) | Op::Store(access)) = node.op else { return None };
        let offset = node.args[operand::OFFSET];
        let parts = if block[offset].op == Op::Add { &block[offset].args[..] } else { &[offset] };
        let mut in_lanes =
            parts.iter().chain(&node.args[operand::BASE..][..1]).filter(|&&part| block[part].shape == Shape::Lane);
        let (Op::Table(number), None) = (block[*in_lanes.next()?].op, in_lanes.next()) else { return None };
        let table = tables[number as usize];
        let distances: Distances = std::array::from_fn(|lane| table[lane].wrapping_sub(table[0]) as i32);
        let is_near =
            distances.iter().chain([&access.displacement]).all(|by| u64::from(by.unsigned_abs()) < MOST_DISTANCE);
        (is_near && access.space != Space::Scratch).then_some((value, distances))
    };
    block.values().filter_map(pattern).collect()
}

/// Lanes whose addresses reach `end` take no part.
fn distances(values: &Values, node: &Node, lanes: usize, width: usize, end: u64) -> Option<Distances> {
    let get = |position: usize, lane| values.get(node.args[position], lane);
    let address = |lane| get(operand::BASE, lane).wrapping_add(get(operand::OFFSET, lane));
    let is_active =
        |first: &usize| (*first..first + width).any(|lane| get(operand::MASK, lane) != 0 && address(lane) < end);
    let mut slices = (0..lanes).step_by(width).filter(is_active).map(|first| -> [i64; MOST_LANES] {
        std::array::from_fn(|lane| address(first + lane % width).wrapping_sub(address(first)) as i64)
    });
    let first = slices.next()?;
    // Scratch interleaves its lanes, so there only equal offsets make a pattern.
    let most = if node.op.access()?.space == Space::Scratch { 0 } else { MOST_DISTANCE };
    let regular = first.iter().all(|distance| distance.unsigned_abs() <= most) && slices.all(|other| other == first);
    regular.then(|| first.map(|distance| distance as i32))
}
