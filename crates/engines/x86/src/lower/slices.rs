//! The loop that takes each slice of lanes through a phase.

use std::cell::Cell;
use std::rc::Rc;

use iced_x86::Code::*;
use iced_x86::Register::{EAX, RAX};
use wavetank_ir::{Op, Type, Value};

use super::Lowering;
use crate::host::{Assembler, Condition, Label, Mem, emit};
use crate::runtime::Stubs;
use crate::runtime::layout::{BALLOT, BALLOT_BYTE, FIRST_LANE, VECTORS};

/// The lanes outside which the block does nothing.
#[derive(Clone, Copy)]
pub enum WorkingLanes {
    All,
    /// Until the first loop: the scalar that will hold their bits.
    Expected(Value),
    At(Mem),
}

/// Goes on with the next slice that has one of the `bits`, or to the `end`.
fn skip_idle_slices(assembler: &mut Assembler<'_>, bits: Mem, start: Label, end: Label) {
    emit!(assembler, VEX_Shrx_r64_rm64_r64, RAX, bits, FIRST_LANE);
    emit!(assembler, Tzcnt_r64_rm64, RAX, RAX);
    assembler.jump_if(Condition::Below, end);
    emit!(assembler, And_rm32_imm32, EAX, (assembler.set().lanes() as u32).wrapping_neg());
    emit!(assembler, Add_r64_rm64, FIRST_LANE, RAX);
    emit!(assembler, Lea_r64_m, VECTORS, Mem::at(VECTORS, 0).indexed(RAX, 4));
    emit!(assembler, Shr_rm32_imm8, EAX, 3u8);
    emit!(assembler, Add_r64_rm64, BALLOT_BYTE, RAX);
    assembler.jump(start);
}

impl Lowering<'_> {
    pub(super) fn lower_loop(&mut self, nodes: &[Value]) {
        self.group_accesses(nodes);
        for &value in nodes {
            self.clear_accumulated(value);
        }
        if self.fusion.is_some() || self.schedule.is_shared(self.phase) {
            self.loop_start = self.program.steps.len();
            nodes.iter().for_each(|&value| self.lower_node(value));
        } else {
            self.repeat_for_each_slice(nodes);
        }
        if let Some([home, _]) = self.first_ballot.take().map(|ballot| self.home(ballot)) {
            self.program.fixed(move |assembler| emit!(assembler, Mov_rm64_r64, home, BALLOT));
        }
    }

    fn repeat_for_each_slice(&mut self, nodes: &[Value]) {
        let (working, lanes) = (self.settle_working_lanes(), self.lanes as i32);
        let mxcsr = self.enter_first_mode(nodes);
        self.plan_prefetches();
        self.loop_start = self.program.steps.len();
        let labels = Rc::new(Cell::new(None));
        let noted = labels.clone();
        self.program.fixed(move |assembler| {
            let (start, end) = (assembler.label_here(), assembler.label());
            noted.set(Some((start, end)));
            if let Some(bits) = working {
                let idle = assembler.cold(|assembler| skip_idle_slices(assembler, bits, start, end));
                let load = if assembler.set().is_wide() { Movzx_r32_rm16 } else { Movzx_r32_rm8 };
                emit!(assembler, load, EAX, bits.indexed(BALLOT_BYTE, 1));
                emit!(assembler, Test_rm32_r32, EAX, EAX);
                assembler.jump_if(Condition::Equal, idle);
            }
        });
        for &value in nodes {
            self.lower_node(value);
        }
        self.prefetch_deferred();
        // The jump back and the way past a skipped slice must agree with the loop's start on MXCSR.
        match mxcsr {
            Some(mxcsr) => self.ensure_mxcsr(mxcsr),
            None => self.mxcsr = None,
        }
        self.program.fixed(move |assembler| {
            let (start, end) = labels.get().expect("a loop's start comes before its end");
            let slice = assembler.set().lanes();
            for (register, step) in [(VECTORS, 4 * slice), (BALLOT_BYTE, slice / 8), (FIRST_LANE, slice)] {
                emit!(assembler, Lea_r64_m, register, Mem::at(register, step));
            }
            emit!(assembler, Cmp_rm64_imm32, FIRST_LANE, lanes);
            assembler.jump_if(Condition::Below, start);
            if working.is_some() {
                assembler.bind(end);
                emit!(assembler, Shl_rm64_imm8, FIRST_LANE, 2u8);
                emit!(assembler, Sub_r64_rm64, VECTORS, FIRST_LANE);
            } else {
                emit!(assembler, Lea_r64_m, VECTORS, Mem::at(VECTORS, 0).plus(-4 * i64::from(lanes)));
            }
            Stubs::rewind_lanes(assembler);
        });
    }

    /// Copies the working lanes' bits where they outlast every loop. If the first loop lacks them, none skips a slice.
    fn settle_working_lanes(&mut self) -> Option<Mem> {
        if let WorkingLanes::Expected(bits) = self.working_lanes {
            let node = self.node(bits);
            let ready = self.schedule.nodes[bits.index()].phase < self.phase && node.op != Op::Ballot;
            self.working_lanes = self.homes[bits.index()].filter(|_| ready).map_or(WorkingLanes::All, |[home, _]| {
                let (copy, wide) = (self.storage.scalar(8), node.ty == Type::B64);
                self.program.fixed(move |assembler| {
                    let (load, register) = if wide { (Mov_r64_rm64, RAX) } else { (Mov_r32_rm32, EAX) };
                    emit!(assembler, load, register, home);
                    emit!(assembler, Mov_rm64_r64, copy, RAX);
                });
                WorkingLanes::At(copy)
            });
        }
        if let WorkingLanes::At(bits) = self.working_lanes { Some(bits) } else { None }
    }
}
