//! Ends a block before an instruction whose addresses or lanes depend on what the block itself loads. So all that a
//! block will access is known before it runs.

use std::ops::Range;

use rustc_hash::FxHashSet;
use wavetank_device::tool::Annotator;
use wavetank_ir::{Block, Builder, Location, Node, Op, Reg, Value, operand};
use wavetank_isa::{Counter, Instruction};

use super::MOST_INSTRUCTIONS;

/// Finds the values that are known before a block runs.
#[derive(Default)]
pub struct Earliness {
    /// For each node so far.
    pub is_early: Vec<bool>,
    /// The vector registers that matrix products have written.
    products: FxHashSet<u16>,
    has_indexed_write: bool,
}

impl Earliness {
    pub fn of(block: &Block) -> Vec<bool> {
        let mut earliness = Earliness::default();
        block.nodes.iter().for_each(|node| earliness.add(node, |number| block.matrices[number as usize].writes()));
        earliness.is_early
    }

    fn add(&mut self, node: &Node, product: impl Fn(u32) -> Range<u16>) {
        let is_early = match node.op {
            Op::Read(Reg::Vector(number)) if self.products.contains(&number) => false,
            Op::Read(_) => !self.has_indexed_write,
            Op::ReadIndexed(_) => false,
            op => !op.has_effect() && node.args.iter().all(|arg| self.is_early[arg.index()]),
        };
        match node.op {
            Op::Matrix(number) => self.products.extend(product(number)),
            Op::WriteIndexed(_) => self.has_indexed_write = true,
            _ => {}
        }
        self.is_early.push(is_early);
    }

    fn catch_up(&mut self, b: &Builder) {
        for index in self.is_early.len()..b.node_count() {
            self.add(b.node(Value(index as u32)), |number| b.matrix_of(number).writes());
        }
    }
}

pub struct Cutter {
    earliness: Earliness,
    exec: Option<Value>,
    most: usize,
    /// The first instruction since the last access that computes with a loaded value. A cut there keeps an index with
    /// its access, which is then known to be meant for the array that the index is added to.
    first_use: Option<usize>,
}

impl Default for Cutter {
    fn default() -> Cutter {
        Cutter { earliness: Earliness::default(), exec: None, most: MOST_INSTRUCTIONS, first_use: None }
    }
}

impl Annotator for Cutter {
    fn before(&mut self, b: &mut Builder, instruction: &Instruction) {
        self.exec = instruction.class().has_lanes().then(|| b.exec());
    }

    fn after(&mut self, b: &mut Builder, instruction: &Instruction, _: Location, nodes: Range<usize>) {
        self.earliness.catch_up(b);
        let accesses = nodes.clone().map(|index| b.node(Value(index as u32))).filter(|node| node.op.access().is_some());
        let has_accesses = accesses.clone().next().is_some();
        let mut needed = accesses.flat_map(|node| &node.args[..operand::DATA]).chain(&self.exec);
        // A tensor copy finds its addresses in scalar registers by itself.
        let is_late =
            instruction.raises(Counter::Tensor) || needed.any(|value| !self.earliness.is_early[value.index()]);
        if is_late && b.instruction_count() > 1 {
            self.most = self.first_use.unwrap_or(b.instruction_count() - 1);
        } else if self.earliness.has_indexed_write {
            self.most = b.instruction_count();
        }
        let is_use = |index: usize| !self.earliness.is_early[index] && !b.node(Value(index as u32)).op.has_effect();
        if has_accesses {
            self.first_use = None;
        } else if b.instruction_count() > 1 && nodes.into_iter().any(is_use) {
            self.first_use.get_or_insert(b.instruction_count() - 1);
        }
    }

    fn most_instructions(&self) -> usize {
        self.most
    }
}

/// Ends a block where its first stage did.
pub struct Length(pub usize);

impl Annotator for Length {
    fn most_instructions(&self) -> usize {
        self.0
    }
}
