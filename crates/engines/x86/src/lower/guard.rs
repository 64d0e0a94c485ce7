//! The test of a block's guesses.

use iced_x86::Code::*;
use iced_x86::Register::RAX;
use wavetank_ir::{Op, Reg, Value};

use super::Lowering;
use super::routes::check_window;
use crate::host::{Condition, Home, Mem, Operands, Var, Width, emit};
use crate::runtime::{Task, WindowSpec, layout};

impl Lowering<'_> {
    /// Sends the wave to the plain block unless all guesses hold.
    pub(super) fn guard(&mut self, guard: Value) {
        let assumed = self.assumptions.expect("a front end makes no guards");
        let holds = self.test(self.node(guard).args[0]);
        let mut deviations: Vec<Var> =
            assumed.steps.iter().map(|&(reg, step)| self.deviation_from_step(reg, step)).collect();
        for &reg in &assumed.repeated {
            let slices = (0..self.lanes)
                .step_by(self.set.lanes())
                .map(|first| layout::guest_register(reg, self.lanes).plus(4 * first as i64));
            let slices: Vec<Var> = slices.map(|home| self.program.var(Width::Vector, Home::Memory(home))).collect();
            deviations.extend(slices[1..].iter().map(|&slice| self.xor(slices[0], slice)));
        }
        let deviation = deviations.into_iter().reduce(|a, b| self.or(a, b));
        let call = self.slow_call(Task::Misguess(self.variant, assumed.blame), guard, &[]);
        let plain = self.translator.plain_link(self.variant);
        let inputs: Vec<Var> = deviation.into_iter().chain(holds.inputs()).collect();
        self.program.sequence(Operands::of(&inputs, &[]), move |assembler, at| {
            let miss = assembler.cold(|assembler| {
                call.emit(assembler, at);
                emit!(assembler, Mov_r64_imm64, RAX, plain);
                emit!(assembler, Jmp_rm64, Mem::at(RAX, 0));
            });
            holds.emit(assembler, at);
            assembler.jump_if(!holds.condition, miss);
            if let Some(deviation) = deviation {
                assembler.test_zero(at.register(deviation));
                assembler.jump_if(Condition::NotEqual, miss);
            }
        });
        self.count_instructions();
    }

    /// Leaves a fused block, whose workgroup must then run some other way.
    pub(super) fn guard_fusion(&mut self, guard: Value) {
        let (holds, declined) = (self.test(self.node(guard).args[0]), self.translator.stubs().declined);
        self.program.sequence(Operands::of(&holds.inputs(), &[]), move |assembler, at| {
            let declined = assembler.label_at(declined);
            holds.emit(assembler, at);
            assembler.jump_if(!holds.condition, declined);
        });
    }

    /// The same, unless one mapping has all of some bytes.
    pub(super) fn guard_range(&mut self, guard: Value, bytes: u32) {
        let (node, declined) = (self.node(guard), self.translator.stubs().declined);
        let (number, write) = (self.translator.new_window(), matches!(node.op, Op::Writable(_)));
        let window = WindowSpec { number, span: bytes.into(), write, alignment: 1 };
        let (address, move_window) = (self.general(node.args[0]), self.slow_call(Task::MoveWindow(window), guard, &[]));
        self.program.sequence(Operands::of(&[address], &[]), move |assembler, at| {
            let (check, declined) = (assembler.label_here(), assembler.label_at(declined));
            let miss = assembler.cold(|assembler| {
                emit!(assembler, Mov_r64_rm64, RAX, at.register(address));
                move_window.emit(assembler, at);
                assembler.jump_if(Condition::NotEqual, check);
                assembler.jump(declined);
            });
            check_window(assembler, at.register(address), window, miss);
        });
        self.forms(guard).general = Some(address);
    }

    /// A vector that is 0 if each lane of a register is `step` above the one before.
    fn deviation_from_step(&mut self, reg: Reg, step: u32) -> Var {
        let home = layout::guest_register(reg, self.lanes);
        let (first, mut deviation) = (self.program.var(Width::Vector, Home::EachWord(home)), self.splat(0));
        for start in (0..self.lanes).step_by(self.set.lanes()) {
            let steps = self.constant(std::array::from_fn(|lane| (start + lane) as u32 * step));
            let actual = self.program.var(Width::Vector, Home::Memory(home.plus(4 * start as i64)));
            let expected = self.add(first, steps);
            let difference = self.xor(expected, actual);
            deviation = self.or(deviation, difference);
        }
        deviation
    }
}
