//! The wait states after an MFMA, from the CDNA manuals' "Dependency Resolution" tables.

use wavetank_isa::Family;

use super::step::Step;

/// The part of the matrix core that runs an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    /// Narrow inputs; before gfx942, f32 too.
    Xdl,
    Sgemm,
    Dgemm,
}

/// An MFMA or SMFMAC, as far as timing goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Product {
    pub(super) unit: Unit,
    /// How many issue slots of four cycles it holds the matrix core for.
    pub(super) passes: u8,
}

/// What a later instruction does with the registers of a product's result.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// Another product accumulates into exactly those registers.
    SameAccumulator(Product),
    /// Another product's accumulator overlaps them.
    OverlappingAccumulator(Product),
    /// Another product takes them as A, B or an index.
    Factor,
    AluRead,
    AluWrite,
    MemoryRead,
}

impl Product {
    pub(super) fn of(step: &Step) -> Option<Product> {
        let name = step.name;
        if !(name.starts_with("v_mfma_") || name.starts_with("v_smfmac_")) || name == "v_mfma_ld_scale_b32" {
            return None;
        }
        let is_gfx94x = step.instruction.target.is_gfx94x();
        let unit = match name.rsplit('_').next() {
            Some("f64") => Unit::Dgemm,
            Some("f32") if is_gfx94x => Unit::Sgemm,
            _ => Unit::Xdl,
        };
        let has_blocks = name.contains("_2b_") || name.contains("_4b_");
        let has_fp8_of_many =
            name.ends_with("f8f6f4") && step.instruction.modifiers.matrix.format.iter().any(|&it| it < 2);
        let is_fast = is_gfx94x && unit == Unit::Xdl && !has_blocks && !has_fp8_of_many;
        let passes = match (unit, name.contains("_4x4x"), name.contains("_16x16x")) {
            (Unit::Dgemm, true, _) => 4,
            (Unit::Dgemm, ..) if step.family() == Family::Gfx950 => 16,
            (_, true, _) => 2,
            (_, _, true) => 8 >> u8::from(is_fast),
            _ => 16 >> u8::from(is_fast),
        };
        Some(Product { unit, passes })
    }

    /// The wait states between this product and a use of its result.
    pub(super) fn before(self, family: Family, later: Use) -> u8 {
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
            (_, Unit::Dgemm, Use::OverlappingAccumulator(Product { unit: Unit::Xdl, .. })) => 0,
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
            (_, Unit::Sgemm, Use::OverlappingAccumulator(Product { unit: Unit::Xdl, .. })) => 0,
            (_, Unit::Sgemm, Use::OverlappingAccumulator(_)) => passes,
            (_, Unit::Sgemm, _) => passes + 2,
            (_, Unit::Xdl, Use::OverlappingAccumulator(Product { unit: Unit::Xdl, .. })) => passes + 1 + gfx950,
            (_, Unit::Xdl, Use::OverlappingAccumulator(_)) => passes + 1 + if passes == 2 { 0 } else { gfx950 },
            (_, Unit::Xdl, _) => passes + 3 + if passes == 2 { 0 } else { gfx950 },
        }
    }

    /// The most wait states that any use of its result needs.
    pub(super) fn longest(self, family: Family) -> u8 {
        [Use::AluRead, Use::MemoryRead, Use::Factor]
            .map(|later| self.before(family, later))
            .into_iter()
            .fold(0, u8::max)
    }

    /// The wait states before the vector ALU may overwrite the accumulator that this product reads.
    pub(super) fn before_overwriting_accumulator(self, family: Family) -> u8 {
        match (family, self.unit) {
            (Family::Gfx908, _) => self.passes.saturating_sub(3),
            (_, Unit::Xdl) => self.passes - 1,
            _ => 0,
        }
    }
}
