//! After a page fault, memory instructions run again, so their sources must last until their addresses are translated.

use wavetank_isa::Family::*;
use wavetank_isa::{Class, Counter, Encoding, Property};

use super::Registers::{None as NoRegisters, Where};
use super::cdna::GFX9;
use super::{Fix, RULE, Rule, closed_if};
use crate::step::Step;

pub(super) const RULES: [&[Rule]; 3] = [&clauses::<true>(), &clauses::<false>(), XCNT];

/// With XNACK, a run of scalar or of vector memory instructions is replayed from its start.
const fn clauses<const SCALAR: bool>() -> [Rule; 4] {
    let clause = Rule {
        families: if SCALAR { &[Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950, Gfx101x] } else { GFX9 },
        // LLVM looks back no further, so compiled clauses can have the fault at a greater distance.
        lasts: |_| 5,
        ages: |step, age| closed_if(!is_member::<SCALAR>(step), age + 1),
        fix: Fix::Insert("`s_nop 0`"),
        summary: "a clause of loads overwrites its own address, and cannot be replayed after a page fault",
        earlier_role: "is in the same clause",
        ..RULE
    };
    [
        Rule {
            first: (is_load::<SCALAR>, Where(|_, it| !it.writes)),
            second: (is_load::<SCALAR>, Where(|_, it| it.writes)),
            ..clause
        },
        Rule { first: (is_load::<SCALAR>, NoRegisters), second: (loses_source::<SCALAR>, NoRegisters), ..clause },
        Rule {
            first: (|step| step.is_pedantic() && is_load::<SCALAR>(step), NoRegisters),
            second: (
                |step| is_member::<SCALAR>(step) && (step.has(Property::Store) || step.has(Property::Atomic)),
                NoRegisters,
            ),
            summary: "a store follows a load in one clause, so a replay of the load may see it",
            ..clause
        },
        Rule { first: (loses_source::<SCALAR>, NoRegisters), second: (is_member::<SCALAR>, NoRegisters), ..clause },
    ]
}

fn is_member<const SCALAR: bool>(step: &Step) -> bool {
    step.conditions.options.xnack && if SCALAR { step.is_smem() } else { step.is_vmem() }
}

fn is_load<const SCALAR: bool>(step: &Step) -> bool {
    is_member::<SCALAR>(step) && step.result().is_some()
}

fn loses_source<const SCALAR: bool>(step: &Step) -> bool {
    is_member::<SCALAR>(step) && step.has(Property::Load) && step.result().is_some_and(|result| step.reads(result))
}

const UNTRANSLATED: Rule = Rule {
    families: &[Gfx1250],
    second: (|_| true, Where(|_, it| it.writes)),
    summary: "{} is overwritten while a memory instruction that reads it may still be replayed",
    earlier_role: "reads {}, and no wait covers it",
    fix: Fix::Wait("s_wait_xcnt {}"),
    ..RULE
};

const VECTOR_UNTRANSLATED: Rule = Rule {
    first: (is_translated, Where(|_, it| !it.writes)),
    lasts: |_| 63,
    ages: |step, age| age + u8::from(step.is_vmem()),
    waits: |step, age| {
        let is_done = [Counter::Load, Counter::Store].iter().any(|&counter| step.awaits(counter, age));
        is_done || step.awaits_xcnt(age) || step.is_smem() || drains(step)
    },
    // Addresses are translated in order.
    is_interlocked: |step| step.is_vmem(),
    ..UNTRANSLATED
};

/// gfx1250 counts the instructions that are not translated yet, once a wave has set REPLAY_MODE.
const XCNT: &[Rule] = &[
    VECTOR_UNTRANSLATED,
    Rule {
        first: (
            |step| step.conditions.replays_groups && step.is_smem() && step.instruction.is_access(),
            Where(|_, it| !it.writes),
        ),
        waits: |step, _| step.awaits_xcnt(0) || step.awaits(Counter::Km, 0) || step.is_vmem() || drains(step),
        ..UNTRANSLATED
    },
    Rule {
        first: (|step| step.is_pedantic() && is_translated(step), NoRegisters),
        second: (|step| step.is_vmem() && step.has(Property::Atomic), NoRegisters),
        is_interlocked: |_| false,
        summary: "an atomic is repeated if an earlier instruction of its group faults",
        earlier_role: "may still be replayed",
        ..VECTOR_UNTRANSLATED
    },
];

fn is_translated(step: &Step) -> bool {
    let instruction = step.instruction;
    step.conditions.replays_groups
        && step.is_vmem()
        && instruction.is_access()
        && instruction.encoding != Encoding::Image
        // LLVM 22 waits for asynchronous copies too, but later ones do not.
        && (step.is_pedantic() || !instruction.raises(Counter::Async))
}

/// Whether the hardware finishes all translations first, since a replay could not undo this instruction.
fn drains(step: &Step) -> bool {
    matches!(step.class, Class::Branch | Class::Barrier)
        || step.is_salu()
            && ["s_set_vgpr_msb", "s_setreg", "s_getreg", "s_sendmsg"].iter().any(|it| step.name.starts_with(it))
}
