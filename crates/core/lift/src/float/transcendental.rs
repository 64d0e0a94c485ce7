//! Reciprocals, roots, exponentials, logarithms and angles. docs/results/correctness.md has their errors.
//!
//! Each polynomial is a minimax fit of the relative error, with coefficients rounded to f32 from the lowest up.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use wavetank_ir::{FloatOp, Rounding, Sign};
use wavetank_silicon::two_to;

use super::alu::{Alu, Precision};
use super::arithmetic::Operation;
use crate::term::{Bits, Real};

/// `2^f` on [-1/2, 1/2].
const EXP2: [f32; 7] = [1.0, std::f32::consts::LN_2, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326461];
/// `log2(1 + f) / f`, less the f32 nearest to `log2(e)`, for `1 + f` in [sqrt(1/2), sqrt(2)].
const LOG2: [f32; 10] = [
    1.920052e-8,
    -0.72134733,
    0.48089823,
    -0.36069867,
    0.28856954,
    -0.23956595,
    0.2045236,
    -0.19144084,
    0.18686111,
    -0.109843455,
];
/// A short number near 2 pi. Splitting it off leaves the polynomial's rounding errors small.
const SINE_SLOPE: f64 = 6.25;
/// `sin(2 pi y) / y`, less [`SINE_SLOPE`], in `y^2` for y in [0, 1/4].
const SINE: [f32; 6] = [0.033185307, -41.3417, 81.60514, -76.70045, 41.94138, -13.970917];
const TANH_POLYNOMIAL_LIMIT: f64 = 0.625;
/// `(tanh(x) - x) / x^3` in `x^2`, up to that limit.
const TANH: [f32; 5] = [-0.3333328, 0.13331406, -0.053736515, 0.020628167, -0.005692296];

pub(super) fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "rcp" | "rcp_iflag" => |alu| by_precision(alu, flushing_recip, Real::recip),
        "rsq" => |alu| by_precision(alu, flushing_rsq, |x| x.sqrt().recip()),
        "sqrt" => |alu| by_precision(alu, |x| x.flushed_input().sqrt(), Real::sqrt),
        "exp" | "exp_legacy" => |alu| by_precision(alu, exp2, exp2_with_denormals),
        "log" | "log_legacy" => |alu| by_precision(alu, log2, log2_with_denormals),
        "sin" => |alu| by_precision(alu, sine, sine),
        "cos" => |alu| by_precision(alu, cosine, cosine),
        "tanh" => |alu| by_precision(alu, tanh, tanh),
        _ => return None,
    })
}

/// Most f32 functions flush denormals whatever MODE says; the others never do of themselves. All round to nearest.
fn by_precision<'a>(alu: &mut Alu<'a>, single: fn(Real<'a>) -> Real<'a>, other: fn(Real<'a>) -> Real<'a>) -> Real<'a> {
    *alu = alu.rounding(Rounding::NearestEven);
    if alu.precision == Precision::Single { single(alu.input(0)) } else { other(alu.input(0)) }
}

pub(super) fn flushing_recip(x: Real) -> Real {
    x.constant(1.0).unless(x.is_tiny(), f64::INFINITY).unless(x.abs().gt(two_to(126)), 0.0) / x
}

/// One Newton step removes the second rounding, which would cost up to 1.5 ULP.
fn flushing_rsq(x: Real) -> Real {
    let estimate = x.flushed_input().sqrt().recip();
    let root = x * estimate;
    let root_error = x.fma(estimate, -root);
    let error = (-root_error).fma(estimate, (-root).fma(estimate, 1.0));
    let refined = (estimate * 0.5).fma(error, estimate);
    refined.unless(refined.is_nan(), estimate)
}

/// Results below the least normal are 0.
fn exp2(x: Real) -> Real {
    // Adding this leaves the nearest integer in the low bits.
    let shifter = 1.5 * two_to(23);
    let shifted = x + shifter;
    let power = x.with_bits((x - (shifted - shifter)).polynomial(&EXP2).bits + (shifted.bits << 23));
    (x + f64::INFINITY).unless(x.lt(128.0), power).unless(x.lt(-126.0), 0.0)
}

fn exp2_with_denormals(x: Real) -> Real {
    let is_low = x.lt(-64.0);
    exp2(x.unless(is_low, x + 64.0)) * x.constant(1.0).unless(is_low, two_to(-64))
}

/// A denormal counts as 0.
fn log2(x: Real) -> Real {
    let exponent = (x.bits - x.constant(FRAC_1_SQRT_2).bits).sar(23);
    let f = x.with_bits(x.bits - (exponent << 23)) - 1.0;
    let logarithm =
        f.fma(LOG2_E, f * f.polynomial(&LOG2)) + exponent.converted(FloatOp::IntToSingle(Sign::Signed), x.mode);
    let unless_special = (x + x).unless(x.lt(f64::INFINITY), logarithm);
    unless_special.unless(x.lt(0.0), x.invalid()).unless(x.is_tiny(), f64::NEG_INFINITY)
}

fn log2_with_denormals(x: Real) -> Real {
    let is_tiny = x.is_tiny();
    log2(x.unless(is_tiny, x * two_to(64))) - x.constant(0.0).unless(is_tiny, 64.0)
}

/// Of an angle in turns.
fn sine(turns: Real) -> Real {
    let angle = within_half_a_turn(turns);
    let mirrored = angle.constant(0.5) - angle.abs();
    sine_within_a_quarter(angle.with_bits(angle.abs().bits.min(mirrored.bits)), angle.sign())
}

fn cosine(turns: Real) -> Real {
    let complement = turns.constant(0.25) - within_half_a_turn(turns).abs();
    sine_within_a_quarter(complement.abs(), complement.sign())
}

/// Exact. Adding 0 keeps the sign of -0.
fn within_half_a_turn(turns: Real) -> Real {
    turns - (turns.round(Rounding::NearestEven) + 0.0)
}

/// Rounding could take the result just past 1, where a later `sqrt(1 - s * s)` would give a NaN.
fn sine_within_a_quarter<'a>(turns: Real<'a>, sign: Bits<'a>) -> Real<'a> {
    let sine = turns.fma(SINE_SLOPE, turns * (turns * turns).polynomial(&SINE));
    sine.with_bits(sine.unless(sine.gt(1.0), 1.0).bits ^ sign)
}

fn tanh(x: Real) -> Real {
    let (magnitude, square) = (x.abs(), x * x);
    let near_zero = (square * square.polynomial(&TANH)).fma(magnitude, magnitude);
    let elsewhere = x.constant(-2.0) / (exp2(magnitude * (2.0 * LOG2_E)) + 1.0) + 1.0;
    x.with_bits(elsewhere.unless(magnitude.lt(TANH_POLYNOMIAL_LIMIT), near_zero).bits | x.sign())
}
