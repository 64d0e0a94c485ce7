//! Writes the PTX. Guest registers are PTX registers and each node gets a fresh one; `ptxas` does the allocation.

mod access;
mod atomic;
mod control;
mod float;
mod group;
mod held;
mod integer;
mod lanes;
mod matrix;
mod module;
mod tensor;
mod text;

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetank_flow::FlowGraph;
use wavetank_ir::{Block, KnownBits, Node, Op, Reg, Shape, Type, Value};

use self::group::Step;
use self::module::Module;
use self::text::{Operand, Text, put};
use crate::{Setup, Translation, propagate};

/// With more accesses to test than this, those outside loops are plain calls, which are slower and compile faster.
const MANY_TESTS: usize = 400;
/// With more than this, all are.
const TOO_MANY_TESTS: usize = 1200;

#[derive(Default)]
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
    facts: &'a [KnownBits],
    /// Whether accesses that need a test are calls.
    is_compact: bool,
    values: Vec<Halves>,
    /// The words of loads and atomics, by node.
    words: FxHashMap<usize, Vec<Halves>>,
    order: access::Order,
    fragments: Vec<tensor::Fragments>,
}

pub(crate) fn kernel(kernel: &FlowGraph, options: Options) -> Translation {
    let states = propagate::states(kernel, options.setup, options.is_saved);
    let facts_of = |(block, state): (&wavetank_flow::BasicBlock, Option<_>)| {
        propagate::run(&block.code, &mut state.unwrap_or_default())
    };
    let facts: Vec<Vec<KnownBits>> = kernel.blocks.iter().zip(states).map(facts_of).collect();
    let (mut module, mut text) = (Module::new(kernel.lanes(), options), Text::default());

    let (mut is_head, mut is_in_loop) = (vec![false; facts.len()], vec![false; facts.len()]);
    for (number, block) in kernel.blocks.iter().enumerate() {
        for &head in block.successors.iter().filter(|&&next| next <= number) {
            is_head[head] = true;
            is_in_loop[head..=number].fill(true);
        }
    }
    let tests =
        |(block, facts): (&wavetank_flow::BasicBlock, &Vec<KnownBits>)| group::tests(&module, &block.code, facts);
    let tests: Vec<usize> = kernel.blocks.iter().zip(&facts).map(tests).collect();
    let in_loops: usize = tests.iter().zip(&is_in_loop).filter(|(_, inside)| **inside).map(|(tests, _)| tests).sum();
    let held = held::arrays(kernel, &is_in_loop, module.options.setup);
    let is_large = tests.iter().sum::<usize>() > MANY_TESTS;

    for (number, block) in kernel.blocks.iter().enumerate() {
        let mut emitter = Emitter::new(&mut module, &mut text, &block.code, &facts[number]);
        emitter.is_compact = is_large && (!is_in_loop[number] || in_loops > TOO_MANY_TESTS);
        emitter.enter(number, is_head[number]);
        emitter.fragments = held[number].iter().map(|&array| tensor::Fragments::held(array, kernel.lanes())).collect();
        emitter.nodes();
        emitter.exit(kernel, number, &held);
    }
    module.finish(kernel, text, is_large && in_loops > TOO_MANY_TESTS)
}

impl<'a> Emitter<'a> {
    fn new(module: &'a mut Module, text: &'a mut Text, block: &'a Block, facts: &'a [KnownBits]) -> Self {
        let values = vec![[Operand::Number(0); 2]; block.nodes.len()];
        let (words, order) = (FxHashMap::default(), access::Order::default());
        Emitter { module, text, block, facts, is_compact: false, values, words, order, fragments: vec![] }
    }

    /// How many copies of a value or an effect a thread has.
    fn halves(&self, shape: Shape) -> usize {
        if shape == Shape::Lane { self.module.lanes / 32 } else { 1 }
    }

    fn get(&self, value: Value, half: usize) -> Operand {
        self.values[value.index()][half]
    }

    fn fact(&self, value: Value) -> KnownBits {
        self.facts[value.index()]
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
        for step in group::steps(self.module, self.block, self.facts) {
            match step {
                Step::Node(index) => self.values[index] = self.node(index, overwritten[index]),
                Step::Accesses(members) => self.accesses(&members),
            }
        }
    }

    fn node(&mut self, index: usize, is_overwritten: bool) -> Halves {
        let node: &Node = &self.block.nodes[index];
        match node.op {
            Op::Const(bits) => return [self.constant(node.ty, bits); 2],
            Op::Word(word) => return self.words[&node.args[0].index()][usize::from(word)],
            Op::Read(reg) => {
                self.settle_register(reg);
                return self.each_half(node.shape, |this, half| match Operand::Guest(reg, half) {
                    guest if is_overwritten => this.text.op(Type::B32, "mov.b32", &[guest]),
                    guest => guest,
                });
            }
            Op::Write(reg) => {
                self.settle_register(reg);
                for half in 0..self.halves(node.shape) {
                    let value = self.get(node.args[0], half);
                    put!(self.text, "mov.b32 {}, {value}", Operand::Guest(reg, half));
                }
            }
            Op::Words | Op::Probe(_) => {}
            Op::Fence => self.fence(node),
            Op::Load(_) => self.load_arguments(index),
            Op::Atomic(access, atomic) => self.atomic(index, access, atomic),
            Op::Matrix(number) => self.matrix(&self.block.matrices[number as usize]),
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
