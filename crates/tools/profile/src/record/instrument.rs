//! Adds probes to blocks as they are lifted.
//!
//! A probe splits the JIT's loops, so there is only one, at the block's end. Until then each distinct mask and address
//! waits in a tool register. A block that needs more of those than there are is cut into several fragments.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use wavetank_device::tool::{Accesses, Annotator, Probed, ToolRegisters};
use wavetank_ir::matrix::{Element, Matrix};
use wavetank_ir::{Builder, Exit, Location, Node, Op, Reg, Shape, Space, Value, operand};
use wavetank_isa::{Counter, Instruction};

use super::backlog;
use super::fragment::{Destination, Fragment, Registers, Site, Step, TRACED, Word};
use crate::AccessKind;
use crate::dispatch::Counting;
use crate::work::Work;

/// The most registers that one access takes: a mask, a base, an offset, a room and a step.
const SCALARS_A_SITE: usize = 7;
const VECTORS_A_SITE: usize = 4;

fn record(fragment: &Arc<Fragment>, Probed { scalars, vectors, mut context, .. }: Probed) {
    let tally = &mut context.get::<Counting>().expect("every dispatch is profiled").tally;
    tally.record(fragment, Registers { scalars, vectors });
    if fragment.is_plain {
        tally.add_runs(backlog::claim(scalars, fragment.id));
    } else if fragment.ends_wave {
        tally.add_runs(backlog::contents(scalars));
    }
}

/// A fragment so far.
struct Draft {
    fragment: Fragment,
    registers: ToolRegisters,
    /// By value, and for a lane-shaped one by the mask of the lanes that were saved.
    places: FxHashMap<(Value, Option<Value>), Word>,
    reads: Vec<Reg>,
    free_scalars: Range<usize>,
    free_vector_words: Range<usize>,
}

impl Draft {
    fn new(registers: ToolRegisters) -> Draft {
        Draft {
            fragment: Fragment::default(),
            registers,
            places: FxHashMap::default(),
            reads: vec![],
            free_scalars: TRACED + 1..registers.scalars,
            free_vector_words: 0..registers.vector_words,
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
                let register = self.registers.scalar(position);
                b.write(register, value);
                self.reads.push(register);
                return Word::Scalar(position as u16);
            }
            let first = self.free_vector_words.start;
            self.free_vector_words.start += b.lanes();
            let register @ (Reg::Vector(number) | Reg::Scalar(number)) =
                self.registers.vector(first / b.lanes(), b.lanes());
            b.write_where(mask, number, value);
            self.reads.push(register);
            Word::Vector(first as u32)
        })
    }

    /// The low and high words of a `B32` or a `B64`.
    fn pair(&mut self, b: &mut Builder, value: Value, mask: Value) -> [Word; 2] {
        b.halves(value).map(|half| self.word(b, half, mask))
    }

    /// The position of a mask in the fragment's list. One of the wave's shape stands for lane 0 alone.
    fn mask(&mut self, b: &mut Builder, mask: Value, shape: Shape) -> usize {
        let bits = if shape == Shape::Lane { b.ballot(mask) } else { b.bool_to_word(mask) };
        let (words, masks) = (self.pair(b, bits, mask), &mut self.fragment.masks);
        masks.iter().position(|&known| known == words).unwrap_or_else(|| {
            masks.push(words);
            masks.len() - 1
        })
    }

    /// `is_loading` says whether the block has a global load that it hasn't waited for.
    fn add_site(&mut self, b: &mut Builder, node: &Node, pc: u64, work: Work, is_loading: &mut bool) {
        let Some((kind, access)) = AccessKind::of(node.op).zip(node.op.access()) else { return };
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

        let fragment = &mut self.fragment;
        if access.space == Space::Lds {
            // Moving all lanes by whole words only renames the banks.
            let pattern = |it: &Site| {
                let Site { kind, access, work, mask, offset, .. } = *it;
                (kind, access.space, access.bytes, access.displacement & 3, work.piece_bytes, mask, offset)
            };
            site.twin = fragment.sites.iter().position(|other| pattern(other) == pattern(&site));
        }
        if !site.is_regular() {
            fragment.irregular.push(fragment.sites.len());
        }
        fragment.reaches_caches |= site.destination() == Destination::Global;
        fragment.sites.push(site);
    }
}

pub struct Pass {
    draft: Draft,
    /// That of the instruction that is being lifted.
    exec: Option<Value>,
    is_loading: bool,
}

