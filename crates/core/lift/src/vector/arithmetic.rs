//! Vector sums, products, minima and maxima.

use wavetank_ir::Sign::{self, Signed, Unsigned};
use wavetank_ir::{Builder, Value};
use wavetank_isa::{Property, Role};

use super::Operation;
use crate::integer::{Integer, Ordered, Overflowing, overflowing_add, overflowing_sub, saturate, with_carry};
use crate::{Context, Semantic, semantic};

/// The instructions that also write a lane mask.
pub(super) fn lookup(stem: &str, ty: Integer) -> Option<Semantic> {
    match stem {
        "add_co" | "add_co_ci" => semantic(|c| carrying(c, overflowing_add, [0, 1], u32::MAX)),
        "sub_co" | "sub_co_ci" => semantic(|c| carrying(c, overflowing_sub, [0, 1], 0)),
        "subrev_co" | "subrev_co_ci" => semantic(|c| carrying(c, overflowing_sub, [1, 0], 0)),
        "mad_u64" | "mad_i64" | "mad_nc_u64" | "mad_nc_i64" => semantic(move |c| wide_multiply_add(c, ty.sign)),
        _ => None,
    }
}

pub(super) fn operation(stem: &str, ty: Integer) -> Option<Operation> {
    Some(match stem {
        "add" | "add_nc" => |c, ty, [a, b, _]| add(c, ty, a, b),
        "sub" | "sub_nc" => |c, ty, [a, b, _]| subtract(c, ty, a, b),
        "subrev" | "subrev_nc" => |c, ty, [a, b, _]| subtract(c, ty, b, a),
        "add3" => |c, _, [a, b, d]| {
            let sum = c.add(a, b);
            c.add(sum, d)
        },
        "mul" | "mul_lo" if ty.bits > 16 => |c, _, [a, b, _]| c.mul(a, b),
        "mul_lo" | "mad" | "mad_legacy" if ty.bits == 16 => |c, ty, [a, b, addend]| {
            let product = c.mul(a, b);
            let sum = c.add(product, addend);
            if c.clamp() { saturate(c, ty.sign, sum, ty) } else { sum }
        },
        "mad" | "mul_u32" | "mul_i32" | "mad_u32" | "mad_i32" => multiply_add,
        "mul_hi" | "mul_hi_u32" | "mul_hi_i32" => |c, ty, [a, b, _]| {
            let [a, b] = [a, b].map(|factor| c.field(ty.sign, factor, 0, ty.bits));
            c.mul_high(ty.sign, a, b)
        },
        "min" => |c, ty, [a, b, _]| choose(c, ty, Builder::min, a, b),
        "max" => |c, ty, [a, b, _]| choose(c, ty, Builder::max, a, b),
        "min3" => |c, ty, sources| choose_twice(c, ty, Builder::min, Builder::min, sources),
        "max3" => |c, ty, sources| choose_twice(c, ty, Builder::max, Builder::max, sources),
        "minmax" => |c, ty, sources| choose_twice(c, ty, Builder::min, Builder::max, sources),
        "maxmin" => |c, ty, sources| choose_twice(c, ty, Builder::max, Builder::min, sources),
        "med3" => |c, ty, [a, b, d]| {
            let (least, greatest) = (c.min(ty.sign, a, b), c.max(ty.sign, a, b));
            choose_twice(c, ty, Builder::min, Builder::max, [greatest, d, least])
        },
        "add_min" => |c, ty, sources| add_and_choose(c, ty, Builder::min, sources),
        "add_max" => |c, ty, sources| add_and_choose(c, ty, Builder::max, sources),
        _ => return None,
    })
}

/// `a + b`, which saturates under `clamp`.
pub(super) fn add(c: &mut Context, ty: Integer, a: Value, b: Value) -> Value {
    if c.clamp() { saturating(c, ty, false, a, b) } else { c.add(a, b) }
}

fn subtract(c: &mut Context, ty: Integer, a: Value, b: Value) -> Value {
    if c.clamp() { saturating(c, ty, true, a, b) } else { c.sub(a, b) }
}

fn saturating(c: &mut Builder, ty: Integer, subtracts: bool, a: Value, b: Value) -> Value {
    let (value, overflows) =
        if subtracts { overflowing_sub(c, ty.sign, a, b) } else { overflowing_add(c, ty.sign, a, b) };
    if ty.bits == 16 {
        return saturate(c, Signed, value, ty);
    }
    // A signed result overflows on the side of its first operand.
    let downwards = if ty.sign == Signed { c.less(Signed, a, 0) } else { c.bool(subtracts) };
    let least = c.constant(c.ty(a), ty.least());
    let limit = c.select(downwards, least, ty.greatest());
    c.select(overflows, limit, value)
}

/// A word from factors of `ty`'s width.
fn multiply_add(c: &mut Context, ty: Integer, [a, b, addend]: [Value; 3]) -> Value {
    let [a, b] = [a, b].map(|factor| c.field(ty.sign, factor, 0, ty.bits));
    if !c.clamp() {
        let product = c.mul(a, b);
        return c.add(product, addend);
    }
    let (product, addend) = (c.mul_wide(ty.sign, a, b), c.widen(ty.sign, addend));
    let sum = c.add(product, addend);
    let limited = saturate(c, ty.sign, sum, Integer { bits: 32, ..ty });
    c.low(limited)
}

fn wide_multiply_add(c: &mut Context, sign: Sign) {
    let [a, b, addend] = c.sources();
    let product = c.mul_wide(sign, a, b);
    let sum = add(c, Integer { sign, bits: 64 }, product, addend);
    c.result(sum);
    if c.has(Role::Sdst) {
        // Bit 64 of the exact sum: the carry if unsigned, and else the true sign.
        let (wrapped, overflows) = overflowing_add(c, sign, product, addend);
        let negative = c.less(sign, wrapped, 0);
        let top = c.xor(overflows, negative);
        c.mask_result(top);
    }
}

/// `limit` is what `clamp` gives on a carry.
fn carrying(c: &mut Context, step: Overflowing, order: [usize; 2], limit: u32) {
    let [a, b] = order.map(|index| c.source(index));
    let (mut value, carry) = if c.has(Role::Src2) {
        let carry = c.source(2);
        with_carry(c, step, a, b, carry)
    } else {
        step(c, Unsigned, a, b)
    };
    if c.clamp() {
        let limit = c.u32(limit);
        value = c.select(carry, limit, value);
    }
    c.result(value);
    c.mask_result(carry);
}

/// A choice is always in range, so `clamp` does nothing, except where gfx1250 makes it mean "not below 0".
fn choose(c: &mut Context, ty: Integer, choice: Ordered, a: Value, b: Value) -> Value {
    let chosen = choice(c, ty.sign, a, b);
    let rectifies = c.clamp() && c.instruction.has(Property::Packed) && c.has(Role::Src2);
    if rectifies && ty.sign == Signed { c.max(Signed, chosen, 0) } else { chosen }
}

fn choose_twice(c: &mut Context, ty: Integer, first: Ordered, second: Ordered, [a, b, d]: [Value; 3]) -> Value {
    let chosen = first(c, ty.sign, a, b);
    choose(c, ty, second, chosen, d)
}

/// The sum always saturates, and `clamp` means "not below 0".
fn add_and_choose(c: &mut Context, ty: Integer, choice: Ordered, [a, b, d]: [Value; 3]) -> Value {
    let sum = saturating(c, ty, false, a, b);
    let chosen = choice(c, ty.sign, sum, d);
    if c.clamp() && ty.sign == Signed { c.max(Signed, chosen, 0) } else { chosen }
}
