//! Dependencies that gfx9's hardware does not check, and that software must separate by wait states.
//!
//! The numbers are from the "Manually Inserted Wait States" tables of the Vega and CDNA manuals.

use wavetank_isa::{Counter, Encoding, Family, OperationId, Property, Role, SdwaSelect, SdwaUnused, Special, Value};

use crate::matrix::{Mfma, Use};
use crate::span::{File, Span};
use crate::step::{RegisterUse, Step};
use crate::{Hazard, HazardKind};

/// What an instruction did to some registers that the next few must allow for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Cause {
    /// The vector ALU wrote scalar registers.
    ScalarResult,
    /// The vector ALU wrote vector registers.
    VectorResult,
    /// On gfx942 and gfx950, a result that is not forwarded to the ordinary ALU.
    Transcendental,
    /// On gfx942 and gfx950, a result that SDWA or `op_sel` moved within its register.
    Shifted,
    Dot(OperationId),
    /// gfx908's `v_accvgpr_write`.
    AccumulatorWrite,
    /// gfx908's `v_accvgpr_read`, whose result is not forwarded to memory instructions. The number is LLVM's.
    AccumulatorRead,
    Product(Mfma),
    /// A product is still reading its accumulator.
    ProductAccumulator(Mfma),
    /// A store of more than 64 bits is still reading its data, for so many wait states.
    WideStore(u8),
    /// The scalar ALU wrote M0.
    M0,
    SetRegister,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Producer {
    cause: Cause,
    span: Span,
    /// The wait states since.
    age: u8,
    pc: u64,
}

/// The producers that could still matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Recent(Vec<Producer>);

impl Recent {
    pub(crate) fn advance(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        let (family, product) = (step.family(), Mfma::of(step));
        // A product is not issued until the one before has left the matrix core, and assembly counts that time.
        // The manuals' numbers between those two products are on top of it.
        let remaining = |producer: &Producer| match (producer.cause, product) {
            (Cause::Product(running), Some(_)) => running.passes.saturating_sub(producer.age + 1),
            _ => 0,
        };
        let mut stall = self.0.iter().map(remaining).max().unwrap_or(0);
        let aged = |producer: &Producer| Producer {
            age: producer.age + if remaining(producer) > 0 { 0 } else { stall },
            ..*producer
        };
        let conflicts = self.0.iter().map(aged).filter_map(|producer| Some((producer, producer.needs(step, product)?)));
        if let Some((producer, (needed, access))) =
            conflicts.max_by_key(|(producer, (needed, _))| needed - producer.age)
        {
            hazards.push(producer.hazard(step, needed, access));
            // Go on as if the wait states were there, so that one omission gives one finding.
            stall += needed - producer.age;
        }
        let (own, drains_stores) = (step.wait_states(), step.awaits(Counter::Store, 0));
        // Tensile counts a quarter-rate multiply as the four issue slots that it takes, while a product finishes.
        let is_slow = ["v_mul_lo_u32", "v_mul_hi_u32", "v_mul_hi_i32"].contains(&step.name);
        self.0.retain_mut(|producer| {
            producer.age += stall + if is_slow && matches!(producer.cause, Cause::Product(_)) { 4 } else { own };
            producer.age < producer.cause.lifetime(family)
                && !(drains_stores && matches!(producer.cause, Cause::WideStore(_)))
        });
        record(step, product, |cause, span| {
            if cause.lifetime(family) > 0 {
                self.0.push(Producer { cause, span, pc: step.pc, age: 0 });
            }
        });
    }

    pub(crate) fn join(&mut self, other: &Recent) {
        crate::merge(&mut self.0, &other.0, |producer| (producer.cause, producer.span));
    }
}

/// Gives each cause of a hazard in an instruction.
fn record(step: &Step, product: Option<Mfma>, mut add: impl FnMut(Cause, Span)) {
    let (instruction, family) = (step.instruction, step.family());
    for access in &step.accesses {
        let span = access.span;
        if !access.writes {
            match product {
                Some(product) if step.is_accumulator(access) => add(Cause::ProductAccumulator(product), span),
                None if step.is_vmem() && access.has_role(Role::Data) && span.halves() > 4 => {
                    add(Cause::WideStore(while_storing(step)), span)
                }
                _ => {}
            }
            continue;
        }
        match (span.file, product) {
            (_, Some(product)) => add(Cause::Product(product), span),
            (File::Hardware, _) => add(Cause::SetRegister, span),
            (File::Scalar, _) if step.is_valu() => add(Cause::ScalarResult, span),
            (File::Scalar, _) if span.overlaps(Span::M0) && instruction.encoding < Encoding::Smem => {
                add(Cause::M0, span)
            }
            _ if !step.is_valu() => {}
            (File::Accumulator, _) if family == Family::Gfx908 => add(Cause::AccumulatorWrite, span),
            _ => {
                add(Cause::VectorResult, span);
                if step.has(Property::Dot) {
                    add(Cause::Dot(instruction.operation()), span);
                } else if family == Family::Gfx908 && step.name == "v_accvgpr_read_b32" {
                    add(Cause::AccumulatorRead, span);
                } else if step.has(Property::Transcendental) {
                    add(Cause::Transcendental, span);
                }
                if instruction.target.is_gfx94x() && shifts_result(step) {
                    add(Cause::Shifted, span.whole());
                }
            }
        }
    }
}

