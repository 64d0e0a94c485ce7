//! The lifter's routines, which are host code elsewhere, and what atomic operations store.

use wavetank_ir::Sign::{Signed, Unsigned};
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Atomic, Builder, FloatMode, FloatOp, Location, Routine, Type, Value};

use super::{flushed, format_of, magnitude, zero_if};

/// Bits of the last operand of the float atomics' routines.
const FLUSH_INPUTS: u64 = 2;
const FLUSH_RESULTS: u64 = 4;
const LARGER: u64 = 8;
const NUMBER: u64 = 16;
const BFLOAT: u64 = 32;

/// Whether there is IR for the routine.
pub(crate) fn has_routine(name: &str) -> bool {
    let mut b = Builder::new(Location::default());
    let zero = b.u64(0);
    matches!(name, "ten_nanoseconds" | "trig_preop") || routine_update(&mut b, name, zero, [zero; 2]).is_some()
}

/// A pure routine that [`has_routine`] knows.
pub(crate) fn routine(b: &mut Builder, routine: &'static Routine, args: &[Value]) -> Value {
    if routine.name == "trig_preop" { trig_preop(b, routine, args[0], args[1]) } else { tenth(b, args[0]) }
}

/// Long division, 16 bits at a time.
fn tenth(b: &mut Builder, number: Value) -> Value {
    let (mut quotient, mut remainder) = (b.u64(0), b.u32(0));
    for shift in [48, 32, 16, 0] {
        let (digit, carried) = (b.shr(number, shift), b.shl(remainder, 16));
        let digit = b.low(digit);
        let digit = b.and(digit, 0xffff);
        let part = b.or(carried, digit);
        let share = b.mul_high(Unsigned, part, 0x1999_999a);
        let (taken, share, earlier) = (b.mul(share, 10), b.widen(Unsigned, share), b.shl(quotient, 16));
        (quotient, remainder) = (b.or(earlier, share), b.sub(part, taken));
    }
    quotient
}

/// 53 bits of 2/pi. The routine itself supplies that number's bits, from the angles for which it scales them up.
fn trig_preop(b: &mut Builder, routine: &'static Routine, angle: Value, number: Value) -> Value {
    const SKIPS_ABOVE: u64 = 1077;
    const SCALES_FROM: u64 = 1968;
    let piece = |index: u64| {
        let (field, number) = if index < 17 { (SKIPS_ABOVE, index) } else { (SKIPS_ABOVE + 17 * 53, index - 17) };
        let segment = f64::from_bits((routine.eval)([field << 52, number, 0, 0]));
        let exponent = 53 * (index as i32 + 1) - if field >= SCALES_FROM { 128 } else { 0 };
        (segment * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)) as u64
    };
    let high = b.high(angle);
    let (field, number) = (b.field(Unsigned, high, 20, 11), b.and(number, 31));
    let (above, whole) = (b.max(Unsigned, field, SKIPS_ABOVE), b.mul(number, 53));
    let above = b.sub(above, SKIPS_ABOVE);
    let skipped = b.add(whole, above);
    let index = b.mul_high(Unsigned, skipped, (1 << 32) / 53 + 1);
    let (before, mut first, mut second) = (b.mul(index, 53), b.u64(0), b.u64(0));
    // Later bits lie below the least denormal, however they are scaled.
    for at in 0..23 {
        let (is_here, this, next) = (b.equal(index, at), b.u64(piece(at)), b.u64(piece(at + 1)));
        (first, second) = (b.select(is_here, this, first), b.select(is_here, next, second));
    }
    let (within, width) = (b.sub(skipped, before), b.u32(53));
    let rest = b.sub(width, within);
    let (first, second) = (b.shl(first, within), b.shr(second, rest));
    let bits = b.or(first, second);
    let bits = b.and(bits, (1 << 53) - 1);
    let [low, high] =
        [b.low(bits), b.high(bits)].map(|word| b.float(FloatOp::IntToDouble(Unsigned), FloatMode::default(), &[word]));
    let (word_size, is_scaled, up) =
        (b.u64(2_f64.powi(32).to_bits()), b.greater(Unsigned, field, SCALES_FROM - 1), b.u32(128));
    let (up, down) = (b.select(is_scaled, up, 0), b.add(skipped, 53));
    let mode = FloatMode { rounding: wavetank_ir::Rounding::Zero, ..FloatMode::default() };
    let power = b.sub(up, down);
    super::fma_scaled(b, mode, [high, word_size, low, power])
}

/// What an atomic operation stores; `None` for a routine that has no IR.
pub(crate) fn update(b: &mut Builder, atomic: Atomic, old: Value, data: &[Value]) -> Option<Value> {
    let (first, second) = (data[0], data[data.len() - 1]);
    Some(match atomic {
        Atomic::Add => b.add(old, first),
        Atomic::And => b.and(old, first),
        Atomic::Or => b.or(old, first),
        Atomic::Xor => b.xor(old, first),
        Atomic::Swap => first,
        Atomic::Min(sign) => b.min(sign, old, first),
        Atomic::Max(sign) => b.max(sign, old, first),
        Atomic::CompareSwap => {
            let matches = b.equal(old, second);
            b.select(matches, first, old)
        }
        Atomic::FloatAdd(mode) => super::float(b, FloatOp::Add, mode, &[old, first]),
        Atomic::Routine(routine) => routine_update(b, routine.name, old, [first, second])?,
    })
}

