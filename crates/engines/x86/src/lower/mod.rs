//! Turns a planned block into x86 instructions on virtual registers.
//!
//! Each phase starts with everything in memory, at its home. Within a phase a value can exist in several forms
//! (in a general register, as vectors of words, as vectors of doubles), each made when it is first asked for.

mod access;
mod atomics;
mod cross_lane;
mod exit;
mod float;
mod forms;
mod guard;
mod integer;
mod masks;
mod prefetch;
mod registers;
mod routes;
mod scalar;
mod scattered;
mod slices;
mod slow;
mod transfer;
mod vector;
mod wide_transfer;

use iced_x86::Code::*;
use rustc_hash::FxHashMap;
use slices::WorkingLanes;
use wavetank_ir::{Block, Node, Op, Shape, Value};
use wavetank_matrix::{Host, Kernel};

use crate::analysis::Variant;
use crate::analysis::guess::Assumptions;
use crate::analysis::idle::working_lanes;
use crate::analysis::patterns::Distances;
use crate::analysis::phases::{Plan, is_loop};
use crate::host::{InstructionSet, Mem, Program, Var, Words, emit};
use crate::runtime::Stubs;
use crate::runtime::layout::{self, FIRST_LANE, header};
use crate::translator::Translator;

struct Lowering<'a> {
    block: &'a Block,
    variant: Variant,
    guesses: Option<&'a Assumptions>,
    may_repeat: bool,
    plan: &'a Plan,
    patterns: &'a FxHashMap<Value, Distances>,
    translator: &'a mut Translator,
    program: Program,
    set: InstructionSet,
    /// Those of a wave.
    lanes: usize,
    phase: u32,
    /// The first step of the present loop.
    loop_start: usize,
    forms: Vec<forms::Forms>,
    /// Where each value waits for later phases; the second is for the high words of 64-bit lanes.
    homes: Vec<Option<[Mem; 2]>>,
    storage: forms::Storage,
    /// For the block's matrix products, until each is lowered.
    kernels: Vec<Option<Kernel>>,
    /// The step that calls the latest of them.
    last_product: Option<usize>,
    /// The rest holds for the present phase only.
    constants: FxHashMap<Words, Var>,
    loaded: FxHashMap<Value, arrayvec::ArrayVec<Var, 4>>,
    groups: FxHashMap<routes::GroupKey, routes::Group>,
    deviations: FxHashMap<(Var, Distances), Var>,
    predictions: FxHashMap<Var, prefetch::Prediction>,
    /// The ballot that this loop gathers in [`layout::BALLOT`].
    first_ballot: Option<Value>,
    working_lanes: WorkingLanes,
    mxcsr: Option<u32>,
}

/// The program for a block, unless it needs more working memory than there is.
pub fn lower(
    block: &Block,
    variant: Variant,
    may_repeat: bool,
    guesses: Option<&Assumptions>,
    patterns: &FxHashMap<Value, Distances>,
    translator: &mut Translator,
) -> Option<Program> {
    let set = translator.memory.set;
    let plan = Plan::of(block, set.vector_registers());
    let (program, storage, constants, loaded, groups) = Default::default();
    let first_home = |node: &Node| match node.op {
        Op::Read(reg) => Some([layout::guest_register(reg, block.location.lanes()); 2]),
        Op::LaneId => Some([header!(lane_numbers).indexed(FIRST_LANE, 4); 2]),
        Op::Shl
            if block[node.args[0]].op == Op::LaneId
                && let Some(count @ 1..=3) = block.constant(node.args[1]) =>
        {
            Some([header!(lane_offsets).plus(256 * (count as i64 - 1)).indexed(FIRST_LANE, 4); 2])
        }
        _ => None,
    };
    let mut lowering = Lowering {
        block,
        variant,
        guesses,
        may_repeat,
        plan: &plan,
        patterns,
        translator,
        program,
        set,
        lanes: block.location.lanes(),
        phase: 0,
        loop_start: 0,
        forms: vec![forms::Forms::default(); block.nodes.len()],
        homes: block.nodes.iter().map(first_home).collect(),
        storage,
        kernels: Kernel::chained(block, if set.is_wide() { Host::fastest() } else { Host::available().last() })
            .into_iter()
            .map(Some)
            .collect(),
        last_product: None,
        constants,
        loaded,
        groups,
        deviations: FxHashMap::default(),
        predictions: FxHashMap::default(),
        first_ballot: None,
        working_lanes: working_lanes(block).map_or(WorkingLanes::All, WorkingLanes::Expected),
        mxcsr: None,
    };
    if guesses.is_none() {
        lowering.count_instructions();
    }
    for (phase, nodes) in (0..).zip(&plan.phases) {
        lowering.lower_phase(phase, nodes);
    }
    lowering.exit();
    lowering.storage.fits().then_some(lowering.program)
}

impl<'a> Lowering<'a> {
    fn count_instructions(&mut self) {
        let count = self.block.instructions.len() as i32;
        self.program.fixed(move |assembler| emit!(assembler, Add_rm64_imm32, header!(instructions), count));
    }

    fn lower_phase(&mut self, phase: u32, nodes: &[Value]) {
        self.phase = phase;
        self.constants.clear();
        self.loaded.clear();
        self.storage.reclaim(phase);
        if nodes.is_empty() {
            return;
        }
        if !is_loop(phase) {
            return nodes.iter().for_each(|&value| self.lower_node(value));
        }
        self.lower_loop(nodes);
    }

    fn lower_node(&mut self, value: Value) {
        let node = self.node(value);
        match node.op {
            Op::Guard => self.guard(value),
            Op::Ballot => return self.ballot(value),
            Op::Scatter => return self.scatter(value),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => return self.access(value),
            Op::Word(word) if node.shape == Shape::Wave => return self.word_in_slot(value, word),
            Op::Word(word) => self.define_words(value, self.loaded[&node.args[0]][usize::from(word)]),
            Op::Read(_) => {}
            Op::Shl if self.homes[value.index()].is_some() => return,
            Op::Write(reg) => self.write_register(value, reg),
            Op::ReadIndexed(file) => self.read_indexed(value, file),
            Op::WriteIndexed(file) => self.write_indexed(node, file),
            Op::Matrix(number) => self.matrix(number),
            Op::Probe(number) => self.probe(number),
            Op::Clock => self.clock(value),
            Op::Fence => self
                .program
                .fixed(|assembler| assembler.locked(Add_rm32_imm32, &[layout::staging(0).into(), 0u32.into()])),
            Op::Mask => self.mask_of_bits(value),
            Op::ReadLane => self.read_lane(value),
            Op::Shuffle => self.shuffle(value),
            Op::Routine(_) => self.evaluate_slowly(value, None),
            Op::Float(op, mode) => self.float(value, op, mode),
            _ if node.shape == Shape::Wave && node.op != Op::BitReverse => self.scalar(value),
            Op::FloatNeg | Op::FloatAbs => self.float_sign(value),
            _ => self.integer(value),
        }
        self.store_for_later(value);
    }

    fn node(&self, value: Value) -> &'a Node {
        &self.block[value]
    }

    /// The node of a value that this phase computes with `op`. Its operands are at hand, so it can be fused.
    fn local(&self, op: Op, value: Value) -> Option<&'a Node> {
        Some(self.node(value)).filter(|node| node.op == op && self.plan.nodes[value.index()].phase == self.phase)
    }

    fn ensure_mxcsr(&mut self, mxcsr: u32) {
        if self.mxcsr.replace(mxcsr) != Some(mxcsr) {
            self.program.fixed(move |assembler| Stubs::ensure_mxcsr(assembler, mxcsr));
        }
    }
}
