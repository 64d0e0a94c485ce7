//! Floating-point operations, in one half of the lanes. [`expand::float`] has left only modes that PTX has.

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{FloatMode, FloatOp, Node, Op, Rounding, Type, Value};

use super::Emitter;
use super::integer::letter;
use super::module::ONE;
use super::text::{Operand, Text, number, put};
use crate::expand;

/// By the set of relations.
const COMPARISONS: [&str; 16] =
    ["", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu", ""];

fn suffix(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::NearestEven => "rn",
        Rounding::Up => "rp",
        Rounding::Down => "rm",
        Rounding::Zero => "rz",
    }
}

impl Text {
    /// The f32 for the f16 in a word's low half.
    pub(super) fn half_to_single(&mut self, word: Operand) -> Operand {
        let result = self.fresh(Type::B32);
        put!(self, "cvt.u16.u32 %half, {word}");
        put!(self, "cvt.f32.f16 {result}, %half");
        result
    }

    /// An f32 as `f16` or `bf16`, in a word's low half.
    pub(super) fn narrow(&mut self, format: &str, rounding: Rounding, single: Operand) -> Operand {
        if rounding == Rounding::NearestEven {
            return self.word(&format!("cvt.rn.{format}x2.f32"), &[Operand::ZERO_SINGLE, single]);
        }
        let (result, rounding) = (self.fresh(Type::B32), suffix(rounding));
        put!(self, "cvt.{rounding}.{format}.f32 %half, {single}");
        put!(self, "cvt.u32.u16 {result}, %half");
        result
    }
}

impl Emitter<'_> {
    pub(super) fn float(&mut self, node: &Node, op: FloatOp, mode: FloatMode, half: usize) -> Operand {
        use FloatOp::*;
        let takes_floats = !matches!(op, IntToSingle(_) | IntToDouble(_) | HalfToSingle);
        let mut args: Vec<Operand> = (0..node.args.len())
            .map(|position| self.float_operand(node.args[position], half, takes_floats && position < 3))
            .collect();
        let ty = self.block[node.args[0]].ty;
        // `ptxas` turns max(0, min(1, x)) into a saturation, which takes a NaN to 0 and not to 1.
        for (arg, &value) in args.iter_mut().zip(&node.args).filter(|_| op == Min && ty == Type::B32) {
            if self.block.constant(value) == Some(ONE.into()) {
                *arg = self.module.hidden(self.text, ty, ONE.into());
            }
        }
        let (float, rounding) = (format!("f{}", ty.bits()), suffix(mode.rounding));
        let flush = if mode.flush_inputs { ".ftz" } else { "" };
        let name = match op {
            Add => format!("add.{rounding}{flush}.{float}"),
            Mul => format!("mul.{rounding}{flush}.{float}"),
            Div => format!("div.{rounding}{flush}.{float}"),
            Sqrt => format!("sqrt.{rounding}{flush}.{float}"),
            Fma => format!("fma.{rounding}{flush}.{float}"),
            FmaScaled => return self.fma_scaled(ty, mode, &args),
            Min => format!("min{flush}.{float}"),
            Max => format!("max{flush}.{float}"),
            Round(direction) => format!("cvt.{}i{flush}.{float}.{float}", suffix(direction)),
            Compare(relations @ (0 | 15)) => return Operand::truth(relations != 0),
            Compare(relations) => format!("setp.{}{flush}.{float}", COMPARISONS[usize::from(relations)]),
            IntToSingle(sign) => format!("cvt.{rounding}.f32.{}32", letter(sign)),
            IntToDouble(sign) => format!("cvt.rn.f64.{}32", letter(sign)),
            ToInt(sign) if ty == Type::B64 => {
                // Only from an f32 does a NaN give 0.
                let integer = self.text.word(&format!("cvt.rzi.{}32.f64", letter(sign)), &args);
                let is_number = self.text.test("setp.num.f64", &[args[0], args[0]]);
                return self.text.word("selp.b32", &[integer, number(0), is_number]);
            }
            ToInt(sign) => format!("cvt.rzi.{}32.f32", letter(sign)),
            SingleToDouble => format!("cvt{flush}.f64.f32"),
            DoubleToSingle => format!("cvt.{rounding}.f32.f64"),
            HalfToSingle => return self.text.half_to_single(args[0]),
            SingleToHalf => return self.text.narrow("f16", mode.rounding, args[0]),
        };
        let result = self.text.op(node.ty, &name, &args);
        let is_number =
            |&arg: &Value| self.block.constant(arg).is_some_and(|bits| !f32::from_bits(bits as u32).is_nan());
        let passes_nans = match op {
            Min | Max | Round(_) => !node.args.iter().any(is_number),
            Mul => self.block.constant(node.args[1]) == Some(ONE.into()),
            _ => false,
        };
        if ty == Type::B64 || !passes_nans {
            return result;
        }
        // Compilers quiet a NaN with these, so its payload must pass through. PTX's f32 instructions lose it.
        let quiet = self.text.word("or.b32", &[self.get(node.args[0], half), number(Format::SINGLE.quiet_bit())]);
        let is_nan = self.text.test("setp.nan.f32", &[result, result]);
        self.text.word("selp.b32", &[quiet, result, is_nan])
    }

    /// Here a NaN's bits don't matter, so `neg` and `abs` can be the free modifiers.
    fn float_operand(&mut self, value: Value, half: usize, is_float: bool) -> Operand {
        let node = &self.block[value];
        let name = match node.op {
            Op::FloatNeg if is_float => "neg",
            Op::FloatAbs if is_float => "abs",
            _ => return self.text.register(node.ty, self.get(value, half)),
        };
        let inner = self.float_operand(node.args[0], half, true);
        self.text.op(node.ty, &format!("{name}.f{}", node.ty.bits()), &[inner])
    }

    /// The power is nearly always 0. PTX's own instruction then serves, unless the mode flushes.
    fn fma_scaled(&mut self, ty: Type, mode: FloatMode, args: &[Operand]) -> Operand {
        let (bits, rounding) = (ty.bits(), suffix(mode.rounding));
        let result = self.text.op(ty, &format!("fma.{rounding}.f{bits}"), &args[..3]);
        let mut is_hard = self.text.test("setp.ne.u32", &[args[3], number(0)]);
        let flushed = args[..3].iter().filter(|_| mode.flush_inputs).chain(mode.flush_results.then_some(&result));
        for &value in flushed {
            let least_normal: u64 = if ty == Type::B64 { 1 << 52 } else { 1 << 23 };
            let size = self.text.op(ty, &format!("and.b{bits}"), &[value, number(ty.ones() >> 1)]);
            let below = self.text.op(ty, &format!("sub.s{bits}"), &[size, number(1)]);
            is_hard = self.text.test(&format!("setp.lt.or.u{bits}"), &[below, number(least_normal), is_hard]);
        }
        let any = self.text.any(is_hard);
        let hard = self.text.branch_out(any);
        let name =
            format!("fma_scaled_f{bits}_{rounding}_{}{}", u8::from(mode.flush_inputs), u8::from(mode.flush_results));
        let operands = [(ty, args[0]), (ty, args[1]), (ty, args[2]), (Type::B32, args[3])];
        self.rejoin(Some(hard), |this| {
            let build = |b: &mut _, x: &[_]| expand::fma_scaled(b, mode, [x[0], x[1], x[2], x[3]]);
            let exact = this.module.call(this.text, &name, &operands, build);
            put!(this.text, "cvt.u{bits}.u64 {result}, {exact}");
        });
        result
    }
}
