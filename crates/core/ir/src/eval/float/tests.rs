//! The software rounding against the host's arithmetic, and against results worked out from IEEE 754.

use super::*;

const ROUNDED: [FloatOp; 5] = [FloatOp::Add, FloatOp::Mul, FloatOp::Div, FloatOp::Sqrt, FloatOp::Fma];

/// Operands with few significant bits and extreme or close exponents, so that ties and underflow are common.
fn operands(format: Format) -> impl Iterator<Item = [u64; 4]> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut next = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state ^ state >> 32
    };
    let mut number = move || {
        let (choice, bias) = (next(), format.bias() as u64);
        let field = [0, bias / 2, bias - 2, 2 * bias - 2][choice as usize % 4] + (choice >> 2) % 4;
        let fraction =
            [next(), next() << ((choice >> 8) % 64), !0 << ((choice >> 8) % 3), 0][(choice >> 16) as usize % 4];
        next() & format.sign_bit() | field << format.fraction_bits | fraction & (format.least_normal() - 1)
    };
    std::iter::repeat_with(move || [number(), number(), number(), 0]).take(100_000)
}

fn rounded(rounding: Rounding) -> FloatMode {
    FloatMode { rounding, ..FloatMode::default() }
}

#[test]
fn software_rounding_to_nearest_equals_the_host() {
    let same_width = |ty, format| ROUNDED.map(|op| (op, ty, format, format));
    let conversions = [
        (FloatOp::DoubleToSingle, Type::B64, Format::DOUBLE, Format::SINGLE),
        (FloatOp::SingleToHalf, Type::B32, Format::SINGLE, Format::HALF),
        (FloatOp::IntToSingle(Sign::Signed), Type::B32, Format::SINGLE, Format::SINGLE),
    ];
    let cases = same_width(Type::B32, Format::SINGLE).into_iter().chain(same_width(Type::B64, Format::DOUBLE));
    for (op, ty, source, target) in cases.chain(conversions) {
        for args in operands(source) {
            if let Some(exact) = exact_result(op, Rounding::NearestEven, source, args) {
                assert_eq!(
                    exact.round(target, Rounding::NearestEven, false),
                    on_host(op, ty, args),
                    "{op:?} {args:x?}"
                );
            }
        }
    }
}

#[test]
fn directed_products_are_the_neighbours_of_the_exact_one() {
    let single = |bits| f32::from_bits(bits as u32);
    for args in operands(Format::SINGLE) {
        let exact = f64::from(single(args[0])) * f64::from(single(args[1]));
        let [down, up, zero] = [Rounding::Down, Rounding::Up, Rounding::Zero]
            .map(|rounding| single(evaluate(FloatOp::Mul, rounded(rounding), Type::B32, args)));
        if exact.is_finite() {
            assert!(f64::from(down) <= exact && exact < f64::from(down.next_up()), "{args:x?}");
            assert!(f64::from(up) >= exact && exact > f64::from(up.next_down()), "{args:x?}");
            assert_eq!(zero, if exact < 0.0 { up } else { down });
        }
    }
}

#[test]
fn edge_cases() {
    let flush_results = FloatMode { flush_results: true, ..FloatMode::default() };
    let flush_inputs = FloatMode { flush_inputs: true, ..FloatMode::default() };
    let plain = FloatMode::default();
    let cases = [
        (FloatOp::Add, rounded(Rounding::Down), [0x3f80_0000, 0xbf80_0000, 0, 0], 0x8000_0000),
        (FloatOp::Add, rounded(Rounding::Zero), [0x3f80_0000, 0x8000_0001, 0, 0], 0x3f7f_ffff),
        (FloatOp::Add, flush_inputs, [0x0040_0000, 0x0040_0000, 0, 0], 0),
        (FloatOp::Add, flush_results, [0x0040_0000, 0x0040_0000, 0, 0], 0x0080_0000),
        (FloatOp::Mul, plain, [0x0080_0000, 0x3f7f_ffff, 0, 0], 0x0080_0000),
        (FloatOp::Mul, flush_results, [0x0080_0000, 0x3f7f_ffff, 0, 0], 0),
        (FloatOp::Mul, flush_results, [0x0080_0001, 0x3f7f_fffe, 0, 0], 0x0080_0000),
        (FloatOp::FmaScaled, plain, [0x7f00_0000, 0x4080_0000, 0, 0xffff_fffe], 0x7f00_0000),
        (FloatOp::FmaScaled, plain, [0x3f80_0000, 0x3f80_0000, 0x0000_0001, 0xffff_ff6a], 1),
        (FloatOp::Min, plain, [0, 0x8000_0000, 0, 0], 0x8000_0000),
        (FloatOp::Max, flush_results, [0x7f80_0001, 1, 0, 0], 1),
        (FloatOp::Round(Rounding::Down), plain, [0x7f80_0001, 0, 0, 0], 0x7fc0_0001),
        (FloatOp::Round(Rounding::Up), flush_inputs, [1, 0, 0, 0], 0),
        (FloatOp::SingleToHalf, rounded(Rounding::Zero), [0x7f00_0000, 0, 0, 0], 0x7bff),
        (FloatOp::SingleToHalf, flush_results, [0x3380_0000, 0, 0, 0], 1),
        (FloatOp::IntToSingle(Sign::Unsigned), rounded(Rounding::Zero), [0xffff_ffff, 0, 0, 0], 0x4f7f_ffff),
    ];
    for (op, mode, args, expected) in cases {
        assert_eq!(evaluate(op, mode, Type::B32, args), expected, "{op:?} {mode:?} {args:x?}");
    }
}
