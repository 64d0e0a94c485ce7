//! Dependencies that the hardware does not check, and that software must separate by wait states.
//!
//! The numbers are from the "Manually Inserted Wait States" tables of the Vega and CDNA manuals. RDNA's hardware
//! checks all but one: a WMMA that multiplies the previous one's result.

use wavetank_isa::{Class, Encoding, Family, Generation, OperationId, Property, Role, SdwaSelect, Value, ValueType};

use crate::matrix::{Mfma, Use};
use crate::step::{File, RegisterUse, Span, Step};
use crate::{Hazard, HazardKind};

/// What an instruction did to some registers that the next few must allow for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// A store of more than 64 bits is still reading its data.
    WideStore,
    /// The scalar ALU wrote M0.
    M0,
    SetRegister,
    /// Only vector ALU instructions count as wait states after this.
    Wmma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Producer {
    cause: Cause,
    span: Span,
    pc: u64,
    /// The wait states since.
    age: u8,
}

/// The producers that could still matter, oldest first.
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
        let own = match step.name {
            _ if family.generation() != Generation::Gfx9 => u8::from(step.is_valu()),
            "s_nop" => step.instruction.modifiers.simm16.min(63) as u8 + 1,
            _ => 1,
        };
        // Tensile counts a quarter-rate multiply as the four issue slots that it takes, while a product finishes.
        let is_slow = ["v_mul_lo_u32", "v_mul_hi_u32", "v_mul_hi_i32"].contains(&step.name);
        self.0.retain_mut(|producer| {
            producer.age += stall + if is_slow && matches!(producer.cause, Cause::Product(_)) { 4 } else { own };
            producer.age < producer.cause.lifetime(family)
        });
        record(step, product, |cause, span| {
            if cause.lifetime(family) > 0 {
                self.0.push(Producer { cause, span, pc: step.pc, age: 0 });
            }
        });
    }
}

