//! The three helpers of the division sequence. The manuals' pseudocode for them does not divide; see docs/errata.md.
//!
//! ```text
//! d = scale(D, D, N);  n, flag = scale(N, D, N)        both away from the ends of the range
//! r = rcp(d), refined;  q = n * r, refined;  e = n - d * q
//! result = fixup(fmas(e, r, q, flag), D, N)            the flag says that only one of them was scaled
//! ```

use wavetank_ir::FloatMode;
use wavetank_ir::eval::float::exact::Format;

use super::alu::Precision;
use super::term::{Bits, Real, signed, two_to};
use crate::Context;

/// The power of two by which operands are scaled, and the difference of exponents from which a quotient is huge.
fn limits(format: Format) -> (i32, u64) {
    if format == Format::DOUBLE { (128, 768) } else { (64, 96) }
}

pub(super) fn lift_scale(c: &mut Context, precision: Precision) {
    let sources = c.sources::<3>();
    let (scaled, flag) = c.compute(precision, &sources, |alu| {
        let (scaled, flag) = scale(alu.inputs());
        (alu.finish(scaled).value, flag.value)
    });
    c.result(scaled);
    c.mask_result(flag);
}

fn scale<'a>([x, denominator, numerator]: [Real<'a>; 3]) -> (Real<'a>, Bits<'a>) {
    let format = x.format();
    let (power, huge_difference) = limits(format);
    let (d, n) = (denominator.abs(), numerator.abs());
    let widest_normal_reciprocal = two_to(format.bias() - 1);

    let exponents_apart = (n.bits & format.infinity()) - (d.bits & format.infinity());
    let huge_quotient = exponents_apart.gt((huge_difference - 1) << format.fraction_bits);
    let tiny_quotient = (n * widest_normal_reciprocal).lt(d);
    let huge_denominator = d.gt(widest_normal_reciprocal);
    // From here down, the remainder's last bit would be lost.
    let tiny_numerator = n.lt(n.with_bits(u64::from(format.fraction_bits + 2) << format.fraction_bits));

    // Where only one operand is scaled the two differ, so what is one of them is not the other.
    let is = |one: Real<'a>, other: Real<'a>| match x.bits.value {
        value if value == one.bits.value || value == other.bits.value => x.bits.truth(value == one.bits.value),
        _ => x.eq(one),
    };
    let (is_denominator, is_numerator) = (is(denominator, numerator), is(numerator, denominator));
    let both_up = (d.is_tiny() & !huge_quotient) | (tiny_numerator & !tiny_quotient);
    let up = both_up | (huge_quotient & is_denominator) | (tiny_quotient & !huge_denominator & is_numerator);
    let down = huge_denominator & (!tiny_quotient | is_denominator);

    let either_is_zero = d.eq(0.0) | n.eq(0.0);
    let factor = x.constant(1.0).unless(up, two_to(power)).unless(down, two_to(-power));
    ((x * factor).unless(either_is_zero, x.invalid()), (huge_quotient | tiny_quotient) & !either_is_zero)
}

/// A fused multiply-add that, where the flag is set, undoes the scaling before it rounds. It never flushes its inputs.
pub(super) fn fmas<'a>([error, reciprocal, quotient]: [Real<'a>; 3], flag: Bits<'a>) -> Real<'a> {
    let (power, _) = limits(quotient.format());
    let undo = flag.word(signed(-power)).unless(quotient.abs().ge(2.0), signed(power));
    let error = error.bits.real(FloatMode { flush_inputs: false, ..error.mode });
    error.fma_scaled(reciprocal, quotient, flag.word(0).unless(flag, undo))
}

/// Gives the quotient its sign. Wherever the true quotient is no ordinary number, IEEE division has the answer that
/// the manuals list case by case.
pub(super) fn fixup([quotient, denominator, numerator]: [Real; 3], precision: Precision) -> Real {
    let (format, divided) = (quotient.format(), numerator / denominator);
    let is_ordinary = divided.abs().gt(divided.with_bits(format.least_normal()))
        & divided.abs().lt(divided.with_bits(format.infinity() - 1));
    // The iteration turns an overflow into a NaN. That of f16 runs in f32, and cannot overflow.
    let magnitude = quotient.abs().bits;
    let magnitude = if precision == Precision::Half { magnitude } else { magnitude.min(format.infinity()) };
    divided.unless(is_ordinary, divided.with_bits(magnitude | divided.sign()))
}
