//! Operations whose operands and result have one format. One row serves every format, scalar, vector and packed.

use wavetank_ir::{Rounding, Value};
use wavetank_isa::SdwaSelect;
use wavetank_silicon::two_to;

use super::alu::{Alu, Precision};
use super::{cube, division, exponent, extremes, silicon, transcendental, trig_preop};
use crate::term::{Bits, Real};
use crate::{Context, Semantic, semantic};

/// It may change the controls that apply to its result.
pub(super) type Operation = for<'a> fn(&mut Alu<'a>) -> Real<'a>;

pub(super) fn lookup(name: &'static str) -> Option<Semantic> {
    let (stem, precision) = Precision::split(name)?;
    if stem == "div_scale" {
        return semantic(move |c| division::lift_scale(c, precision));
    } else if stem == "div_fixup" && !precision.is_16_bit() {
        return semantic(move |c| division::lift_fixup(c, precision));
    }
    if let Some(stem) = stem.strip_prefix("pk_") {
        let operation = operation(stem, precision)?;
        return semantic(move |c| lift_packed(c, precision, operation));
    }
    let operation = operation(stem, precision)?;
    semantic(move |c| {
        let (sources, operation) = (c.all_sources(), silicon::transcendental(c, stem, precision).unwrap_or(operation));
        let result = c.compute(precision, &sources, |alu| run(alu, operation));
        c.float_result(result);
    })
}

fn operation(stem: &str, precision: Precision) -> Option<Operation> {
    Some(match (stem, precision) {
        ("add", _) => |alu| alu.input(0) + alu.input(1),
        ("sub", _) => |alu| alu.input(0) - alu.input(1),
        ("subrev", _) => |alu| alu.input(1) - alu.input(0),
        ("mul", _) => |alu| alu.input(0) * alu.input(1),
        ("fma" | "fmac" | "fmaak" | "fmamk", _) | ("fma_legacy", Precision::Half) => |alu| alu.fused(alu.inputs()),
        ("mad" | "mac" | "madak" | "madmk" | "mad_legacy", Precision::Half) => unfused_half,
        ("mad" | "mac" | "madak" | "madmk", _) => |alu| unfused(alu.inputs(), |a, b| a * b),
        ("mad_legacy" | "mac_legacy", _) => |alu| unfused(alu.inputs(), legacy_product),
        ("mul_dx9_zero", _) => |alu| legacy_product(alu.input(0), alu.input(1)),
        ("fma_dx9_zero" | "fmac_dx9_zero", _) => |alu| legacy_fma(alu.inputs()),
        ("mullit", _) => |alu| lighting_product(alu.inputs()),
        ("floor", _) => |alu| alu.input(0).round(Rounding::Down),
        ("ceil", _) => |alu| alu.input(0).round(Rounding::Up),
        ("trunc", _) => |alu| alu.input(0).round(Rounding::Zero),
        ("rndne", _) => |alu| alu.input(0).round(Rounding::NearestEven),
        ("fract", _) => |alu| fraction(alu.input(0), alu.precision),
        ("ldexp", _) => |alu| exponent::lift_ldexp(*alu),
        ("frexp_mant", _) => |alu| exponent::frexp(alu.input(0)).0,
        ("div_fmas", _) => |alu| division::fmas(alu.inputs(), alu.raw(3)),
        ("div_fixup" | "div_fixup_legacy", _) => division::fixup,
        ("trig_preop", _) => |alu| trig_preop::segment(alu.input(0), alu.raw(1)),
        _ => {
            return [extremes::operation, transcendental::operation, cube::operation]
                .iter()
                .find_map(|find| find(stem));
        }
    })
}

fn lift_packed(c: &mut Context, precision: Precision, operation: Operation) {
    if c.modifiers().sdwa.is_some_and(|sdwa| sdwa.src_sel != [SdwaSelect::Dword; 2]) {
        return c.unsupported("the manuals give no meaning to a part of a packed source");
    }
    let pairs: Vec<[Value; 2]> = (0..c.source_count()).map(|index| c.packed_source(index)).collect();
    let results = [0, 1].map(|half| {
        let sources: Vec<Value> = pairs.iter().map(|pair| pair[half]).collect();
        c.compute(precision, &sources, |alu| run(alu.without_omod(), operation))
    });
    c.packed_result(results);
}

fn run(mut alu: Alu, operation: Operation) -> Value {
    let mut result = operation(&mut alu);
    if alu.saturates && alu.precision.is_16_bit() {
        result = result.unless(overflowed(alu, result), result.with_bits(result.bits - 1));
    }
    alu.finish(result).value
}

/// Whether a result is infinite though no source is, and so must saturate. In f16 that goes for poles too.
fn overflowed<'a>(alu: Alu<'a>, result: Real<'a>) -> Bits<'a> {
    let not_a_pole = !(alu.input(0).eq(0.0) & result.bits.truth(alu.precision == Precision::Bfloat));
    let infinite = |index| alu.input(index).abs().eq(f64::INFINITY);
    (0..alu.source_count()).fold(result.abs().eq(f64::INFINITY) & not_a_pole, |so_far, index| so_far & !infinite(index))
}

/// `v_mad_f32`: rounded twice, and flushing everything.
pub(super) fn unfused<'a>(inputs: [Real<'a>; 3], product: fn(Real<'a>, Real<'a>) -> Real<'a>) -> Real<'a> {
    let [a, b, c] = inputs.map(Real::flushed_input);
    (product(a, b).flushed_result() + c).flushed_result()
}

fn unfused_half<'a>(alu: &mut Alu<'a>) -> Real<'a> {
    (alu.double.flush_inputs, alu.double.flush_results) = (true, true);
    let [a, b, c] = alu.inputs();
    alu.widen(alu.narrow(a * b)) + c
}

/// Zero times anything is +0.
fn legacy_product<'a>(a: Real<'a>, b: Real<'a>) -> Real<'a> {
    (a * b).unless(a.eq(0.0) | b.eq(0.0), 0.0)
}

fn legacy_fma([a, b, c]: [Real; 3]) -> Real {
    a.fma(b, c).unless(a.eq(0.0) | b.eq(0.0), c * 1.0)
}

fn lighting_product([a, b, c]: [Real; 3]) -> Real {
    let lowest = f64::from(f32::MIN);
    legacy_product(a, b).unless(!(b.gt(lowest) & c.gt(0.0)), lowest)
}

/// `x - floor(x)`, kept below 1.
fn fraction(x: Real, precision: Precision) -> Real {
    let below_one = 1.0 - two_to(-1 - precision.format().fraction_bits as i32);
    // Rounding down would make that of an integer -0.
    let fraction = (x - x.round(Rounding::Down)).abs();
    fraction.unless(fraction.gt(below_one), below_one)
}
