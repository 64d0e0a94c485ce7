//! A block of IR.

use std::ops::Index;

use arrayvec::ArrayVec;

use crate::matrix::Matrix;
use crate::{Exit, Location, Op, ProbeCall, Reg, Shape, Type};

/// The result of a [`Node`], named by the node's position in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The node's position.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operation with its operands, which are earlier nodes.
#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: ArrayVec<Value, 6>,
    pub ty: Type,
    /// Of the result; for an effect, whether it happens once or in each lane.
    pub shape: Shape,
    /// The guest instruction that it came from, as a position in [`Block::instructions`].
    pub origin: u32,
}

/// A guest instruction that a block stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuestInstruction {
    pub pc: u64,
    pub bytes: u32,
}

/// Straight-line guest code. Its nodes run in order, and then its exit.
#[derive(Clone, Debug)]
pub struct Block {
    pub location: Location,
    /// In the order in which they run. From a front end they are consecutive in memory, from the location on.
    pub instructions: Vec<GuestInstruction>,
    pub nodes: Vec<Node>,
    pub matrices: Vec<Matrix>,
    pub probes: Vec<ProbeCall>,
    pub exit: Exit,
    /// The bytes of code past its instructions that it depends on, as one does that looks at its next stage.
    pub bytes_ahead: usize,
}

impl Block {
    /// A block that only ends the wave.
    pub fn new(location: Location) -> Block {
        let (instructions, nodes, matrices, probes) = Default::default();
        Block { location, instructions, nodes, matrices, probes, exit: Exit::End, bytes_ahead: 0 }
    }

    /// Appends a node as it is. A [`Builder`](crate::Builder) also optimises.
    #[inline]
    pub fn push(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        Value(self.nodes.len() as u32 - 1)
    }

    /// The address of the instruction that a node came from.
    pub fn pc_of(&self, node: &Node) -> u64 {
        self.instructions.get(node.origin as usize).map_or(self.location.pc, |instruction| instruction.pc)
    }

    /// The address of the instruction that the exit came from.
    pub fn last_pc(&self) -> u64 {
        self.instructions.last().map_or(self.location.pc, |instruction| instruction.pc)
    }

    /// How many bytes of guest code it was lifted from.
    pub fn code_bytes(&self) -> usize {
        self.instructions.iter().map(|instruction| instruction.bytes as usize).sum()
    }

    /// Each node with the value that names it, in order.
    #[inline]
    pub fn values(&self) -> impl DoubleEndedIterator<Item = (Value, &Node)> + Clone {
        self.nodes.iter().enumerate().map(|(index, node)| (Value(index as u32), node))
    }

    /// The value of a constant.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// What the active lanes take, if a value leaves the other lanes what a vector register had.
    pub fn in_active_lanes(&self, value: Value) -> Option<Value> {
        let Node { op, args, .. } = &self[value];
        (*op == Op::Select && matches!(self[args[2]].op, Op::Read(Reg::Vector(_)))).then(|| args[1])
    }

    /// The registers that a matrix product or a probe reads by itself. Other operations have none.
    pub fn registers_read(&self, op: Op) -> Vec<Reg> {
        match op {
            Op::Matrix(number) => self.matrices[number as usize].reads().map(Reg::Vector).collect(),
            Op::Probe(number) => self.probes[number as usize].reads.clone(),
            _ => vec![],
        }
    }

    /// The registers that it may change by itself.
    pub fn registers_changed(&self, op: Op) -> Vec<Reg> {
        match op {
            Op::Matrix(number) => self.matrices[number as usize].writes().map(Reg::Vector).collect(),
            Op::Probe(number) => self.probes[number as usize].writes.clone(),
            _ => vec![],
        }
    }

    /// Marks `roots` and all that they are computed from. `decide` is asked about each node from the last to the
    /// first, and told whether it has been marked; its answer stands.
    pub fn mark(
        &self,
        roots: impl IntoIterator<Item = Value>,
        mut decide: impl FnMut(&Node, bool) -> bool,
    ) -> Vec<bool> {
        let mut marked = vec![false; self.nodes.len()];
        for root in roots {
            marked[root.index()] = true;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            marked[index] = decide(node, marked[index]);
            if marked[index] {
                for arg in &node.args {
                    marked[arg.index()] = true;
                }
            }
        }
        marked
    }

    /// Marks `roots` and all that they are computed from.
    pub fn sources(&self, roots: impl IntoIterator<Item = Value>) -> Vec<bool> {
        self.mark(roots, |_, is_marked| is_marked)
    }

    /// Removes the nodes that neither an effect nor the exit depends on.
    pub fn remove_unused(&mut self) {
        self.retain(&self.mark(self.exit.values(), |node, is_used| is_used || node.op.has_effect()));
    }

    /// Removes the nodes that are not marked. Nothing that stays may use them.
    pub fn retain(&mut self, marked: &[bool]) {
        let (mut renamed, mut kept) = (Vec::<Value>::with_capacity(marked.len()), 0);
        self.nodes.retain_mut(|node| {
            let keep = marked[renamed.len()];
            for arg in &mut node.args {
                *arg = renamed[arg.index()];
            }
            renamed.push(Value(kept));
            kept += u32::from(keep);
            keep
        });
        for value in self.exit.values_mut().into_iter().flatten() {
            *value = renamed[value.index()];
        }
    }
}

impl Index<Value> for Block {
    type Output = Node;

    #[inline]
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}
