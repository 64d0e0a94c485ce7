//! Which registers hold values that may be used. A value that only feeds dead ones is dead too, so a write under EXEC
//! keeps the register's old value alive only if the new one is.

use wavetank_ir::{Block, Exit, File, Op};

use crate::{Kernel, RegisterSet};

/// The registers that are live at the end of each block of a graph.
///
/// `successors` holds positions in itself, or `None` where every register counts as live. `live_in` gives those at a
/// block's start from those at its end, as [`live_before`] does. It is quickest with blocks in the order of control.
pub fn solve(
    successors: &[Option<Vec<usize>>],
    mut live_in: impl FnMut(usize, RegisterSet) -> RegisterSet,
) -> Vec<RegisterSet> {
    let (mut at_starts, mut at_ends) = (vec![RegisterSet::NONE; successors.len()], vec![None; successors.len()]);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (block, successors) in successors.iter().enumerate().rev() {
            let at_end = match successors {
                Some(all) => all.iter().fold(RegisterSet::NONE, |live, &next| live.union(&at_starts[next])),
                None => RegisterSet::ALL,
            };
            if at_ends[block].replace(at_end) != Some(at_end) {
                at_starts[block] = live_in(block, at_end);
                has_changed = true;
            }
        }
    }
    at_ends.into_iter().flatten().collect()
}

/// The registers that are live at a block's start, given those at its end.
pub fn live_before(block: &Block, mut live: RegisterSet) -> RegisterSet {
    needed_nodes(block, &mut live);
    live
}

/// The same, but it also removes the block's dead writes, with all that only they use.
pub fn remove_dead_writes(block: &mut Block, mut live: RegisterSet) -> RegisterSet {
    block.retain(&needed_nodes(block, &mut live));
    live
}

/// Takes `live` from the block's end to its start.
fn needed_nodes(block: &Block, live: &mut RegisterSet) -> Vec<bool> {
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

impl Kernel {
    /// Works out `live_in` and `live_out` afresh, and removes the dead writes. Call it after rewriting blocks.
    pub fn remove_dead_writes(&mut self) {
        let successors: Vec<_> = self.blocks.iter().map(|block| Some(block.successors.clone())).collect();
        let at_ends = solve(&successors, |block, live| live_before(&self.blocks[block].code, live));
        for (block, live) in self.blocks.iter_mut().zip(at_ends) {
            (block.live_in, block.live_out) = (remove_dead_writes(&mut block.code, live), live);
        }
    }
}
