//! MODE's denormal controls, and the scaled multiply-add.
//!
//! PTX can flush only f32, and only operands and results together. Every other case is flushed by hand.

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Builder, FloatMode, FloatOp, Rounding, Sign, Type, Value};

use super::{flushed, format_of, magnitude, zero_if};

/// The operation, in terms of those whose mode flushes nothing, or else everything in f32. `FmaScaled` stays as it is.
pub(crate) fn float(b: &mut Builder, op: FloatOp, mode: FloatMode, args: &[Value]) -> Value {
    use FloatOp::*;
    let (source, plain) = (format_of(b, args[0]), FloatMode { rounding: mode.rounding, ..FloatMode::default() });
    let may_be_tiny = matches!(op, Add | Mul | Div | Fma | DoubleToSingle);
    let flush_results = if may_be_tiny { mode.flush_results } else { mode.flush_inputs };
    match op {
        FmaScaled if b.as_constant(args[3]) == Some(0) => return float(b, Fma, mode, &args[..3]),
        FmaScaled => return b.float(op, mode, args),
        IntToSingle(_) | IntToDouble(_) | HalfToSingle | ToInt(_) => return b.float(op, plain, args),
        SingleToHalf => {}
        _ if source == Format::SINGLE && mode.flush_inputs == flush_results => {
            return b.float(op, FloatMode { flush_results, ..mode }, args);
        }
        _ => {}
    }
    let args: Vec<Value> = args.iter().map(|&x| if mode.flush_inputs { flushed(b, source, x) } else { x }).collect();
    let result = b.float(op, plain, &args);
    if !(may_be_tiny && mode.flush_results) {
        return result;
    }
    let target = format_of(b, result);
    if op == Add {
        return flushed(b, target, result);
    }
    // The least normal may have been reached only because denormals are coarser. Twice the result tells.
    let twice = |b: &mut Builder, x| b.float(Add, FloatMode::default(), &[x, x]);
    let mut doubled = args.clone();
    if matches!(op, Mul | Fma) {
        let [first, second] = [args[0], args[1]].map(|x| magnitude(b, source, x));
        let is_first_smaller = b.less(Sign::Unsigned, first, second);
        doubled[0] = b.select(is_first_smaller, args[0], args[1]);
        doubled[1] = b.select(is_first_smaller, args[1], args[0]);
    }
    for x in doubled.iter_mut().step_by(2) {
        *x = twice(b, *x);
    }
    let doubled = b.float(op, plain, &doubled);
    let [size, doubled_size] = [result, doubled].map(|x| magnitude(b, target, x));
    let is_small = b.less(Sign::Unsigned, size, target.least_normal() + 1);
    let is_below = b.less(Sign::Unsigned, doubled_size, 2 * target.least_normal());
    let tiny = b.and(is_small, is_below);
    zero_if(b, target, tiny, result)
}

