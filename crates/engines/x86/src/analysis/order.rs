//! Orders the nodes within each phase, for few live values and for independent work side by side.
//!
//! The order is depth first from the results. An unrolled loop's updates of one accumulator then run to their end
//! in one host register, instead of going through memory at each step. Such a chain waits on itself, so several
//! are woven together:
//!
//! ```text
//! guest:        a1 b1 c1 ... z1   a2 b2 c2 ... z2
//! depth first:  a1 a2   b1 b2   c1 c2   d1 d2 ...
//! woven:        a1 b1 a2 b2   c1 d1 c2 d2 ...
//! ```

use std::cmp::Reverse;

use wavetank_ir::{Block, Node, Op, Shape, Space, Type, Value};

use super::phases::{Placement, is_free, is_loop, operands, values};

/// A CPU overlaps the independent parts of a shorter chain by itself. Those of a longer one are woven too.
const LONG_CHAIN: usize = 64;

/// The order among the nodes that nothing else in their phase needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// Copies of registers, before anything overwrites them.
    Copy,
    /// Accesses that must keep their order, and the guards before them.
    Access,
    Result,
    /// Other loads wait for their first user, since no store of their phase can alias them.
    Load,
}

struct Orderer<'a> {
    block: &'a Block,
    placements: &'a [Placement],
    /// The longest chain of operands within the phase, below each node.
    depth: Vec<u32>,
    /// The longest chain of users, above each node of the batch that is being woven.
    height: Vec<u32>,
    /// What follows a node at once, as a linked list of (first, next): a load's words, and a value's register writes.
    followers: Vec<(Option<Value>, Option<Value>)>,
    done: Vec<bool>,
    stack: Vec<Value>,
    is_fused: bool,
    /// In a fused block, for each space: how far its loads have been finished.
    finished: [usize; 3],
    /// Each node's last user.
    last_users: Vec<Value>,
}

/// The nodes of each phase up to `last`, in order. Woven chains may hold `woven_registers` between them.
pub fn order(
    block: &Block,
    placements: &[Placement],
    last: u32,
    woven_registers: u32,
    is_fused: bool,
) -> Vec<Vec<Value>> {
    let count = block.nodes.len();
    let (depth, height, followers, done) =
        (vec![0; count], vec![0; count], vec![(None, None); count], vec![false; count]);
    let mut last_users = vec![Value(0); if is_fused { count } else { 0 }];
    for (value, node) in values(block).filter(|_| is_fused) {
        operands(block, node).into_iter().for_each(|(arg, _)| last_users[arg.index()] = value);
    }
    let mut orderer = Orderer {
        block,
        placements,
        depth,
        height,
        followers,
        done,
        stack: vec![],
        is_fused,
        finished: [0; 3],
        last_users,
    };
    let mut roots = vec![];
    for (value, node) in values(block) {
        orderer.link(value, node);
        roots.extend(orderer.priority(value, node).map(|priority| (orderer.phase(value), priority, value)));
    }
    let exit_values = block.exit.values().filter(|&value| !is_free(block[value].op));
    roots.extend(exit_values.map(|value| (orderer.phase(value), Priority::Result, value)));
    roots.sort();

    let mut phases = vec![vec![]; last as usize + 1];
    for roots in roots.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (phase, priority, _) = roots[0];
        let nodes = &mut phases[phase as usize];
        let (mut batch_start, mut batch_registers, mut chains) = (nodes.len(), 0, 0);
        for &(.., root) in roots {
            let start = nodes.len();
            if is_fused && priority == Priority::Access {
                orderer.finish_loads_before(root, nodes);
            }
            orderer.visit(root, nodes);
            if priority == Priority::Result && is_loop(phase) {
                let registers = orderer.registers_of(&nodes[start..]);
                if batch_registers + registers > woven_registers {
                    orderer.weave(&mut nodes[batch_start..start], chains);
                    (batch_start, batch_registers, chains) = (start, 0, 0);
                }
                let is_long = nodes.len() - start > LONG_CHAIN && registers <= woven_registers;
                chains += if is_long { registers } else { registers.min(1) };
                batch_registers += registers;
            }
        }
        orderer.weave(&mut nodes[batch_start..], chains);
    }
    phases
}

/// The same in the block's own order, except that copies of registers come first and a write follows its value.
pub fn guest_order(block: &Block, placements: &[Placement], last: u32) -> Vec<Vec<Value>> {
    let phase = |value: Value| placements[value.index()].phase;
    let mut keyed = Vec::with_capacity(block.nodes.len());
    for (value, node) in values(block) {
        let is_computed_here = |source: Value| {
            phase(source) == phase(value) && !is_free(block[source].op) && !matches!(block[source].op, Op::Read(_))
        };
        let position = match node.op {
            Op::Read(_) if placements[value.index()].stored => 0,
            Op::Write(_) if is_computed_here(node.args[0]) => node.args[0].0 + 1,
            _ => value.0 + 1,
        };
        keyed.push((phase(value), position, value));
    }
    keyed.sort_unstable();
    let mut phases = vec![vec![]; last as usize + 1];
    for nodes in keyed.chunk_by(|a, b| a.0 == b.0) {
        phases[nodes[0].0 as usize] = nodes.iter().map(|&(.., value)| value).collect();
    }
    phases
}

