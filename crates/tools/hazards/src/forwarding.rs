//! RDNA 3's partial forwarding: a wave64 misreads two fresh results if the scalar ALU wrote EXEC between them.

use crate::counters::Dependency;
use crate::span::{File, Span};
use crate::step::Step;
use crate::{Hazard, HazardKind};

/// The most vector instructions between the two results, and between the second and its use.
const MOST_BETWEEN: u8 = 2;
const MOST_BEFORE_USE: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Write {
    /// The vector instructions since.
    age: u8,
    /// Differs between two writes if EXEC was written between them, and is 0 if it has not been since.
    masks_ago: u8,
    span: Span,
    pc: u64,
}

/// The vector ALU's last results, youngest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VectorWrites(Vec<Write>);

impl VectorWrites {
    pub(crate) fn advance(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        if step.is_memory() || step.is_call_or_return() || step.awaits_alu(Dependency::VaVdst, 0) {
            self.0.clear();
        } else if step.is_valu() {
            if let Some(hazard) = self.hazard(step) {
                hazards.push(hazard);
                self.0.clear();
            }
            self.0.retain_mut(|write| {
                write.age += 1;
                write.age <= MOST_BETWEEN + 1 + MOST_BEFORE_USE && !step.writes(write.span)
            });
            for access in step.accesses.iter().filter(|access| access.writes && access.span.file == File::Vector) {
                self.0.insert(0, Write { age: 0, masks_ago: 0, span: access.span.whole(), pc: step.pc });
            }
        } else if step.writes(Span::EXEC) && self.0.first().is_some_and(|write| write.masks_ago == 0) {
            for write in &mut self.0 {
                write.masks_ago += 1;
            }
        }
    }

    fn hazard(&self, step: &Step) -> Option<Hazard> {
        let is_one_operand = |one: &Write, other: &Write| {
            step.accesses.iter().any(|it| !it.writes && it.span.overlaps(one.span) && it.span.overlaps(other.span))
        };
        let mut sources = self.0.iter().filter(|write| step.reads(write.span));
        let second = sources.next().filter(|write| write.age <= MOST_BEFORE_USE)?;
        let first = sources.find(|write| write.masks_ago != second.masks_ago && !is_one_operand(write, second))?;
        (first.age - second.age <= MOST_BETWEEN + 1).then(|| Hazard {
            kind: HazardKind::Wait,
            pc: step.pc,
            earlier_pc: first.pc,
            summary: format!("{} and {} were just written on either side of a change of exec", first.span, second.span),
            role: format!("reads {} and {}", first.span, second.span),
            earlier_role: format!("writes {} before exec changes", first.span),
            help: format!("put `{}` before this instruction", Dependency::VaVdst.wait(step.instruction.target)),
        })
    }

    /// Two paths' results must not be paired, so one path stays: by choice, one on which EXEC has changed.
    pub(crate) fn join(&mut self, other: &VectorWrites) {
        let rank = |writes: &VectorWrites| (writes.0.iter().any(|write| write.masks_ago > 0), writes.0.len());
        if rank(other) > rank(self) {
            self.clone_from(other);
        }
    }
}
