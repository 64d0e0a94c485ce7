//! What the vector ALU and the status registers of RDNA 3 and later leave to software. gfx1250 shares some of it.

use wavetank_isa::Family::*;
use wavetank_isa::Property;

use super::Registers::{None as NoRegisters, Read, Where, Written};
use super::{CLOSED, Fix, RULE, Rule, by_vector_slots, by_wait_states, closed_if};
use crate::counters::Dependency::VaVdst;
use crate::span::File;
use crate::step::{Step, hwreg};

pub(super) const RULES: &[Rule] = &[
    Rule {
        families: &[Gfx101x, Gfx110x, Gfx115x, Gfx120x, Gfx1250],
        first: (|step| step.has(Property::WritesExec), NoRegisters),
        second: (|step| step.has(Property::Permutes), NoRegisters),
        ages: |step, age| closed_if(step.is_valu() && step.name != "v_nop", age),
        summary: "a `v_permlane` follows a `v_cmpx`, and may not see the new exec",
        earlier_role: "writes exec",
        fix: Fix::Insert("a vector instruction other than `v_nop`"),
        ..RULE
    },
    Rule {
        families: &[Gfx110x],
        first: (|step| step.is_transcendental(), Written(File::Vector)),
        second: (|step| step.is_valu(), Read(File::Vector)),
        lasts: |_| 2 * TRANSCENDENTAL,
        ages: after_transcendental,
        summary: "{} is read before the transcendental unit has written it",
        earlier_role: "writes {} in the transcendental unit",
        fix: Fix::Alu(VaVdst),
        ..RULE
    },
    Rule {
        families: &[Gfx110x, Gfx115x, Gfx120x, Gfx1250],
        first: (|step| step.is_product(), Written(File::Vector)),
        second: (|step| step.is_product(), Where(|step, it| !it.writes && !step.is_accumulator(it))),
        ages: by_vector_slots,
        summary: "{} is multiplied right after another product has written it",
        earlier_role: "writes {}",
        fix: Fix::VectorSlots,
        ..RULE
    },
    Rule {
        families: &[Gfx120x, Gfx1250],
        first: (|step| matches!(step.name, "s_setprio" | "s_sethalt"), NoRegisters),
        second: (|step| step.gets(&[hwreg::STATE_PRIV]), NoRegisters),
        ages: by_wait_states,
        summary: "STATE_PRIV is read before a change to it has taken effect",
        earlier_role: "changes STATE_PRIV",
        ..RULE
    },
];

/// What another transcendental adds to the age of the window after one. The rest of the age counts vector instructions.
const TRANSCENDENTAL: u8 = 8;

/// The result is there after six vector instructions, two transcendentals or a memory instruction.
fn after_transcendental(step: &Step, age: u8) -> u8 {
    match by_vector_slots(step, age) {
        _ if step.is_memory() || step.awaits_alu(VaVdst, 0) => CLOSED,
        age if age % TRANSCENDENTAL == 6 => CLOSED,
        age if step.is_transcendental() => age + TRANSCENDENTAL,
        age => age,
    }
}
