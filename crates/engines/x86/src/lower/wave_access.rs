//! Accesses that a wave makes once. Only loads have a fast path, since the rest are rare.

use iced_x86::Code::*;
use iced_x86::Register::{self, EAX, ECX, RAX, RCX};
use wavetank_ir::{Access, Node, Op, Shape, Value, operand};

use super::Lowering;
use super::routes::{check_window, segment_pointer};
use crate::host::{Assembler, Condition, Home, Mem, Operands, Var, Views, Width, emit};
use crate::runtime::{Operand, Task};

impl Lowering<'_> {
    /// A word of such an access, which lies in that access's slot.
    pub(super) fn word_in_slot(&mut self, value: Value, word: u8) {
        let [slot, _] = self.home(self.node(value).args[0]);
        self.set_scalar_home(value, slot.plus(4 * i64::from(word)));
    }

    pub(super) fn wave_access(&mut self, value: Value, access: Access) {
        let (node, lanes) = (self.node(value), self.lanes);
        let (op, slot) = (node.op, self.storage.scalar(4 * access.words()));
        self.set_scalar_home(value, slot);
        let is_load = matches!(op, Op::Load(_));
        if is_load && self.is_guarded(value) {
            let (base, vector) = (self.general(node.args[operand::BASE]), self.program.var(Width::Vector, Home::None));
            return self.program.sequence(Operands::of(&[base], &[vector]), move |assembler, at| {
                let from = Mem::at(at.register(base), 0).plus(access.displacement.into());
                copy_to_slot(assembler, slot, from, access.bytes.into(), at.register(vector));
            });
        }
        let window = if is_load { self.window(value, access.bytes.into(), 1) } else { None };
        let task = Task::Access { op, shape: Shape::Wave, window, guesses: None };
        let mut call = self.slow_call(task, value, &node.args);
        let word = |word: usize| Operand::Word(self.program.var(Width::Word, Home::Memory(slot.plus(4 * word as i64))));
        call.results = (0..access.words()).map(word).collect();
        let mut operands = Operands { loose: call.reads(), ..Operands::default() };
        if !is_load {
            return self.program.sequence(operands, move |assembler, at| call.emit(assembler, at));
        }
        let tests = self.operand_tests(node, access);
        let [base, offset] = [node.args[operand::BASE], node.args[operand::OFFSET]]
            .map(|part| (self.block.constant(part) != Some(0)).then(|| self.general(part).seen_as(Width::Quad)));
        let vector = self.program.var(Width::Vector, Home::None);
        operands.inputs = tests.iter().map(|test| test.0).chain(base).chain(offset).collect();
        operands.outputs.push(vector);
        self.program.sequence(operands, move |assembler, at| {
            let (slow, done) = call.emit_with_retry(assembler, at);
            for (actual, wanted, fails) in tests {
                emit!(assembler, Cmp_rm32_imm32, at.register(actual), wanted);
                assembler.jump_if(fails, slow);
            }
            let mut parts = base.into_iter().chain(offset).map(|part| at.register(part));
            let address = Mem::at(parts.next().unwrap_or(RCX), 0).indexed(parts.next().unwrap_or(Register::None), 1);
            if base.or(offset).is_none() {
                emit!(assembler, Xor_r32_rm32, ECX, ECX);
            }
            if let Some(window) = window {
                emit!(assembler, Lea_r64_m, RCX, address.plus(access.displacement.into()));
                check_window(assembler, RCX, window, slow);
            } else {
                emit!(assembler, Lea_r32_m, ECX, address.plus(access.displacement.into()));
                segment_pointer(assembler, RCX, access, access.bytes.into(), lanes, slow);
            }
            copy_to_slot(assembler, slot, Mem::at(RCX, 0), access.bytes.into(), at.register(vector));
            assembler.bind(done);
        });
    }

    /// The operands that may rule out the fast path: each with a number, and the comparison with it that does so.
    fn operand_tests(&mut self, node: &Node, access: Access) -> Vec<(Var, u32, Condition)> {
        let mut tests = vec![];
        for (position, wanted, fails) in [
            (operand::MASK, 1, Condition::Below),
            (operand::ROOM, access.bytes.into(), Condition::Below),
            (operand::STEP, 4_u32, Condition::NotEqual),
        ] {
            let holds = |known: u64| known == wanted.into() || fails == Condition::Below && known > wanted.into();
            if !self.block.constant(node.args[position]).is_some_and(holds) {
                tests.push((self.general(node.args[position]), wanted, fails));
            }
        }
        tests
    }
}

/// Copies in the largest pieces that fit.
fn copy_to_slot(assembler: &mut Assembler<'_>, slot: Mem, from: Mem, bytes: usize, vector: Register) {
    let mut copied = 0;
    for (size, register, load, store) in [
        (32, vector, VEX_Vmovdqu_ymm_ymmm256, VEX_Vmovdqu_ymmm256_ymm),
        (16, vector.half(), VEX_Vmovups_xmm_xmmm128, VEX_Vmovups_xmmm128_xmm),
        (8, RAX, Mov_r64_rm64, Mov_rm64_r64),
        (4, EAX, Mov_r32_rm32, Mov_rm32_r32),
        (2, EAX, Movzx_r32_rm16, Mov_rm32_r32),
        (1, EAX, Movzx_r32_rm8, Mov_rm32_r32),
    ] {
        while bytes - copied >= size {
            emit!(assembler, load, register, from.plus(copied as i64));
            emit!(assembler, store, slot.plus(copied as i64), register);
            copied += size;
        }
    }
}