impl Cause {
    /// The most wait states that anything needs after it. It is 0 where a family has no such hazard.
    fn lifetime(self, family: Family) -> u8 {
        let is_gfx94x = matches!(family, Family::Gfx942 | Family::Gfx950);
        match self {
            Cause::ScalarResult => 5,
            Cause::VectorResult | Cause::AccumulatorRead | Cause::SetRegister => 2,
            Cause::Transcendental | Cause::Shifted => u8::from(is_gfx94x),
            Cause::Dot(_) if is_gfx94x || family == Family::Gfx90a => 3,
            Cause::Dot(_) => 0,
            Cause::AccumulatorWrite => 3,
            Cause::Product(product) => product.longest(family),
            Cause::ProductAccumulator(product) => product.before_overwriting_accumulator(family),
            Cause::WideStore(states) => states,
            Cause::M0 => 1,
        }
    }

    /// The wait states before an access to the producer's registers.
    fn before_access(self, written: Span, step: &Step, product: Option<Mfma>, access: &RegisterUse) -> u8 {
        let (target, family, name) = (step.instruction.target, step.family(), step.name);
        let (reads, is_alu) = (!access.writes, step.is_valu() && product.is_none());
        let applies = match self {
            Cause::ScalarResult => {
                return match name {
                    _ if access.writes => 0,
                    _ if step.is_vmem() => 5,
                    _ if !step.is_valu() => 0,
                    // VCCZ or EXECZ as a source.
                    _ if access.role.is_none() => 5,
                    "v_readlane_b32" | "v_writelane_b32" if access.has_role(Role::Src1) => 4,
                    "v_div_fmas_f32" | "v_div_fmas_f64" if access.has_role(Role::Src3) => 4,
                    _ if target.is_gfx94x() && (!access.is_mask || step.is_pedantic()) => 2,
                    _ => 0,
                };
            }
            Cause::VectorResult => {
                let is_permuted =
                    step.instruction.modifiers.dpp.is_some() && (access.has_role(Role::Src0) || step.is_pedantic());
                let feeds_core = product.is_some() || family == Family::Gfx908 && name == "v_accvgpr_write_b32";
                return match name {
                    _ if is_permuted => 2,
                    _ if access.writes => 0,
                    _ if feeds_core || step.has(Property::Permutes) => 2,
                    "v_readlane_b32" | "v_readfirstlane_b32" => u8::from(target.is_gfx94x()),
                    _ => 0,
                };
            }
            Cause::AccumulatorWrite if reads && product.is_some() && step.is_accumulator(access) => return 1,
            Cause::Product(earlier) => {
                let later = match product {
                    Some(_) if access.writes => return 0,
                    Some(_) if !step.is_accumulator(access) => Use::Factor,
                    Some(next) if access.span == written => Use::SameAccumulator(next),
                    Some(next) => Use::OverlappingAccumulator(next),
                    None if is_alu && reads => Use::AluRead,
                    None if is_alu => Use::AluWrite,
                    None if reads => Use::MemoryRead,
                    // A load takes far longer than any product.
                    None if step.is_pedantic() && family != Family::Gfx908 => Use::AluWrite,
                    None => return 0,
                };
                return earlier.before(family, later);
            }
            Cause::Dot(operation) if operation == step.instruction.operation() => reads && !access.has_role(Role::Src2),
            Cause::Dot(_) => product.is_none() && (reads || is_alu),
            Cause::Transcendental => reads && step.is_valu() && !step.has(Property::Transcendental),
            Cause::Shifted => step.is_valu() && (reads || keeps_part_of_result(step) || step.is_pedantic()),
            Cause::AccumulatorWrite => reads,
            Cause::AccumulatorRead => reads && !step.is_valu(),
            Cause::ProductAccumulator(_) => access.writes && is_alu,
            Cause::WideStore(_) => access.writes && step.is_valu(),
            Cause::SetRegister => name != "s_setvskip",
            Cause::M0 => false,
        };
        if applies { self.lifetime(family) } else { 0 }
    }

    /// The wait states before an instruction that uses EXEC or M0 without naming it.
    fn before_unnamed_use(self, written: Span, step: &Step, product: Option<Mfma>) -> u8 {
        let (instruction, name) = (step.instruction, step.name);
        match self {
            _ if step.is_skipped => 0,
            Cause::ScalarResult if written.overlaps(Span::EXEC) => match name {
                _ if instruction.modifiers.dpp.is_some() => 5,
                _ if product.is_some() || step.has(Property::Permutes) => 4,
                "v_accvgpr_write_b32" if step.family() == Family::Gfx908 => 4,
                "v_readlane_b32" | "v_readfirstlane_b32" | "v_writelane_b32" if instruction.target.is_gfx94x() => 4,
                _ => 0,
            },
            Cause::M0 => u8::from(
                step.has(Property::M0Hazard)
                    || instruction.modifiers.gds
                    || instruction.encoding == Encoding::Vintrp
                    || step.reads_special(Special::LdsDirect)
                    || instruction.modifiers.lds && (instruction.encoding != Encoding::Mubuf || step.is_pedantic()),
            ),
            _ => 0,
        }
    }

