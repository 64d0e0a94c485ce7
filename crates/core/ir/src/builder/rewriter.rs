//! Copies a block through a builder, so that a pass names only the nodes that it changes, and what it puts in folds.

use arrayvec::ArrayVec;

use super::Builder;
use crate::{Block, Exit, Node, Op, Value};

/// A cursor over an old block. It copies each node that the pass leaves alone.
///
/// What the pass builds before the first [`next_node`](Self::next_node) starts the new block, and what it builds after
/// the last ends it. Anything else goes before the present node, or after it if the pass calls [`copy`](Self::copy).
///
/// ```
/// # use wavetank_ir::{Block, Builder, Op, Rewriter};
/// fn stop_the_clock(block: &Block) -> Block {
///     let mut rewriter = Rewriter::new(block, Builder::new(block.location));
///     while let Some((value, node)) = rewriter.next_node() {
///         if node.op == Op::Clock {
///             let zero = rewriter.b.u64(0);
///             rewriter.replace(value, zero);
///         }
///     }
///     rewriter.finish()
/// }
/// ```
pub struct Rewriter<'a> {
    pub old: &'a Block,
    /// The new block. Its nodes count as part of the instruction that the last node visited or copied came from.
    pub b: Builder,
    fates: Vec<Fate>,
    /// How many old nodes the cursor has visited.
    visited: u32,
    /// How many instructions come before the old block's.
    first_origin: u32,
}

/// What has become of an old node.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Pending,
    Value(Value),
    /// It was removed, or it is an effect with no result.
    NoValue,
}

impl<'a> Rewriter<'a> {
    /// Starts a copy of `old` after what the builder holds.
    pub fn new(old: &'a Block, mut b: Builder) -> Rewriter<'a> {
        let first_origin = b.block.instructions.len() as u32;
        b.block.instructions.extend(&old.instructions);
        Rewriter { old, b, fates: vec![Fate::Pending; old.nodes.len()], visited: 0, first_origin }
    }

    /// Copies the present node unless the pass has dealt with it, and moves on to the next.
    pub fn next_node(&mut self) -> Option<(Value, &'a Node)> {
        if let Some(present) = self.visited.checked_sub(1) {
            self.copy(Value(present));
        }
        let Some(node) = self.old.nodes.get(self.visited as usize) else {
            self.b.origin = self.b.block.instructions.len().saturating_sub(1) as u32;
            return None;
        };
        self.b.origin = self.first_origin + node.origin;
        self.visited += 1;
        Some((Value(self.visited - 1), node))
    }

    /// The new value of an old one that has been copied or replaced.
    pub fn get(&self, old: Value) -> Value {
        match self.fates[old.index()] {
            Fate::Value(new) => new,
            _ => panic!("{:?} has no value in the new block", self.old[old]),
        }
    }

    /// The new values of an old node's operands.
    pub fn args(&self, old: Value) -> ArrayVec<Value, 6> {
        self.old[old].args.iter().map(|&arg| self.get(arg)).collect()
    }

    /// Copies an old node now, unless it has been dealt with.
    pub fn copy(&mut self, old: Value) {
        if self.fates[old.index()] == Fate::Pending {
            self.copy_as(old, self.old[old].op, &self.args(old));
        }
    }

    /// Copies an old node now, with another operation or other operands. The operands are new values.
    pub fn copy_as(&mut self, old: Value, op: Op, args: &[Value]) {
        let (node, b) = (&self.old[old], &mut self.b);
        b.origin = self.first_origin + node.origin;
        self.fates[old.index()] = Fate::NoValue;
        let new = match op {
            Op::Write(reg) => return b.write(reg, args[0]),
            Op::WriteIndexed(file) => return b.write_indexed(file, args[0], args[1]),
            Op::Fence => return b.fence(),
            Op::Skipped => return b.skipped(args[0]),
            Op::Guard => return b.guard(args[0]),
            Op::Matrix(number) => return b.matrix(self.old.matrices[number as usize].clone()),
            Op::Probe(number) => return b.probe_if(args.first().copied(), self.old.probes[number as usize].clone()),
            Op::Const(bits) => b.constant(node.ty, bits),
            Op::Read(reg) => b.read(reg),
            Op::ReadIndexed(file) => b.read_indexed(file, args[0]),
            Op::Clock => b.clock(),
            Op::Readable(bytes) | Op::Writable(bytes) => b.guard_range(args[0], bytes, op != Op::Readable(bytes)),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => b.access(op, node.shape, args),
            _ => b.apply(op, args),
        };
        self.replace(old, new);
    }

    /// Copies an old value ahead of the cursor, along with its operands. No effect that it passes may change it.
    pub fn hoist(&mut self, old: Value) -> Value {
        let mut stack = vec![old];
        while let Some(&top) = stack.last() {
            let is_pending = |value: Value| self.fates[value.index()] == Fate::Pending;
            match self.old[top].args.iter().find(|&&arg| is_pending(arg)) {
                Some(&missing) if is_pending(top) => stack.push(missing),
                _ => {
                    stack.pop();
                    self.copy(top);
                }
            }
        }
        self.get(old)
    }

    /// Has the later users of an old value take a new one. The old node is not copied, unless it has been already.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.fates[old.index()] = Fate::Value(new);
    }

    /// Leaves out an old node whose result nothing uses.
    pub fn remove(&mut self, old: Value) {
        self.fates[old.index()] = Fate::NoValue;
    }

    /// Copies the remaining nodes, and gives the old exit with its new values.
    pub fn exit(&mut self) -> Exit {
        while self.next_node().is_some() {}
        let mut exit = self.old.exit.clone();
        for value in exit.values_mut().into_iter().flatten() {
            *value = self.get(*value);
        }
        exit
    }

    /// Copies the remaining nodes and the exit, and gives the new block.
    pub fn finish(mut self) -> Block {
        let exit = self.exit();
        self.b.finish(exit)
    }
}
