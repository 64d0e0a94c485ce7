//! Writes the PTX. Guest registers are PTX registers and each node gets a fresh one; `ptxas` does the allocation.

mod access;
mod atomic;
mod careful;
mod control;
mod doubts;
mod factor;
mod float;
mod group;
mod held;
mod integer;
mod kernel;
mod lanes;
mod loops;
mod matrix;
mod module;
mod origins;
mod parked;
mod tensor;
mod text;
mod tiling;
mod unchecked;

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetank_ir::matrix::Matrix;
use wavetank_ir::{Block, KnownBits, Node, Op, Reg, Shape, Type, Value};

use self::group::Step;
use self::kernel::Calls;
pub(crate) use self::kernel::kernel;
use self::module::Module;
use self::origins::Origins;
use self::text::{Operand, Text, put};
use crate::fact::Fact;
use crate::{Setup, join};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub setup: Setup,
    pub image: Range<u64>,
    pub is_saved: bool,
    pub communicates: bool,
}

/// A value in the lower and the upper lanes. The two are the same unless it is lane-shaped in a wave64.
type Halves = [Operand; 2];

/// Writes one block.
struct Emitter<'a> {
    module: &'a mut Module,
    text: &'a mut Text,
    block: &'a Block,
    facts: &'a [Fact],
    origins: &'a Origins,
    calls: Calls,
    values: Vec<Halves>,
    /// The words of loads and atomics, by node.
    words: FxHashMap<usize, Vec<Halves>>,
    order: access::Order,
    unchecked: unchecked::Loads,
    /// For an argument's window and a span's extent: its start, its place, and the last offset that fits.
    windows: FxHashMap<(u8, u64), [Operand; 3]>,
    fragments: Vec<tensor::Fragments>,
    /// The fragments of factors, by their positions among the origins.
    factors: FxHashMap<usize, factor::Words>,
    /// What has been computed for fragments' addresses.
    borrowed: Vec<(factor::Borrowed, Operand)>,
    by_thread: FxHashMap<(Operand, [u32; 32]), Operand>,
    /// By the first register of their parked results, the products that wait for the next.
    postponed: FxHashMap<u16, (&'a Matrix, [factor::Words; 2])>,
    /// How parked arrays were last reached.
    view: Option<parked::View>,
}

impl<'a> Emitter<'a> {
    fn new(
        module: &'a mut Module,
        text: &'a mut Text,
        block: &'a Block,
        facts: &'a [Fact],
        origins: &'a Origins,
    ) -> Self {
        Emitter {
            module,
            text,
            block,
            facts,
            origins,
            calls: Calls::None,
            values: vec![[Operand::Number(0); 2]; block.nodes.len()],
            words: FxHashMap::default(),
            order: access::Order::default(),
            unchecked: unchecked::Loads::default(),
            windows: FxHashMap::default(),
            fragments: vec![],
            factors: FxHashMap::default(),
            borrowed: vec![],
            by_thread: FxHashMap::default(),
            postponed: FxHashMap::default(),
            view: None,
        }
    }

    /// How many copies of a value or an effect a thread has.
    fn halves(&self, shape: Shape) -> usize {
        if shape == Shape::Lane { self.module.lanes / 32 } else { 1 }
    }

    fn get(&self, value: Value, half: usize) -> Operand {
        self.values[value.index()][half]
    }

    fn fact(&self, value: Value) -> KnownBits {
        self.facts[value.index()].bits
    }

    fn each_half(&mut self, shape: Shape, mut emit: impl FnMut(&mut Self, usize) -> Operand) -> Halves {
        let lower = emit(self, 0);
        [lower, if self.halves(shape) == 2 { emit(self, 1) } else { lower }]
    }

    /// Writes the cold code with that label, if there is one. It comes back to here.
    fn rejoin(&mut self, label: Option<String>, slow_path: impl FnOnce(&mut Self)) {
        let Some(label) = label else { return };
        self.text.label(&format!("{label}_done"));
        self.text.swap_cold();
        self.text.label(&label);
        slow_path(self);
        put!(self.text, "bra.uni {label}_done");
        self.text.swap_cold();
    }