/// Gives each cause of a hazard in an instruction.
fn record(step: &Step, product: Option<Mfma>, mut add: impl FnMut(Cause, Span)) {
    let (instruction, family) = (step.instruction, step.family());
    if family.generation() != Generation::Gfx9 {
        if let Some(result) = step.result().filter(|_| instruction.class() == Class::Matrix) {
            add(Cause::Wmma, result);
        }
        return;
    }
    for access in &step.accesses {
        let span = access.span;
        if !access.writes {
            let offset_is_register =
                instruction.operand(Role::Soffset).is_some_and(|it| matches!(it.value, Value::Sgpr(_)));
            match product {
                Some(product) if is_accumulator(step, access) => add(Cause::ProductAccumulator(product), span),
                None if step.is_vmem() && access.has_role(Role::Data) && span.halves() > 4 && !offset_is_register => {
                    add(Cause::WideStore, span)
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
                let is_shifted = match instruction.modifiers.sdwa {
                    Some(sdwa) => sdwa.dst_sel != SdwaSelect::Dword,
                    None => access.operand.is_some_and(|result| result.is_16_bit() && result.op_sel),
                };
                if step.has(Property::Dot) {
                    add(Cause::Dot(instruction.operation()), span);
                } else if family == Family::Gfx908 && step.name == "v_accvgpr_read_b32" {
                    add(Cause::AccumulatorRead, span);
                } else if step.has(Property::Transcendental) {
                    add(Cause::Transcendental, span);
                } else if is_shifted {
                    add(Cause::Shifted, span);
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
            Cause::WideStore => 1 + u8::from(is_gfx94x),
            Cause::M0 | Cause::Wmma => 1,
        }
    }

    /// The wait states before an access to the producer's registers.
    fn before_access(self, written: Span, step: &Step, product: Option<Mfma>, access: &RegisterUse) -> u8 {
        let (target, family, name) = (step.instruction.target, step.family(), step.name);
        let (reads, is_alu) = (!access.writes, step.is_valu() && product.is_none());
        let applies = match self {
            Cause::ScalarResult => {
                let is_mask = access.operand.is_some_and(|operand| operand.ty == ValueType::LaneMask);
                return match name {
                    _ if access.writes => 0,
                    _ if step.is_vmem() => 5,
                    _ if !step.is_valu() => 0,
                    // VCCZ or EXECZ as a source.
                    _ if access.operand.is_none() => 5,
                    "v_readlane_b32" | "v_writelane_b32" if access.has_role(Role::Src1) => 4,
                    "v_div_fmas_f32" | "v_div_fmas_f64" if access.has_role(Role::Src3) => 4,
                    _ if target.is_gfx94x() && !is_mask => 2,
                    _ => 0,
                };
            }
            Cause::VectorResult => {
                let is_permuted = step.instruction.modifiers.dpp.is_some() && access.has_role(Role::Src0);
                let feeds_core = product.is_some() || family == Family::Gfx908 && name == "v_accvgpr_write_b32";
                return match name {
                    _ if access.writes => 0,
                    _ if is_permuted || feeds_core || step.has(Property::Permutes) => 2,
                    "v_readlane_b32" | "v_readfirstlane_b32" => u8::from(target.is_gfx94x()),
                    _ => 0,
                };
            }
            Cause::AccumulatorWrite if reads && product.is_some() && is_accumulator(step, access) => return 1,
            Cause::Product(earlier) => {
                let later = match product {
                    Some(_) if access.writes => return 0,
                    Some(_) if !is_accumulator(step, access) => Use::Factor,
                    Some(next) if access.span == written => Use::SameAccumulator(next),
                    Some(next) => Use::OverlappingAccumulator(next),
                    None if is_alu && reads => Use::AluRead,
                    None if is_alu => Use::AluWrite,
                    None if reads => Use::MemoryRead,
                    None => return 0,
                };
                return earlier.before(family, later);
            }
            Cause::Dot(operation) if operation == step.instruction.operation() => reads && !access.has_role(Role::Src2),
            Cause::Dot(_) => product.is_none() && (reads || is_alu),
            Cause::Transcendental => reads && step.is_valu() && !step.has(Property::Transcendental),
            Cause::Shifted => reads && step.is_valu(),
            Cause::AccumulatorWrite => reads,
            Cause::AccumulatorRead => reads && !step.is_valu(),
            Cause::ProductAccumulator(_) => access.writes && is_alu,
            Cause::WideStore => access.writes && step.is_valu(),
            Cause::SetRegister => name != "s_setvskip",
            Cause::Wmma => reads && step.instruction.class() == Class::Matrix && !is_accumulator(step, access),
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
                    || instruction.modifiers.lds && instruction.encoding != Encoding::Mubuf,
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
            Cause::WideStore => format!("is still reading {span}"),
            Cause::AccumulatorRead => format!("copies an accumulator to {span}"),
            Cause::AccumulatorWrite | Cause::M0 | Cause::SetRegister | Cause::Wmma => format!("writes {span}"),
        }
    }
}

impl Producer {
    /// Where an instruction comes too soon: the wait states that it needs in all, and the access that does.
    fn needs(&self, step: &Step, product: Option<Mfma>) -> Option<(u8, Option<RegisterUse>)> {
        let touching = step.accesses.iter().filter(|access| access.span.overlaps(self.span));
        let named = touching.map(|access| (self.cause.before_access(self.span, step, product, access), Some(*access)));
        let unnamed = (self.cause.before_unnamed_use(self.span, step, product), None);
        // `max_by_key` takes the last of equals. Reversed, that is a read, which explains more than a write.
        named.chain([unnamed]).rev().max_by_key(|found| found.0).filter(|found| found.0 > self.age)
    }

    fn hazard(&self, step: &Step, needed: u8, access: Option<RegisterUse>) -> Hazard {
        let span = access.and_then(|access| access.span.shared(self.span)).unwrap_or(self.span);
        let states = if needed == 1 { "wait state" } else { "wait states" };
        let missing = needed - self.age;
        let fix = match missing {
            _ if self.cause == Cause::Wmma => "`v_nop` or an independent vector instruction".into(),
            1 => "`s_nop 0` or an independent instruction".into(),
            2..=16 => format!("`s_nop {}` or {missing} independent instructions", missing - 1),
            _ => format!("`s_nop 15` and `s_nop {}`, or {missing} independent instructions,", missing - 17),
        };
        let used = if access.is_some_and(|access| access.writes) { "overwritten" } else { "used" };
        Hazard {
            kind: HazardKind::Nop,
            pc: step.pc,
            earlier_pc: self.pc,
            summary: format!("{span} is {used} too soon: it needs {needed} {states} and has {}", self.age),
            role: format!("{} {span}", access.map_or("depends on", |access| access.verb())),
            earlier_role: self.cause.describe(self.span),
            help: format!("put {fix} before this instruction"),
        }
    }
}

/// Whether a product reads these registers as matrix C. A sparse one keeps C in its result.
fn is_accumulator(step: &Step, access: &RegisterUse) -> bool {
    access.has_role(if step.has(Property::Sparse) { Role::Dst } else { Role::Src2 })
}
