//! gfx12's expert scheduling mode, in which the vector ALU and memory instructions do not wait for each other.

use wavetank_isa::Counter;
use wavetank_isa::Family::{Gfx120x, Gfx1250};

use super::Registers::{Read, Used, Written};
use super::{Fix, RULE, Rule, by_vector_slots};
use crate::counters::Dependency::{VaVdst, VmVsrc};
use crate::span::File;

pub(super) const RULES: &[Rule] = &[
    Rule {
        families: &[Gfx120x, Gfx1250],
        first: (|step| step.conditions.is_expert && step.is_valu(), Written(File::Vector)),
        second: (|step| step.is_memory(), Used(File::Vector)),
        lasts: |_| 15,
        ages: by_vector_slots,
        waits: |step, age| step.awaits_alu(VaVdst, age),
        summary: "in expert scheduling mode, a memory instruction uses {} before the vector ALU has written it",
        earlier_role: "writes {}",
        fix: Fix::Wait("s_wait_alu depctr_va_vdst({})"),
        ..RULE
    },
    Rule {
        families: &[Gfx120x, Gfx1250],
        first: (|step| step.conditions.is_expert && step.is_memory(), Read(File::Vector)),
        second: (|step| step.is_valu(), Written(File::Vector)),
        lasts: |_| 7,
        ages: |step, age| age + u8::from(step.is_memory()),
        waits: |step, age| {
            step.awaits_alu(VmVsrc, age)
                || [Counter::Load, Counter::Store, Counter::Ds, Counter::Sample].iter().any(|&it| step.awaits(it, age))
        },
        summary: "in expert scheduling mode, {} is overwritten before a memory instruction has read it",
        earlier_role: "reads {}",
        fix: Fix::Alu(VmVsrc),
        ..RULE
    },
];