/// `(x * y + z) * 2^power`, rounded once. The sum is done near 1, where nothing overflows, and then moved.
pub(crate) fn fma_scaled(b: &mut Builder, mode: FloatMode, [x, y, z, power]: [Value; 4]) -> Value {
    let format = format_of(b, x);
    let rounded = |rounding| FloatMode { rounding, ..FloatMode::default() };
    let operands = [x, y, z].map(|x| if mode.flush_inputs { flushed(b, format, x) } else { x });
    let [(x, x_exponent), (y, y_exponent), (z, z_exponent)] = operands.map(|x| split(b, format, x));

    // A term this far below the other only decides the rounding, and does so from any distance.
    let farthest = 2 * i64::from(format.fraction_bits) + 12;
    let product_exponent = b.add(x_exponent, y_exponent);
    let top = b.max(Sign::Signed, product_exponent, z_exponent);
    let [x, z] = [(x, product_exponent), (z, z_exponent)].map(|(term, exponent)| {
        let distance = b.sub(exponent, top);
        let distance = b.max(Sign::Signed, distance, -farthest as u64);
        times_power(b, format, FloatMode::default(), term, distance)
    });
    let [sum, toward_zero, down, up] = [mode.rounding, Rounding::Zero, Rounding::Down, Rounding::Up]
        .map(|rounding| b.float(FloatOp::Fma, rounded(rounding), &[x, y, z]));
    let power = clamp(b, power, -(1 << 16), 1 << 16);
    let (scale, least_exponent) = (b.add(top, power), 1 - i64::from(format.bias()));

    let mut sum = sum;
    if mode.rounding == Rounding::NearestEven && !mode.flush_results {
        // A denormal result is rounded again, so take the neighbour that cannot be a tie then.
        let exponent = split(b, format, toward_zero).1;
        let exponent = b.add(exponent, scale);
        let is_denormal = b.less(Sign::Signed, exponent, least_exponent as u64);
        let loses_one_bit = b.equal(exponent, (least_exponent - 1) as u64);
        let last_bit = b.and(down, 1);
        let (is_down_odd, size) = (b.equal(last_bit, 1), magnitude(b, format, sum));
        let takes_down = b.xor(is_down_odd, loses_one_bit);
        let (neighbour, is_zero) = (b.select(takes_down, down, up), b.equal(size, 0));
        let is_rounded_again = b.and_not(is_denormal, is_zero);
        sum = b.select(is_rounded_again, neighbour, sum);
    }
    let (fraction, exponent) = split(b, format, sum);
    let exponent = b.add(exponent, scale);
    let first_step = clamp(b, exponent, least_exponent, format.bias().into());
    let rest = b.sub(exponent, first_step);
    let (rest, exact) =
        (clamp(b, rest, -farthest, 2), times_power(b, format, FloatMode::default(), fraction, first_step));
    let result = times_power(b, format, rounded(mode.rounding), exact, rest);
    let tiny = if mode.flush_results { b.less(Sign::Signed, exponent, least_exponent as u64) } else { b.bool(false) };
    let size = magnitude(b, format, result);
    let is_finite = b.less(Sign::Unsigned, size, format.infinity());
    let tiny = b.and(tiny, is_finite);
    zero_if(b, format, tiny, result)
}

fn clamp(b: &mut Builder, x: Value, least: i64, most: i64) -> Value {
    let x = b.max(Sign::Signed, x, least as u64);
    b.min(Sign::Signed, x, most as u64)
}

/// `x * 2^power`, for a power that a normal number can have.
fn times_power(b: &mut Builder, format: Format, mode: FloatMode, x: Value, power: Value) -> Value {
    let field = b.add(power, format.bias() as u64);
    let field = if format == Format::DOUBLE { b.widen(Sign::Unsigned, field) } else { field };
    let factor = b.shl(field, u64::from(format.fraction_bits));
    b.float(FloatOp::Mul, mode, &[x, factor])
}

/// A fraction of a size in [1, 2), and its exponent. Zeros, infinities and NaNs stay, and a zero's exponent is far down.
fn split(b: &mut Builder, format: Format, x: Value) -> (Value, Value) {
    let is_denormal = super::is_tiny(b, format, x);
    let lift = b.u32(format.fraction_bits + 1);
    let lift = b.select(is_denormal, lift, 0);
    let x = times_power(b, format, FloatMode::default(), x, lift);
    let size = magnitude(b, format, x);
    let field = b.shr(size, u64::from(format.fraction_bits));
    let field = if b.ty(field) == Type::B64 { b.low(field) } else { field };
    let (exponent, is_zero) = (b.sub(field, format.bias() as u64), b.equal(size, 0));
    let (exponent, far_down) = (b.sub(exponent, lift), b.u32(-(1_i32 << 20) as u32));
    let bare = b.and(x, !format.infinity());
    let fraction = b.or(bare, (format.bias() as u64) << format.fraction_bits);
    let is_finite = b.less(Sign::Unsigned, size, format.infinity());
    let is_ordinary = b.and_not(is_finite, is_zero);
    (b.select(is_ordinary, fraction, x), b.select(is_zero, far_down, exponent))
}
