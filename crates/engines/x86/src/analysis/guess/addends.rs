//! Guesses that all lanes add the same number to their counters. A compiler loads the 1 into a vector register before
//! the loop, so the block cannot see that.

use wavetank_interp::Values;
use wavetank_ir::{Atomic, Block, Node, Op, Reg, Space, Value, operand};

use super::Speculation;

/// The read of the register whose words a node adds in LDS, if it does that.
pub fn addend(block: &Block, node: &Node) -> Option<Value> {
    let Op::Atomic(access, Atomic::Add) = node.op else { return None };
    let word = block[node.args[operand::DATA]].args[0];
    (access.space == Space::Lds && access.bytes == 4 && matches!(block[word].op, Op::Read(Reg::Vector(_))))
        .then_some(word)
}

/// The addends that are the same in all lanes of the waiting wave.
pub fn uniform(block: &Block, early: &[bool], seen: &Values) -> Vec<Value> {
    let mut reads: Vec<Value> = block.nodes.iter().filter_map(|node| addend(block, node)).collect();
    reads.sort_unstable();
    reads.dedup();
    let is_uniform = |read: Value| (1..block.location.lanes()).all(|lane| seen.get(read, lane) == seen.get(read, 0));
    reads.retain(|&read| early[read.index()] && is_uniform(read));
    reads
}

/// Has the atomics take the first lane's word. Returns the registers whose steps that relies on.
pub fn assume(block: &Block, reads: &[Value], new: &mut Speculation<'_>) -> Vec<(Reg, u32)> {
    let mut steps = vec![];
    for &read in reads {
        let Op::Read(reg) = block[read].op else { unreachable!("an addend is a read") };
        let (lanes, zero) = (new.code.hoist(read), new.code.b.u32(0));
        let first = new.code.b.read_lane(lanes, zero);
        new.addends.insert(read, first);
        steps.push((reg, 0));
    }
    steps
}
