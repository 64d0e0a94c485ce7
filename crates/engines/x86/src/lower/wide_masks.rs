//! A wave64's mask fills two scalar registers, and is moved as one quadword.
//!
//! Other pairs aren't: their halves are often written apart, and a load that spans two recent stores stalls.

use iced_x86::Code::Mov_r64_rm64;
use wavetank_ir::{Block, Op, Reg, Value};

use super::Lowering;
use crate::host::{Form, Home, Step, Var, Width};
use crate::runtime::layout;

/// For each value: whether it serves as a mask's bits.
pub fn find_masks(block: &Block) -> Vec<bool> {
    let mut is_mask = vec![false; block.nodes.len()];
    for node in &block.nodes {
        let is_logic = matches!(node.op, Op::And | Op::Or | Op::Xor) && block.constant(node.args[1]).is_none();
        if is_logic || matches!(node.op, Op::Mask | Op::Not) {
            node.args.iter().for_each(|arg| is_mask[arg.index()] = true);
        }
    }
    is_mask
}

impl Lowering<'_> {
    /// The value of a `Pack`, if it is a mask that two registers still hold.
    pub(super) fn read_mask_whole(&mut self, pack: Value) -> Option<Var> {
        let halves = &self.node(pack).args;
        let Op::Read(Reg::Scalar(first)) = self.node(halves[0]).op else { return None };
        let home = |number| layout::guest_register(Reg::Scalar(number), self.lanes);
        let is_in_place = |(&half, number): (&Value, u16)| {
            self.node(half).op == Op::Read(Reg::Scalar(number))
                && self.home(half)[0] == home(number)
                && !self.cached.written_scalars.contains(&number)
        };
        if !self.is_mask[pack.index()] || !halves.iter().zip(first..).all(is_in_place) {
            return None;
        }
        // A copy, since the registers may be written before its last use.
        let registers = self.program.var(Width::Quad, Home::Memory(home(first)));
        Some(self.program.compute(Width::Quad, Mov_r64_rm64, Form::Plain, &[registers], None))
    }

    /// Tells whether a write is one of two that store a quadword. The later of them stores it all.
    pub(super) fn write_mask_whole(&mut self, write: Value, number: u16) -> bool {
        let is_half = |value: Value| matches!(self.node(value).op, Op::Low | Op::High | Op::Const(_));
        let is_partner =
            |other: &&Value| matches!(self.node(**other).op, Op::Write(Reg::Scalar(its)) if its == number ^ 1);
        let others =
            if is_half(self.node(write).args[0]) { &self.schedule.phases[self.phase as usize][..] } else { &[] };
        let Some(&other) = others.iter().find(is_partner) else { return false };
        let writes = if number.is_multiple_of(2) { [write, other] } else { [other, write] };
        let [low, high] = writes.map(|write| self.node(write).args[0]);
        let constant = self.block.constant(low).zip(self.block.constant(high));
        let source = match (constant, self.local(Op::Low, low), self.local(Op::High, high)) {
            (Some((low, high)), ..) => self.program.var(Width::Quad, Home::Number(high << 32 | low)),
            (_, Some(low), Some(high)) if low.args == high.args => self.general(low.args[0]),
            _ => return false,
        };
        if self.cached.written_scalars.contains(&(number ^ 1)) {
            let to = layout::guest_register(Reg::Scalar(number & !1), self.lanes);
            let displaced = writes.map(|write| self.displaced(write));
            self.program.steps.push(Step::Store { to, source, displaced });
        }
        true
    }
}
