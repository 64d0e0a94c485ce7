//! Vector logic, shifts and bit fields.

use wavetank_ir::Sign::{Signed, Unsigned};
use wavetank_ir::{Builder, Type, Value};

use super::Operation;
use crate::Context;
use crate::integer::{Binary, Integer, bit_field, highest_one, highest_unlike_sign, low_ones, lowest_one};

pub(super) fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "and" => |c, _, [a, b, _]| c.and(a, b),
        "or" => |c, _, [a, b, _]| c.or(a, b),
        "xor" => |c, _, [a, b, _]| c.xor(a, b),
        "not" => |c, _, [a, ..]| c.not(a),
        "xnor" => |c, _, [a, b, _]| {
            let differing = c.xor(a, b);
            c.not(differing)
        },
        "or3" => |c, _, sources| chain(c, Builder::or, Builder::or, sources),
        "xor3" => |c, _, sources| chain(c, Builder::xor, Builder::xor, sources),
        "and_or" => |c, _, sources| chain(c, Builder::and, Builder::or, sources),
        "xad" => |c, _, sources| chain(c, Builder::xor, Builder::add, sources),
        "lshl_or" => |c, _, sources| chain(c, Builder::shl, Builder::or, sources),
        "add_lshl" => |c, _, sources| chain(c, Builder::add, Builder::shl, sources),
        "lshl_add" => |c, ty, [a, count, addend]| {
            let count = if ty.bits == 64 { short_count(c, count) } else { count };
            chain(c, Builder::shl, Builder::add, [a, count, addend])
        },
        "bitop2" | "bitop3" => |c, _, sources| {
            let table = c.modifiers().bitop3;
            truth_table(c, table.into(), &sources)
        },
        "bfi" => |c, _, [mask, a, b]| blend(c, mask, a, b),
        "lshlrev" => |c, ty, sources| shift(c, ty, Builder::shl, sources),
        "lshrrev" => |c, ty, sources| shift(c, ty, Builder::shr, sources),
        "ashrrev" => |c, ty, sources| shift(c, ty, Builder::sar, sources),
        "alignbit" => |c, _, [high, low, count]| funnel(c, high, low, count),
        "alignbyte" => |c, _, [high, low, count]| {
            let count = c.shl(count, 3);
            funnel(c, high, low, count)
        },
        "bfe" => |c, ty, [a, offset, width]| {
            let width = c.and(width, 31);
            bit_field(c, ty.sign, a, offset, width)
        },
        "bfm" => |c, _, [width, offset, _]| {
            let ones = low_ones(c, Type::B32, width);
            c.shl(ones, offset)
        },
        "bfrev" => |c, _, [a, ..]| c.bit_reverse(a),
        "bcnt_u32" => |c, _, [a, addend, _]| {
            let count = c.pop_count(a);
            c.add(count, addend)
        },
        "clz_i32" => |c, _, [a, ..]| highest_one(c, a),
        "ctz_i32" => |c, _, [a, ..]| lowest_one(c, a),
        "cls" => |c, _, [a, ..]| highest_unlike_sign(c, a),
        "mbcnt_lo_u32" => |c, _, [mask, addend, _]| count_lower_lanes(c, false, mask, addend),
        "mbcnt_hi_u32" => |c, _, [mask, addend, _]| count_lower_lanes(c, true, mask, addend),
        // One step of a linear feedback shift register.
        "prng" => |c, _, [a, ..]| {
            let (shifted, signs) = (c.shl(a, 1), c.sar(a, 31));
            let taps = c.and(signs, 197);
            c.xor(shifted, taps)
        },
        "cvt_i32" | "cvt_u32" => |_, _, [extended, ..]| extended,
        _ => return None,
    })
}

fn chain(c: &mut Builder, first: Binary, second: Binary, [a, b, d]: [Value; 3]) -> Value {
    let partial = first(c, a, b);
    second(c, partial, d)
}

/// The count comes first, and is taken modulo the width.
fn shift(c: &mut Builder, ty: Integer, operation: Binary, [count, a, _]: [Value; 3]) -> Value {
    let count = if ty.bits == 16 { c.and(count, 15) } else { count };
    operation(c, a, count)
}

/// `v_lshl_add_u64` reads three bits of its count, and takes 5 to 7 as 0.
fn short_count(c: &mut Builder, count: Value) -> Value {
    let count = c.and(count, 7);
    let supported = c.less(Unsigned, count, 5);
    c.select(supported, count, 0)
}

/// The word that starts `count` (modulo 32) bits into `high:low`.
pub(super) fn funnel(c: &mut Builder, high: Value, low: Value, count: Value) -> Value {
    let (count, width) = (c.and(count, 31), c.u32(32));
    let (is_aligned, rest) = (c.equal(count, 0), c.sub(width, count));
    let (upper, lower) = (c.shl(high, rest), c.shr(low, count));
    let joined = c.or(upper, lower);
    c.select(is_aligned, low, joined)
}

/// The bits of `a` where `mask` is set, and of `b` elsewhere.
fn blend(c: &mut Builder, mask: Value, a: Value, b: Value) -> Value {
    let (from_a, from_b) = (c.and(a, mask), c.and_not(b, mask));
    c.or(from_a, from_b)
}

/// Any bitwise function, split on one input at a time. The first input is the top bit of the table's index.
fn truth_table(c: &mut Builder, table: u32, inputs: &[Value]) -> Value {
    let [first, rest @ ..] = inputs else { return c.u32(if table == 0 { 0 } else { !0 }) };
    let entries = 1 << rest.len();
    let ones = (1 << entries) - 1;
    let (if_clear, if_set) = (table & ones, table >> entries);
    let clear = truth_table(c, if_clear, rest);
    if if_set == if_clear {
        return clear;
    }
    if if_set == if_clear ^ ones {
        return c.xor(*first, clear);
    }
    let set = truth_table(c, if_set, rest);
    if if_set == ones { c.or(*first, clear) } else { blend(c, *first, set, clear) }
}

/// Adds how many bits of one half of a mask stand for lanes below this one.
fn count_lower_lanes(c: &mut Context, high_half: bool, mask: Value, addend: Value) -> Value {
    let (lane, is_full) = (c.lane_id(), c.as_constant(mask) == Some(u32::MAX.into()));
    let in_low_half = c.min(Unsigned, lane, 32);
    // Compilers get the lane's number this way, and engines gain much from knowing it.
    if high_half && is_full && addend == in_low_half {
        return lane;
    }
    let lanes = if high_half { c.sub(lane, in_low_half) } else { in_low_half };
    if is_full {
        return c.add(lanes, addend);
    }
    let (is_partial, below) = (c.less(Signed, lanes, 32), low_ones(c, Type::B32, lanes));
    let below = c.select(is_partial, below, !0);
    let counted = c.and(mask, below);
    let count = c.pop_count(counted);
    c.add(count, addend)
}