impl Pass {
    pub fn new(registers: ToolRegisters) -> Self {
        Self { draft: Draft::new(registers), exec: None, is_loading: false }
    }

    fn make_room(&mut self, b: &mut Builder, vectors: usize) {
        if self.draft.free_scalars.len() < SCALARS_A_SITE || self.draft.free_vector_words.len() < vectors * b.lanes() {
            self.end_fragment(b);
        }
    }

    fn end_fragment(&mut self, b: &mut Builder) {
        static FRAGMENTS: AtomicUsize = AtomicUsize::new(0);
        let registers = self.draft.registers;
        let Draft { mut fragment, mut reads, .. } = std::mem::replace(&mut self.draft, Draft::new(registers));
        if fragment.steps.is_empty() && fragment.sites.is_empty() {
            return;
        }
        (fragment.id, fragment.lanes) = (FRAGMENTS.fetch_add(1, Relaxed), b.lanes());
        fragment.varying_masks =
            (0..fragment.masks.len()).filter(|&mask| fragment.constant_lanes(mask).is_none()).collect();
        fragment.is_plain =
            !fragment.ends_wave && fragment.sites.is_empty() && fragment.varying_masks.len() <= backlog::MOST_MASKS;
        let (mut writes, mut condition) = (vec![], None);
        if fragment.is_plain {
            let lanes: Vec<Value> =
                fragment.varying_masks.iter().map(|&mask| lanes_in(b, registers, fragment.masks[mask])).collect();
            let (slot, is_refused) = backlog::count(b, registers, fragment.id, &lanes);
            (writes, condition) = (slot.to_vec(), Some(is_refused));
            reads.extend(slot);
        } else if fragment.ends_wave {
            reads.extend((0..backlog::WORDS).map(|position| registers.scalar(position)));
        }
        let fragment = Arc::new(fragment);
        b.probe_if(condition, registers.probe(reads, writes, move |probed| record(&fragment, probed)));
    }
}

fn lanes_in(b: &mut Builder, registers: ToolRegisters, mask: [Word; 2]) -> Value {
    let [low, high] = mask.map(|word| {
        let bits = match word {
            Word::Constant(bits) => b.u32(bits),
            Word::Scalar(position) => b.read(registers.scalar(position.into())),
            Word::Vector(_) => unreachable!("a mask is a scalar"),
        };
        b.pop_count(bits)
    });
    b.add(low, high)
}

impl Annotator for Pass {
    fn before(&mut self, b: &mut Builder, _: &Instruction) {
        self.exec = Some(b.exec());
    }

    fn after(
        &mut self,
        b: &mut Builder,
        instruction: &Instruction,
        Location { pc, .. }: Location,
        nodes: Range<usize>,
    ) {
        let (work, nodes) = (Work::of(instruction), nodes.map(|index| Value(index as u32)));
        self.is_loading &= [Counter::Load, Counter::Sample].iter().all(|&it| instruction.count_left(it).is_none());
        self.make_room(b, 0);
        let exec = self.exec.filter(|_| work.class.has_lanes());
        let exec = exec.map(|exec| self.draft.mask(b, exec, Shape::Lane));
        let product = nodes.clone().find_map(|value| match b.node(value).op {
            Op::Matrix(number) => Some(size_of_product(b.matrix_of(number))),
            _ => None,
        });
        self.draft.fragment.steps.push(Step { pc, instruction: *instruction, work, exec, product });
        for value in nodes {
            if b.node(value).op.access().is_some() {
                self.make_room(b, VECTORS_A_SITE);
                self.draft.add_site(b, &b.node(value).clone(), pc, work, &mut self.is_loading);
            }
        }
    }

    fn end(&mut self, b: &mut Builder, exit: &Exit) {
        self.draft.fragment.ends_wave = matches!(exit, Exit::End);
        self.end_fragment(b);
        Accesses(self.draft.registers).at_exit(b, exit, |probed, access| {
            let tally = &mut probed.context.get::<Counting>().expect("every dispatch is profiled").tally;
            tally.copied[usize::from(access.space == Space::Lds)].count(access.kind, access.bytes.into());
        });
    }
}

/// The zeros that a sparse A leaves out are not counted.
fn size_of_product(matrix: &Matrix) -> (Element, u64) {
    let (a, b) = (matrix.a.array, matrix.b.array);
    let products = matrix.d.layout.extents().iter().product::<usize>() * a.layout.extents()[2];
    (if a.element.bits() >= b.element.bits() { a.element } else { b.element }, 2 * products as u64)
}
