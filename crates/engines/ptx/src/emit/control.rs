//! The starts and ends of blocks.

use wavetank_flow::FlowGraph;
use wavetank_ir::matrix::Array;
use wavetank_ir::{Event, Exit, Type};

use super::Emitter;
use super::held::Held;
use super::tensor::Fragments;
use super::text::{Operand, number, put};
use crate::{Reason, gather};

/// How many instructions a wave may run before it looks whether it should stop.
const POLL_INTERVAL: u32 = 1 << 18;
/// `llvm.debugtrap`, which does nothing when no debugger is attached.
const DEBUG_TRAP: u64 = 3;
const SLEEP_NANOSECONDS: u32 = 100;

impl Emitter<'_> {
    pub(super) fn enter(&mut self, position: usize, is_loop_head: bool) {
        self.text.label(&format!("B{position}"));
        if is_loop_head {
            let is_due = self.text.test("setp.ge.u32", &[Operand::Named("%count"), number(POLL_INTERVAL)]);
            let (poll, site) = (self.text.branch_out(is_due), self.module.site(self.block.location.pc, Reason::Poll));
            self.rejoin(Some(poll), |this| {
                put!(this.text, "call.uni poll, (%control, %count, {site})");
                this.text.put("mov.u32 %count, 0");
            });
        }
        if !self.block.instructions.is_empty() {
            put!(self.text, "add.u32 %count, %count, {}", self.block.instructions.len());
        }
    }

    pub(super) fn exit(&mut self, kernel: &FlowGraph, position: usize, held: &[Held]) {
        self.hold(&held[position].at_end);
        let successors = &kernel.blocks[position].successors;
        let labels: Vec<String> =
            successors.iter().map(|&next| self.edge(&held[position].at_end, &held[next].at_start, next)).collect();
        match self.block.exit {
            Exit::Jump(_) => {}
            Exit::Branch { condition, .. } => put!(self.text, "@{} bra.uni {}", self.get(condition, 0), labels[0]),
            Exit::Indirect { pc, state } => {
                let (pc, start) = (self.get(pc, 0), self.module.options.image.start);
                let image = self.constant(Type::B64, start);
                let offset = self.text.pair("sub.s64", &[pc, image]);
                for (&next, label) in successors.iter().zip(&labels) {
                    let known = number(kernel.blocks[next].code.location.pc.wrapping_sub(start));
                    let matches = self.text.test("setp.eq.u64", &[offset, known]);
                    put!(self.text, "@{matches} bra.uni {label}");
                }
                return self
                    .stop(Reason::Jump { state: self.block.constant(state).expect("the state is constant") }, pc);
            }
            Exit::Yield { event, operand, next } if self.module.options.is_saved => {
                return self.stop(Reason::Event { event, next: gather::revealed(next) }, self.get(operand, 0));
            }
            Exit::Yield { event: Event::Barrier | Event::BarrierWait, .. } => self.text.put("bar.sync 0"),
            Exit::Yield { event: Event::Sleep, .. } => put!(self.text, "nanosleep.u32 {SLEEP_NANOSECONDS}"),
            Exit::Yield { event: Event::Trap, operand, .. } if self.block.constant(operand) != Some(DEBUG_TRAP) => {
                return self.stop(Reason::Trap, number(0));
            }
            Exit::Yield { .. } => {}
            Exit::Service { .. } => unreachable!("a kernel with a service is refused"),
            Exit::End => return self.text.put("bra.uni end"),
            Exit::Stop(_) if self.block.code_bytes() == 0 => return self.stop(Reason::Fetch, number(0)),
            Exit::Stop(ref reason) => return self.stop(Reason::Instruction(reason.clone()), number(0)),
        }
        if let Some(label) = labels.last().filter(|label| **label != format!("B{}", position + 1)) {
            put!(self.text, "bra.uni {label}");
        }
    }

    /// The label that leads to a block, by way of code that converts what the two don't hold alike.
    fn edge(&mut self, own: &[Array], wanted: &[Array], next: usize) -> String {
        if own == wanted {
            return format!("B{next}");
        }
        let label = self.text.new_label();
        self.text.swap_cold();
        self.text.label(&label);
        self.fragments = own.iter().map(|&array| Fragments::held(array, self.module.lanes)).collect();
        // What one edge computes, another cannot use.
        let known = self.by_thread.clone();
        self.hold(wanted);
        self.by_thread = known;
        put!(self.text, "bra.uni B{next}");
        self.text.swap_cold();
        label
    }

    fn stop(&mut self, reason: Reason, detail: Operand) {
        let site = self.module.site(self.block.last_pc(), reason);
        put!(self.text, "call.uni stop, (%control, {site}, 0, {detail})");
        self.text.put("bra.uni end");
    }
}