    fn nodes(&mut self) {
        let overwritten = overwritten_reads(self.block);
        for step in group::steps(self.module, self.block, self.facts, &self.origins.is_bypassed) {
            match &step {
                Step::Node(index) => self.check_loads_before(&[*index]),
                Step::Accesses(members) => self.check_loads_before(members),
            }
            match step {
                Step::Node(index) if self.origins.is_bypassed[index] => self.follow_load(index),
                Step::Node(index) => self.values[index] = self.node(index, overwritten[index]),
                Step::Accesses(members) => {
                    self.accesses(&members);
                    members.into_iter().for_each(|member| self.follow_load(member));
                }
            }
        }
        self.check_loads();
    }

    fn node(&mut self, index: usize, is_overwritten: bool) -> Halves {
        let node: &Node = &self.block.nodes[index];
        match node.op {
            Op::Const(bits) => return [self.constant(node.ty, bits); 2],
            Op::Word(word) => return self.words[&node.args[0].index()][usize::from(word)],
            Op::Read(reg) => {
                self.settle_register(reg);
                return self.each_half(node.shape, |this, half| match Operand::Guest(reg, half) {
                    _ if let Some((address, displacement)) = this.parked_register(reg, half) => {
                        this.text.load(Type::B32, "ld.shared.u32", address, displacement)
                    }
                    guest if is_overwritten => this.text.op(Type::B32, "mov.b32", &[guest]),
                    guest => guest,
                });
            }
            Op::Write(reg) => {
                self.settle_register(reg);
                for half in 0..self.halves(node.shape) {
                    let value = self.get(node.args[0], half);
                    match self.parked_register(reg, half) {
                        Some((address, displacement)) => {
                            put!(self.text, "st.shared.u32 [{address}+{displacement}], {value}");
                        }
                        None => put!(self.text, "mov.b32 {}, {value}", Operand::Guest(reg, half)),
                    }
                }
            }
            Op::Probe(_) if join::is_barrier(self.block, node) => {
                self.text.put("bar.sync 0");
                self.order = access::Order::default();
            }
            Op::Words | Op::Probe(_) => {}
            Op::Fence => self.fence(node),
            Op::Load(_) => self.load_arguments(index),
            Op::Atomic(access, atomic) => self.atomic(index, access, atomic),
            Op::Matrix(number) => self.matrix(index, &self.block.matrices[number as usize]),
            Op::LaneId | Op::Ballot | Op::Mask | Op::ReadLane | Op::Shuffle | Op::Scatter | Op::Clock => {
                return self.across_lanes(node);
            }
            Op::Float(op, mode) => return self.each_half(node.shape, |this, half| this.float(node, op, mode, half)),
            _ => return self.each_half(node.shape, |this, half| this.integer(node, half)),
        }
        [Operand::Number(0); 2]
    }

    fn settle_register(&mut self, reg: Reg) {
        if let Reg::Vector(number) = reg {
            self.settle(number..number + 1);
        }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        match ty {
            Type::Bool => Operand::truth(bits != 0),
            _ => self.module.literal(self.text, ty, bits),
        }
    }
}

/// For each node, whether it reads a register that changes while its value is still needed.
fn overwritten_reads(block: &Block) -> Vec<bool> {
    let mut last_use = vec![0; block.nodes.len()];
    for value in block.exit.values() {
        last_use[value.index()] = usize::MAX;
    }
    let (mut next_write, mut overwritten) = (FxHashMap::default(), vec![false; block.nodes.len()]);
    for (index, node) in block.nodes.iter().enumerate().rev() {
        // These emit nothing, or their users look through them, so their operands are used when they are.
        let is_transparent = matches!(node.op, Op::Words | Op::FloatNeg | Op::FloatAbs);
        let used = if is_transparent { last_use[index] } else { index };
        for arg in &node.args {
            last_use[arg.index()] = last_use[arg.index()].max(used);
        }
        match node.op {
            Op::Read(reg) => overwritten[index] = next_write.get(&reg).is_some_and(|&write| write < last_use[index]),
            Op::Write(reg) => _ = next_write.insert(reg, index),
            op => next_write.extend(block.registers_changed(op).into_iter().map(|reg| (reg, index))),
        }
    }
    overwritten
}
