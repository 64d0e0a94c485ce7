//! The fixed code that enters and leaves blocks, and calls slow paths.

use iced_x86::Code::*;
use iced_x86::Register::{self, *};

use super::layout::{self, BALLOT_BYTE, CONTEXT, DEFAULT_MXCSR, FIRST_LANE, VECTORS, WAVE, entry, header};
use super::slow_path::{self, Verdict};
use crate::host::{Assembler, Condition, Mem, Views, emit};

const CALLEE_SAVED: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];

/// Why a wave stopped. It is passed in `edx`, with a pointer in `rax`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Reason {
    Ended,
    /// Points to the [`Link`](super::Link) that has no code yet.
    Untranslated,
    /// Points to a link whose draft has run often enough to be worth optimising.
    Hot,
    /// Points to the link where the wave goes on.
    BudgetSpent,
    /// Points to the link where the wave goes on.
    Turn,
    /// Points to a [`HostExit`](super::HostExit).
    HostExit,
    /// A slow path has recorded a fault.
    Fault,
    /// A guard of a fused block has failed.
    Declined,
    /// Every wave has left the queue, or one has spent its budget.
    Finished,
}

/// The addresses of the fixed code.
#[derive(Clone, Copy)]
pub struct Stubs {
    /// A function of the working memory and the head of its queue.
    pub enter: u64,
    /// Returns from `enter`, with a [`Reason`]. The wave stays at the head of the queue.
    pub leave: u64,
    /// Takes the wave out of the queue, with a [`Reason`], and goes on with the next unless its budget is spent.
    pub dequeue: u64,
    /// Moves the wave back in the queue. Its link is in `rax`, and its clock is the first exit value.
    pub turn: u64,
    /// Stands in for a link's code.
    pub untranslated: u64,
    /// Leaves with [`Reason::Hot`].
    pub hot: u64,
    /// Leaves with [`Reason::Declined`].
    pub declined: u64,
    /// Serves the [`CallSite`](super::CallSite) in `rdx`, and keeps all other registers but `rax`. Afterwards the zero
    /// flag is set if the site's work is done, and clear if its fast path should be tried again.
    pub slow_path: u64,
}

impl Stubs {
    /// Emits the stubs.
    pub fn new(assembler: &mut Assembler<'_>) -> Stubs {
        let enter = assembler.here();
        for register in CALLEE_SAVED {
            emit!(assembler, Push_r64, register);
        }
        // One more push aligns the stack for calls.
        emit!(assembler, Push_r64, RAX);
        emit!(assembler, Mov_r64_rm64, CONTEXT, RDI);
        emit!(assembler, Mov_r64_rm64, RCX, RSI);
        emit!(assembler, Mov_rm64_r64, header!(stack), RSP);
        Self::rewind_lanes(assembler);
        Self::resume(assembler);

        let untranslated = assembler.here();
        emit!(assembler, Mov_r32_imm32, EDX, Reason::Untranslated as u32);
        let leave = assembler.here();
        Self::ensure_mxcsr(assembler, DEFAULT_MXCSR);
        emit!(assembler, VEX_Vzeroupper);
        emit!(assembler, Pop_r64, RCX);
        for &register in CALLEE_SAVED.iter().rev() {
            emit!(assembler, Pop_r64, register);
        }
        emit!(assembler, Retnq);

        let [hot, declined] = [Reason::Hot, Reason::Declined].map(|reason| {
            let (start, way_out) = (assembler.here(), assembler.label_at(leave));
            emit!(assembler, Mov_r32_imm32, EDX, reason as u32);
            assembler.jump(way_out);
            start
        });

        let dequeue = assembler.here();
        Self::emit_dequeue(assembler, leave);
        let turn = assembler.here();
        Self::emit_turn(assembler, dequeue);
        let slow_path = assembler.here();
        Self::emit_slow_path(assembler, leave);
        Stubs { enter, leave, dequeue, turn, untranslated, hot, declined, slow_path }
    }