    fn describe(self, span: Span) -> String {
        match self {
            Cause::ScalarResult | Cause::VectorResult => format!("writes {span} in the vector ALU"),
            Cause::Transcendental => format!("writes {span} in the transcendental unit"),
            Cause::Shifted => format!("writes part of {span}"),
            Cause::Dot(_) => format!("writes a dot product to {span}"),
            Cause::Product(product) => format!("writes {span} after {} passes", product.passes),
            Cause::ProductAccumulator(product) => format!("reads {span} during {} passes", product.passes),
            Cause::WideStore(_) => format!("is still reading {span}"),
            Cause::AccumulatorRead => format!("copies an accumulator to {span}"),
            Cause::AccumulatorWrite | Cause::M0 | Cause::SetRegister => format!("writes {span}"),
        }
    }
}

impl Producer {
    /// Where an instruction comes too soon: the wait states that it needs in all, and the access that does.
    fn needs(&self, step: &Step, product: Option<Mfma>) -> Option<(u8, Option<RegisterUse>)> {
        let mut most = (self.cause.before_unnamed_use(self.span, step, product), None);
        for access in step.accesses.iter().filter(|access| access.span.overlaps(self.span)) {
            let needed = self.cause.before_access(self.span, step, product, access);
            // A read explains more than a write.
            if needed > most.0 || needed == most.0 && !access.writes {
                most = (needed, Some(*access));
            }
        }
        (most.0 > self.age).then_some(most)
    }

    fn hazard(&self, step: &Step, needed: u8, access: Option<RegisterUse>) -> Hazard {
        let span = access.and_then(|access| access.span.shared(self.span)).unwrap_or(self.span);
        let states = if needed == 1 { "wait state" } else { "wait states" };
        let used = if access.is_some_and(|access| access.writes) { "overwritten" } else { "used" };
        Hazard {
            kind: HazardKind::Nop,
            pc: step.pc,
            earlier_pc: self.pc,
            summary: format!("{span} is {used} too soon: it needs {needed} {states} and has {}", self.age),
            role: format!("{} {span}", access.map_or("depends on", |access| access.verb())),
            earlier_role: self.cause.describe(self.span),
            help: format!("put {} before this instruction", nops(needed - self.age)),
        }
    }
}

/// What provides so many wait states.
pub(crate) fn nops(count: u8) -> String {
    match count {
        1 => "`s_nop 0` or an independent instruction".into(),
        2..=16 => format!("`s_nop {}` or {count} independent instructions", count - 1),
        _ => format!("`s_nop 15` and `s_nop {}`, or {count} independent instructions,", count - 17),
    }
}

/// The wait states during which a store of more than 64 bits reads its data.
fn while_storing(step: &Step) -> u8 {
    let offset = step.instruction.operand(Role::Soffset);
    match offset.is_some_and(|offset| matches!(offset.value, Value::Sgpr(_))) {
        // The manuals ask for none, but an MI350X was seen to store the new value.
        true => u8::from(step.family() == Family::Gfx950),
        false => 1 + u8::from(step.instruction.target.is_gfx94x()),
    }
}

/// Whether it converts to one or two floats of 8 or 4 bits, which `op_sel` puts in a part of the result.
fn packs(step: &Step, formats: &[&str]) -> bool {
    step.name.starts_with("v_cvt_") && formats.iter().any(|format| step.name.contains(format))
}

/// Whether its result goes through the logic that moves it within a register.
fn shifts_result(step: &Step) -> bool {
    let modifiers = &step.instruction.modifiers;
    match modifiers.sdwa {
        Some(sdwa) => sdwa.dst_sel != SdwaSelect::Dword,
        None if step.instruction.encoding != Encoding::Vop3 => false,
        None if packs(step, &["_fp4_"]) => {
            modifiers.op_sel & 0b1100 != 0 || step.is_pedantic() && step.name.contains("_sr_")
        }
        None if packs(step, &["_fp8_", "_bf8_"]) && step.name.contains("_sr_") => modifiers.op_sel & 0b1100 != 0,
        None => modifiers.op_sel & 0b1000 != 0,
    }
}

/// Whether it leaves part of its result's register as it was, for which it has to read that.
fn keeps_part_of_result(step: &Step) -> bool {
    match step.instruction.modifiers.sdwa {
        Some(sdwa) => sdwa.dst_unused == SdwaUnused::Preserve && sdwa.dst_sel != SdwaSelect::Dword,
        None => {
            let is_half = step.result().is_some_and(|result| result.halves() == 1);
            is_half && step.instruction.encoding >= Encoding::Vop3 && !step.has(Property::ClearsHighHalf)
                || packs(step, &["_fp8_", "_bf8_", "_fp4_"])
        }
    }
}
