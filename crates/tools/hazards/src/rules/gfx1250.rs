//! gfx1250 runs products and transcendentals beside other vector instructions, and checks no dependency between them.
//! It also has a few of its own on hardware registers.

use wavetank_isa::Family::Gfx1250;
use wavetank_isa::{Class, Property, Role, Special, ValueType};

use super::Registers::{None as NoRegisters, Read, Used, Where, Written};
use super::{Fix, RULE, Rule, by_vector_slots, by_wait_states, closed_if};
use crate::counters::Dependency::{SaSdst, VaSdst, VaVdst, VmVsrc};
use crate::span::{File, Span};
use crate::step::{Step, hwreg};

const BESIDE_A_PRODUCT: Rule = Rule {
    families: &[Gfx1250],
    first: (uses_matrix_core, Written(File::Vector)),
    lasts: slots_beside,
    // The next product starts when this one has left the core.
    ages: |step, age| closed_if(uses_matrix_core(step) && !step.is_pedantic(), by_vector_slots(step, age)),
    earlier_role: "is still writing {}",
    fix: Fix::VectorSlots,
    ..RULE
};

const BESIDE_A_TRANSCENDENTAL: Rule =
    Rule { families: &[Gfx1250], ages: by_vector_slots, fix: Fix::VectorSlots, ..RULE };

/// A fresh s102 or s103 is forwarded to what reads the scratch base, until ten other scalar results have passed.
const SCRATCH_BASE: Rule = Rule {
    families: &[Gfx1250],
    lasts: |_| 10,
    ages: |step, age| age + u8::from(!step.is_smem() && step.scalars_written() != 0),
    waits: |step, _| step.awaits_alu(SaSdst, 0) && step.awaits_alu(VaSdst, 0),
    summary: "the scratch base is read soon after a write to s102 or s103, and may get that value",
    earlier_role: "writes s102 or s103",
    fix: Fix::Wait("s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)"),
    ..RULE
};

const BESIDE_AN_ARRIVAL: Rule = Rule {
    families: &[Gfx1250],
    waits: |step, _| step.awaits_alu(VmVsrc, 0),
    summary: "an asynchronous arrival at a barrier shares the pipeline with another memory instruction",
    earlier_role: "may not have read its registers",
    fix: Fix::Alu(VmVsrc),
    ..RULE
};

pub(super) const RULES: &[Rule] = &[
    Rule {
        second: (uses_matrix_core, Where(|step, it| !it.writes && !step.is_accumulator(it))),
        lasts: |step| slots_beside(step) + 1,
        summary: "{} is multiplied while a product is still writing it",
        ..BESIDE_A_PRODUCT
    },
    Rule {
        second: (is_plain_valu, Used(File::Vector)),
        summary: "{} is used while a product is still writing it",
        ..BESIDE_A_PRODUCT
    },
    Rule {
        first: (
            uses_matrix_core,
            Where(|_, it| !it.writes && !it.has_role(Role::Scale0) && !it.has_role(Role::Scale1)),
        ),
        second: (is_plain_valu, Written(File::Vector)),
        summary: "{} is overwritten while a product is still reading it",
        earlier_role: "is still reading {}",
        ..BESIDE_A_PRODUCT
    },
    Rule {
        first: (|step| step.is_transcendental(), Where(|_, it| it.writes)),
        second: (|step| step.is_valu() && !step.is_transcendental(), Where(|_, it| !it.writes)),
        summary: "{} is read while the transcendental unit is still writing it",
        earlier_role: "is still writing {}",
        ..BESIDE_A_TRANSCENDENTAL
    },
    Rule {
        first: (|step| step.is_transcendental(), Read(File::Vector)),
        second: (|step| step.is_valu() && !step.is_transcendental(), Written(File::Vector)),
        summary: "{} is overwritten while the transcendental unit is still reading it",
        earlier_role: "is still reading {}",
        ..BESIDE_A_TRANSCENDENTAL
    },
    Rule {
        first: (|step| !step.is_smem() && step.writes(Span::new(File::Scalar, 102, 1)), NoRegisters),
        second: (
            |step| step.reads_special(Special::FlatScratchBaseLo) || step.gets(&[hwreg::SCRATCH_BASE_LO]),
            NoRegisters,
        ),
        ..SCRATCH_BASE
    },
    Rule {
        first: (|step| !step.is_smem() && step.writes(Span::new(File::Scalar, 103, 1)), NoRegisters),
        second: (
            |step| step.reads_special(Special::FlatScratchBaseHi) || step.gets(&[hwreg::SCRATCH_BASE_HI]),
            NoRegisters,
        ),
        ..SCRATCH_BASE
    },
    Rule { first: (|step| step.is_memory(), NoRegisters), second: (is_arrival, NoRegisters), ..BESIDE_AN_ARRIVAL },
    Rule { first: (is_arrival, NoRegisters), second: (|step| step.is_memory(), NoRegisters), ..BESIDE_AN_ARRIVAL },
    Rule {
        families: &[Gfx1250],
        first: (|step| step.is_valu() || step.is_salu() && step.scalars_written() != 0, NoRegisters),
        second: (
            |step| step.gets(&[hwreg::STATUS, hwreg::STATE_PRIV, hwreg::EXCP_FLAG_PRIV, hwreg::EXCP_FLAG_USER]),
            NoRegisters,
        ),
        waits: |step, _| step.awaits_alu(SaSdst, 0) && step.awaits_alu(VaVdst, 0),
        summary: "a status register is read before the wave is idle",
        earlier_role: "may still change it",
        fix: Fix::Wait("s_wait_alu 0"),
        ..RULE
    },
    Rule {
        families: &[Gfx1250],
        first: (|step| step.sets(hwreg::MODE), NoRegisters),
        second: (|step| step.name == "s_set_vgpr_msb", NoRegisters),
        ages: by_wait_states,
        summary: "the register banks are set while another write to MODE is under way",
        earlier_role: "writes MODE",
        ..RULE
    },
];

/// f32 products run in the ordinary ALU.
fn uses_matrix_core(step: &Step) -> bool {
    step.is_product() && step.instruction.source(0).is_some_and(|factor| factor.ty != ValueType::PackedF32)
}

fn is_plain_valu(step: &Step) -> bool {
    step.class == Class::VectorAlu
}

/// How many other vector instructions can run beside a product.
fn slots_beside(step: &Step) -> u8 {
    const FP4: u8 = 4;
    let formats = step.name.ends_with("f8f6f4").then_some(step.instruction.modifiers.matrix.format);
    // LLVM 22 has the lengths of the first stepping: these are long there, and the short ones as long as the rest.
    let has_8_bits = formats.is_some_and(|formats| formats.iter().any(|&it| it < 2));
    let is_long = step.name.ends_with("_iu8") || has_8_bits && step.is_pedantic();
    let is_short =
        step.name.contains("16x16x64_fp8") || step.name.contains("16x16x64_bf8") || formats == Some([FP4; 2]);
    match (is_long, step.has(Property::Sparse)) {
        (true, false) => 8,
        (false, false) if is_short && !step.is_pedantic() => 1,
        (false, false) | (true, true) => 4,
        (false, true) => 2,
    }
}

fn is_arrival(step: &Step) -> bool {
    step.name == "ds_atomic_async_barrier_arrive_b64"
}
