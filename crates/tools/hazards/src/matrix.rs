//! The wait states after an MFMA, from the CDNA manuals' "Dependency Resolution" tables.

use wavetank_isa::{Family, ValueType};

use crate::step::Step;

/// The part of the matrix core that runs an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    /// Narrow inputs; before gfx942, f32 too.
    Xdl,
    Sgemm,
    Dgemm,
}

/// An MFMA or SMFMAC, as far as timing goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mfma {
    pub(crate) unit: Unit,
    /// How many issue slots of four cycles it holds the matrix core for.
    pub(crate) passes: u8,
}

/// What a later instruction does with the registers of a product's result.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    /// Another product accumulates into exactly those registers.
    SameAccumulator(Mfma),
    /// Another product's accumulator overlaps them.
    OverlappingAccumulator(Mfma),
    /// Another product takes them as A, B or an index.
    Factor,
    AluRead,
    AluWrite,
    MemoryRead,
}

impl Mfma {
    pub(crate) fn of(step: &Step) -> Option<Mfma> {
        let passes = step.instruction.passes()?;
        let unit = match step.instruction.source(0)?.ty {
            ValueType::F64 => Unit::Dgemm,
            ValueType::F32 if step.instruction.target.is_gfx94x() => Unit::Sgemm,
            _ => Unit::Xdl,
        };
        Some(Mfma { unit, passes })
    }

    /// The wait states between this product and a use of its result.
    pub(crate) fn before(self, family: Family, later: Use) -> u8 {
        let passes = self.passes;
        let gfx950 = u8::from(family == Family::Gfx950);
        match (family, self.unit, later) {
            (Family::Gfx908, _, Use::SameAccumulator(_) | Use::MemoryRead) => 0,
            (Family::Gfx908, _, Use::OverlappingAccumulator(_)) => 2,
            (Family::Gfx908, _, Use::Factor) => 4,
            (Family::Gfx908, _, Use::AluRead) => passes + 2,
            (Family::Gfx908, _, Use::AluWrite) => passes - 1,

            (_, Unit::Dgemm, Use::SameAccumulator(next)) if passes == 4 && next == self => 4,
            (_, Unit::Dgemm, Use::SameAccumulator(_)) => 0,
            (_, Unit::Dgemm, Use::OverlappingAccumulator(Mfma { unit: Unit::Xdl, .. })) => 0,
            (_, Unit::Dgemm, Use::OverlappingAccumulator(_)) if passes == 4 => 4,
            (_, Unit::Dgemm, Use::OverlappingAccumulator(_)) => passes + 1,
            (_, Unit::Dgemm, Use::MemoryRead) if passes == 4 => 9,
            (_, Unit::Dgemm, Use::MemoryRead) => 18,
            (_, Unit::Dgemm, _) if passes == 4 => 6,
            // gfx950's manual has 19 here, but LLVM leaves 11.
            (_, Unit::Dgemm, Use::AluWrite) => 11,
            (_, Unit::Dgemm, _) => passes + 3,

            (Family::Gfx90a, _, Use::SameAccumulator(_)) => 0,
            (Family::Gfx90a, _, Use::OverlappingAccumulator(next)) => passes + u8::from(next.unit == Unit::Dgemm),
            (Family::Gfx90a, ..) => passes + 3,

            (_, Unit::Xdl, Use::SameAccumulator(_)) if passes == 2 => 2,
            (_, _, Use::SameAccumulator(_)) => 0,
            (_, Unit::Sgemm, Use::OverlappingAccumulator(Mfma { unit: Unit::Xdl, .. })) => 0,
            (_, Unit::Sgemm, Use::OverlappingAccumulator(_)) => passes,
            (_, Unit::Sgemm, _) => passes + 2,
            (_, Unit::Xdl, Use::OverlappingAccumulator(Mfma { unit: Unit::Xdl, .. })) => passes + 1 + gfx950,
            (_, Unit::Xdl, Use::OverlappingAccumulator(_)) => passes + 1 + if passes == 2 { 0 } else { gfx950 },
            (_, Unit::Xdl, _) => passes + 3 + if passes == 2 { 0 } else { gfx950 },
        }
    }

    /// The most wait states that any use of its result needs.
    pub(crate) fn longest(self, family: Family) -> u8 {
        [Use::AluRead, Use::MemoryRead, Use::Factor]
            .map(|later| self.before(family, later))
            .into_iter()
            .fold(0, u8::max)
    }

    /// The wait states before the vector ALU may overwrite the accumulator that this product reads.
    pub(crate) fn before_overwriting_accumulator(self, family: Family) -> u8 {
        match (family, self.unit) {
            (Family::Gfx908, _) => self.passes.saturating_sub(3),
            (_, Unit::Xdl) => self.passes - 1,
            _ => 0,
        }
    }
}
