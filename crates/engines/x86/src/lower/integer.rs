//! Lane-shaped integer operations. A `B64` is done on its two vectors of words.

use iced_x86::Code::*;
use wavetank_ir::{Op, Sign, Type, Value};

use super::Lowering;
use super::masks::Mask;
use crate::host::Var;

impl Lowering<'_> {
    pub(super) fn integer(&mut self, value: Value) {
        let node = self.node(value);
        match (node.op, node.ty) {
            (_, Type::Bool) => self.forms(value).mask = Some(self.logic(node.op, &node.args)),
            (Op::Select, Type::B64) if node.args[1..].iter().any(|&arg| self.is_only_doubles(arg)) => {
                let mask = self.mask(node.args[0]);
                let words = self.mask_words(Mask::upright(mask.words));
                let masks =
                    self.interleave(words, words).map(|words| Mask { words: self.mask_of_words(words).words, ..mask });
                let (a, b) = (self.doubles(node.args[1]), self.doubles(node.args[2]));
                self.forms(value).doubles = Some([0, 1].map(|part| self.blend(masks[part], a[part], b[part])));
            }
            (_, Type::B64) => self.forms(value).words = Some(self.on_pairs(node.op, &node.args)),
            _ => {
                let words = self.on_words(node.op, &node.args);
                self.define_words(value, words);
            }
        }
    }

    pub(super) fn is_only_doubles(&mut self, value: Value) -> bool {
        let forms = self.forms(value);
        forms.doubles.is_some() && forms.words.is_none()
    }

    fn logic(&mut self, op: Op, args: &[Value]) -> Mask {
        let last = args[args.len() - 1];
        if self.node(last).ty == Type::Bool {
            let (a, b) = (self.mask(args[0]), self.mask(last));
            return match op {
                Op::Not => !a,
                Op::And => self.both(a, b),
                Op::Or => self.either(a, b),
                _ => self.just_one(a, b),
            };
        }
        let (a, b) = (self.halves(args[0]), self.halves(last));
        match (op, self.node(last).ty) {
            (Op::Less(sign), Type::B32) => self.less(sign, a[0], b[0]),
            (Op::Less(sign), _) => self.pair_less(sign, a, b),
            (_, Type::B32) => self.equal(a[0], b[0]),
            _ => {
                let (low, high) = (self.equal(a[0], b[0]), self.equal(a[1], b[1]));
                self.both(low, high)
            }
        }
    }

    fn on_words(&mut self, op: Op, args: &[Value]) -> Var {
        if op == Op::Select {
            let (mask, a, b) = (self.mask(args[0]), self.words(args[1]), self.words(args[2]));
            return self.blend(mask, a, b);
        }
        if let Some(sum) = self.add_of_carry(op, args) {
            return sum;
        }
        let [a, high] = self.halves(args[0]);
        match op {
            Op::Low => a,
            Op::High => high,
            Op::Not => self.not(a),
            Op::PopCount => self.pop_count(a),
            Op::LeadingZeros => self.leading_zeros(a),
            Op::TrailingZeros => {
                let ones = self.splat(!0);
                let below = self.add(a, ones);
                let trailing = self.and_not(below, a);
                self.pop_count(trailing)
            }
            Op::BitReverse => self.bit_reverse(a),
            Op::Shl | Op::Shr(_) => self.shift_words(op, a, args[1]),
            _ => {
                let b = self.words(args[1]);
                self.binary_on_words(op, a, b)
            }
        }
    }

    /// `x + select(carry, 1, 0)`, as every 64-bit address has.
    fn add_of_carry(&mut self, op: Op, args: &[Value]) -> Option<Var> {
        let (&[a, b], Op::Add) = (args, op) else { return None };
        let (other, condition, set) = [(a, b), (b, a)].into_iter().find_map(|(other, bit)| {
            let select = self.local(Op::Select, bit)?;
            let choices = (self.block.constant(select.args[1])?, self.block.constant(select.args[2])?);
            matches!(choices, (1, 0) | (0, 1)).then_some((other, select.args[0], choices.0 == 1))
        })?;
        let (mask, other) = (self.mask(condition), self.words(other));
        Some(self.increment(if set { mask } else { !mask }, other))
    }

    fn binary_on_words(&mut self, op: Op, a: Var, b: Var) -> Var {
        match op {
            Op::DotBytes(first, second) => self.dot_bytes((a, first), (b, second)),
            Op::DotHalves => self.dot_halves(a, b),
            Op::Add => self.add(a, b),
            Op::Sub => self.sub(a, b),
            Op::Mul => self.mul(a, b),
            Op::MulHigh(sign) => self.mul_high(sign, a, b),
            Op::And => self.and(a, b),
            Op::Or => self.or(a, b),
            Op::Xor => self.xor(a, b),
            Op::Min(Sign::Signed) => self.commutative(VEX_Vpminsd_ymm_ymm_ymmm256, a, b),
            Op::Min(Sign::Unsigned) => self.commutative(VEX_Vpminud_ymm_ymm_ymmm256, a, b),
            Op::Max(Sign::Signed) => self.commutative(VEX_Vpmaxsd_ymm_ymm_ymmm256, a, b),
            Op::Max(Sign::Unsigned) => self.commutative(VEX_Vpmaxud_ymm_ymm_ymmm256, a, b),
            _ => unreachable!("{op:?} is no binary integer operation"),
        }
    }

    fn mul_high(&mut self, sign: Sign, a: Var, b: Var) -> Var {
        let multiply = if sign == Sign::Signed { VEX_Vpmuldq_ymm_ymm_ymmm256 } else { VEX_Vpmuludq_ymm_ymm_ymmm256 };
        let odd_down = |this: &mut Self, words| this.with_byte(VEX_Vpshufd_ymm_ymmm256_imm8, &[words], 0xf5);
        let (odd_a, odd_b) = (odd_down(self, a), odd_down(self, b));
        let (even, odd) = (self.commutative(multiply, a, b), self.commutative(multiply, odd_a, odd_b));
        let [_, high_words] = self.split([even, odd]);
        self.with_byte(VEX_Vpshufd_ymm_ymmm256_imm8, &[high_words], 0b11_01_10_00)
    }

    fn shift_words(&mut self, op: Op, a: Var, count: Value) -> Var {
        let (fixed, variable) = match op {
            Op::Shl => (VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllvd_ymm_ymm_ymmm256),
            Op::Shr(Sign::Unsigned) => (VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlvd_ymm_ymm_ymmm256),
            _ => (VEX_Vpsrad_ymm_ymm_imm8, VEX_Vpsravd_ymm_ymm_ymmm256),
        };
        if let Some(count) = self.block.constant(count) {
            return self.shift(fixed, a, count as u8 & 31);
        }
        let count = self.words(count);
        let count = self.and_with(count, 31);
        self.binary(variable, a, count)
    }

    /// Looks up the low and the high nibble of each byte, in a table each.
    fn nibbles(&mut self, a: Var, low_table: Var, high_table: Var) -> [Var; 2] {
        let high = self.shr(a, 4);
        [(low_table, a), (high_table, high)].map(|(table, nibbles)| {
            let nibbles = self.and_with(nibbles, 0x0f0f_0f0f);
            self.binary(VEX_Vpshufb_ymm_ymm_ymmm256, table, nibbles)
        })
    }

    fn pop_count(&mut self, a: Var) -> Var {
        let table = self.byte_table(|nibble| nibble.count_ones() as u8);
        let [low, high] = self.nibbles(a, table, table);
        let (bytes, byte_ones) = (self.add(low, high), self.splat(0x0101_0101));
        let sums = self.mul(bytes, byte_ones);
        self.shr(sums, 24)
    }

    fn bit_reverse(&mut self, a: Var) -> Var {
        let order = self.byte_table(|byte| byte ^ 3);
        let swapped = self.binary(VEX_Vpshufb_ymm_ymm_ymmm256, a, order);
        let tables = (self.byte_table(u8::reverse_bits), self.byte_table(|nibble| nibble.reverse_bits() >> 4));
        let [low, high] = self.nibbles(swapped, tables.0, tables.1);
        self.or(low, high)
    }

    /// Reads the count off the exponent of the word as an f32.
    fn leading_zeros(&mut self, a: Var) -> Var {
        // With a zero 8 bits below the top one, no rounding can reach the next power of two.
        let shifted = self.shr(a, 8);
        let thinned = self.and_not(a, shifted);
        let float = self.unary(VEX_Vcvtdq2ps_ymm_ymmm256, thinned);
        // A set top bit makes it negative, and the subtraction then saturates at 0.
        let (exponent, bias, most) = (self.shr(float, 23), self.splat(127 + 31), self.splat(32));
        let count = self.binary(VEX_Vpsubusw_ymm_ymm_ymmm256, bias, exponent);
        self.binary_on_words(Op::Min(Sign::Unsigned), count, most)
    }

    fn on_pairs(&mut self, op: Op, args: &[Value]) -> [Var; 2] {
        if op == Op::Select {
            let (mask, a, b) = (self.mask(args[0]), self.halves(args[1]), self.halves(args[2]));
            return [0, 1].map(|half| self.blend(mask, a[half], b[half]));
        }
        let a = self.halves(args[0]);
        match op {
            Op::Not => return a.map(|half| self.not(half)),
            Op::Shl | Op::Shr(_) => return self.shift_pair(op, a, args[1]),
            _ => {}
        }
        let b = self.halves(args[1]);
        match op {
            Op::Pack => [a[0], b[0]],
            Op::Add => self.add_pairs(a, b),
            Op::Sub => {
                let borrow = self.less(Sign::Unsigned, a[0], b[0]);
                let taken = self.increment(borrow, b[1]);
                [self.sub(a[0], b[0]), self.sub(a[1], taken)]
            }
            Op::Mul => {
                let (carry, left, right) =
                    (self.mul_high(Sign::Unsigned, a[0], b[0]), self.mul(a[0], b[1]), self.mul(a[1], b[0]));
                let cross = self.add(left, right);
                [self.mul(a[0], b[0]), self.add(carry, cross)]
            }
            Op::Min(sign) | Op::Max(sign) => {
                let less = self.pair_less(sign, a, b);
                let takes_a = if matches!(op, Op::Min(_)) { less } else { !less };
                [0, 1].map(|half| self.blend(takes_a, a[half], b[half]))
            }
            _ => [0, 1].map(|half| self.binary_on_words(op, a[half], b[half])),
        }
    }

    pub(super) fn add_pairs(&mut self, a: [Var; 2], b: [Var; 2]) -> [Var; 2] {
        let (low, high) = (self.add(a[0], b[0]), self.add(a[1], b[1]));
        if self.is_zero(a[0]) || self.is_zero(b[0]) {
            return [low, high];
        }
        let carry = self.less(Sign::Unsigned, low, a[0]);
        [low, self.increment(carry, high)]
    }

    fn pair_less(&mut self, sign: Sign, a: [Var; 2], b: [Var; 2]) -> Mask {
        let (low, tie, high) =
            (self.less(Sign::Unsigned, a[0], b[0]), self.equal(a[1], b[1]), self.less(sign, a[1], b[1]));
        let by_low = self.both(tie, low);
        self.either(high, by_low)
    }

    fn shift_pair(&mut self, op: Op, [low, high]: [Var; 2], count: Value) -> [Var; 2] {
        let Some(count) = self.block.constant(count).map(|count| count as u8 & 63) else {
            return self.shift_pair_by_lane(op, [low, high], count);
        };
        let signed = op == Op::Shr(Sign::Signed);
        let down = |this: &mut Self, count| {
            if signed {
                this.sar(high, count)
            } else if this.is_zero(high) {
                high
            } else {
                this.shr(high, count)
            }
        };
        match (op, count) {
            (_, 0) => [low, high],
            (Op::Shl, ..32) => {
                let (moved, kept) =
                    (self.shr(low, 32 - count), if self.is_zero(high) { high } else { self.shl(high, count) });
                [self.shl(low, count), self.or(kept, moved)]
            }
            (Op::Shl, _) => [self.splat(0), self.shl(low, count - 32)],
            (_, ..32) => {
                let (moved, kept) = (self.shl(high, 32 - count), self.shr(low, count));
                [self.or(kept, moved), down(self, count)]
            }
            _ => [down(self, count - 32), if signed { down(self, 31) } else { self.splat(0) }],
        }
    }

    fn shift_pair_by_lane(&mut self, op: Op, [low, high]: [Var; 2], count: Value) -> [Var; 2] {
        // AVX2 has no signed 64-bit shift, so negative numbers are inverted before and after an unsigned one.
        let sign = if op == Op::Shr(Sign::Signed) { self.sar(high, 31) } else { self.splat(0) };
        let (low, high, count, zero) = (self.xor(low, sign), self.xor(high, sign), self.words(count), self.splat(0));
        let count = self.and_with(count, 63);
        let (values, counts) = (self.interleave(low, high), self.interleave(count, zero));
        let code = if op == Op::Shl { VEX_Vpsllvq_ymm_ymm_ymmm256 } else { VEX_Vpsrlvq_ymm_ymm_ymmm256 };
        let shifted = [0, 1].map(|part| self.binary(code, values[part], counts[part]));
        self.split(shifted).map(|half| self.xor(half, sign))
    }
}
