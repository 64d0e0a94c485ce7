//! Conversions among integers, f16, bf16, f32 and f64.

use wavetank_ir::{FloatMode, FloatOp, Op, Rounding, Sign};
use wavetank_isa::Role;
use wavetank_silicon::two_to;

use super::alu::Alu;
use super::alu::Precision::{self, Bfloat, Double, Half, Single};
use super::exponent::frexp;
use crate::term::{Bits, Real};
use crate::{Context, Semantic, semantic};

/// From the sources to the result's bits.
type Conversion = for<'a> fn(Alu<'a>) -> Bits<'a>;

pub(super) fn lookup(name: &'static str) -> Option<Semantic> {
    if name == "cvt_pkaccum_u8_f32" {
        return semantic(lift_accumulating_byte);
    }
    if let Some((precision, conversion)) = of_each_source(name) {
        return semantic(move |c| {
            let sources = c.sources::<2>();
            let halves =
                sources.map(|source| c.compute(precision, &[source], |alu| conversion(alu.without_omod()).value));
            c.packed_result(halves);
        });
    }
    let (precision, conversion) = single_result(name)?;
    semantic(move |c| {
        let sources = c.all_sources();
        let result = c.compute(precision, &sources, |alu| conversion(alu).value);
        c.float_result(result);
    })
}

/// The precision is the source's, or the result's where the source is an integer.
fn single_result(name: &str) -> Option<(Precision, Conversion)> {
    let last = Precision::split(name).map(|(_, precision)| precision);
    Some(match name {
        "cvt_f32_f16" | "cvt_f32_bf16" => (last?, |alu| alu.at(Single).finish(alu.input(0))),
        "cvt_hi_f32_f16" => (Half, |alu| alu.widen(alu.raw(0) >> 16).bits),
        "cvt_f16_f32" => (Single, |alu| alu.at(Half).finish(alu.input(0))),
        "cvt_f64_f32" => (Single, |alu| alu.at(Double).finish(alu.input(0).unary(FloatOp::SingleToDouble))),
        "cvt_f32_f64" => (Single, double_to_single),

        "cvt_f32_i32" => (Single, |alu| from_integer(alu, alu.raw(0), Sign::Signed)),
        "cvt_f32_u32" => (Single, |alu| from_integer(alu, alu.raw(0), Sign::Unsigned)),
        "cvt_f64_i32" => (Double, |alu| from_integer(alu, alu.raw(0), Sign::Signed)),
        "cvt_f64_u32" => (Double, |alu| from_integer(alu, alu.raw(0), Sign::Unsigned)),
        "cvt_f16_i16" => (Half, |alu| from_integer(alu, (alu.raw(0) << 16).sar(16), Sign::Signed)),
        "cvt_f16_u16" => (Half, |alu| from_integer(alu, alu.raw(0), Sign::Signed)),
        "cvt_f32_ubyte0" => (Single, |alu| from_byte(alu, 0)),
        "cvt_f32_ubyte1" => (Single, |alu| from_byte(alu, 1)),
        "cvt_f32_ubyte2" => (Single, |alu| from_byte(alu, 2)),
        "cvt_f32_ubyte3" => (Single, |alu| from_byte(alu, 3)),
        "cvt_off_f32_i4" => (Single, sixteenths),

        "cvt_i32_f32" | "cvt_i32_f64" => (last?, |alu| alu.input(0).integer(Sign::Signed)),
        "cvt_u32_f32" | "cvt_u32_f64" => (last?, |alu| alu.input(0).integer(Sign::Unsigned)),
        "cvt_i16_f16" => (Half, to_i16),
        "cvt_u16_f16" => (Half, to_u16),
        "cvt_floor_i32_f32" => (Single, |alu| rounded_to_i32(alu.input(0), |x| x.round(Rounding::Down))),
        "cvt_nearest_i32_f32" => (Single, |alu| rounded_to_i32(alu.input(0), round_half_up)),
        "cvt_norm_i16_f16" => (Half, to_snorm),
        "cvt_norm_u16_f16" => (Half, to_unorm),
        "cvt_pk_u8_f32" => (Single, insert_byte),
        "frexp_exp_i16_f16" | "frexp_exp_i32_f32" | "frexp_exp_i32_f64" => (last?, |alu| frexp(alu.input(0)).1),
        _ => return None,
    })
}

