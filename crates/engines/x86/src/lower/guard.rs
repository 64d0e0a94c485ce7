//! The test of a block's guesses.

use iced_x86::Code::*;
use iced_x86::Register::RAX;
use wavetank_ir::{Reg, Value};

use super::Lowering;
use crate::host::{Condition, Home, Mem, Operands, Var, Width, emit};
use crate::runtime::Task;
use crate::runtime::layout;

impl Lowering<'_> {
    /// Sends the wave to the plain block unless all guesses hold.
    pub(super) fn guard(&mut self, guard: Value) {
        let assumed = self.assumptions.expect("a front end makes no guards");
        let holds = self.test(self.node(guard).args[0]);
        let deviations: Vec<Var> =
            assumed.steps.iter().map(|&(reg, step)| self.deviation_from_step(reg, step)).collect();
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
