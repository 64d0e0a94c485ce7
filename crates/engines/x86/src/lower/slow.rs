//! Calls of the interpreter's routines.

use iced_x86::Code::*;
use iced_x86::Register::RDX;
use wavetank_ir::{Op, Shape, Type, Value};

use super::Lowering;
use super::masks::Mask;
use crate::fuse::Origin;
use crate::host::{Assembler, Condition, Home, Label, Locations, Operands, Var, Width, emit};
use crate::runtime::{CallSite, Operand, Task};

/// A call whose operands have no places yet.
pub struct SlowCall {
    pub task: Task,
    pc: u64,
    origin: Origin,
    operands: Vec<Operand<Var>>,
    pub results: Vec<Operand<Var>>,
    stub: u64,
}

impl SlowCall {
    /// The virtual registers that it reads.
    pub fn reads(&self) -> Vec<Var> {
        let mut vars = Vec::with_capacity(self.operands.len());
        for operand in &self.operands {
            operand.map(|var| vars.push(var));
        }
        vars
    }

    /// See [`Stubs::slow_path`](crate::runtime::Stubs::slow_path) for the flags afterwards.
    pub fn emit(&self, assembler: &mut Assembler<'_>, at: &Locations) {
        let place = |all: &[Operand<Var>]| all.iter().map(|operand| operand.map(|var| at.place(var))).collect();
        let site = CallSite::new(
            self.task,
            self.pc,
            self.origin,
            assembler.set().lanes(),
            place(&self.operands),
            place(&self.results),
        );
        let site = assembler.keep(site);
        emit!(assembler, Mov_r64_imm64, RDX, site);
        assembler.call(self.stub);
    }

    /// Emits the call as cold code, for a fast path that starts here. Gives its label, and the one to bind after the
    /// fast path. If the call only moves a window, the fast path runs again.
    pub fn emit_with_retry(&self, assembler: &mut Assembler<'_>, at: &Locations) -> (Label, Label) {
        let (start, done) = (assembler.label_here(), assembler.label());
        let slow = assembler.cold(|assembler| {
            self.emit(assembler, at);
            assembler.jump_if(Condition::NotEqual, start);
            assembler.jump(done);
        });
        (slow, done)
    }
}

impl Lowering<'_> {
    /// A call on behalf of a node, with `args` in whatever forms they already have.
    pub(super) fn slow_call(&mut self, task: Task, value: Value, args: &[Value]) -> SlowCall {
        let mut operands = Vec::with_capacity(args.len());
        for arg in args {
            let node = self.node(*arg);
            let parts = if matches!(node.op, Op::Words) { &node.args[..] } else { std::slice::from_ref(arg) };
            operands.extend(parts.iter().map(|&part| self.slow_operand(part)));
        }
        let (pc, stub) = (self.block.pc_of(self.node(value)), self.translator.stubs().slow_path);
        let origin = self.fusion.map_or(Origin::default(), |fusion| fusion.origins[self.node(value).origin as usize]);
        SlowCall { task, pc, origin, operands, results: vec![], stub }
    }

    fn slow_operand(&mut self, value: Value) -> Operand<Var> {
        let node = self.node(value);
        match (node.op, node.shape, node.ty) {
            (Op::Const(bits), ..) => Operand::Constant(bits),
            (_, Shape::Wave, Type::B64) => Operand::Quad(self.general(value)),
            (_, Shape::Wave, _) => Operand::Word(self.general(value)),
            (_, _, Type::Bool) => {
                let Mask { words, inverted } = self.mask(value);
                if self.set.is_wide() {
                    Operand::Bits { bits: words, inverted }
                } else {
                    Operand::Mask { words, inverted }
                }
            }
            (_, _, Type::B64) if self.is_only_doubles(value) => {
                let [first, second] = self.doubles(value);
                Operand::Doubles(first, second)
            }
            (_, _, Type::B64) => {
                let [low, high] = self.halves(value);
                Operand::Split(low, high)
            }
            _ => Operand::Lanes(self.words(value)),
        }
    }

    /// Has the interpreter evaluate a node. `shortcut` is its result wherever a `B32` is 0 in all of the slice.
    pub(super) fn evaluate_slowly(&mut self, value: Value, shortcut: Option<([Var; 2], Value)>) {
        let node = self.node(value);
        let mut call = self.slow_call(Task::Evaluate(node.op, self.node(node.args[0]).ty), value, &node.args);
        let count = 1 + usize::from(node.ty == Type::B64);
        let outputs: Vec<Var> = (0..count).map(|_| self.program.var(Width::Vector, Home::None)).collect();
        let results = [outputs[0], outputs[count - 1]];
        call.results.push(match node.ty {
            Type::Bool => Operand::Mask { words: results[0], inverted: false },
            Type::B64 => Operand::Doubles(results[0], results[1]),
            _ => Operand::Lanes(results[0]),
        });
        let shortcut = shortcut.map(|(usual, unless)| (usual, self.words(unless)));
        let inputs = shortcut.map_or(vec![], |([first, second], unless)| vec![first, second, unless]);
        let operands = Operands { inputs, loose: call.reads(), outputs, pure: true, calls: false };
        self.program.sequence(operands, move |assembler, at| {
            let Some((usual, unless)) = shortcut else { return call.emit(assembler, at) };
            let done = assembler.label();
            let slow = assembler.cold(|assembler| {
                call.emit(assembler, at);
                assembler.jump(done);
            });
            assembler.test_zero(at.register(unless));
            assembler.jump_if(Condition::NotEqual, slow);
            for part in 0..count {
                emit!(assembler, VEX_Vmovups_ymm_ymmm256, at.register(results[part]), at.register(usual[part]));
            }
            assembler.bind(done);
        });
        if node.ty == Type::Bool {
            self.forms(value).mask = Some(self.mask_of_words(results[0]))
        } else {
            self.define_parts(value, results)
        }
    }
}
