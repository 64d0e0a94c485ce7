//! Minimum, maximum and median, in each generation's treatment of NaNs. In all of them -0 is below +0.

use wavetank_ir::FloatOp::{self, Max, Min};
use wavetank_ir::eval::float::exact::Format;

use super::alu::Alu;
use super::arithmetic::Operation;
use crate::term::{Bits, Real};

/// Which NaN operands make the result a NaN. Any other loses to a number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Propagates {
    /// gfx12's `_num`: IEEE 754-2019's minimumNumber.
    None,
    /// Before gfx12: IEEE 754-2008's minNum, if MODE's IEEE bit is set.
    Signalling,
    /// IEEE 754-2019's minimum.
    All,
}

pub(super) fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "min" | "min3" => |alu| chain(alu, Propagates::Signalling, [Min, Min]),
        "max" | "max3" => |alu| chain(alu, Propagates::Signalling, [Max, Max]),
        "minmax" => |alu| chain(alu, Propagates::Signalling, [Min, Max]),
        "maxmin" => |alu| chain(alu, Propagates::Signalling, [Max, Min]),
        "med3" => |alu| median(alu, Propagates::Signalling),
        "min_num" | "min3_num" => |alu| chain(alu, Propagates::None, [Min, Min]),
        "max_num" | "max3_num" => |alu| chain(alu, Propagates::None, [Max, Max]),
        "minmax_num" => |alu| chain(alu, Propagates::None, [Min, Max]),
        "maxmin_num" => |alu| chain(alu, Propagates::None, [Max, Min]),
        "med3_num" => |alu| median(alu, Propagates::None),
        "minimum" | "minimum3" => |alu| chain(alu, Propagates::All, [Min, Min]),
        "maximum" | "maximum3" => |alu| chain(alu, Propagates::All, [Max, Max]),
        "minimummaximum" => |alu| chain(alu, Propagates::All, [Min, Max]),
        "maximumminimum" => |alu| chain(alu, Propagates::All, [Max, Min]),
        _ => return None,
    })
}

/// The first operation on sources 0 and 1; then, if there is a source 2, the second on that result and it.
fn chain<'a>(alu: &mut Alu<'a>, propagates: Propagates, [first, second]: [FloatOp; 2]) -> Real<'a> {
    // Selection makes no new denormal, so only the control of inputs counts.
    alu.double.flush_results &= !alu.precision.is_16_bit();
    let alu = *alu;
    let signals = |index| is_signalling(alu.raw(index), alu.precision.format());
    let select = |op, a: Real<'a>, b: Real<'a>, either_signals| match propagates {
        Propagates::Signalling if alu.ieee => a.binary(op, b).unless(either_signals, a + b),
        Propagates::All => a.binary(op, b).unless(a.unordered(b), a + b),
        _ => a.binary(op, b),
    };
    let [a, b] = alu.inputs();
    // Compilers quiet a NaN with `v_max x, x`.
    let only_quiets = a.bits.value == b.bits.value && (a.mode.flush_inputs || !a.mode.flush_results);
    let result = if only_quiets { a * 1.0 } else { select(first, a, b, signals(0) | signals(1)) };
    if alu.source_count() == 2 { result } else { select(second, result, alu.input(2), signals(2)) }
}

/// With a NaN among the sources it is their minimum.
fn median<'a>(alu: &mut Alu<'a>, propagates: Propagates) -> Real<'a> {
    let [a, b, c] = alu.inputs();
    let a_is_greatest = a.ge(b) & a.ge(c);
    let middle = a.unless(a_is_greatest, b).binary(Max, b.unless(a_is_greatest | b.ge(c), c));
    middle.unless(a.unordered(b) | c.is_nan(), chain(alu, propagates, [Min, Min]))
}

fn is_signalling(bits: Bits, format: Format) -> Bits {
    if bits.is_never_signalling(format) {
        return bits.truth(false);
    }
    // With the quiet bit flipped, signalling NaNs have the greatest magnitudes of all.
    ((bits ^ format.quiet_bit()) & (format.sign_bit() - 1)).gt(format.infinity() | format.quiet_bit())
}
