//! What Vega and CDNA 1 to 4 need beyond the dependencies of [`crate::wait_states`].

use wavetank_isa::Family::{self, *};

use super::Registers::{None as NoRegisters, Read, Where, Written};
use super::{Fix, RULE, Rule, by_wait_states, closed_if};
use crate::matrix::{Mfma, Unit};
use crate::span::{File, Span};
use crate::step::{Step, hwreg};

pub(super) const GFX9: &[Family] = &[Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950];

/// The hardware leaves two wait states between a vector result and a memory instruction that reads it, but miscounts
/// if the trigger is one of them.
const MISCOUNTED: Rule = Rule {
    first: (|step| step.is_valu() && !step.is_product(), Written(File::Vector)),
    second: (|step| step.is_memory(), Read(File::Vector)),
    lasts: |_| 2,
    ages: by_wait_states,
    earlier_role: "writes {} in the vector ALU",
    ..RULE
};

pub(super) const RULES: &[Rule] = &[
    Rule {
        families: GFX9,
        first: (
            |step| step.is_salu() && step.sets_bit(hwreg::MODE, 28).is_some_and(|is_set| is_set || is_narrow(step)),
            NoRegisters,
        ),
        second: (|step| step.class.has_lanes(), NoRegisters),
        lasts: |_| 2,
        ages: by_wait_states,
        summary: "a vector instruction comes before a change of VSKIP has taken effect",
        earlier_role: "writes VSKIP",
        ..RULE
    },
    Rule {
        families: GFX9,
        first: (|step| step.sets(hwreg::TRAPSTS), NoRegisters),
        second: (|step| step.name.starts_with("s_rfe"), NoRegisters),
        ages: by_wait_states,
        summary: "a trap handler returns before its write to TRAPSTS has taken effect",
        earlier_role: "writes TRAPSTS",
        ..RULE
    },
    Rule {
        families: GFX9,
        first: (
            |step| step.writes(Span::VCC) && !completes_vcc(step),
            Where(|_, it| it.writes && Span::VCC.covers(it.span) && it.span != Span::VCC),
        ),
        second: (|step| step.name.starts_with("s_cbranch_vcc"), NoRegisters),
        ages: |step, age| {
            closed_if(completes_vcc(step) || step.accesses.iter().any(|it| it.writes && it.span.covers(Span::VCC)), age)
        },
        summary: "a branch tests VCCZ, which a write to half of vcc does not update",
        earlier_role: "writes half of vcc",
        fix: Fix::Insert("`s_mov_b64 vcc, vcc`"),
        ..RULE
    },
    Rule {
        families: &[Gfx908],
        trigger: Some(|step| step.name.starts_with("v_accvgpr")),
        first: (|step| (MISCOUNTED.first.0)(step) && !step.name.starts_with("v_accvgpr"), Written(File::Vector)),
        summary: "{} is read too soon, with only a copy to or from an accumulator since it was written",
        ..MISCOUNTED
    },
    Rule {
        families: &[Gfx90a],
        trigger: Some(is_f64_product),
        summary: "{} is read too soon, with only an f64 product since it was written",
        ..MISCOUNTED
    },
    Rule {
        families: &[Gfx90a, Gfx942, Gfx950],
        first: (is_f64_product, NoRegisters),
        second: (|step| matches!(step.name, "v_fma_f64" | "v_fmac_f64"), NoRegisters),
        lasts: |_| 2,
        ages: by_wait_states,
        summary: "an f64 multiply-add comes too soon after an f64 product",
        earlier_role: "uses the f64 multiplier",
        ..RULE
    },
];

fn is_f64_product(step: &Step) -> bool {
    Mfma::of(step).is_some_and(|product| product.unit == Unit::Dgemm)
}

/// Whether an `s_setreg` names a part of its register. Code that restores all of MODE leaves VSKIP as it was.
fn is_narrow(step: &Step) -> bool {
    step.instruction.modifiers.simm16 >> 6 & 31 != 0
}

/// GCC writes VCC's low half and then its high one before a branch, even in the loop by which it divides.
fn completes_vcc(step: &Step) -> bool {
    !step.is_pedantic() && step.writes(Span::new(File::Scalar, u16::from(wavetank_isa::sgpr::VCC_LO) + 1, 1))
}
