//! Tests and selections by mask, within a sequence. A mask is a vector in AVX2, and a mask register in AVX-512.

use iced_x86::Code::*;
use iced_x86::Register::{self, K0};

use super::{Arg, Assembler, emit};

impl Assembler<'_> {
    /// Sets the zero flag if the mask has no lane.
    pub fn test_empty(&mut self, mask: Register) {
        emit!(self, if self.set().is_wide() { VEX_Kortestw_kr_kr } else { VEX_Vtestps_ymm_ymmm256 }, mask, mask);
    }

    /// Sets the carry flag if `mask` has every lane of `wanted`, or with `None` every lane.
    pub fn test_covers(&mut self, mask: Register, wanted: Option<Register>) {
        match (self.set().is_wide(), wanted) {
            (true, Some(wanted)) => emit!(self, VEX_Ktestw_kr_kr, mask, wanted),
            (true, None) => emit!(self, VEX_Kortestw_kr_kr, mask, mask),
            (false, Some(wanted)) => emit!(self, VEX_Vtestps_ymm_ymmm256, mask, wanted),
            (false, None) => emit!(self, VEX_Vtestps_ymm_ymmm256, mask, self.splat(!0)),
        }
    }

    /// Sets the zero flag if all of a vector is 0.
    pub fn test_zero(&mut self, vector: Register) {
        if self.set().is_wide() {
            emit!(self, EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, K0, vector, vector);
            self.test_empty(K0);
        } else {
            emit!(self, VEX_Vptest_ymm_ymmm256, vector, vector);
        }
    }

    /// Gives a 32-bit register a bit for each lane of a mask.
    pub fn mask_bits(&mut self, bits: Register, mask: Register) {
        emit!(self, if self.set().is_wide() { VEX_Kmovw_r32_kr } else { VEX_Vmovmskps_r32_ymm }, bits, mask);
    }

    /// Zeroes some vectors.
    pub fn clear(&mut self, vectors: &[Register]) {
        for &vector in vectors {
            emit!(self, VEX_Vpxor_ymm_ymm_ymmm256, vector, vector, vector);
        }
    }

    /// Copies the mask's lanes of a vector, and zeroes the others.
    pub fn keep_lanes(&mut self, result: Register, source: impl std::convert::Into<Arg>, mask: Register) {
        if self.set().is_wide() {
            emit!(self, VEX_Vmovups_ymm_ymmm256, result, source.into(), Arg::Zeroing(mask));
        } else {
            emit!(self, VEX_Vpand_ymm_ymm_ymmm256, result, mask, source.into());
        }
    }
}