fn routine_update(b: &mut Builder, name: &str, old: Value, [first, second]: [Value; 2]) -> Option<Value> {
    let (is_below, difference) = (b.less(Unsigned, old, first), b.sub(old, first));
    Some(match name.strip_prefix("atomic_")? {
        "inc" => {
            let next = b.add(old, 1);
            b.select(is_below, next, 0)
        }
        "dec" => {
            let previous = b.sub(old, 1);
            b.min(Unsigned, previous, first)
        }
        "rsub" => b.sub(first, old),
        "csub" => {
            let fits = b.not(is_below);
            b.select(fits, difference, 0)
        }
        "cond_sub" => b.select(is_below, old, difference),
        "mskor" => {
            let kept = b.and_not(old, first);
            b.or(kept, second)
        }
        "wrap" => {
            let wrapped = b.add(old, second);
            b.select(is_below, wrapped, difference)
        }
        "float_extreme" => extreme(b, old, first, second),
        "packed_add" => packed_add(b, old, first, second),
        name if name.starts_with("swap_equal_") => {
            let format = format_of(b, old);
            let flush = |x| if name.contains("flushed") { flushed(b, format, x) } else { x };
            let [old, new, expected] = [old, first, second].map(flush);
            let equal = FloatOp::Compare(wavetank_ir::relation::EQUAL);
            let matches = b.float(equal, FloatMode::default(), &[old, expected]);
            b.select(matches, new, old)
        }
        _ => return None,
    })
}

fn has_bit(b: &mut Builder, controls: Value, bit: u64) -> Value {
    let masked = b.and(controls, bit);
    b.equal(masked, bit)
}

fn flushed_if(b: &mut Builder, format: Format, wanted: Value, x: Value) -> Value {
    let tiny = super::is_tiny(b, format, x);
    let flushes = b.and(wanted, tiny);
    zero_if(b, format, flushes, x)
}

fn extreme(b: &mut Builder, old: Value, data: Value, controls: Value) -> Value {
    let format = format_of(b, old);
    let [flushes, wants_larger, is_number] = [FLUSH_INPUTS, LARGER, NUMBER].map(|bit| has_bit(b, controls, bit));
    let [old_rank, data_rank] = [old, data].map(|x| {
        let x = flushed_if(b, format, flushes, x);
        let is_negative = b.less(Signed, x, 0);
        let reversed = b.xor(x, format.sign_bit() - 1);
        b.select(is_negative, reversed, x)
    });
    let [is_old_nan, is_data_nan] = [old, data].map(|x| {
        let size = magnitude(b, format, x);
        b.greater(Unsigned, size, format.infinity())
    });
    let (is_larger, is_smaller) = (b.less(Signed, old_rank, data_rank), b.less(Signed, data_rank, old_rank));
    let wins = b.select(wants_larger, is_larger, is_smaller);
    let wins = b.or(wins, is_old_nan);
    let wins = b.and_not(wins, is_data_nan);
    let (quiet_old, both_nan) = (b.or(old, format.quiet_bit()), b.and(is_old_nan, is_data_nan));
    let kept = b.select(both_nan, quiet_old, old);
    let (chosen, flushes) = (b.select(wins, data, kept), b.and(flushes, is_number));
    let mut result = flushed_if(b, format, flushes, chosen);
    for (x, is_nan) in [(data, is_data_nan), (old, is_old_nan)] {
        let is_quiet = has_bit(b, x, format.quiet_bit());
        let is_harmless = b.or(is_quiet, is_number);
        let (signals, quiet) = (b.and_not(is_nan, is_harmless), b.or(x, format.quiet_bit()));
        result = b.select(signals, quiet, result);
    }
    result
}

fn packed_add(b: &mut Builder, old: Value, data: Value, controls: Value) -> Value {
    if b.ty(old) != Type::B32 {
        return old;
    }
    let [flushes_inputs, flushes_results, is_bfloat] =
        [FLUSH_INPUTS, FLUSH_RESULTS, BFLOAT].map(|bit| has_bit(b, controls, bit));
    let plain = FloatMode::default();
    let [half_sums, bfloat_sums] = [Format::HALF, Format::BFLOAT].map(|format| {
        let [low, high] = [0, 16].map(|shift| {
            let terms = [old, data].map(|word| {
                let term = b.field(Unsigned, word, shift, 16);
                let term = flushed_if(b, format, flushes_inputs, term);
                if format == Format::HALF { b.float(FloatOp::HalfToSingle, plain, &[term]) } else { b.shl(term, 16) }
            });
            let sum = b.float(FloatOp::Add, plain, &terms);
            let sum =
                if format == Format::HALF { b.float(FloatOp::SingleToHalf, plain, &[sum]) } else { bfloat(b, sum) };
            let sum = flushed_if(b, format, flushes_results, sum);
            b.shl(sum, u64::from(shift))
        });
        b.or(low, high)
    });
    b.select(is_bfloat, bfloat_sums, half_sums)
}

fn bfloat(b: &mut Builder, single: Value) -> Value {
    let (size, last_bit) = (magnitude(b, Format::SINGLE, single), b.field(Unsigned, single, 16, 1));
    let (is_nan, bias) = (b.greater(Unsigned, size, Format::SINGLE.infinity()), b.add(last_bit, 0x7fff));
    let rounded = b.add(single, bias);
    let word = b.select(is_nan, single, rounded);
    b.shr(word, 16)
}