    /// Runs the wave whose entry is in `rcx`.
    fn resume(assembler: &mut Assembler<'_>) {
        emit!(assembler, Mov_rm64_r64, header!(running), RCX);
        emit!(assembler, Mov_r64_rm64, WAVE, entry!(RCX, wave));
        emit!(assembler, Mov_r64_rm64, VECTORS, entry!(RCX, vectors));
        emit!(assembler, Mov_r64_rm64, RAX, entry!(RCX, history));
        emit!(assembler, Mov_rm64_r64, header!(history), RAX);
        emit!(assembler, Mov_r32_rm32, EAX, entry!(RCX, budget));
        emit!(assembler, Mov_rm32_r32, header!(budget), EAX);
        emit!(assembler, Mov_r64_rm64, RAX, entry!(RCX, pointer));
        emit!(assembler, Jmp_rm64, Mem::at(RAX, 0));
    }

    /// Saves the running wave in its entry, which it leaves in `rsi`, with the first exit value in `rdi`.
    fn suspend(assembler: &mut Assembler<'_>) {
        emit!(assembler, Mov_r64_rm64, RSI, header!(running));
        emit!(assembler, Mov_rm64_r64, entry!(RSI, pointer), RAX);
        emit!(assembler, Mov_r32_rm32, ECX, header!(budget));
        emit!(assembler, Mov_rm32_r32, entry!(RSI, budget), ECX);
        emit!(assembler, Mov_r64_rm64, RDI, header!(exit_values));
        emit!(assembler, Mov_rm64_r64, entry!(RSI, operand), RDI);
    }

    fn emit_dequeue(assembler: &mut Assembler<'_>, leave: u64) {
        let leave = assembler.label_at(leave);
        Self::suspend(assembler);
        emit!(assembler, Mov_rm32_r32, entry!(RSI, reason), EDX);
        emit!(assembler, Cmp_rm32_imm32, EDX, Reason::BudgetSpent as u32);
        emit!(assembler, Mov_r32_imm32, EDX, Reason::Finished as u32);
        assembler.jump_if(Condition::Equal, leave);
        emit!(assembler, Mov_r64_rm64, RCX, entry!(RSI, next));
        emit!(assembler, Test_rm64_r64, RCX, RCX);
        assembler.jump_if(Condition::Equal, leave);
        Self::resume(assembler);
    }

    fn emit_turn(assembler: &mut Assembler<'_>, dequeue: u64) {
        let (dequeue, insert, search) = (assembler.label_at(dequeue), assembler.label(), assembler.label());
        let is_behind = assembler.label();
        emit!(assembler, Mov_r32_imm32, EDX, Reason::Turn as u32);
        emit!(assembler, Cmp_rm32_imm32, header!(reports_turns), 0u32);
        assembler.jump_if(Condition::NotEqual, dequeue);
        Self::suspend(assembler);
        // The wave goes between the entries in `rdx` and `r8`. Waves mostly keep in step, so that is at the tail.
        emit!(assembler, Mov_r64_rm64, RDX, header!(last));
        emit!(assembler, Cmp_r64_rm64, RDI, entry!(RDX, operand));
        assembler.jump_if(Condition::Below, is_behind);
        emit!(assembler, Mov_rm64_r64, header!(last), RSI);
        emit!(assembler, Xor_r32_rm32, R8D, R8D);
        // If `rdx` is the wave itself, this makes it the head again.
        assembler.bind(insert);
        emit!(assembler, Mov_rm64_r64, entry!(RDX, next), RSI);
        emit!(assembler, Mov_r64_rm64, RCX, entry!(RSI, next));
        emit!(assembler, Mov_rm64_r64, entry!(RSI, next), R8);
        Self::resume(assembler);

        assembler.bind(is_behind);
        emit!(assembler, Mov_r64_rm64, R8, RSI);
        assembler.bind(search);
        emit!(assembler, Mov_r64_rm64, RDX, R8);
        emit!(assembler, Mov_r64_rm64, R8, entry!(RDX, next));
        emit!(assembler, Cmp_r64_rm64, RDI, entry!(R8, operand));
        assembler.jump_if(Condition::NotBelow, search);
        assembler.jump(insert);
    }

