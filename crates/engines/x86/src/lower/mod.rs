//! Turns a scheduled block into x86 instructions on virtual registers.
//!
//! Each phase starts with everything in memory, at its home. Within a phase a value can exist in several forms
//! (in a general register, as vectors of words, as vectors of doubles), each made when it is first asked for.

mod atomics;
mod cross_lane;
mod dots;
mod exit;
mod float;
mod forms;
mod guard;
mod halves;
mod integer;
mod lane_access;
mod masks;
mod participants;
mod placed;
mod prefetch;
mod registers;
mod routes;
mod scalar;
mod scattered;
mod slices;
mod slow;
mod tables;
mod transfer;
mod vector;
mod wave_access;
mod wide_masks;
mod wide_transfer;

use std::collections::VecDeque;

use iced_x86::Code::*;
use iced_x86::Register::{EAX, RAX};
use rustc_hash::FxHashMap;
use slices::WorkingLanes;
use wavetank_ir::{Block, Node, Op, Shape, Sign, Space, Value};
use wavetank_matrix::{Host, PreparedProduct};

use crate::analysis::Variant;
use crate::analysis::guess::Assumptions;
use crate::analysis::idle::working_lanes;
use crate::analysis::patterns::Distances;
use crate::analysis::phases::{Schedule, is_loop};
use crate::analysis::tables::Table;
use crate::fuse::Fusion;
use crate::host::{Assembler, Condition, InstructionSet, Mem, Operands, Program, Var, Views, Words, emit};
use crate::runtime::Stubs;
use crate::runtime::layout::{self, FIRST_LANE, header};
use crate::translator::Translator;

/// A block, and all that has been worked out about it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub block: &'a Block,
    pub variant: Variant,
    /// What the block's guard tests, if it has one.
    pub assumptions: Option<&'a Assumptions>,
    /// Whether a wave may run the block again.
    pub may_repeat: bool,
    pub patterns: &'a FxHashMap<Value, Distances>,
    /// What its `Op::Table`s name.
    pub tables: &'a [Table],
    pub fusion: Option<&'a Fusion>,
    pub draft: Option<Draft>,
}

/// Code that counts its runs, and asks to be replaced after so many.
#[derive(Clone, Copy)]
pub struct Draft {
    pub number: usize,
    pub runs: u32,
}

struct Lowering<'a> {
    block: &'a Block,
    variant: Variant,
    assumptions: Option<&'a Assumptions>,
    may_repeat: bool,
    tables: &'a [Table],
    fusion: Option<&'a Fusion>,
    is_draft: bool,
    schedule: &'a Schedule,
    patterns: &'a FxHashMap<Value, Distances>,
    translator: &'a mut Translator,
    program: Program,
    set: InstructionSet,
    /// The wave size, or in a fused block that of a slice.
    lanes: usize,
    phase: u32,
    cached: PhaseCache,
    /// The first step of the present loop.
    loop_start: usize,
    forms: Vec<forms::Forms>,
    /// Where each value waits for later phases; the second is for the high words of 64-bit lanes.
    homes: Vec<Option<[Mem; 2]>>,
    storage: forms::Storage,
    /// See [`wide_masks::find_masks`].
    is_mask: Vec<bool>,
    /// The block's matrix products, by number. Lowering one takes it out.
    products: Vec<Option<PreparedProduct>>,
    /// The position among the program's steps of the latest call of a matrix product.
    last_product: Option<usize>,
    /// The ballot that the present loop gathers in [`layout::BALLOT`].
    first_ballot: Option<Value>,
    working_lanes: WorkingLanes,
    /// How many of the block's loads read global memory in each lane.
    global_loads: usize,
    /// Lines that are yet to be prefetched: the number in the history of an address, and an offset from that.
    deferred_lines: VecDeque<(usize, u32)>,
    /// What MXCSR holds at this point of the code, if that is known.
    mxcsr: Option<u32>,
}

/// Virtual registers that later nodes of the present phase may use again.
#[derive(Default)]
struct PhaseCache {
    constants: FxHashMap<Words, Var>,
    /// The words of each lane-shaped load or atomic.
    loaded: FxHashMap<Value, arrayvec::ArrayVec<Var, 4>>,
    groups: FxHashMap<routes::GroupKey, routes::Group>,
    deviations: FxHashMap<(Var, Distances), Var>,
    predictions: FxHashMap<Var, prefetch::Prediction>,
    defers_prefetches: bool,
    /// The bytes of a dot product's operand, as halves.
    bytes: FxHashMap<(Var, Sign), [Var; 2]>,
    /// For some words: their low halves side by side, and both their halves so.
    low_halves: FxHashMap<Var, Var>,
    sorted_halves: FxHashMap<Var, Var>,
    /// The host address of LDS.
    lds: Option<Var>,
    /// The numbers of the scalar registers that the phase has written.
    written_scalars: Vec<u16>,
}

