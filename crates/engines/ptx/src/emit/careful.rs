//! The slow path of an access: calls of the routine that has the interpreter's rules.

use std::ops::Range;

use wavetank_ir::{Access, Node, Op, Shape, Space, Type};

use super::access::access_of;
use super::text::{Operand, list, number, put};
use super::{Emitter, Halves};
use crate::Reason;

/// Bits of `careful`'s `what`.
const IN_LDS: u32 = 1 << 16;
const IN_SCRATCH: u32 = 1 << 17;
const WRITES: u32 = 1 << 18;
const IS_ATOMIC: u32 = 1 << 19;
const UPPER_LANES: u32 = 1 << 20;

impl Emitter<'_> {
    pub(super) fn slow_access(&mut self, node: &Node, words: &[Halves]) {
        let (site, is_store) = (self.access_site(node), matches!(node.op, Op::Store(_)));
        for half in 0..self.halves(node.shape) {
            for (position, part) in words.chunks(4).enumerate() {
                let data: [Operand; 4] =
                    std::array::from_fn(|word| part.get(word).filter(|_| is_store).map_or(number(0), |it| it[half]));
                let loaded = if part.len() > 2 {
                    self.careful_wide(node, site, half, 16 * position as u32, data)
                } else {
                    let data = if is_store { self.text.pack(data[0], data[1]) } else { number(0) };
                    let pair = self.careful(node, site, half, 16 * position as u32, data);
                    if is_store { vec![] } else { self.text.unpack(pair).to_vec() }
                };
                for (word, mut loaded) in part.iter().zip(loaded) {
                    // The threads load one after another there, and must still agree.
                    if node.shape == Shape::Wave {
                        loaded = self.text.shuffle(loaded, number(0));
                    }
                    put!(self.text, "mov.b32 {}, {loaded}", word[half]);
                }
            }
        }
    }

    pub(super) fn access_site(&mut self, node: &Node) -> Operand {
        let Access { space, bytes, .. } = access_of(node);
        let (write, atomic) = (!matches!(node.op, Op::Load(_)), matches!(node.op, Op::Atomic(..)));
        let reason = Reason::Access { space, bytes, write, atomic, has_lanes: node.shape == Shape::Lane };
        self.module.site(self.block.pc_of(node), reason)
    }

    /// Calls `careful` for up to 8 bytes from `first` on.
    pub(super) fn careful(&mut self, node: &Node, site: Operand, half: usize, first: u32, data: Operand) -> Operand {
        let (operands, result) =
            (self.careful_operands(node, site, half, first..first + 8), self.text.fresh(Type::B64));
        put!(self.text, "call.uni ({result}), careful, ({operands}, {data})");
        result
    }

    /// The same for more, up to 16. Gives a load's words.
    fn careful_wide(
        &mut self,
        node: &Node,
        site: Operand,
        half: usize,
        first: u32,
        data: [Operand; 4],
    ) -> Vec<Operand> {
        let operands = self.careful_operands(node, site, half, first..first + 16);
        self.module.calls_wide = true;
        put!(self.text, "call.uni (%quad), careful_wide, ({operands}, {})", list(&data));
        if let Op::Store(_) = node.op {
            return vec![];
        }
        let words = [(); 4].map(|()| self.text.fresh(Type::B32));
        put!(self.text, "mov.v4.b32 {{{}}}, %quad", list(&words));
        words.to_vec()
    }

    fn careful_operands(&mut self, node: &Node, site: Operand, half: usize, bytes: Range<u32>) -> String {
        let access = access_of(node);
        let address = self.guest_address(node, half, access.displacement.into());
        let (address, space) = match access.space {
            Space::Global => (address, 0),
            Space::Lds => (self.text.widen(address), IN_LDS),
            Space::Scratch => (self.text.widen(address), IN_SCRATCH),
        };
        let kind = match node.op {
            Op::Load(_) => 0,
            Op::Store(_) => WRITES,
            _ => WRITES | IS_ATOMIC,
        };
        let what = bytes.start | bytes.end.min(access.bytes.into()) << 8 | space | kind | (half as u32 * UPPER_LANES);
        let [mask, _, _, room, step] = std::array::from_fn(|position| self.get(node.args[position], half));
        let room = if mask == Operand::TRUE { room } else { self.text.word("selp.b32", &[room, number(0), mask]) };
        format!("%control, {what:#x}, {}", list(&[site, address, room, step]))
    }
}
