//! Global loads whose branch to the slow path is put off.
//!
//! A branch keeps `ptxas` from overlapping what lies on its two sides, and kernels scatter their loads among
//! arithmetic. So a lane that fails its test loads from a harmless place, and one branch before the first use has the
//! slow path load all again.

use rustc_hash::FxHashSet;
use wavetank_ir::{Node, Op, Space, operand};

use super::Emitter;
use super::doubts::Doubts;

/// Each keeps its address in registers until the branch.
const MOST_LOADS: usize = 16;

#[derive(Default)]
pub(super) struct Loads {
    nodes: Vec<usize>,
    /// The nodes that stand for their words.
    results: FxHashSet<usize>,
    pub doubts: Doubts,
}

impl Emitter<'_> {
    /// A kernel that communicates relies on the order of its loads.
    pub(super) fn can_check_later(&self, node: &Node) -> bool {
        matches!(node.op, Op::Load(access) if access.space == Space::Global) && !self.module.options.communicates
    }

    /// `doubts` are those of the new loads and of the earlier ones.
    pub(super) fn check_later(&mut self, members: &[usize], doubts: Doubts) {
        self.unchecked.doubts = doubts;
        self.unchecked.nodes.extend(members);
        self.unchecked.results.extend(members);
    }

    /// Branches now if one of the nodes that come next cannot go first.
    pub(super) fn check_loads_before(&mut self, next: &[usize]) {
        let (block, Loads { nodes, results, .. }) = (self.block, &mut self.unchecked);
        if nodes.is_empty() {
            return;
        }
        let is_in_address = |reg| {
            let mut operands = nodes.iter().flat_map(|&load| &block.nodes[load].args[..operand::DATA]);
            operands.any(|&operand| block[operand].op == Op::Read(reg))
        };
        let mut must_wait = |index: usize| {
            let node = &block.nodes[index];
            let uses_result = node.args.iter().any(|arg| results.contains(&arg.index()));
            match node.op {
                Op::Word(_) => {
                    results.extend(uses_result.then_some(index));
                    false
                }
                Op::Load(access) => uses_result || access.space == Space::Scratch || nodes.len() >= MOST_LOADS,
                Op::Write(reg) => uses_result || is_in_address(reg),
                Op::Matrix(_) => block.registers_changed(node.op).into_iter().any(is_in_address),
                op => uses_result || op.has_effect(),
            }
        };
        if next.iter().any(|&index| must_wait(index)) {
            self.check_loads();
        }
    }

    pub(super) fn check_loads(&mut self) {
        let Loads { nodes, doubts, .. } = std::mem::take(&mut self.unchecked);
        let slow = doubts.branch(self.text);
        self.rejoin(slow, |this| {
            for index in nodes {
                let words = this.words[&index].clone();
                this.slow_access(&this.block.nodes[index], &words);
            }
        });
    }
}