    fn emit_slow_path(assembler: &mut Assembler<'_>, leave: u64) {
        let general = layout::GENERAL_REGISTERS.into_iter().chain([RCX, layout::BALLOT]);
        let vectors = (0..assembler.set().vector_registers() as u32).map(|number| YMM0 + number);
        let masks = (0..assembler.set().mask_registers() as u32).map(|number| K0 + number);
        for mask in masks.clone() {
            emit!(assembler, VEX_Kmovw_m16_kr, layout::saved(mask), mask);
        }
        for register in general.clone().chain([RAX, CONTEXT, WAVE, VECTORS, FIRST_LANE, BALLOT_BYTE]) {
            emit!(assembler, Mov_rm64_r64, layout::saved(register), register);
        }
        for vector in vectors.clone() {
            emit!(assembler, VEX_Vmovups_ymmm256_ymm, layout::saved(vector), vector);
        }
        emit!(assembler, VEX_Vzeroupper);
        emit!(assembler, Mov_r32_rm32, R15D, header!(mxcsr));
        Self::ensure_mxcsr(assembler, DEFAULT_MXCSR);
        emit!(assembler, Mov_r64_rm64, RDI, CONTEXT);
        emit!(assembler, Mov_r64_rm64, RSI, RDX);
        emit!(assembler, Mov_r64_imm64, RAX, slow_path::serve as *const () as u64);
        emit!(assembler, Push_r64, RAX);
        emit!(assembler, Call_rm64, RAX);
        emit!(assembler, Pop_r64, RCX);

        let fault = assembler.cold(|assembler| {
            emit!(assembler, Mov_r64_rm64, RSP, header!(stack));
            emit!(assembler, Mov_r32_imm32, EDX, Reason::Fault as u32);
            let leave = assembler.label_at(leave);
            assembler.jump(leave);
        });
        emit!(assembler, Cmp_rm32_imm32, EAX, Verdict::Fault as u32);
        assembler.jump_if(Condition::Equal, fault);
        let restored = assembler.label();
        emit!(assembler, Cmp_rm32_imm32, R15D, DEFAULT_MXCSR);
        assembler.jump_if(Condition::Equal, restored);
        emit!(assembler, Mov_rm32_r32, header!(mxcsr), R15D);
        emit!(assembler, VEX_Vldmxcsr_m32, header!(mxcsr));
        assembler.bind(restored);
        for register in general {
            emit!(assembler, Mov_r64_rm64, register, layout::saved(register));
        }
        for vector in vectors {
            emit!(assembler, VEX_Vmovups_ymm_ymmm256, vector, layout::saved(vector));
        }
        for mask in masks {
            emit!(assembler, VEX_Kmovw_kr_km16, mask, layout::saved(mask));
        }
        emit!(assembler, Cmp_rm32_imm32, EAX, Verdict::Done as u32);
        emit!(assembler, Retnq);
    }

    /// Makes the first slice the present one, except in [`VECTORS`].
    pub fn rewind_lanes(assembler: &mut Assembler<'_>) {
        for register in [FIRST_LANE, BALLOT_BYTE].map(Register::word) {
            emit!(assembler, Xor_r32_rm32, register, register);
        }
    }

    /// Sets MXCSR, unless it has that value already.
    pub fn ensure_mxcsr(assembler: &mut Assembler<'_>, mxcsr: u32) {
        let ready = assembler.label();
        let set = assembler.cold(|assembler| {
            emit!(assembler, Mov_rm32_imm32, header!(mxcsr), mxcsr);
            emit!(assembler, VEX_Vldmxcsr_m32, header!(mxcsr));
            assembler.jump(ready);
        });
        emit!(assembler, Cmp_rm32_imm32, header!(mxcsr), mxcsr);
        assembler.jump_if(Condition::NotEqual, set);
        assembler.bind(ready);
    }
}
