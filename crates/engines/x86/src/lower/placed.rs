//! The accesses of a fused block that its guards have covered. They need no check and no slow path.

use wavetank_ir::{Access, Op, Space, Value, operand};

use super::Lowering;
use super::transfer::{Lanes, Transfer};
use crate::host::{Home, Operands, Var, Width, Words};
use crate::runtime::layout::header;

/// Where the lanes of such an access are, and a bit for each one that takes part.
#[derive(Clone, Copy)]
pub struct Placement {
    offsets: Words,
    lanes: u32,
}

impl Lowering<'_> {
    /// Whether an access lies within what a guard has found mapped.
    pub(super) fn is_guarded(&self, value: Value) -> bool {
        self.node(self.node(value).args[operand::BASE]).op.is_guard()
    }

    pub(super) fn placement(&self, value: Value, access: Access) -> Option<Placement> {
        let (fusion, node, width) = (self.fusion?, self.node(value), self.set.lanes());
        let Op::Table(number) = self.node(node.args[operand::OFFSET]).op else { return None };
        let offsets: Words = std::array::from_fn(|lane| self.tables[number as usize][lane]);
        let mask = self.node(node.args[operand::MASK]);
        let lanes = match mask.op {
            Op::Const(1) => !0,
            Op::Mask if matches!(node.op, Op::Store(_)) => self.block.constant(mask.args[0])? as u32,
            _ => return None,
        };
        let is_in_lds = |&offset: &u32| u64::from(offset) + u64::from(access.bytes) <= fusion.lds_bytes;
        let is_inside = match access.space {
            Space::Lds => {
                access.displacement == 0 && offsets.iter().all(is_in_lds) && !matches!(node.op, Op::Atomic(..))
            }
            _ => self.is_guarded(value),
        };
        is_inside.then_some(Placement { offsets, lanes: lanes & !(!0 << width) })
    }

    pub(super) fn placed_access(&mut self, value: Value, access: Access, Placement { offsets, lanes }: Placement) {
        let (node, is_whole) = (self.node(value), lanes.count_ones() as usize == self.set.lanes());
        let pointer = match access.space {
            Space::Lds => {
                *self.cached.lds.get_or_insert_with(|| self.program.var(Width::Quad, Home::Memory(header!(lds))))
            }
            _ => self.general(node.args[operand::BASE]),
        };
        if access.space == Space::Global {
            self.prefetch(pointer, offsets, access.bytes);
        }
        let data = node.args.get(operand::DATA).map_or(&[][..], |&data| &self.node(data).args);
        let data: Vec<Var> = data.iter().map(|&word| self.words(word)).collect();
        let mut fresh = |count| Vec::from_iter((0..count).map(|_| self.program.var(Width::Vector, Home::None)));
        let results = fresh(if data.is_empty() { access.words() } else { 0 });
        let vectors = fresh(Transfer::temporaries(self.set, node.op, false, false).0);
        self.cached.loaded.insert(value, results.iter().copied().collect());
        let operands = Operands::of(&[&[pointer], &data[..]].concat(), &[&results[..], &vectors].concat());
        self.program.sequence(operands, move |assembler, at| {
            let [results, data, vectors] =
                [results, data, vectors].map(|vars| Vec::from_iter(vars.iter().map(|&var| at.register(var))));
            let (places, done) = (Lanes::Fixed(at.register(pointer), offsets), assembler.label());
            let mut transfer = Transfer {
                assembler,
                lanes: places,
                access,
                word_step: 4,
                mask: None,
                vectors: &vectors,
                general: &[],
            };
            match (data.is_empty(), is_whole) {
                (true, _) => transfer.load(&results),
                (false, true) => transfer.store(&data, done),
                (false, false) => transfer.store_lanes(&data, lanes),
            }
        });
    }
}
