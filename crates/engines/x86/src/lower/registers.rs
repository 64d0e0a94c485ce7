//! Guest registers, and the operations that call host functions.

use iced_x86::Code::*;
use iced_x86::Register::{EAX, ECX, RAX, RDI, RSI};
use wavetank_ir::{File, Node, Reg, SCALAR_REGISTERS, Shape, VECTOR_WORDS, Value};
use wavetank_machine::Probe;
use wavetank_matrix::PreparedProduct;

use super::Lowering;
use crate::host::{Assembler, Condition, Home, Locations, Mem, Operands, Step, Var, Width, emit};
use crate::runtime::layout::{self, DEFAULT_MXCSR, VECTORS};
use crate::runtime::run_probe;

/// How generated code calls a matrix product.
extern "C" fn run_product(product: &PreparedProduct, vectors: &mut [u32; VECTOR_WORDS]) {
    product.run(vectors);
}

extern "C" fn read_clock() -> u64 {
    wavetank_machine::clock_nanoseconds()
}

/// A register file, for indexing.
#[derive(Clone, Copy)]
struct Indexed {
    first: Mem,
    count: u32,
    register_bytes: u32,
}

impl Indexed {
    /// The register that `number` names, unless that is past the end: then the carry flag is clear.
    fn locate(self, assembler: &mut Assembler<'_>, at: &Locations, number: Var) -> Mem {
        emit!(assembler, Imul_r32_rm32_imm32, EAX, at.register(number), self.register_bytes);
        emit!(assembler, Cmp_rm32_imm32, at.register(number), self.count);
        self.first.indexed(RAX, 1)
    }
}

impl Lowering<'_> {
    /// A value in the form that a register of `file` holds.
    fn register_form(&mut self, file: File, value: Value) -> Var {
        if file == File::Scalar { self.general(value) } else { self.words(value) }
    }

    pub(super) fn write_register(&mut self, write: Value, reg: Reg) {
        if let Reg::Scalar(number) = reg {
            self.cached.written_scalars.push(number);
            if self.write_mask_whole(write, number) {
                return;
            }
        }
        let (source, displaced) =
            (self.register_form(reg.file(), self.node(write).args[0]), [self.displaced(write), None]);
        self.program.steps.push(Step::Store { to: layout::guest_register(reg, self.lanes), source, displaced });
    }

    /// The old value may still be wanted in this phase, so the allocator must know that it loses its home.
    pub(super) fn displaced(&mut self, write: Value) -> Option<Var> {
        let nodes = &self.schedule.nodes;
        let old = nodes[write.index()].displaces.filter(|old| nodes[old.index()].last_use >= self.phase)?;
        Some(if self.node(old).shape == Shape::Wave { self.general(old) } else { self.words(old) })
    }

    fn indexed(&self, file: File) -> Indexed {
        let (first, count, words) = match file {
            File::Scalar => (Reg::Scalar(0), SCALAR_REGISTERS, 1),
            File::Vector => (Reg::Vector(0), VECTOR_WORDS / self.lanes, self.lanes),
        };
        let first = layout::guest_register(first, self.lanes);
        Indexed { first, count: count as u32, register_bytes: 4 * words as u32 }
    }

    pub(super) fn read_indexed(&mut self, value: Value, file: File) {
        let (number, indexed) = (self.general(self.node(value).args[0]), self.indexed(file));
        let (width, load) =
            if file == File::Scalar { (Width::Word, Mov_r32_rm32) } else { (Width::Vector, VEX_Vmovups_ymm_ymmm256) };
        let result = self.program.var(width, Home::None);
        self.program.sequence(Operands::of(&[number], &[result]), move |assembler, at| {
            emit!(assembler, Xor_r32_rm32, ECX, ECX);
            let register = indexed.locate(assembler, at, number);
            emit!(assembler, Cmovae_r32_rm32, EAX, ECX);
            emit!(assembler, load, at.register(result), register);
        });
        if file == File::Scalar { self.forms(value).general = Some(result) } else { self.define_words(value, result) }
    }

    pub(super) fn write_indexed(&mut self, node: &Node, file: File) {
        let (number, source, indexed) =
            (self.general(node.args[0]), self.register_form(file, node.args[1]), self.indexed(file));
        let store = if file == File::Scalar { Mov_rm32_r32 } else { VEX_Vmovups_ymmm256_ymm };
        self.program.sequence(Operands::of(&[number, source], &[]), move |assembler, at| {
            let (register, done) = (indexed.locate(assembler, at, number), assembler.label());
            assembler.jump_if(Condition::NotBelow, done);
            emit!(assembler, store, register, at.register(source));
            assembler.bind(done);
        });
    }

    pub(super) fn matrix(&mut self, number: u32) {
        let product = self.products[number as usize].take().expect("a product is lowered once");
        if product.is_idle() {
            return;
        }
        self.last_product = Some(self.program.steps.len());
        self.ensure_mxcsr(DEFAULT_MXCSR);
        self.program.sequence(Operands { calls: true, ..Operands::default() }, move |assembler, _| {
            emit!(assembler, Mov_r64_imm64, RDI, assembler.keep(product));
            emit!(assembler, Mov_r64_rm64, RSI, VECTORS);
            call(assembler, run_product as *const ());
        });
    }

    pub(super) fn probe(&mut self, number: u32, condition: Option<Value>) {
        let Ok(probe) = self.block.probes[number as usize].probe.clone().downcast::<Probe>() else { return };
        self.ensure_mxcsr(DEFAULT_MXCSR);
        let test = condition.map(|condition| self.test(condition));
        let inputs = test.map(|test| test.inputs()).unwrap_or_default();
        self.program.sequence(Operands { calls: true, ..Operands::of(&inputs, &[]) }, move |assembler, at| {
            let done = assembler.label();
            if let Some(test) = test {
                test.emit(assembler, at);
                assembler.jump_if(!test.condition, done);
            }
            emit!(assembler, Mov_r64_rm64, RDI, layout::CONTEXT);
            emit!(assembler, Mov_r64_imm64, RSI, assembler.keep(probe));
            call(assembler, run_probe as *const ());
            assembler.bind(done);
        });
    }

    pub(super) fn clock(&mut self, value: Value) {
        let result = self.program.var(Width::Quad, Home::None);
        self.program.sequence(Operands { calls: true, ..Operands::of(&[], &[result]) }, move |assembler, at| {
            call(assembler, read_clock as *const ());
            emit!(assembler, Mov_r64_rm64, at.register(result), RAX);
        });
        self.forms(value).general = Some(result);
    }
}

fn call(assembler: &mut Assembler<'_>, function: *const ()) {
    emit!(assembler, VEX_Vzeroupper);
    emit!(assembler, Mov_r64_imm64, RAX, function as u64);
    emit!(assembler, Call_rm64, RAX);
}
