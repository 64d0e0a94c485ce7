//! Adds probes to blocks as they are lifted.
//!
//! A probe splits the JIT's loops, so there is only one, at the block's end. Until then each distinct mask and address
//! waits in a tool register. A block that needs more of those than there are is cut into several stretches.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use wavetank_ir::matrix::{Element, Matrix};
use wavetank_ir::{
    Block, Builder, Exit, Frontend, Node, Op, Probe, ProbeCall, Reg, SCALAR_REGISTERS, SPARE_TOOL_SCALARS,
    SPARE_TOOL_VECTOR_WORDS, Shape, Space, TOOL_SCALARS, TOOL_VECTOR_WORDS, Type, VECTOR_WORDS, Value, operand,
};
use wavetank_isa::{Counter, Instruction, Target};
use wavetank_lift::{Annotator, Lifter};

use super::backlog::Backlog;
use super::service::{self, Request};
use super::stretch::{Destination, Registers, Site, Step, Stretch, Word};
use super::tally::Tally;
use crate::AccessKind;
use crate::work::Work;

/// The most registers that one access takes: a mask, a base, an offset, a room and a step.
const SCALARS_A_SITE: usize = 7;
const VECTORS_A_SITE: usize = 4;

/// What the probes are for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// An observer needs one after every instruction.
    pub is_observed: bool,
    /// The checker will rewrite the blocks, and takes most of the tool registers.
    pub is_checked: bool,
}

/// The lifter, with probes.
pub struct Instrumenter {
    lifter: Lifter,
    purpose: Purpose,
}

impl Instrumenter {
    pub fn new(target: Target, purpose: Purpose) -> Instrumenter {
        Instrumenter { lifter: Lifter::new(target), purpose }
    }
}

impl Frontend for Instrumenter {
    fn lift(&self, code: &[u8], builder: Builder) -> Block {
        let mut pass = Pass {
            purpose: self.purpose,
            draft: Draft::new(self.purpose),
            exec: None,
            first_node: 0,
            pc: 0,
            is_loading: false,
        };
        self.lifter.lift_with(code, builder, &mut pass)
    }
}

#[derive(Debug)]
struct StretchProbe(Arc<Stretch>);

impl Probe for StretchProbe {
    fn run(&self, scalars: &mut [u32; TOOL_SCALARS], vectors: &mut [u32; TOOL_VECTOR_WORDS]) {
        if !(self.0.is_plain && Backlog::of(scalars).count(self.0.id)) {
            self.record(scalars, vectors);
        }
    }
}

impl StretchProbe {
    #[inline(never)]
    fn record(&self, scalars: &mut [u32; TOOL_SCALARS], vectors: &[u32; TOOL_VECTOR_WORDS]) {
        Tally::with(|tally| {
            tally.record(&self.0, Registers { scalars, vectors });
            if self.0.is_plain {
                tally.add_runs(Backlog::of(scalars).claim(self.0.id));
            } else if self.0.ends_wave {
                Backlog::of(scalars).drain().for_each(|slot| tally.add_runs(slot));
            }
        });
    }
}

/// A stretch so far.
struct Draft {
    stretch: Stretch,
    /// By value, and for a lane-shaped one by the mask of the lanes that were saved.
    places: FxHashMap<(Value, Option<Value>), Word>,
    reads: Vec<Reg>,
    free_scalars: Range<usize>,
    free_vector_words: Range<usize>,
}

impl Draft {
    fn new(purpose: Purpose) -> Draft {
        let first = |all: usize, spare: usize| if purpose.is_checked { all - spare } else { 0 };
        Draft {
            stretch: Stretch::default(),
            places: FxHashMap::default(),
            reads: vec![],
            free_scalars: first(TOOL_SCALARS, SPARE_TOOL_SCALARS)..Backlog::START,
            free_vector_words: first(TOOL_VECTOR_WORDS, SPARE_TOOL_VECTOR_WORDS)..TOOL_VECTOR_WORDS,
        }
    }

    /// Keeps a `B32` for the probe. Only the lanes in `mask` are saved, so that the JIT can still skip idle ones.
    fn word(&mut self, b: &mut Builder, value: Value, mask: Value) -> Word {
        if let Some(bits) = b.as_constant(value) {
            return Word::Constant(bits as u32);
        }
        let lanes = (b.shape(value) == Shape::Lane).then_some(mask);
        *self.places.entry((value, lanes)).or_insert_with(|| {
            if lanes.is_none() {
                let position = self.free_scalars.next().expect("there was room for the access");
                let register = Reg::Scalar((SCALAR_REGISTERS + position) as u16);
                b.write(register, value);
                self.reads.push(register);
                return Word::Scalar(position as u16);
            }
            let first = self.free_vector_words.start;
            self.free_vector_words.start += b.lanes();
            let number = ((VECTOR_WORDS + first) / b.lanes()) as u16;
            b.write_where(mask, number, value);
            self.reads.push(Reg::Vector(number));
            Word::Vector(first as u32)
        })
    }

    /// The low and high words of a `B32` or a `B64`.
    fn pair(&mut self, b: &mut Builder, value: Value, mask: Value) -> [Word; 2] {
        let halves = if b.ty(value) == Type::B64 { [b.low(value), b.high(value)] } else { [value, b.u32(0)] };
        halves.map(|half| self.word(b, half, mask))
    }

    /// The position of a mask in the stretch's list. One of the wave's shape stands for lane 0 alone.
    fn mask(&mut self, b: &mut Builder, mask: Value, shape: Shape) -> usize {
        let bits = if shape == Shape::Lane { b.ballot(mask) } else { b.bool_to_word(mask) };
        let (words, masks) = (self.pair(b, bits, mask), &mut self.stretch.masks);
        masks.iter().position(|&known| known == words).unwrap_or_else(|| {
            masks.push(words);
            masks.len() - 1
        })
    }

