//! The three helpers of the division sequence. They follow silicon, and not the manuals; see docs/reference/errata.md.
//!
//! ```text
//! d = scale(D, D, N);  n, flag = scale(N, D, N)        both away from the ends of the range
//! r = rcp(d), refined;  q = n * r, refined;  e = n - d * q
//! result = fixup(fmas(e, r, q, flag), D, N)            the flag says that only one of them was scaled
//! ```
//!
//! The whole sequence gives the correctly rounded quotient. So where one block holds it as compilers write it, the
//! result is one division, which takes a tenth of the work.

use arrayvec::ArrayVec;
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{FloatMode, FloatOp, Op, Value};
use wavetank_silicon::two_to;

use super::alu::{Alu, Precision};
use super::transcendental::flushing_recip;
use crate::Context;
use crate::term::{Bits, Real, signed};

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

pub(super) fn lift_fixup(c: &mut Context, precision: Precision) {
    let (sources, exec) = (c.sources::<3>(), c.exec());
    let result = c.compute(precision, &sources, |mut alu| {
        let [quotient, denominator, numerator] = alu.inputs();
        let is_whole = ends_sequence(quotient, denominator, numerator, exec).is_some();
        let result = if is_whole { numerator / denominator } else { fixup(&mut alu) };
        alu.finish(result).value
    });
    c.result(result);
}

/// `Some` if the sequence has made `quotient` of the other two. The builder shares equal nodes, so lifting a step again
/// gives the value that it gave before.
fn ends_sequence<'a>(quotient: Real<'a>, denominator: Real<'a>, numerator: Real<'a>, exec: Value) -> Option<()> {
    let same = |a: Real, b: Real| (a.bits.value == b.bits.value).then_some(());
    let &[error, reciprocal, estimate, _] = &operands(quotient, FloatOp::FmaScaled)?[..] else { return None };
    let ((d, _), (n, flag)) =
        (scale([denominator, denominator, numerator]), scale([numerator, denominator, numerator]));
    // One step of the iteration takes `x` to `x + (target - d * x) * r`. This gives the `x` and the `r` of a result.
    let step = |result: Real<'a>, target: Real<'a>| {
        let &[a, b, x] = &operands(result, FloatOp::Fma)?[..] else { return None };
        [(a, b), (b, a)].into_iter().find(|&(error, _)| is_remainder(error, target, d, x)).map(|(_, r)| (x, r))
    };
    let is_double = d.format() == Format::DOUBLE;
    let (mut first_reciprocal, mut first_estimate) = (reciprocal, estimate);
    for _ in 0..if is_double { 2 } else { 1 } {
        let (earlier, factor) = step(first_reciprocal, d.constant(1.0))?;
        first_reciprocal = same(earlier, factor).map(|()| earlier)?;
    }
    if !is_double {
        let (earlier, factor) = step(estimate, n)?;
        first_estimate = same(factor, reciprocal).map(|()| earlier)?;
    }
    let &[a, b] = &operands(first_estimate, FloatOp::Mul)?[..] else { return None };
    same(a, n).and(same(b, reciprocal)).or(same(b, n).and(same(a, reciprocal)))?;
    same(first_reciprocal, if is_double { d.recip() } else { flushing_recip(d) })?;
    is_remainder(error, n, d, estimate).then_some(())?;
    same(quotient, fmas([error, reciprocal, estimate], flag & Bits { value: exec, ..flag }))
}

/// Whether a value is `target - d * x`, rounded once.
fn is_remainder<'a>(value: Real<'a>, target: Real<'a>, d: Real<'a>, x: Real<'a>) -> bool {
    let Some(&[a, b, addend]) = operands(value, FloatOp::Fma).as_deref() else { return false };
    let [a, b, addend, target, minus_d, x] = [a, b, addend, target, -d, x].map(|term| term.bits.value);
    addend == target && [(a, b), (b, a)].contains(&(minus_d, x))
}

