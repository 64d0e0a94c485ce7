//! The instructions that `expcnt` counts: GDS, and RDNA 3's and 4's direct loads from LDS.

use wavetank_isa::Family::*;
use wavetank_isa::{Counter, Encoding};

use super::Registers::{Read, Used, Written};
use super::{Fix, RULE, Rule, by_vector_slots, closed_if};
use crate::counters::Dependency::{VaVdst, VmVsrc};
use crate::span::File;
use crate::step::Step;

pub(super) const RULES: &[Rule] = &[
    Rule {
        families: &[Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950, Gfx101x, Gfx103x, Gfx110x, Gfx115x],
        first: (|step| step.instruction.modifiers.gds, Read(File::Vector)),
        second: (|step| step.is_valu(), Written(File::Vector)),
        lasts: |_| 7,
        ages: |step, age| age + u8::from(step.instruction.modifiers.gds),
        waits: |step, age| step.awaits_expcnt(age) || step.awaits(Counter::Ds, age),
        summary: "{} is overwritten before GDS has read it",
        earlier_role: "reads {}",
        fix: Fix::Wait("s_waitcnt expcnt({})"),
        ..RULE
    },
    Rule { families: &[Gfx110x, Gfx115x], fix: Fix::Wait("s_waitcnt expcnt({})"), ..DIRECT_RESULT },
    Rule { families: &[Gfx120x], fix: Fix::Wait("s_wait_expcnt {}"), ..DIRECT_RESULT },
    Rule {
        families: &[Gfx110x, Gfx115x, Gfx120x],
        first: (|step| step.is_valu(), Used(File::Vector)),
        second: (is_direct, Written(File::Vector)),
        lasts: |_| 15,
        ages: |step, age| closed_if(step.is_memory() && !is_direct(step), by_vector_slots(step, age)),
        waits: |step, age| step.awaits_alu(VaVdst, age) || is_direct(step) && field(step, 16, 4) <= age,
        summary: "a direct load from LDS overwrites {} before the vector ALU is done with it",
        earlier_role: "uses {}",
        fix: Fix::Alu(VaVdst),
        ..RULE
    },
    Rule {
        families: &[Gfx110x, Gfx115x, Gfx120x],
        first: (|step| step.is_memory() && !is_direct(step), Read(File::Vector)),
        second: (is_direct, Written(File::Vector)),
        ages: |step, age| closed_if(step.is_valu() || step.awaits_alu(VmVsrc, 0), age),
        waits: |step, _| {
            let has_field = is_direct(step) && step.family() == Gfx120x;
            has_field && field(step, 23, 1) == 0 || step.awaits(Counter::Load, 0) || step.awaits(Counter::Ds, 0)
        },
        summary: "a direct load from LDS overwrites {} before a memory instruction has read it",
        earlier_role: "reads {}",
        fix: Fix::Alu(VmVsrc),
        ..RULE
    },
];

const DIRECT_RESULT: Rule = Rule {
    first: (is_direct, Written(File::Vector)),
    second: (|step| !is_direct(step), Used(File::Vector)),
    lasts: |_| 7,
    ages: |step, age| age + u8::from(is_direct(step)),
    waits: |step, age| step.awaits_expcnt(age),
    summary: "{} is used while a direct load from LDS to it is outstanding",
    earlier_role: "loads {}, and no wait covers it",
    ..RULE
};

fn is_direct(step: &Step) -> bool {
    step.instruction.encoding == Encoding::LdsDirect
}

/// One of the waits that a direct load has in its encoding.
fn field(step: &Step, first: u32, width: u32) -> u8 {
    (step.instruction.words()[0] >> first & ((1 << width) - 1)) as u8
}
