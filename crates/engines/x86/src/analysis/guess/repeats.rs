//! Guesses that every slice of a wave loads the same words, so that one slice can load them for all.
//!
//! A GEMM's lanes form a grid, and each column of it reads the same elements of B. Loading those takes transposes,
//! which would cost as much as the multiplications.

use wavetank_flow::RegisterSet;
use wavetank_interp::Values;
use wavetank_ir::{Block, File, Node, Op, Reg, Shape, Space, Value};

/// Testing a register costs about as much as loading this many words.
pub const TEST_COST: usize = 4;

/// The registers whose slices must all be alike, if that saves enough loads.
pub fn registers(block: &Block, early: &[bool], seen: &Values, width: usize) -> Vec<Reg> {
    let repeats =
        |value| (width..block.location.lanes()).all(|lane| seen.get(value, lane) == seen.get(value, lane % width));
    let read = |(value, node): (Value, &Node)| match node.op {
        Op::Read(reg @ Reg::Vector(_)) if early[value.index()] && repeats(value) => Some(reg),
        _ => None,
    };
    let shared = shared_nodes(block, &Vec::from_iter(block.values().filter_map(read)));
    let loads = || block.values().filter(|(value, node)| shared[value.index()] && matches!(node.op, Op::Load(_)));
    let sources = block.sources(loads().map(|(value, _)| value));
    let registers = Vec::from_iter(block.values().filter(|(value, _)| sources[value.index()]).filter_map(read));
    let words: usize = loads().filter_map(|(_, node)| node.op.access()).map(|access| access.words()).sum();
    if words > TEST_COST * (1 + registers.len()) { registers } else { vec![] }
}

/// The lane-shaped nodes that are the same in every slice, given that some registers start so.
pub fn shared_nodes(block: &Block, registers: &[Reg]) -> Vec<bool> {
    let (mut shared, mut alike) = (vec![false; block.nodes.len()], RegisterSet::NONE);
    if registers.is_empty() {
        return shared;
    }
    alike.extend(registers.iter().copied());
    // Other lanes take their words from a whole value in memory.
    let mut must_be_whole = shared.clone();
    for node in block.nodes.iter().filter(|node| matches!(node.op, Op::Shuffle | Op::ReadLane)) {
        let source = node.args[0];
        must_be_whole[source.index()] = true;
        if let Op::Word(_) = block[source].op {
            must_be_whole[block[source].args[0].index()] = true;
        }
    }
    for (value, node) in block.values() {
        let may_share = match node.op {
            Op::Read(reg) => alike.contains(reg),
            Op::Load(access) => access.space != Space::Scratch,
            op => op.is_elementwise() || matches!(op, Op::Word(_)),
        };
        let has_shared_operands = node.args.iter().all(|arg| shared[arg.index()] || block[*arg].shape == Shape::Wave);
        shared[value.index()] =
            may_share && node.shape == Shape::Lane && has_shared_operands && !must_be_whole[value.index()];
        match node.op {
            Op::Write(reg) => _ = alike.remove(reg),
            Op::WriteIndexed(File::Vector) => alike = RegisterSet::NONE,
            op => block.registers_changed(op).into_iter().for_each(|reg| _ = alike.remove(reg)),
        }
    }
    shared
}
