//! Finds the mask outside which a block does nothing, so that its loops can skip the slices with no lane in it.
//! Code that only a few lanes run then costs one slice, not a whole wave.

use wavetank_ir::{Block, File, Op, Reg, Shape, Type, Value, operand};

use super::guess::guard_of;

/// The scalar whose bits are such a mask, if the block has one. It is EXEC, before or after the block changes it.
pub fn working_lanes(block: &Block) -> Option<Value> {
    // What comes before a guard is computed for one lane, and takes no loop.
    let first = guard_of(block).map_or(0, Value::index);
    let masks = block.nodes.iter().filter(|node| matches!(node.op, Op::Mask));
    masks
        .take(2)
        .map(|node| node.args[0])
        .find(|&bits| block.constant(bits).is_none() && is_idle_outside(block, bits, first))
}

/// What a value is in the lanes outside the mask.
#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Unknown,
    /// False; for a scalar, that its bits for those lanes are 0.
    Clear,
    /// What that register holds already.
    Same(Reg),
}

/// Whether the nodes from `first` on leave alone the lanes that a scalar has no bit for.
pub fn is_idle_outside(block: &Block, bits: Value, first: usize) -> bool {
    let mut known: Vec<Outside> = Vec::with_capacity(block.nodes.len());
    for (index, node) in block.nodes.iter().enumerate() {
        let arg = |position: usize| known[node.args[position].index()];
        let clear = |position: usize| arg(position) == Outside::Clear;
        let idle = match node.op {
            Op::ReadLane | Op::Shuffle | Op::Permute | Op::Scatter | Op::ReadIndexed(_) | Op::WriteIndexed(_) => false,
            Op::Matrix(_) => false,
            Op::Probe(number) => block.probes[number as usize].writes.iter().all(|reg| reg.file() == File::Scalar),
            Op::Write(reg @ Reg::Vector(_)) => arg(0) == Outside::Same(reg),
            Op::Ballot => clear(0),
            op if op.access().is_some() && node.shape == Shape::Lane => clear(operand::MASK),
            _ => true,
        };
        if !idle && index >= first {
            return false;
        }
        let is_lane_set = node.ty == Type::Bool || node.shape == Shape::Wave;
        known.push(match node.op {
            _ if index == bits.index() => Outside::Clear,
            Op::Read(reg @ Reg::Vector(_)) => Outside::Same(reg),
            Op::Select if clear(0) && matches!(arg(2), Outside::Same(_)) => arg(2),
            Op::And if is_lane_set && (clear(0) || clear(1)) => Outside::Clear,
            Op::Or | Op::Xor if is_lane_set && clear(0) && clear(1) => Outside::Clear,
            Op::Mask | Op::Ballot if clear(0) => Outside::Clear,
            _ => Outside::Unknown,
        });
    }
    true
}
