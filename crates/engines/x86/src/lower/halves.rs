//! Conversions of f16. x86 wants halves side by side, where a lane keeps one or two in its own word.

use iced_x86::Code::*;
use wavetank_ir::{Op, Sign, Value};

use super::Lowering;
use crate::host::{Var, Width};

impl Lowering<'_> {
    pub(super) fn half_to_single(&mut self, half: Value) -> Var {
        let part_of =
            |op: Op, constant: u64| self.local(op, half).filter(|it| self.block.constant(it.args[1]) == Some(constant));
        let packed = match (part_of(Op::And, 0xffff), part_of(Op::Shr(Sign::Unsigned), 16)) {
            (_, Some(high)) if !self.set.is_wide() => {
                let words = self.words(high.args[0]);
                let sorted = self.sorted_halves(words);
                self.half(VEX_Vextracti128_xmmm128_ymm_imm8, sorted, Some(1))
            }
            (low, _) => {
                let words = self.words(low.map_or(half, |low| low.args[0]));
                self.low_halves(words)
            }
        };
        self.unary(VEX_Vcvtph2ps_ymm_xmmm128, packed)
    }

    pub(super) fn single_to_half(&mut self, single: Var, rounding_control: u8) -> Var {
        let packed = self.half(VEX_Vcvtps2ph_xmmm128_ymm_imm8, single, Some(rounding_control));
        let words = self.unary(VEX_Vpmovzxwd_ymm_xmmm128, packed);
        self.cached.low_halves.insert(words, packed);
        words
    }

    fn low_halves(&mut self, words: Var) -> Var {
        match self.cached.low_halves.get(&words) {
            Some(&packed) => packed,
            None if self.set.is_wide() => self.half(EVEX_Vpmovdw_ymmm256_k1z_zmm, words, None),
            None => self.sorted_halves(words).seen_as(Width::Half),
        }
    }

    /// In AVX2: the low halves, and then the high ones.
    fn sorted_halves(&mut self, words: Var) -> Var {
        if let Some(&sorted) = self.cached.sorted_halves.get(&words) {
            return sorted;
        }
        let order = self.byte_table(|byte| byte % 8 / 2 * 4 + byte / 8 * 2 + byte % 2);
        let by_part = self.binary(VEX_Vpshufb_ymm_ymm_ymmm256, words, order);
        let sorted = self.sort_quads(by_part, false);
        *self.cached.sorted_halves.entry(words).or_insert(sorted)
    }
}
