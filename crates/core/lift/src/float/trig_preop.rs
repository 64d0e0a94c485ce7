//! `v_trig_preop_f64`: the pieces of 2/pi that reduce a huge angle.

use wavetank_ir::eval::float::exact::{Exact, Format};
use wavetank_ir::{Op, Rounding, Routine, Type};

use crate::term::{Bits, Real};

/// The first 1201 bits of 2/pi, which are all that the hardware has.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];
const SEGMENT_BITS: u64 = 53;
/// Above this exponent field, leading bits add only whole turns to the product.
const SKIPS_ABOVE: u64 = 1077;
/// From this exponent field on, the segment is scaled by 2^128 so that it does not underflow.
const SCALES_FROM: u64 = 1968;

static SEGMENT: Routine = Routine { name: "trig_preop", result: Type::B64, eval: evaluate };

pub(super) fn segment<'a>(angle: Real<'a>, number: Bits<'a>) -> Real<'a> {
    angle.with_bits(number.apply(Op::Routine(&SEGMENT), &[angle.bits.value, number.value])) * 1.0
}

fn evaluate([angle, number, ..]: [u64; 4]) -> u64 {
    let field = Format::DOUBLE.magnitude(angle) >> Format::DOUBLE.fraction_bits;
    let skipped = (number & 31) * SEGMENT_BITS + field.saturating_sub(SKIPS_ABOVE);
    let word = |index: u64| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64);
    let exponent = if field >= SCALES_FROM { 128 } else { 0 } - (skipped + SEGMENT_BITS) as i32;
    let segment = Exact { negative: false, significand: window >> (128 - SEGMENT_BITS), exponent };
    segment.round(Format::DOUBLE, Rounding::Zero, false)
}