/// Instructions that convert two sources into the halves of one word.
fn of_each_source(name: &str) -> Option<(Precision, Conversion)> {
    let (stem, precision) = Precision::split(name)?;
    let conversion: Conversion = match stem {
        "cvt_pk_rtz_f16" => |alu| alu.at(Half).rounding(Rounding::Zero).finish(alu.input(0)),
        "cvt_pk_f16" => |alu| alu.at(Half).rounding(Rounding::NearestEven).finish(alu.input(0)),
        "cvt_pk_bf16" => |alu| alu.at(Bfloat).finish(alu.input(0)),
        "cvt_pk_i16" => to_i16,
        "cvt_pk_u16" => to_u16,
        "cvt_pk_norm_i16" => to_snorm,
        "cvt_pk_norm_u16" => to_unorm,
        "pack_b32" => packed_half,
        _ => return None,
    };
    Some((precision, conversion))
}

fn double_to_single(alu: Alu) -> Bits {
    let mode = FloatMode { flush_inputs: alu.double.flush_inputs, ..alu.single };
    alu.finish(alu.raw(0).converted(FloatOp::DoubleToSingle, mode))
}

fn from_integer<'a>(alu: Alu<'a>, integer: Bits<'a>, sign: Sign) -> Bits<'a> {
    let op = if alu.precision == Double { FloatOp::IntToDouble(sign) } else { FloatOp::IntToSingle(sign) };
    alu.finish(integer.converted(op, alu.mode()))
}

fn from_byte(alu: Alu, byte: u32) -> Bits {
    from_integer(alu, (alu.raw(0) >> (8 * byte)) & 0xff, Sign::Signed)
}

fn sixteenths(alu: Alu) -> Bits {
    alu.finish((alu.raw(0) << 28).converted(FloatOp::IntToSingle(Sign::Signed), alu.mode()) * two_to(-32))
}

fn to_i16(alu: Alu) -> Bits {
    alu.input(0).integer(Sign::Signed).clamp(i16::MIN.into(), i16::MAX.into())
}

fn to_u16(alu: Alu) -> Bits {
    alu.input(0).integer(Sign::Signed).clamp(0, u16::MAX.into())
}

/// Unlike the plain conversion, these take a NaN for the infinity of its sign.
fn rounded_to_i32<'a>(x: Real<'a>, round: fn(Real<'a>) -> Real<'a>) -> Bits<'a> {
    round(x).integer(Sign::Signed).unless(x.is_nan(), x.bits.sar(31) ^ 0x7fff_ffff)
}

/// `floor(x + 1/2)`, with no rounding of the sum.
fn round_half_up(x: Real) -> Real {
    let floor = x.round(Rounding::Down);
    floor.unless(x.ge(floor + 0.5) & x.gt(floor), floor + 1.0)
}

fn to_snorm(alu: Alu) -> Bits {
    normalised(alu.input(0), -1.0, i16::MAX.into())
}

fn to_unorm(alu: Alu) -> Bits {
    normalised(alu.input(0), 0.0, u16::MAX.into())
}

/// In the low half, the integer nearest to `scale` times `x` kept within [least, 1]. A NaN gives 0.
fn normalised(x: Real, least: f64, scale: f64) -> Bits {
    let kept = x.unless(x.lt(least), least).unless(x.gt(1.0), 1.0).unless(x.is_nan(), 0.0);
    kept.rounding(Rounding::NearestEven).fma(scale, 1.5 * two_to(23)).bits
}

/// Moves the bits, which are only flushed, quieted or clamped.
fn packed_half(alu: Alu) -> Bits {
    let (format, bits) = (Half.format(), alu.raw(0));
    if alu.clamp {
        return alu.finish(alu.input(0));
    }
    let bits = if alu.double.flush_inputs { bits.flushed(format) } else { bits };
    if !alu.ieee || alu.raw(0).is_never_signalling(format) {
        return bits;
    }
    bits.unless((bits & (format.sign_bit() - 1)).gt(format.infinity()), bits | format.quiet_bit())
}

/// Source 2, with the byte that source 1 names replaced by source 0, rounded and saturated.
fn insert_byte(alu: Alu) -> Bits {
    let byte = alu.input(0).round(alu.single.rounding).integer(Sign::Signed).clamp(0, u8::MAX.into());
    let offset = alu.raw(1) << 3;
    (alu.raw(2) & !byte.word(0xff).binary(Op::Shl, offset)) | byte.binary(Op::Shl, offset)
}

fn lift_accumulating_byte(c: &mut Context) {
    let sources = [c.source(0), c.source(1), c.raw(Role::Dst)];
    let result = c.compute(Single, &sources, |alu| insert_byte(alu).value);
    c.result(result);
}
