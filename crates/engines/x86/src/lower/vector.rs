//! Single vector instructions, by name.

use iced_x86::Code::{self, *};

use super::Lowering;
use crate::host::{Form, Home, MOST_LANES, Var, Width, Words};

impl Lowering<'_> {
    pub(super) fn constant(&mut self, words: Words) -> Var {
        let make = || self.program.var(Width::Vector, Home::Memory(self.translator.memory.constant(words)));
        *self.cached.constants.entry(words).or_insert_with(make)
    }

    pub(super) fn splat(&mut self, word: u32) -> Var {
        self.constant([word; MOST_LANES])
    }

    pub(super) fn splat_quad(&mut self, quad: u64) -> Var {
        self.constant(std::array::from_fn(|word| (quad >> (word % 2 * 32)) as u32))
    }

    /// A table for `vpshufb`.
    pub(super) fn byte_table(&mut self, entry: impl Fn(u8) -> u8) -> Var {
        let word = |word: usize| u32::from_le_bytes(std::array::from_fn(|byte| entry((word % 4 * 4 + byte) as u8)));
        self.constant(std::array::from_fn(word))
    }

    pub(super) fn is_zero(&self, vector: Var) -> bool {
        matches!(self.program.home(vector), Home::Memory(_))
            && self.cached.constants.get(&[0; MOST_LANES]) == Some(&vector)
    }

    pub(super) fn unary(&mut self, code: Code, a: Var) -> Var {
        self.program.compute(Width::Vector, code, Form::Plain, &[a], None)
    }

    pub(super) fn binary(&mut self, code: Code, a: Var, b: Var) -> Var {
        self.program.compute(Width::Vector, code, Form::Plain, &[a, b], None)
    }

    pub(super) fn commutative(&mut self, code: Code, a: Var, b: Var) -> Var {
        self.program.compute(Width::Vector, code, Form::Commutative, &[a, b], None)
    }

    pub(super) fn with_byte(&mut self, code: Code, sources: &[Var], byte: u8) -> Var {
        self.program.compute(Width::Vector, code, Form::Plain, sources, Some(byte.into()))
    }

    /// Brings the even 64-bit elements to the lower half and the odd ones to the upper, or with `undo` back again.
    pub(super) fn sort_quads(&mut self, a: Var, undo: bool) -> Var {
        if !self.set.is_wide() {
            return self.with_byte(VEX_Vpermq_ymm_ymmm256_imm8, &[a], 0b11_01_10_00);
        }
        let source = |quad: usize| if undo { quad % 2 * 4 + quad / 2 } else { quad % 4 * 2 + quad / 4 };
        let order = self.constant(std::array::from_fn(|word| (2 * source(word / 2) + word % 2) as u32));
        self.binary(VEX_Vpermd_ymm_ymm_ymmm256, order, a)
    }

    /// An operation on mask registers, if that is where `sources` are.
    fn on_masks(&mut self, code: Code, sources: &[Var]) -> Option<Var> {
        (sources[0].width == Width::Mask)
            .then(|| self.program.compute(Width::Mask, code, Form::Registers, sources, None))
    }

    /// A shift by a constant.
    pub(super) fn shift(&mut self, code: Code, a: Var, count: u8) -> Var {
        if count == 0 {
            a
        } else {
            self.program.compute(Width::Vector, code, Form::Registers, &[a], Some(count.into()))
        }
    }

    pub(super) fn shl(&mut self, a: Var, count: u8) -> Var {
        self.shift(VEX_Vpslld_ymm_ymm_imm8, a, count)
    }

    pub(super) fn shr(&mut self, a: Var, count: u8) -> Var {
        self.shift(VEX_Vpsrld_ymm_ymm_imm8, a, count)
    }

    pub(super) fn sar(&mut self, a: Var, count: u8) -> Var {
        self.shift(VEX_Vpsrad_ymm_ymm_imm8, a, count)
    }

    /// An operation that leaves either operand as it is when the other is zero, as high words often are.
    fn with_identity_zero(&mut self, code: Code, a: Var, b: Var) -> Var {
        match (self.is_zero(a), self.is_zero(b)) {
            (true, _) => b,
            (_, true) => a,
            _ => self.commutative(code, a, b),
        }
    }

    pub(super) fn add(&mut self, a: Var, b: Var) -> Var {
        self.with_identity_zero(VEX_Vpaddd_ymm_ymm_ymmm256, a, b)
    }

    pub(super) fn or(&mut self, a: Var, b: Var) -> Var {
        self.on_masks(VEX_Korw_kr_kr_kr, &[a, b])
            .unwrap_or_else(|| self.with_identity_zero(VEX_Vpor_ymm_ymm_ymmm256, a, b))
    }

    pub(super) fn xor(&mut self, a: Var, b: Var) -> Var {
        self.on_masks(VEX_Kxorw_kr_kr_kr, &[a, b])
            .unwrap_or_else(|| self.with_identity_zero(VEX_Vpxor_ymm_ymm_ymmm256, a, b))
    }

    pub(super) fn sub(&mut self, a: Var, b: Var) -> Var {
        if self.is_zero(b) { a } else { self.binary(VEX_Vpsubd_ymm_ymm_ymmm256, a, b) }
    }

    pub(super) fn mul(&mut self, a: Var, b: Var) -> Var {
        if self.is_zero(a) || self.is_zero(b) {
            self.splat(0)
        } else {
            self.commutative(VEX_Vpmulld_ymm_ymm_ymmm256, a, b)
        }
    }

    pub(super) fn and(&mut self, a: Var, b: Var) -> Var {
        if self.is_zero(a) || self.is_zero(b) {
            self.splat(0)
        } else {
            self.on_masks(VEX_Kandw_kr_kr_kr, &[a, b])
                .unwrap_or_else(|| self.commutative(VEX_Vpand_ymm_ymm_ymmm256, a, b))
        }
    }

    pub(super) fn and_with(&mut self, a: Var, word: u32) -> Var {
        let b = self.splat(word);
        self.and(a, b)
    }

    /// `a & !b`.
    pub(super) fn and_not(&mut self, a: Var, b: Var) -> Var {
        self.on_masks(VEX_Kandnw_kr_kr_kr, &[b, a]).unwrap_or_else(|| self.binary(VEX_Vpandn_ymm_ymm_ymmm256, b, a))
    }

    pub(super) fn not(&mut self, a: Var) -> Var {
        self.on_masks(VEX_Knotw_kr_kr, &[a]).unwrap_or_else(|| {
            let ones = self.splat(!0);
            self.xor(a, ones)
        })
    }

    /// Vectors of doubles from vectors of their low and high words.
    pub(super) fn interleave(&mut self, low: Var, high: Var) -> [Var; 2] {
        [VEX_Vpunpckldq_ymm_ymm_ymmm256, VEX_Vpunpckhdq_ymm_ymm_ymmm256].map(|code| self.binary(code, low, high))
    }

    /// The inverse of [`Self::interleave`].
    pub(super) fn split(&mut self, doubles: [Var; 2]) -> [Var; 2] {
        [0x88, 0xdd].map(|choice| self.with_byte(VEX_Vshufps_ymm_ymm_ymmm256_imm8, &doubles, choice))
    }
}
