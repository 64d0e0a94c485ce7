//! Logic on masks. Each operand is settled only in the lanes that the other leaves open: in the rest it may be anything,
//! and conditions on it would fail for no reason.

use wavetank_ir::{Node, Op, Shape, Value};

use super::forms::{Forms, Lanes};

/// How many operations may lie between a scalar and a ballot that it is made of.
pub const MOST_LOGIC: u32 = 6;

impl Forms {
    pub(super) fn is_made_of_ballots(&self, value: Value, depth: u32) -> bool {
        let node = self.code.b.node(value);
        match node.op {
            Op::Ballot => true,
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Low | Op::High | Op::Pack => {
                depth != 0
                    && node.shape == Shape::Wave
                    && node.args.iter().any(|&arg| self.is_made_of_ballots(arg, depth - 1))
            }
            _ => false,
        }
    }

    /// Some bits of a scalar, on condition that they are constant.
    pub(super) fn bits(&mut self, value: Value, wanted: u64) -> Option<u64> {
        self.step(|this| this.derive_bits(value, wanted))
    }

    fn derive_bits(&mut self, value: Value, wanted: u64) -> Option<u64> {
        let Node { op, args, .. } = self.code.b.node(value).clone();
        let bits = match op {
            _ if wanted == 0 => 0,
            _ if self.settled(value).is_some() || !self.is_made_of_ballots(value, MOST_LOGIC) => self.pinned(value)?,
            Op::Ballot => self.true_lanes(args[0], wanted)?,
            Op::And | Op::Or => self.both_or_either(op, [args[0], args[1]], wanted, Self::bits)?,
            Op::Xor => self.bits(args[0], wanted)? ^ self.bits(args[1], wanted)?,
            Op::Not => !self.bits(args[0], wanted)?,
            Op::Low => self.bits(args[0], wanted)?,
            Op::High => self.bits(args[0], wanted << 32)? >> 32,
            _ => self.bits(args[0], wanted & 0xffff_ffff)? | self.bits(args[1], wanted >> 32)? << 32,
        };
        Some(bits & wanted)
    }

    /// An `And` or an `Or` in some lanes, given a way to settle its operands.
    pub(super) fn both_or_either(
        &mut self,
        op: Op,
        mut args: [Value; 2],
        lanes: Lanes,
        settle: fn(&mut Self, Value, Lanes) -> Option<Lanes>,
    ) -> Option<Lanes> {
        if self.code.is_fixed(args[1]) {
            args.reverse();
        }
        let [first, second] = args;
        let (truths, other) = match self.attempt(|this| settle(this, first, lanes)) {
            Some(truths) => (truths, second),
            None => (settle(self, second, lanes)?, first),
        };
        let (open, settled) = if op == Op::And { (truths, 0) } else { (lanes & !truths, truths) };
        Some(settled | settle(self, other, open)?)
    }
}
