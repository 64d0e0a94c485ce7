//! Taking a float's exponent out, and putting one in.

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Op, Type};
use wavetank_silicon::two_to;

use super::alu::{Alu, Precision};
use crate::term::{Bits, Real, signed};

pub(super) fn lift_ldexp(alu: Alu) -> Real {
    let (x, power) = (alu.input(0), alu.raw(1));
    if alu.precision == Precision::Half {
        return x * power_of_two(x, (power << 16).sar(16).clamp(-64, 64));
    }
    ldexp(x, power)
}

/// `2^power`, of the type of `like`, for a power in its normal range.
pub(super) fn power_of_two<'a>(like: Real<'a>, power: Bits<'a>) -> Real<'a> {
    let format = like.format();
    let top_word = (power + signed(format.bias())) << (format.fraction_bits % 32);
    like.with_bits(if like.bits.ty() == Type::B64 { power.word(0).binary(Op::Pack, top_word) } else { top_word })
}

/// `x * 2^power`, rounded once.
fn ldexp<'a>(x: Real<'a>, power: Bits<'a>) -> Real<'a> {
    let format = x.format();
    if power.magnitude_bound().is_some_and(|bound| bound < format.bias() as u64) {
        return x * power_of_two(x, power);
    }
    if x.mode.flush_inputs != x.mode.flush_results {
        // Each step below would flush what only the first or the last may.
        return x.fma_scaled(x.constant(1.0), x.with_bits(x.sign()), power);
    }
    // The last step is at least as long as the significand. So if an earlier one underflows, nothing is left to round.
    let (last_step, whole_range) = if format == Format::DOUBLE { (512, 2200) } else { (64, 280) };
    let power = power.clamp(-whole_range, whole_range);
    let early = (power - power.clamp(-last_step, last_step)).sar(1);
    x * power_of_two(x, early) * power_of_two(x, early) * power_of_two(x, power - early - early)
}

/// The significand in [0.5, 1) and the exponent. A zero, an infinity or a NaN gives itself and 0.
pub(super) fn frexp(x: Real) -> (Real, Bits) {
    const NORMALISING_POWER: i32 = 64;
    let (format, is_tiny) = (x.format(), x.is_tiny());
    let normal = x * x.constant(1.0).unless(is_tiny, two_to(NORMALISING_POWER));
    let is_ordinary = normal.abs().gt(0.0) & normal.is_finite();
    let significand = x.with_bits((normal.bits & !format.infinity()) | x.constant(0.5).bits);

    let top_word = if format == Format::DOUBLE { normal.abs().bits.unary(Op::High) } else { normal.abs().bits };
    let bias = top_word.word(signed(format.bias() - 1)).unless(is_tiny, signed(format.bias() - 1 + NORMALISING_POWER));
    let exponent = (top_word >> (format.fraction_bits % 32)) - bias;
    (normal.unless(is_ordinary, significand), exponent.word(0).unless(is_ordinary, exponent))
}
