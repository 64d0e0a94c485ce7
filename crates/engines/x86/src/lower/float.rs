//! Floating-point operations. The mode is MXCSR's.

use iced_x86::Code::{self, *};
use wavetank_ir::{FloatMode, FloatOp, Op, Rounding, Sign, Type, Value};

use super::Lowering;
use super::masks::Mask;
use crate::host::{Arg, Form, Home, Step, Var, Width};
use crate::runtime::layout::DEFAULT_MXCSR;

/// An instruction for f32, and its twin for f64.
type Twins = [Code; 2];

const ADD: Twins = [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256];
const SUB: Twins = [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256];
const MUL: Twins = [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256];
const DIV: Twins = [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256];
const SQRT: Twins = [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256];
const MIN: Twins = [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256];
const MAX: Twins = [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256];
const ROUND: Twins = [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8];
const COMPARE_TO_MASK: Twins = [EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae];
const EXPAND_MASK: Twins = [EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr];
const COMPARE: Twins = [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8];
/// By precision, then by which of the addend (1) and the product (2) are negated; each in its 213 and 231 forms.
const MULTIPLY_ADD: [[[Code; 2]; 4]; 2] = [
    [
        [VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
        [VEX_Vfmsub213ps_ymm_ymm_ymmm256, VEX_Vfmsub231ps_ymm_ymm_ymmm256],
        [VEX_Vfnmadd213ps_ymm_ymm_ymmm256, VEX_Vfnmadd231ps_ymm_ymm_ymmm256],
        [VEX_Vfnmsub213ps_ymm_ymm_ymmm256, VEX_Vfnmsub231ps_ymm_ymm_ymmm256],
    ],
    [
        [VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
        [VEX_Vfmsub213pd_ymm_ymm_ymmm256, VEX_Vfmsub231pd_ymm_ymm_ymmm256],
        [VEX_Vfnmadd213pd_ymm_ymm_ymmm256, VEX_Vfnmadd231pd_ymm_ymm_ymmm256],
        [VEX_Vfnmsub213pd_ymm_ymm_ymmm256, VEX_Vfnmsub231pd_ymm_ymm_ymmm256],
    ],
];
/// `vcmpps`'s predicate for each set of relations.
const PREDICATES: [u8; 16] =
    [0x0b, 0x11, 0x00, 0x12, 0x1e, 0x0c, 0x1d, 0x07, 0x03, 0x19, 0x08, 0x1a, 0x16, 0x04, 0x15, 0x0f];
const AT_LEAST: u8 = 6;
const ORDERED: u8 = 7;
const UNORDERED: u8 = 8;

/// MXCSR's denormals-are-zeros bit.
const FLUSH_INPUTS: u32 = 1 << 6;

/// x86's encoding of a rounding direction.
fn rounding_control(rounding: Rounding) -> u8 {
    match rounding {
        Rounding::NearestEven => 0,
        Rounding::Down => 1,
        Rounding::Up => 2,
        Rounding::Zero => 3,
    }
}

pub fn mxcsr(mode: FloatMode) -> u32 {
    let rounding = u32::from(rounding_control(mode.rounding));
    DEFAULT_MXCSR | (u32::from(mode.flush_inputs) * FLUSH_INPUTS) | rounding << 13 | u32::from(mode.flush_results) << 15
}

/// The bits of MXCSR that an operation's result depends on.
fn heeded_controls(op: FloatOp) -> u32 {
    use FloatOp::*;
    match op {
        HalfToSingle | IntToDouble(_) => 0,
        Compare(_) | Min | Max | Round(_) | ToInt(_) | SingleToDouble | SingleToHalf => FLUSH_INPUTS,
        _ => !0,
    }
}

impl Lowering<'_> {
    pub(super) fn float(&mut self, value: Value, op: FloatOp, mode: FloatMode) {
        let args = &self.node(value).args;
        let double = self.node(args[0]).ty == Type::B64;
        self.enter_mode(op, mode);
        let a = self.parts(args[0]);
        let result = match op {
            FloatOp::Compare(relations) if !double => {
                let b = self.words(args[1]);
                return self.forms(value).mask = Some(Mask::upright(self.compare_natively(false, relations, a[0], b)));
            }
            FloatOp::Compare(relations) => {
                let b = self.parts(args[1]);
                let parts = self.each_part(double, |this, part| this.compare(double, relations, a[part], b[part]));
                let [words, _] = self.split(parts);
                return self.forms(value).mask = Some(self.mask_of_words(words));
            }
            FloatOp::FmaScaled => {
                let unscaled = self.multiply_add(double, args);
                return self.evaluate_slowly(value, Some((unscaled, args[3])));
            }
            FloatOp::Fma => self.multiply_add(double, args),
            FloatOp::Add => match [0, 1].map(|side| self.without_sign(args[side])) {
                [(a, false), (b, true)] | [(b, true), (a, false)] => self.arithmetic(double, SUB, Form::Plain, a, b),
                _ => self.arithmetic(double, ADD, Form::Commutative, args[0], args[1]),
            },
            FloatOp::Mul => self.arithmetic(double, MUL, Form::Commutative, args[0], args[1]),
            FloatOp::Div => self.arithmetic(double, DIV, Form::Plain, args[0], args[1]),
            FloatOp::Sqrt => self.each_part(double, |this, part| this.unary(SQRT[usize::from(double)], a[part])),
            FloatOp::Min | FloatOp::Max => self.extreme(double, op == FloatOp::Max, args),
            FloatOp::Round(rounding) => self.each_part(double, |this, part| this.round(double, rounding, a[part])),
            FloatOp::IntToSingle(sign) => [self.int_to_single(sign, a[0]); 2],
            FloatOp::IntToDouble(sign) => self.int_to_double(sign, a[0]),
            FloatOp::ToInt(sign) if double => [self.double_to_int(sign, a); 2],
            FloatOp::ToInt(sign) => [self.single_to_int(sign, a[0]); 2],
            FloatOp::SingleToDouble => self.widen(VEX_Vcvtps2pd_ymm_xmmm128, a[0]),
            FloatOp::DoubleToSingle => [self.narrow(VEX_Vcvtpd2ps_xmm_ymmm256, a); 2],
            FloatOp::HalfToSingle => [self.half_to_single(args[0]); 2],
            FloatOp::SingleToHalf => [self.single_to_half(a[0], rounding_control(mode.rounding)); 2],
        };
        self.define_parts(value, result);
    }

    /// Sets MXCSR before a loop as its first operation wants it, and gives what it then holds, if that is known.
    pub(super) fn enter_first_mode(&mut self, nodes: &[Value]) -> Option<u32> {
        let first = nodes.iter().find_map(|&value| match self.node(value).op {
            Op::Float(op, mode) if heeded_controls(op) != 0 => Some((op, mode)),
            _ => None,
        });
        if let Some((op, mode)) = first {
            self.enter_mode(op, mode);
        }
        self.mxcsr
    }

    /// Changing MXCSR is slow, so the controls that an operation ignores stay as they are, or as the block wants them.
    fn enter_mode(&mut self, op: FloatOp, mode: FloatMode) {
        let heeded = heeded_controls(op);
        if heeded != 0 {
            let usual = || {
                self.block.nodes.iter().find_map(|node| match node.op {
                    Op::Float(op, mode) if heeded_controls(op) == !0 => Some(mxcsr(mode)),
                    _ => None,
                })
            };
            let others = self.mxcsr.or_else(usual).unwrap_or(mxcsr(mode));
            self.ensure_mxcsr(mxcsr(mode) & heeded | others & !heeded);
        }
    }

    /// The vectors that hold a float: two of f64, or one of f32 twice.
    fn parts(&mut self, value: Value) -> [Var; 2] {
        if self.node(value).ty == Type::B64 { self.doubles(value) } else { self.halves(value) }
    }

    pub(super) fn define_parts(&mut self, value: Value, parts: [Var; 2]) {
        let double = self.node(value).ty == Type::B64;
        let forms = self.forms(value);
        *(if double { &mut forms.doubles } else { &mut forms.words }) = Some(parts);
    }

    fn each_part(&mut self, double: bool, mut compute: impl FnMut(&mut Self, usize) -> Var) -> [Var; 2] {
        let first = compute(self, 0);
        [first, if double { compute(self, 1) } else { first }]
    }

    fn arithmetic(&mut self, double: bool, twins: Twins, form: Form, a: Value, b: Value) -> [Var; 2] {
        let (a, b, code) = (self.parts(a), self.parts(b), twins[usize::from(double)]);
        self.each_part(double, |this, part| this.program.compute(Width::Vector, code, form, &[a[part], b[part]], None))
    }

    /// A value without its negation, and whether it had one.
    fn without_sign(&self, value: Value) -> (Value, bool) {
        self.local(Op::FloatNeg, value).map_or((value, false), |negation| (negation.args[0], true))
    }

    fn multiply_add(&mut self, double: bool, args: &[Value]) -> [Var; 2] {
        let operands = [0, 1, 2].map(|position| self.without_sign(args[position]));
        let [a, b, c] = operands.map(|(_, negated)| usize::from(negated));
        let (codes, operands) =
            (MULTIPLY_ADD[usize::from(double)][2 * (a ^ b) + c], operands.map(|(value, _)| self.parts(value)));
        self.each_part(double, |this, part| this.fused(codes, operands.map(|parts| parts[part])))
    }

    fn fused(&mut self, codes: [Code; 2], sources: [Var; 3]) -> Var {
        let result = self.program.var(Width::Vector, Home::None);
        self.program.steps.push(Step::MultiplyAdd { codes, result, sources });
        result
    }

    /// All ones in the elements that stand in one of the relations.
    fn compare(&mut self, double: bool, relations: u8, a: Var, b: Var) -> Var {
        let result = self.compare_natively(double, relations, a, b);
        if !self.set.is_wide() {
            return result;
        }
        self.program.compute(Width::Vector, EXPAND_MASK[usize::from(double)], Form::Registers, &[result], None)
    }

    /// The same, but in AVX-512 a bit an element.
    fn compare_natively(&mut self, double: bool, relations: u8, a: Var, b: Var) -> Var {
        let (width, codes) = if self.set.is_wide() { (Width::Mask, COMPARE_TO_MASK) } else { (Width::Vector, COMPARE) };
        let predicate = PREDICATES[usize::from(relations)];
        self.program.compute(width, codes[usize::from(double)], Form::Plain, &[a, b], Some(predicate.into()))
    }

    fn round(&mut self, double: bool, rounding: Rounding, a: Var) -> Var {
        self.with_byte(ROUND[usize::from(double)], &[a], rounding_control(rounding) | 8)
    }

    /// x86's minimum and maximum give their second operand on a tie or a NaN.
    fn extreme(&mut self, double: bool, maximum: bool, args: &[Value]) -> [Var; 2] {
        let code = if maximum { MAX } else { MIN }[usize::from(double)];
        let wins_ties = |value: Value| {
            let number = self
                .block
                .constant(value)
                .map(|bits| if double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() });
            number.is_some_and(|number| {
                number.abs() >= f32::MIN_POSITIVE.into() || number == 0.0 && number.is_sign_positive() == maximum
            })
        };
        if let Some(second) = args.iter().position(|&arg| wins_ties(arg)) {
            return self.arithmetic(double, [code; 2], Form::Plain, args[1 - second], args[second]);
        }
        let (a, b) = (self.parts(args[0]), self.parts(args[1]));
        self.each_part(double, |this, part| {
            let (a, b) = (a[part], b[part]);
            let (or_b, or_a) = (this.binary(code, a, b), this.binary(code, b, a));
            let [a_is_nan, b_is_nan] = [a, b].map(|x| this.compare(double, UNORDERED, x, x));
            let [a_lost, b_lost] = [a_is_nan, b_is_nan].map(|words| this.mask_of_words(words));
            let (first, second) = (this.blend(b_lost, or_a, or_b), this.blend(a_lost, or_b, or_a));
            // The two differ only for zeros of both signs, or for two NaNs, where all ones make a quiet one.
            let (merged, no_number) =
                (if maximum { this.and(first, second) } else { this.or(first, second) }, this.and(a_is_nan, b_is_nan));
            this.or(merged, no_number)
        })
    }

    pub(super) fn float_sign(&mut self, value: Value) {
        let node = self.node(value);
        let change =
            |this: &mut Self, a, sign| if node.op == Op::FloatNeg { this.xor(a, sign) } else { this.and_not(a, sign) };
        if self.is_only_doubles(node.args[0]) {
            let (a, sign) = (self.doubles(node.args[0]), self.splat_quad(1 << 63));
            return self.forms(value).doubles = Some(a.map(|part| change(self, part, sign)));
        }
        let ([low, high], sign) = (self.halves(node.args[0]), self.splat(1 << 31));
        let high = change(self, high, sign);
        self.forms(value).words = Some([if node.ty == Type::B64 { low } else { high }, high]);
    }

    /// An instruction that makes half a vector from a whole one.
    pub(super) fn half(&mut self, code: Code, whole: Var, immediate: Option<u8>) -> Var {
        self.program.compute(Width::Half, code, Form::Registers, &[whole], immediate.map(Arg::from))
    }

    fn widen(&mut self, code: Code, words: Var) -> [Var; 2] {
        let ordered = self.sort_quads(words, false);
        let upper = self.half(VEX_Vextracti128_xmmm128_ymm_imm8, ordered, Some(1));
        [ordered.seen_as(Width::Half), upper].map(|half| self.unary(code, half))
    }

    fn narrow(&mut self, code: Code, doubles: [Var; 2]) -> Var {
        let [first, second] = doubles.map(|part| self.program.compute(Width::Half, code, Form::Plain, &[part], None));
        let joined = self.with_byte(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, &[first.seen_as(Width::Vector), second], 1);
        self.sort_quads(joined, true)
    }

    fn int_to_single(&mut self, sign: Sign, a: Var) -> Var {
        if sign == Sign::Signed {
            return self.unary(VEX_Vcvtdq2ps_ymm_ymmm256, a);
        }
        if self.set.is_wide() {
            return self.unary(EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, a);
        }
        // Both halves convert exactly, so only their sum rounds.
        let [high, low] =
            [self.shr(a, 16), self.and_with(a, 0xffff)].map(|half| self.unary(VEX_Vcvtdq2ps_ymm_ymmm256, half));
        let scale = self.splat(65536f32.to_bits());
        self.fused(MULTIPLY_ADD[0][0], [high, scale, low])
    }

    fn int_to_double(&mut self, sign: Sign, a: Var) -> [Var; 2] {
        if sign == Sign::Signed {
            return self.widen(VEX_Vcvtdq2pd_ymm_xmmm128, a);
        }
        // The word becomes the low bits of 2^52. Taking that away gives -0 for 0 when rounding down.
        let two_to_52 = 2f64.powi(52).to_bits();
        let (exponent, bias, magnitude) =
            (self.splat((two_to_52 >> 32) as u32), self.splat_quad(two_to_52), self.splat_quad(!0 >> 1));
        self.interleave(a, exponent).map(|biased| {
            let number = self.binary(SUB[1], biased, bias);
            self.and(number, magnitude)
        })
    }

    /// x86 gives 0x80000000 for NaN and for all that is out of range.
    fn single_to_int(&mut self, sign: Sign, a: Var) -> Var {
        let two_to_31 = self.splat(2f32.powi(31).to_bits());
        if sign == Sign::Signed {
            let (truncated, too_large) =
                (self.unary(VEX_Vcvttps2dq_ymm_ymmm256, a), self.compare(false, AT_LEAST, a, two_to_31));
            let (saturated, is_number) = (self.xor(truncated, too_large), self.compare(false, ORDERED, a, a));
            return self.and(saturated, is_number);
        }
        if self.set.is_wide() {
            // This one gives all ones for what is too large.
            let zero = self.splat(0);
            let number = self.binary(MAX[0], a, zero);
            return self.unary(EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, number);
        }
        let (zero, two_to_32) = (self.splat(0), self.splat(2f32.powi(32).to_bits()));
        let a = self.binary(MAX[0], a, zero);
        let excess = self.binary(SUB[0], a, two_to_31);
        let [small, excess] = [a, excess].map(|x| self.unary(VEX_Vcvttps2dq_ymm_ymmm256, x));
        let (is_large, too_large) = (self.sar(small, 31), self.compare(false, AT_LEAST, a, two_to_32));
        let excess = self.and(excess, is_large);
        let whole = self.or(small, excess);
        self.or(whole, too_large)
    }

    fn double_to_int(&mut self, sign: Sign, a: [Var; 2]) -> Var {
        let limits: [f64; 3] = if sign == Sign::Signed {
            [i32::MIN.into(), i32::MAX.into(), 0.0]
        } else {
            [0.0, u32::MAX.into(), 2f64.powi(31)]
        };
        let [least, most, bias] = limits.map(|limit| self.splat_quad(limit.to_bits()));
        let in_range = a.map(|part| {
            let is_number = self.compare(true, ORDERED, part, part);
            let number = self.and(part, is_number);
            let raised = self.binary(MAX[1], number, least);
            let clamped = self.binary(MIN[1], raised, most);
            if sign == Sign::Signed {
                return clamped;
            }
            let whole = self.round(true, Rounding::Zero, clamped);
            self.binary(SUB[1], whole, bias)
        });
        let (words, bias) = (self.narrow(VEX_Vcvttpd2dq_xmm_ymmm256, in_range), self.splat(limits[2] as u32));
        self.xor(words, bias)
    }
}
