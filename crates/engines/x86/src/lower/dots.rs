//! Integer dot products.

use iced_x86::Code::*;
use wavetank_ir::Sign;

use super::Lowering;
use crate::host::{Form, Var, Width};

const TOP_BITS: u32 = 0x8080_8080;

impl Lowering<'_> {
    pub(super) fn dot_bytes(&mut self, a: (Var, Sign), b: (Var, Sign)) -> Var {
        if self.set.has_vnni() {
            return self.dot_bytes_at_once(a, b);
        }
        let (a, b) = (self.bytes_as_halves(a), self.bytes_as_halves(b));
        let [even, odd] = [0, 1].map(|part| self.dot_halves(a[part], b[part]));
        self.add(even, odd)
    }

    pub(super) fn dot_halves(&mut self, a: Var, b: Var) -> Var {
        self.commutative(VEX_Vpmaddwd_ymm_ymm_ymmm256, a, b)
    }

    /// The even bytes and the odd ones, each extended to 16 bits.
    fn bytes_as_halves(&mut self, (words, sign): (Var, Sign)) -> [Var; 2] {
        if let Some(&known) = self.cached.bytes.get(&(words, sign)) {
            return known;
        }
        let halves = match sign {
            Sign::Unsigned => [self.and_with(words, 0x00ff_00ff), self.shift(VEX_Vpsrlw_ymm_ymm_imm8, words, 8)],
            Sign::Signed => [self.shift(VEX_Vpsllw_ymm_ymm_imm8, words, 8), words]
                .map(|at_top| self.shift(VEX_Vpsraw_ymm_ymm_imm8, at_top, 8)),
        };
        *self.cached.bytes.entry((words, sign)).or_insert(halves)
    }

    /// `vpdpbusd` takes one unsigned and one signed word. Flipping a byte's top bit moves it by 128 from one to the other.
    fn dot_bytes_at_once(&mut self, (a, first): (Var, Sign), (b, second): (Var, Sign)) -> Var {
        let (zero, top_bits) = (self.splat(0), self.splat(TOP_BITS));
        let dot = |this: &mut Self, unsigned, signed| {
            let code = EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32;
            this.program.compute(Width::Vector, code, Form::InPlace, &[zero, unsigned, signed], None)
        };
        let flipped = self.xor(a, top_bits);
        let [products, excess] = match (first, second) {
            (Sign::Unsigned, Sign::Signed) => return dot(self, a, b),
            (Sign::Signed, Sign::Unsigned) => return dot(self, b, a),
            (Sign::Signed, Sign::Signed) => [flipped, top_bits].map(|unsigned| dot(self, unsigned, b)),
            (Sign::Unsigned, Sign::Unsigned) => [flipped, top_bits].map(|signed| dot(self, b, signed)),
        };
        self.sub(products, excess)
    }
}
