//! The errata of RDNA 1, which its manual leaves out. The conditions are those that LLVM works around.

use wavetank_isa::Family::{Gfx101x, Gfx103x};
use wavetank_isa::{Class, Counter, Encoding, Property};

use super::Registers::{None as NoRegisters, Read, Where, Written};
use super::{Fix, RULE, Rule, by_wait_states, closed_if};
use crate::counters::Dependency::{SaSdst, VmVsrc};
use crate::span::{File, Span};
use crate::step::Step;

const SCALAR_OVERWRITTEN: Rule = Rule {
    families: &[Gfx101x],
    second: (|step| step.is_salu() || step.is_smem(), Where(|_, it| it.writes && it.role.is_some())),
    ages: |step, age| closed_if(step.is_valu() || step.awaits_alu(VmVsrc, 0), age),
    summary: "{} is overwritten before a memory instruction has read it",
    earlier_role: "reads {}",
    fix: Fix::Alu(VmVsrc),
    ..RULE
};

const ACROSS_A_BRANCH: Rule = Rule {
    families: &[Gfx101x],
    trigger: Some(|step| step.class == Class::Branch),
    ages: |step, age| closed_if(step.is_memory() || step.awaits(Counter::Store, 0), age),
    summary: "a branch lies between an LDS and a vector memory instruction, which may then run out of order",
    earlier_role: "comes before the branch",
    fix: Fix::Wait("s_waitcnt_vscnt null, 0"),
    ..RULE
};

pub(super) const RULES: &[Rule] = &[
    Rule {
        first: (|step| step.is_vmem(), Read(File::Scalar)),
        waits: |step, _| step.awaits(Counter::Load, 0) || step.awaits(Counter::Store, 0),
        ..SCALAR_OVERWRITTEN
    },
    Rule {
        first: (|step| step.is_lds(), Read(File::Scalar)),
        waits: |step, _| step.awaits(Counter::Ds, 0),
        ..SCALAR_OVERWRITTEN
    },
    Rule {
        families: &[Gfx101x],
        first: (|step| step.is_smem(), Read(File::Scalar)),
        second: (|step| step.is_valu(), Written(File::Scalar)),
        ages: |step, age| closed_if(step.awaits(Counter::Km, 0) || uses_scalar_alu(step), age),
        summary: "{} is overwritten by the vector ALU before a scalar load has read it",
        earlier_role: "reads {}",
        fix: Fix::Insert("`s_mov_b32 null, 0` or other scalar arithmetic"),
        ..RULE
    },
    Rule {
        families: &[Gfx101x],
        first: (
            |step| step.is_salu() || step.is_pedantic() && step.is_memory(),
            Where(|_, it| !it.writes && it.span.overlaps(Span::EXEC)),
        ),
        second: (|step| step.is_valu(), Written(File::Scalar)),
        ages: |step, age| closed_if(step.is_valu() && step.scalars_written() != 0 || step.awaits_alu(SaSdst, 0), age),
        summary: "exec is overwritten by the vector ALU before another instruction has read it",
        earlier_role: "reads exec",
        fix: Fix::Alu(SaSdst),
        ..RULE
    },
    Rule {
        first: (|step| step.is_lds(), Read(File::Vector)),
        second: (is_never_lds, Written(File::Vector)),
        waits: |step, _| step.awaits(Counter::Ds, 0) || step.awaits_alu(VmVsrc, 0),
        ..ACROSS_A_BRANCH
    },
    Rule {
        first: (is_never_lds, Read(File::Vector)),
        second: (|step| step.is_lds(), Written(File::Vector)),
        waits: |step, _| step.awaits(Counter::Load, 0) || step.awaits_alu(VmVsrc, 0),
        ..ACROSS_A_BRANCH
    },
    // LLVM looks at neither the registers nor the waits, but misses rocPRIM's inline assembly.
    Rule {
        first: (|step| step.is_pedantic() && step.is_lds(), NoRegisters),
        second: (is_never_lds, NoRegisters),
        ..ACROSS_A_BRANCH
    },
    Rule {
        first: (|step| step.is_pedantic() && is_never_lds(step), NoRegisters),
        second: (|step| step.is_lds(), NoRegisters),
        ..ACROSS_A_BRANCH
    },
    Rule {
        families: &[Gfx101x],
        first: (|step| step.instruction.encoding == Encoding::Image && step.instruction.size >= 16, NoRegisters),
        second: (|step| is_buffer(step) && step.instruction.modifiers.offset & 6 != 0, NoRegisters),
        ages: by_wait_states,
        summary: "a buffer instruction with this offset is misdecoded right after a long image instruction",
        earlier_role: "lists its addresses one by one",
        ..RULE
    },
    Rule {
        families: &[Gfx101x, Gfx103x],
        first: (is_float_atomic, NoRegisters),
        second: (|step| step.name == "s_denorm_mode", NoRegisters),
        lasts: |_| 3,
        ages: |step, age| closed_if(step.is_valu() || step.name.starts_with("s_wait"), by_wait_states(step, age)),
        summary: "the denormal mode changes before a float atomic has read it",
        earlier_role: "depends on the denormal mode",
        ..RULE
    },
];

fn uses_scalar_alu(step: &Step) -> bool {
    step.instruction.encoding < Encoding::Sopp && !step.has(Property::Hint)
}

fn is_never_lds(step: &Step) -> bool {
    step.is_vmem() && step.instruction.is_access() && step.instruction.encoding != Encoding::Flat
}

fn is_buffer(step: &Step) -> bool {
    matches!(step.instruction.encoding, Encoding::Mubuf | Encoding::Mtbuf)
}

fn is_float_atomic(step: &Step) -> bool {
    step.is_vmem() && step.has(Property::Atomic) && (step.name.ends_with("_f32") || step.name.ends_with("_f64"))
}