/// The program for a block, unless it needs more working memory than there is.
pub fn lower(source: Source<'_>, translator: &mut Translator) -> Option<Program> {
    let Source { block, variant, assumptions, may_repeat, patterns, tables, fusion, draft } = source;
    let set = translator.memory.set;
    let repeated = assumptions.map_or(&[][..], |assumed| &assumed.repeated);
    let schedule = match draft {
        Some(_) => Schedule::of_draft(block),
        None => Schedule::of(block, set.vector_registers(), fusion.is_some(), repeated),
    };
    let host = if set.is_wide() { Host::fastest() } else { Host::available().last() };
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
    let is_global_load = |node: &&Node| {
        node.shape == Shape::Lane && matches!(node.op, Op::Load(access) if access.space == Space::Global)
    };
    let mut lowering = Lowering {
        block,
        variant,
        assumptions,
        may_repeat,
        tables,
        fusion,
        is_draft: draft.is_some(),
        schedule: &schedule,
        patterns,
        translator,
        program: Program::for_nodes(block.nodes.len()),
        set,
        lanes: if fusion.is_some() { set.lanes() } else { block.location.lanes() },
        phase: 0,
        cached: PhaseCache::default(),
        loop_start: 0,
        forms: vec![forms::Forms::default(); block.nodes.len()],
        homes: block.nodes.iter().map(first_home).collect(),
        storage: forms::Storage::default(),
        is_mask: wide_masks::find_masks(block),
        products: PreparedProduct::chained(block, host).into_iter().map(Some).collect(),
        last_product: None,
        first_ballot: None,
        working_lanes: working_lanes(block)
            .filter(|_| fusion.is_none())
            .map_or(WorkingLanes::All, WorkingLanes::Expected),
        global_loads: block.nodes.iter().filter(is_global_load).count(),
        deferred_lines: VecDeque::new(),
        mxcsr: None,
    };
    if let Some(draft) = draft {
        lowering.count_run(draft);
    }
    if assumptions.is_none() && fusion.is_none() {
        lowering.count_instructions();
    }
    for (phase, nodes) in (0..).zip(&schedule.phases) {
        lowering.lower_phase(phase, nodes);
        if phase == 0 && fusion.is_some() {
            lowering.count_instructions();
        }
    }
    lowering.exit();
    lowering.storage.fits().then_some(lowering.program)
}

/// Any locked instruction is a full fence, and this one is cheaper than `mfence`.
fn fence(assembler: &mut Assembler<'_>) {
    assembler.locked(Add_rm32_imm32, &[layout::staging(0).into(), 0u32.into()]);
}

impl<'a> Lowering<'a> {
    /// This comes first, while `rax` still has the block's link.
    fn count_run(&mut self, Draft { number, runs }: Draft) {
        let hot = self.translator.stubs().hot;
        self.program.fixed(move |assembler| {
            let hot = assembler.label_at(hot);
            emit!(assembler, Add_rm32_imm32, layout::heat(number), u32::MAX / runs);
            assembler.jump_if(Condition::Below, hot);
        });
    }

    fn count_instructions(&mut self) {
        let count = self.fusion.map_or(self.block.instructions.len() as u32, |fusion| fusion.wave_instructions) as i32;
        self.program.fixed(move |assembler| emit!(assembler, Add_rm64_imm32, header!(instructions), count));
    }

    fn uncount(&mut self, skipped: Value) {
        let count = self.general(skipped);
        self.program.sequence(Operands::of(&[count], &[]), move |assembler, at| {
            emit!(assembler, Mov_r32_rm32, EAX, at.register(count).word());
            emit!(assembler, Sub_rm64_r64, header!(instructions), RAX);
        });
    }

    fn lower_phase(&mut self, phase: u32, nodes: &[Value]) {
        self.phase = phase;
        self.cached = PhaseCache::default();
        self.storage.reclaim(phase);
        if is_loop(phase) && !nodes.is_empty() {
            return self.lower_loop(nodes);
        }
        for &value in nodes {
            self.lower_node(value);
        }
    }

    fn lower_node(&mut self, value: Value) {
        let node = self.node(value);
        match node.op {
            Op::Guard if self.fusion.is_some() => self.guard_fusion(value),
            Op::Guard => self.guard(value),
            Op::Readable(bytes) | Op::Writable(bytes) => self.guard_range(value, bytes),
            Op::Ballot => return self.ballot(value),
            Op::Scatter => return self.scatter(value),
            op if let (Some(access), Shape::Wave) = (op.access(), node.shape) => {
                return self.wave_access(value, access);
            }
            op if let Some(access) = op.access() => {
                return match self.placement(value, access) {
                    Some(placement) => self.placed_access(value, access, placement),
                    None => self.lane_access(value, access),
                };
            }
            Op::Word(word) if node.shape == Shape::Wave => return self.word_in_slot(value, word),
            Op::Word(word) => self.define_words(value, self.cached.loaded[&node.args[0]][usize::from(word)]),
            Op::Read(_) => {}
            // A small multiple of the lane number is read from a table.
            Op::Shl if self.homes[value.index()].is_some() => return,
            Op::Write(reg) => self.write_register(value, reg),
            Op::ReadIndexed(file) => self.read_indexed(value, file),
            Op::WriteIndexed(file) => self.write_indexed(node, file),
            Op::Matrix(number) => self.matrix(number),
            Op::Probe(number) => self.probe(number, node.args.first().copied()),
            Op::Clock => self.clock(value),
            Op::Skipped => self.uncount(node.args[0]),
            Op::Fence => self.program.fixed(fence),
            Op::Mask => self.mask_of_bits(value),
            Op::ReadLane => self.read_lane(value),
            Op::Shuffle => self.shuffle(value),
            Op::Permute => self.permute(value),
            Op::Routine(_) => self.evaluate_slowly(value, None),
            Op::Float(op, mode) => self.float(value, op, mode),
            Op::BitReverse | Op::DotBytes(..) | Op::DotHalves => self.integer(value),
            _ if node.shape == Shape::Wave => self.scalar(value),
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
        Some(self.node(value)).filter(|node| node.op == op && self.schedule.nodes[value.index()].phase == self.phase)
    }

    fn ensure_mxcsr(&mut self, mxcsr: u32) {
        if self.mxcsr.replace(mxcsr) != Some(mxcsr) {
            self.program.fixed(move |assembler| Stubs::ensure_mxcsr(assembler, mxcsr));
        }
    }
}