/// The operands of a value, if `op` made it by the rules of IEEE 754, and the wave keeps to those.
fn operands(value: Real<'_>, op: FloatOp) -> Option<ArrayVec<Real<'_>, 6>> {
    let node = value.bits.builder.borrow().node(value.bits.value).clone();
    let is_match = node.op == Op::Float(op, FloatMode::default()) && value.mode == FloatMode::default();
    is_match.then(|| node.args.iter().map(|&arg| value.with_bits(Bits { value: arg, ..value.bits })).collect())
}

/// The difference of two exponent fields, in a field's place.
fn exponents_apart<'a>(numerator: Real<'a>, denominator: Real<'a>) -> Bits<'a> {
    let field = numerator.format().infinity();
    (numerator.bits & field) - (denominator.bits & field)
}

fn scale<'a>([x, denominator, numerator]: [Real<'a>; 3]) -> (Real<'a>, Bits<'a>) {
    let format = x.format();
    let (power, far_apart) = limits(format);
    let (d, n) = (denominator.abs(), numerator.abs());
    let exponent = |field: u64| field << format.fraction_bits;

    let apart = exponents_apart(n, d);
    let (huge_quotient, tiny_quotient) =
        (apart.gt(exponent(far_apart - 1)), apart.lt(exponent(far_apart - 1).wrapping_neg()));
    let tiny_denominator = d.bits.lt(exponent(1));
    let huge_denominator = d.bits.gt(exponent(2 * format.bias() as u64 - 1) - 1);
    // From here down, the remainder's last bit would be lost.
    let tiny_numerator = n.bits.lt(exponent(u64::from(format.fraction_bits + 2)));

    // Where only one operand is scaled the two differ, so the numerator is not the denominator.
    let is_denominator = match x.bits.value {
        value if value == denominator.bits.value => x.bits.truth(true),
        value if value == numerator.bits.value => x.bits.truth(false),
        _ => x.bits.eq(denominator.bits),
    };
    let is_tiny = tiny_denominator | tiny_numerator;
    let denominator_up = huge_quotient | (is_tiny & !tiny_quotient);
    let numerator_up = (is_tiny & !huge_quotient).unless(tiny_quotient, !huge_denominator);
    let up = numerator_up.unless(is_denominator, denominator_up);
    let down = huge_denominator & (!tiny_quotient | is_denominator);

    let factor = x.constant(1.0).unless(up, two_to(power)).unless(down, two_to(-power));
    ((x * factor).unless(d.eq(0.0) | n.eq(0.0), x.invalid()), huge_quotient | tiny_quotient)
}

/// A fused multiply-add that, where the flag is set, undoes the scaling before it rounds. It never flushes its inputs.
pub(super) fn fmas<'a>([error, reciprocal, quotient]: [Real<'a>; 3], flag: Bits<'a>) -> Real<'a> {
    let (power, _) = limits(quotient.format());
    let undo = flag.word(signed(-power)).unless(quotient.abs().ge(2.0), signed(power));
    let error = error.bits.real(FloatMode { flush_inputs: false, ..error.mode });
    // Dividing a zero sets the flag and gives a NaN here. That is common, and must not take the slow way.
    error.fma_scaled(reciprocal, quotient, flag.word(0).unless(flag & !quotient.is_nan(), undo))
}

/// Gives the quotient its sign, or replaces it if an operand is no ordinary number or the result is out of range.
pub(super) fn fixup<'a>(alu: &mut Alu<'a>) -> Real<'a> {
    let [quotient, denominator, numerator] = alu.inputs();
    let (format, d, n) = (quotient.format(), denominator.abs(), numerator.abs());
    let signed = |magnitude: Real<'a>| n.with_bits(magnitude.bits | (numerator.sign() ^ denominator.sign()));

    // The iteration turns an overflow into a NaN. Squaring these rounds as an overflow or an underflow must.
    let large = n.constant(two_to(if alu.precision == Precision::Half { 16 } else { format.bias() }));
    let lowest_apart = (format.bias() as u64 + u64::from(format.fraction_bits)) << format.fraction_bits;
    let vanishes = exponents_apart(n, d).lt(lowest_apart.wrapping_neg());
    let root = large.unless(vanishes, n.with_bits(format.least_normal()));

    // Here only a number's class matters, and a product gives that as a quotient would.
    let is_ordinary = d.gt(0.0) & d.is_finite() & n.gt(0.0) & n.is_finite();
    let inverse = d.unless(d.eq(0.0), f64::INFINITY).unless(d.eq(f64::INFINITY), 0.0);
    let special = numerator * n.with_bits(inverse.bits | denominator.sign());

    // The quotient is ready last, so as little as possible waits for it.
    let replacement = special.unless(is_ordinary, signed(root) * root);
    let result = replacement.unless((is_ordinary & !vanishes) & quotient.is_finite(), signed(quotient.abs()));
    if alu.precision != Precision::Half || !alu.saturates {
        return result;
    }
    // A division by zero gives a true infinity.
    let saturated = alu.widen(alu.narrow(result));
    alu.saturates = false;
    saturated
}