impl<'a> Orderer<'a> {
    fn phase(&self, value: Value) -> u32 {
        self.placements[value.index()].phase
    }

    /// A node's operands in its own phase.
    fn local_operands(&self, value: Value) -> impl DoubleEndedIterator<Item = Value> + use<'a> {
        let (placements, phase) = (self.placements, self.phase(value));
        let all = operands(self.block, &self.block[value]).into_iter().map(|(arg, _)| arg);
        all.filter(move |arg| placements[arg.index()].phase == phase)
    }

    fn link(&mut self, value: Value, node: &Node) {
        for arg in self.local_operands(value) {
            self.depth[value.index()] = self.depth[value.index()].max(self.depth[arg.index()] + 1);
            if matches!(node.op, Op::Word(_) | Op::Write(_)) && !matches!(self.block[arg].op, Op::Read(_)) {
                self.followers[value.index()].1 = self.followers[arg.index()].0.replace(value);
            }
        }
    }

    fn priority(&self, value: Value, node: &Node) -> Option<Priority> {
        let placement = self.placements[value.index()];
        match node.op {
            Op::Read(_) => placement.stored.then_some(Priority::Copy),
            op if self.is_fused && node.shape == Shape::Wave && op.has_effect() => Some(Priority::Access),
            Op::Load(access) if access.space != Space::Scratch => Some(Priority::Load),
            Op::Word(_) => None,
            op if op.access().is_some() => Some(Priority::Access),
            op => (op.has_effect() || placement.last_use > placement.phase).then_some(Priority::Result),
        }
    }

    /// A fused block's loads share their phase with the stores that may alias them. Before such a store, this appends
    /// the earlier loads, and what the guest has made of them by then, which is mostly less to keep.
    fn finish_loads_before(&mut self, store: Value, nodes: &mut Vec<Value>) {
        let block = self.block;
        let Some(space) =
            block[store].op.access().filter(|_| block[store].shape == Shape::Lane).map(|access| access.space)
        else {
            return;
        };
        let first = std::mem::replace(&mut self.finished[space as usize], store.index());
        let mut is_loaded = vec![false; store.index() - first];
        for (value, node) in (first..store.index()).map(|index| (Value(index as u32), &block.nodes[index])) {
            let is_load = matches!(node.op, Op::Load(access) if access.space == space);
            let uses_load = node.args.iter().any(|arg| arg.index() >= first && is_loaded[arg.index() - first]);
            let is_here = !is_free(node.op) && self.phase(value) == self.phase(store) && !self.done[value.index()];
            is_loaded[value.index() - first] = is_here && (is_load || uses_load);
        }
        let loaded =
            || (first as u32..).map(Value).zip(&is_loaded).filter(|&(_, &is_loaded)| is_loaded).map(|(value, _)| value);
        let kept: Vec<Value> = loaded().filter(|value| self.last_users[value.index()] >= store).collect();
        for value in kept.into_iter().chain(loaded()) {
            self.visit(value, nodes);
        }
    }

    /// Appends `root` after all that it still needs, the deepest operand first.
    fn visit(&mut self, root: Value, nodes: &mut Vec<Value>) {
        self.stack.push(root);
        while let Some(&value) = self.stack.last() {
            let waiting = self.local_operands(value).filter(|arg| !self.done[arg.index()]);
            if let Some(deepest) = waiting.rev().max_by_key(|arg| self.depth[arg.index()]) {
                self.stack.push(deepest);
                continue;
            }
            self.stack.pop();
            if !std::mem::replace(&mut self.done[value.index()], true) {
                nodes.push(value);
                let next = |follower: &Value| self.followers[follower.index()].1;
                self.stack.extend(std::iter::successors(self.followers[value.index()].0, next));
            }
        }
    }

    /// Roughly how many registers some nodes keep busy, were they run level by level.
    fn registers_of(&self, nodes: &[Value]) -> u32 {
        let computes =
            |value: &&Value| !matches!(self.block[**value].op, Op::Read(_) | Op::Write(_) | Op::Load(_) | Op::Word(_));
        let (mut work, mut shallowest, mut deepest) = (0u32, u32::MAX, 0);
        for value in nodes.iter().filter(computes) {
            work += 1 + u32::from(self.block[*value].ty == Type::B64);
            (shallowest, deepest) = (shallowest.min(self.depth[value.index()]), deepest.max(self.depth[value.index()]));
        }
        work.div_ceil(deepest.saturating_sub(shallowest) + 1)
    }

    /// Reorders a batch level by level, with each node as late as its users allow.
    fn weave(&mut self, batch: &mut [Value], chains: u32) {
        if chains < 2 {
            return;
        }
        for value in batch.iter() {
            self.height[value.index()] = 0;
        }
        for &value in batch.iter().rev() {
            for arg in self.local_operands(value) {
                self.height[arg.index()] = self.height[arg.index()].max(self.height[value.index()] + 1);
            }
        }
        // A store or a word costs no register, and may free one, so it stays right behind its operand.
        for &value in batch.iter() {
            let follows = |arg: &Value| !matches!(self.block[*arg].op, Op::Read(_));
            if let (Op::Word(_) | Op::Write(_), Some(arg)) =
                (self.block[value].op, self.local_operands(value).find(follows))
            {
                self.height[value.index()] = self.height[arg.index()];
            }
        }
        batch.sort_by_key(|value| Reverse(self.height[value.index()]));
    }
}
