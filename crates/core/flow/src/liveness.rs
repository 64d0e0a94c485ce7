//! Which registers hold values that may be used. A value that only feeds dead ones is dead too, so a write under EXEC
//! keeps the register's old value alive only if the new one is.

use wavetank_ir::{Block, Exit, File, Op};

use crate::{FlowGraph, RegisterSet};

/// The registers that are live at the end of each block of a graph.
///
/// `successors` holds positions in itself, or `None` where every register counts as live. `step` does for the block at
/// a position what [`step_back`] does. It is quickest with blocks in the order of control.
pub fn solve(successors: &[Option<Vec<usize>>], mut step: impl FnMut(usize, &mut RegisterSet)) -> Vec<RegisterSet> {
    let (mut at_starts, mut at_ends) =
        (vec![RegisterSet::NONE; successors.len()], vec![RegisterSet::NONE; successors.len()]);
    let (mut is_first_round, mut has_changed) = (true, true);
    while std::mem::take(&mut has_changed) {
        for (block, successors) in successors.iter().enumerate().rev() {
            let mut live = if successors.is_some() { RegisterSet::NONE } else { RegisterSet::ALL };
            for &next in successors.iter().flatten() {
                live.add(&at_starts[next]);
            }
            if is_first_round || live != at_ends[block] {
                (at_starts[block], at_ends[block], has_changed) = (live, live, true);
                step(block, &mut at_starts[block]);
            }
        }
        is_first_round = false;
    }
    at_ends
}

/// Takes `live` from a block's end to its start. Marks all nodes but its dead writes and what only they use.
pub fn step_back(block: &Block, live: &mut RegisterSet) -> Vec<bool> {
    let lanes = block.location.lanes();
    if matches!(block.exit, Exit::Service { .. }) {
        live.extend_by_file(File::Scalar, lanes);
    }
    block.mark(block.exit.values(), |node, is_used| {
        match node.op {
            Op::Write(reg) => return live.remove(reg),
            Op::Read(reg) if is_used => live.extend([reg]),
            Op::ReadIndexed(file) if is_used => live.extend_by_file(file, lanes),
            Op::Matrix(_) => {
                for reg in block.registers_changed(node.op) {
                    live.remove(reg);
                }
                live.extend(block.registers_read(node.op));
            }
            // A probe may leave the registers that it writes as they were, so they stay live.
            Op::Probe(_) => live.extend(block.registers_read(node.op)),
            _ => {}
        }
        is_used || node.op.has_effect()
    })
}

impl FlowGraph {
    /// Works out `live_in` and `live_out` afresh, and removes the dead writes. Call it after rewriting blocks.
    pub fn remove_dead_writes(&mut self) {
        let successors: Vec<_> = self.blocks.iter().map(|block| Some(block.successors.clone())).collect();
        let at_ends = solve(&successors, |block, live| _ = step_back(&self.blocks[block].code, live));
        for (block, live) in self.blocks.iter_mut().zip(at_ends) {
            (block.live_in, block.live_out) = (live, live);
            block.code.retain(&step_back(&block.code, &mut block.live_in));
        }
    }
}
