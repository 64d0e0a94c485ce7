//! Which lanes of an access the fast path serves.

use wavetank_ir::{Access, Sign, Space, Value, operand};

use super::Lowering;
use super::masks::Mask;
use crate::analysis::patterns::Misguess;
use crate::host::{Home, Var, Width};
use crate::runtime::layout::header;

impl Lowering<'_> {
    /// The lanes that the fast path serves, unless that is all of them; and the lanes that it cannot serve, if any.
    pub(super) fn participants(&mut self, value: Value, access: Access) -> (Option<Var>, Option<Var>) {
        let args = &self.node(value).args;
        let (bytes, [mask, room, step]) =
            (u32::from(access.bytes), [operand::MASK, operand::ROOM, operand::STEP].map(|at| args[at]));
        let mut served = (self.block.constant(mask) != Some(1)).then(|| self.mask(mask));
        if self.is_clipped(value, access) {
            let inside = self.reaches_lds(args[operand::OFFSET], access);
            served = Some(self.within(served, inside));
        }
        let mut refused = None;
        if self.block.constant(room).is_none_or(|room| room < bytes.into()) {
            let short = self.has_less_room(room, bytes);
            if bytes > 4 {
                let empty = self.has_less_room(room, 4);
                let cut = self.both(short, !empty);
                refused = Some(self.within(served, cut));
            }
            served = Some(self.within(served, !short));
        }
        if self.block.constant(step) != Some(4) && bytes > 1 {
            let split = self.is_split(args, access);
            let split = self.within(served, split);
            refused = Some(refused.map_or(split, |cut| self.either(cut, split)));
        }
        (served.map(|mask| self.upright(mask)), refused.map(|mask| self.upright(mask)))
    }

    /// Whether lanes past the end of LDS are left out, as the instruction is known to have some.
    pub(super) fn is_clipped(&self, value: Value, access: Access) -> bool {
        access.space == Space::Lds
            && self.translator.has_misguessed(self.block.pc_of(self.node(value)), Misguess::Overruns)
    }

    /// The lanes that may touch the LDS segment, perhaps by wrapping around. The others load 0 and store nothing.
    fn reaches_lds(&mut self, offset: Value, access: Access) -> Mask {
        let (offset, size) = (self.words(offset), self.program.var(Width::Vector, Home::EachWord(header!(lds_bytes))));
        let bytes = i32::from(access.bytes);
        let [to_end, bytes] = [access.displacement.wrapping_add(bytes), bytes].map(|number| self.splat(number as u32));
        let (end, limit) = (self.add(offset, to_end), self.add(size, bytes));
        self.less(Sign::Unsigned, end, limit)
    }

    fn has_less_room(&mut self, room: Value, bytes: u32) -> Mask {
        let (room, needed) = (self.words(room), self.splat(bytes));
        self.less(Sign::Unsigned, room, needed)
    }

    /// The lanes whose bytes a swizzled buffer spreads over words that are not neighbours.
    fn is_split(&mut self, args: &[Value], access: Access) -> Mask {
        let (step, four) = (self.words(args[operand::STEP]), self.splat(4));
        let is_swizzled = !self.equal(step, four);
        if access.bytes > 4 {
            return is_swizzled;
        }
        let (base, offset) = (self.words(args[operand::BASE]), self.words(args[operand::OFFSET]));
        let (displacement, address) = (self.splat(access.displacement as u32), self.add(base, offset));
        let (zero, address) = (self.splat(0), self.add(address, displacement));
        let excess = self.and_with(address, u32::from(access.bytes) - 1);
        let is_aligned = self.equal(excess, zero);
        self.both(is_swizzled, !is_aligned)
    }

    fn within(&mut self, outer: Option<Mask>, inner: Mask) -> Mask {
        outer.map_or(inner, |outer| self.both(outer, inner))
    }
}
