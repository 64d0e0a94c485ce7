//! The end of a block: straight on to the next one where that is known, else on to the next wave or the runner.

use iced_x86::Code::*;
use iced_x86::Register::{EDX, RAX};
use wavetank_ir::{Event, Exit, Location, Reg, scalar};

use super::Lowering;
use crate::analysis::leaves_exec_full;
use crate::host::{Assembler, Condition, Mem, Operands, emit};
use crate::runtime::layout::{self, header};
use crate::runtime::{HostExit, Reason, Stubs};

/// A jump to another block.
#[derive(Clone, Copy)]
struct Edge {
    /// For a partial EXEC, and for a full one.
    links: [u64; 2],
    exec_is_full: Option<bool>,
    lanes: usize,
    kind: EdgeKind,
    stubs: Stubs,
}

#[derive(Clone, Copy)]
enum EdgeKind {
    Forward,
    /// It takes one from the budget.
    Backward,
    /// Other waves may run first.
    Turn,
}

impl Edge {
    fn emit(self, assembler: &mut Assembler<'_>) {
        if let Some(full) = self.exec_is_full {
            return self.follow(assembler, full);
        }
        let (exec, partial) = (layout::guest_register(Reg::Scalar(scalar::EXEC), self.lanes), assembler.label());
        match self.lanes {
            64 => emit!(assembler, Cmp_rm64_imm32, exec, -1),
            _ => emit!(assembler, Cmp_rm32_imm32, exec, u32::MAX),
        }
        assembler.jump_if(Condition::NotEqual, partial);
        self.follow(assembler, true);
        assembler.bind(partial);
        self.follow(assembler, false);
    }

    fn follow(self, assembler: &mut Assembler<'_>, full: bool) {
        emit!(assembler, Mov_r64_imm64, RAX, self.links[usize::from(full)]);
        match self.kind {
            EdgeKind::Forward => {}
            EdgeKind::Backward => {
                let spent = assembler.cold(|assembler| leave(assembler, self.stubs.dequeue, Reason::BudgetSpent));
                emit!(assembler, Dec_rm32, header!(budget));
                assembler.jump_if(Condition::Equal, spent);
            }
            EdgeKind::Turn => {
                let turn = assembler.label_at(self.stubs.turn);
                return assembler.jump(turn);
            }
        }
        emit!(assembler, Jmp_rm64, Mem::at(RAX, 0));
    }
}

fn leave(assembler: &mut Assembler<'_>, stub: u64, reason: Reason) {
    emit!(assembler, Mov_r32_imm32, EDX, reason as u32);
    let stub = assembler.label_at(stub);
    assembler.jump(stub);
}

impl Lowering<'_> {
    pub(super) fn exit(&mut self) {
        let (block, stubs) = (self.block, self.translator.stubs());
        if !matches!(block.exit, Exit::Branch { .. }) {
            for (position, value) in (0..).zip(block.exit.values()) {
                let value = self.general(value);
                self.store(header!(exit_values).plus(8 * position), value);
            }
        }
        match block.exit {
            Exit::End => self.program.fixed(move |assembler| leave(assembler, stubs.dequeue, Reason::Ended)),
            Exit::Yield { event: Event::Turn, next, .. } => {
                let edge = Edge { kind: EdgeKind::Turn, ..self.edge(next) };
                self.program.fixed(move |assembler| edge.emit(assembler));
            }
            Exit::Jump(next) => {
                let edge = self.edge(next);
                self.program.fixed(move |assembler| edge.emit(assembler));
            }
            Exit::Branch { condition, taken, not_taken } => {
                let (test, taken, not_taken) = (self.test(condition), self.edge(taken), self.edge(not_taken));
                self.program.sequence(Operands::of(&test.inputs(), &[]), move |assembler, at| {
                    let holds = assembler.label();
                    test.emit(assembler, at);
                    assembler.jump_if(test.condition, holds);
                    not_taken.emit(assembler);
                    assembler.bind(holds);
                    taken.emit(assembler);
                });
            }
            _ => {
                let others_go_on = matches!(block.exit, Exit::Yield { event, .. } if event != Event::Trap);
                let stub = if others_go_on { stubs.dequeue } else { stubs.leave };
                let host_exit = HostExit { exit: block.exit.clone(), pc: block.last_pc() };
                self.program.fixed(move |assembler| {
                    emit!(assembler, Mov_r64_imm64, RAX, assembler.keep(host_exit));
                    leave(assembler, stub, Reason::HostExit);
                });
            }
        }
    }

    fn edge(&mut self, to: Location) -> Edge {
        // A region may have jumped back already.
        let furthest = self.block.instructions.iter().map(|instruction| instruction.pc).max();
        Edge {
            links: self.translator.links(to),
            exec_is_full: leaves_exec_full(self.block, self.variant.full_exec),
            lanes: self.lanes,
            kind: if to.pc <= furthest.unwrap_or(self.block.location.pc) && to.stage() == 0 {
                EdgeKind::Backward
            } else {
                EdgeKind::Forward
            },
            stubs: self.translator.stubs(),
        }
    }
}
