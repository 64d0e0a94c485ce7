//! Masks: their logic, the comparisons that make them, and their passage to and from scalars.

use iced_x86::Code::*;
use iced_x86::Register::{EAX, RAX};
use wavetank_ir::{Sign, Value};

use super::Lowering;
use crate::host::{Arg, Form, Home, Operands, Var, Views, Width, emit};
use crate::runtime::layout::{BALLOT, BALLOT_BYTE, FIRST_LANE};

/// The predicate of `vpcmpd`.
pub const LESS: u8 = 1;

/// A mask register, or in AVX2 a word a lane: all ones or all zeros. AVX2 has few comparisons, so many come out
/// inverted; most users can take them that way at no cost.
#[derive(Clone, Copy)]
pub struct Mask {
    pub words: Var,
    pub inverted: bool,
}

impl Mask {
    pub fn upright(words: Var) -> Mask {
        Mask { words, inverted: false }
    }
}

impl std::ops::Not for Mask {
    type Output = Mask;

    fn not(self) -> Mask {
        Mask { inverted: !self.inverted, ..self }
    }
}

impl Lowering<'_> {
    /// The mask that is kept at `home`.
    pub(super) fn mask_at(&mut self, home: Home) -> Mask {
        Mask::upright(self.program.var(if self.set.is_wide() { Width::Mask } else { Width::Vector }, home))
    }

    /// The lanes whose words have their top bits set. In AVX2, only a blend takes words that aren't all ones or all zeros.
    pub(super) fn mask_of_words(&mut self, words: Var) -> Mask {
        if !self.set.is_wide() {
            return Mask::upright(words);
        }
        Mask::upright(self.program.compute(Width::Mask, EVEX_Vpmovd2m_kr_zmm, Form::Registers, &[words], None))
    }

    /// Words that are all ones in the mask's lanes.
    pub(super) fn mask_words(&mut self, mask: Mask) -> Var {
        match self.upright(mask) {
            bits @ Var { width: Width::Mask, .. } => {
                self.program.compute(Width::Vector, EVEX_Vpmovm2d_zmm_kr, Form::Registers, &[bits], None)
            }
            words => words,
        }
    }

    /// The register of a mask that is not inverted.
    pub(super) fn upright(&mut self, mask: Mask) -> Var {
        if mask.inverted { self.not(mask.words) } else { mask.words }
    }

    pub(super) fn both(&mut self, a: Mask, b: Mask) -> Mask {
        match (a.inverted, b.inverted) {
            (false, false) => Mask::upright(self.and(a.words, b.words)),
            (false, true) => Mask::upright(self.and_not(a.words, b.words)),
            (true, false) => Mask::upright(self.and_not(b.words, a.words)),
            (true, true) => !Mask::upright(self.or(a.words, b.words)),
        }
    }

    pub(super) fn either(&mut self, a: Mask, b: Mask) -> Mask {
        !self.both(!a, !b)
    }

    pub(super) fn just_one(&mut self, a: Mask, b: Mask) -> Mask {
        Mask { words: self.xor(a.words, b.words), inverted: a.inverted != b.inverted }
    }

    pub(super) fn equal(&mut self, a: Var, b: Var) -> Mask {
        Mask::upright(if self.set.is_wide() {
            self.program.compute(Width::Mask, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32, Form::Commutative, &[a, b], None)
        } else {
            self.commutative(VEX_Vpcmpeqd_ymm_ymm_ymmm256, a, b)
        })
    }

    pub(super) fn less(&mut self, sign: Sign, a: Var, b: Var) -> Mask {
        if self.set.is_wide() {
            let code = match sign {
                Sign::Signed => EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
                Sign::Unsigned => EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
            };
            return Mask::upright(self.program.compute(Width::Mask, code, Form::Plain, &[a, b], Some(LESS.into())));
        }
        if sign == Sign::Signed {
            return Mask::upright(self.binary(VEX_Vpcmpgtd_ymm_ymm_ymmm256, b, a));
        }
        let greater = self.commutative(VEX_Vpmaxud_ymm_ymm_ymmm256, a, b);
        !self.equal(greater, a)
    }

    /// `a` in the mask's lanes, and `b` in the others.
    pub(super) fn blend(&mut self, mask: Mask, a: Var, b: Var) -> Var {
        let (a, b) = if mask.inverted { (b, a) } else { (a, b) };
        match (self.is_zero(a), self.is_zero(b)) {
            _ if a == b => a,
            (_, true) if self.set.is_wide() => {
                self.program.compute(Width::Vector, VEX_Vmovups_ymm_ymmm256, Form::Zeroing, &[a, mask.words], None)
            }
            _ if self.set.is_wide() => {
                let code = EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32;
                self.program.compute(Width::Vector, code, Form::Merging, &[b, a, mask.words], None)
            }
            (_, true) => self.and(mask.words, a),
            (true, _) => self.and_not(b, mask.words),
            _ => {
                let code = VEX_Vblendvps_ymm_ymm_ymmm256_ymm;
                self.program.compute(Width::Vector, code, Form::Plain, &[b, a, mask.words], None)
            }
        }
    }

    /// `a + 1` in the mask's lanes, and `a` in the others.
    pub(super) fn increment(&mut self, mask: Mask, a: Var) -> Var {
        if !mask.inverted && !self.set.is_wide() {
            return self.sub(a, mask.words);
        }
        let one = self.splat(1);
        let incremented = self.add(a, one);
        if self.set.is_wide() { self.blend(mask, incremented, a) } else { self.add(incremented, mask.words) }
    }

    pub(super) fn mask_of_bits(&mut self, value: Value) {
        let bits = self.node(value).args[0];
        if let Some(bits) = self.block.constant(bits).filter(|_| self.fusion.is_some()) {
            let word = |lane: usize| if self.set.is_wide() { bits } else { (bits >> lane & 1).wrapping_neg() } as u32;
            let words = self.constant(std::array::from_fn(word));
            return self.forms(value).mask = Some(self.mask_at(self.program.home(words)));
        }
        // Code memory cannot be indexed, so a constant's bytes are shifted out of a register.
        if self.block.constant(bits).is_some() {
            return self.mask_of_constant(value, bits);
        }
        let from = self.home(bits)[0].indexed(BALLOT_BYTE, 1);
        if self.set.is_wide() {
            return self.forms(value).mask = Some(self.mask_at(Home::Memory(from)));
        }
        let bytes = self.program.var(Width::Vector, Home::None);
        self.program.sequence(Operands::of(&[], &[bytes]).pure(), move |assembler, at| {
            emit!(assembler, VEX_Vpbroadcastb_ymm_xmmm8, at.register(bytes), from);
        });
        self.define_mask_from_bytes(value, bytes);
    }

    fn mask_of_constant(&mut self, value: Value, bits: Value) {
        let bits = self.general(bits).seen_as(Width::Quad);
        let mask = self.mask_at(Home::None);
        self.program.sequence(Operands::of(&[bits], &[mask.words]).pure(), move |assembler, at| {
            let result = at.register(mask.words);
            emit!(assembler, VEX_Shrx_r64_rm64_r64, RAX, at.register(bits), FIRST_LANE);
            if assembler.set().is_wide() {
                return emit!(assembler, VEX_Kmovw_kr_r32, result, EAX);
            }
            emit!(assembler, VEX_Vmovd_xmm_rm32, result.half(), EAX);
            emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, result, result.half());
        });
        if self.set.is_wide() {
            self.forms(value).mask = Some(mask)
        } else {
            self.define_mask_from_bytes(value, mask.words)
        }
    }

    /// `bytes` has the slice's bits at the bottom of each lane.
    fn define_mask_from_bytes(&mut self, value: Value, bytes: Var) {
        let own_bits = self.constant(std::array::from_fn(|lane| 1 << lane));
        let own = self.and(bytes, own_bits);
        self.forms(value).mask = Some(self.equal(own, own_bits));
    }

    /// Where a loop gathers a ballot. Most loops have just one, and a branch often waits for it.
    pub(super) fn ballot_so_far(&self, ballot: Value) -> Arg {
        if self.first_ballot == Some(ballot) { BALLOT.into() } else { self.home(ballot)[0].into() }
    }

    /// Adds the slice's bits to the ballot, which starts as 0. Whole-word updates spare its reader a stall.
    pub(super) fn ballot(&mut self, value: Value) {
        let (Mask { words, inverted }, gathered) = (self.mask(self.node(value).args[0]), self.ballot_so_far(value));
        self.program.sequence(Operands::of(&[words], &[]), move |assembler, at| {
            assembler.mask_bits(EAX, at.register(words));
            if inverted {
                emit!(assembler, Xor_rm32_imm32, EAX, (1u32 << assembler.set().lanes()) - 1);
            }
            emit!(assembler, VEX_Shlx_r64_rm64_r64, RAX, RAX, FIRST_LANE);
            emit!(assembler, Or_rm64_r64, gathered, RAX);
        });
    }
}