    /// `is_loading` says whether the block has a global load that it hasn't waited for.
    fn add_site(&mut self, b: &mut Builder, node: &Node, pc: u64, work: Work, is_loading: &mut bool) {
        let (kind, access) = match node.op {
            Op::Load(access) => (AccessKind::Load, access),
            Op::Store(access) => (AccessKind::Store, access),
            Op::Atomic(access, _) => (AccessKind::Atomic, access),
            _ => return,
        };
        // The builder makes one load of those that all lanes make from the same address.
        let shape = if kind == AccessKind::Load && work.class.has_lanes() { Shape::Lane } else { node.shape };
        let lanes = node.args[operand::MASK];
        let (mask, base) = (self.mask(b, lanes, shape), self.pair(b, node.args[operand::BASE], lanes));
        let [offset, room, step] =
            [operand::OFFSET, operand::ROOM, operand::STEP].map(|position| self.word(b, node.args[position], lanes));
        let mut site =
            Site { pc, kind, access, work, mask, base, offset, room, step, twin: None, starts_round_trip: false };
        if kind == AccessKind::Load && site.destination() == Destination::Global {
            site.starts_round_trip = !std::mem::replace(is_loading, true);
        }

        let stretch = &mut self.stretch;
        if access.space == Space::Lds {
            // Moving all lanes by whole words only renames the banks.
            let pattern = |it: &Site| {
                let Site { kind, access, work, mask, offset, .. } = *it;
                (kind, access.space, access.bytes, access.displacement & 3, work.piece_bytes, mask, offset)
            };
            site.twin = stretch.sites.iter().position(|other| pattern(other) == pattern(&site));
        }
        if !site.is_regular() {
            stretch.irregular.push(stretch.sites.len());
        }
        stretch.reaches_caches |= site.destination() == Destination::Global;
        stretch.sites.push(site);
    }
}

struct Pass {
    purpose: Purpose,
    draft: Draft,
    /// Of the instruction that is being lifted: its EXEC, its first node and its address.
    exec: Option<Value>,
    first_node: usize,
    pc: u64,
    is_loading: bool,
}

impl Pass {
    fn make_room(&mut self, b: &mut Builder, vectors: usize) {
        if self.draft.free_scalars.len() < SCALARS_A_SITE || self.draft.free_vector_words.len() < vectors * b.lanes() {
            self.end_stretch(b);
        }
    }

    fn end_stretch(&mut self, b: &mut Builder) {
        static STRETCHES: AtomicUsize = AtomicUsize::new(0);
        let Draft { mut stretch, reads, .. } = std::mem::replace(&mut self.draft, Draft::new(self.purpose));
        if !stretch.steps.is_empty() || !stretch.sites.is_empty() {
            stretch.varying_masks =
                (0..stretch.masks.len()).filter(|&mask| stretch.constant_lanes(mask).is_none()).collect();
            stretch.is_plain = !(self.purpose.is_observed || stretch.ends_wave)
                && stretch.sites.is_empty()
                && stretch.varying_masks.is_empty();
            let stretch = Arc::new(Stretch { id: STRETCHES.fetch_add(1, Relaxed), lanes: b.lanes(), ..stretch });
            b.probe(ProbeCall { probe: Arc::new(StretchProbe(stretch)), reads, writes: vec![] });
        }
    }
}

impl Annotator for Pass {
    fn before(&mut self, b: &mut Builder) {
        self.exec = Some(b.exec());
        self.first_node = b.node_count();
    }

    fn after(&mut self, b: &mut Builder, instruction: &Instruction, pc: u64) {
        let (work, nodes) = (Work::of(instruction), (self.first_node as u32..b.node_count() as u32).map(Value));
        self.pc = pc;
        self.is_loading &= instruction.count_left(Counter::Load).is_none();
        self.make_room(b, 0);
        let exec = self.exec.filter(|_| work.class.has_lanes() || self.purpose.is_observed);
        let exec = exec.map(|exec| self.draft.mask(b, exec, Shape::Lane));
        let product = nodes.clone().find_map(|value| match b.node(value).op {
            Op::Matrix(number) => Some(size_of_product(b.matrix_of(number))),
            _ => None,
        });
        self.draft.stretch.steps.push(Step { pc, instruction: *instruction, work, exec, product });
        for value in nodes {
            if b.node(value).op.access().is_some() {
                self.make_room(b, VECTORS_A_SITE);
                self.draft.add_site(b, &b.node(value).clone(), pc, work, &mut self.is_loading);
            }
        }
        if self.purpose.is_observed {
            self.end_stretch(b);
        }
    }

    fn end(&mut self, b: &mut Builder, exit: &mut Exit) {
        self.draft.stretch.ends_wave = matches!(exit, Exit::End);
        self.end_stretch(b);
        if let Exit::Service { service, .. } = exit {
            let request = Request { service: std::mem::replace(service, &service::RECORDED), pc: self.pc };
            b.probe(ProbeCall { probe: Arc::new(request), reads: vec![], writes: vec![] });
        }
    }
}

/// The zeros that a sparse A leaves out are not counted.
fn size_of_product(matrix: &Matrix) -> (Element, u64) {
    let (a, b) = (matrix.a.array, matrix.b.array);
    let products = matrix.d.layout.extents().iter().product::<usize>() * a.layout.extents()[2];
    (if a.element.bits() >= b.element.bits() { a.element } else { b.element }, 2 * products as u64)
}
