//! Floating-point operations under every mode.
//!
//! Rounding to nearest uses the host's arithmetic, so the calling thread must be in IEEE 754's default state.
//! The other directions are computed on integers, in [`exact`].

pub mod exact;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use exact::{Exact, Format};
use half::f16;

use crate::{FloatMode, FloatOp, Rounding, Sign, Type, relation};

/// Applies `op`. `ty` is the type of its first operand.
#[inline(always)]
pub fn evaluate(op: FloatOp, mode: FloatMode, ty: Type, args: [u64; 4]) -> u64 {
    if mode == FloatMode::default() && op != FloatOp::FmaScaled {
        on_host(op, ty, args)
    } else {
        under_mode(op, mode, ty, args)
    }
}

/// Defines the default mode's operations for one host type.
macro_rules! host_arithmetic {
    ($name:ident, $float:ty, $bits:ty, $format:expr) => {
        #[inline(always)]
        fn $name(op: FloatOp, args: [u64; 4]) -> u64 {
            let float = |position: usize| <$float>::from_bits(args[position] as $bits);
            let (a, b, c) = (float(0), float(1), float(2));
            let bits = |x: $float| u64::from(x.to_bits());
            // Unlike arithmetic, selection and the library's rounding may pass a signalling NaN through.
            let quiet = |x: $float| bits(x) | if x.is_nan() { $format.quiet_bit() } else { 0 };
            match op {
                FloatOp::Add => bits(a + b),
                FloatOp::Mul => bits(a * b),
                FloatOp::Div => bits(a / b),
                FloatOp::Sqrt => bits(a.sqrt()),
                FloatOp::Fma | FloatOp::FmaScaled => bits(a.mul_add(b, c)),
                FloatOp::Min if a == b => bits(a) | bits(b),
                FloatOp::Max if a == b => bits(a) & bits(b),
                FloatOp::Min => quiet(if a < b || b.is_nan() { a } else { b }),
                FloatOp::Max => quiet(if a > b || b.is_nan() { a } else { b }),
                FloatOp::Round(Rounding::NearestEven) => quiet(a.round_ties_even()),
                FloatOp::Round(Rounding::Up) => quiet(a.ceil()),
                FloatOp::Round(Rounding::Down) => quiet(a.floor()),
                FloatOp::Round(Rounding::Zero) => quiet(a.trunc()),
                FloatOp::Compare(relations) => u64::from(relations & relation_of(a.partial_cmp(&b)) != 0),
                FloatOp::ToInt(Sign::Signed) => u64::from(a as i32 as u32),
                FloatOp::ToInt(Sign::Unsigned) => u64::from(a as u32),
                FloatOp::IntToSingle(sign) => (integer(sign, args[0]) as f32).to_bits().into(),
                FloatOp::IntToDouble(sign) => (integer(sign, args[0]) as f64).to_bits(),
                FloatOp::SingleToDouble => f64::from(a).to_bits(),
                FloatOp::DoubleToSingle => (a as f32).to_bits().into(),
                FloatOp::HalfToSingle => f16::from_bits(args[0] as u16).to_f32().to_bits().into(),
                FloatOp::SingleToHalf => f16::from_f32(a as f32).to_bits().into(),
            }
        }
    };
}

host_arithmetic!(on_host_single, f32, u32, Format::SINGLE);
host_arithmetic!(on_host_double, f64, u64, Format::DOUBLE);

#[inline(always)]
fn on_host(op: FloatOp, ty: Type, args: [u64; 4]) -> u64 {
    if ty == Type::B64 { on_host_double(op, args) } else { on_host_single(op, args) }
}

#[inline(always)]
fn relation_of(ordering: Option<Ordering>) -> u8 {
    match ordering {
        Some(Ordering::Less) => relation::LESS,
        Some(Ordering::Equal) => relation::EQUAL,
        Some(Ordering::Greater) => relation::GREATER,
        None => relation::UNORDERED,
    }
}

#[inline(always)]
fn integer(sign: Sign, word: u64) -> i64 {
    if sign == Sign::Signed { (word as i32).into() } else { (word as u32).into() }
}

fn under_mode(op: FloatOp, mode: FloatMode, ty: Type, mut args: [u64; 4]) -> u64 {
    use FloatOp::*;
    let source = if ty == Type::B64 { Format::DOUBLE } else { Format::SINGLE };
    if mode.flush_inputs && !matches!(op, IntToSingle(_) | IntToDouble(_) | HalfToSingle) {
        for arg in &mut args[..3] {
            *arg = source.flush(*arg);
        }
    }
    let target = match op {
        Add | Mul | Div | Sqrt | Fma | FmaScaled | IntToSingle(_) => source,
        DoubleToSingle => Format::SINGLE,
        SingleToHalf => Format::HALF,
        Min | Max | Round(_) | Compare(_) | ToInt(_) | IntToDouble(_) | SingleToDouble | HalfToSingle => {
            return on_host(op, ty, args);
        }
    };
    let flush = mode.flush_results && op != SingleToHalf;
    let nearest = on_host(op, ty, args);
    // The least normal may have been reached from below only because denormals are coarser.
    let may_be_tiny = flush && target.magnitude(nearest) == target.least_normal();
    if mode.rounding == Rounding::NearestEven && !may_be_tiny && (op != FmaScaled || args[3] == 0) {
        return if flush { target.flush(nearest) } else { nearest };
    }
    exact_result(op, mode.rounding, source, args).map_or(nearest, |result| result.round(target, mode.rounding, flush))
}

/// The unrounded result, or `None` where it is an infinity or a NaN whatever the rounding.
fn exact_result(op: FloatOp, rounding: Rounding, source: Format, args: [u64; 4]) -> Option<Exact> {
    let operand = |position: usize| source.unpack(args[position]);
    let fma = || Some(operand(0)?.times(operand(1)?).plus(operand(2)?, rounding));
    match op {
        FloatOp::Add => Some(operand(0)?.plus(operand(1)?, rounding)),
        FloatOp::Mul => Some(operand(0)?.times(operand(1)?)),
        FloatOp::Div => operand(0)?.over(operand(1)?),
        FloatOp::Sqrt => operand(0)?.sqrt(),
        FloatOp::Fma => fma(),
        FloatOp::FmaScaled => Some(fma()?.scaled(args[3] as i32)),
        FloatOp::IntToSingle(sign) => Some(Exact::integer(integer(sign, args[0]))),
        _ => operand(0),
    }
}
