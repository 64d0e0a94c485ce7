//! Scalar logic, shifts, bit fields and operations on masks.

use wavetank_ir::Sign::Unsigned;
use wavetank_ir::{Builder, Reg, Type, Value, scalar};
use wavetank_isa::Role;

use crate::integer::{
    Binary, Integer, bit_field, count_ones, highest_one, highest_unlike_sign, logic, low_ones, lowest_one,
};
use crate::{Context, Semantic, semantic};

type Unary = fn(&mut Builder, Value) -> Value;

pub(super) fn lookup(stem: &str, Integer { sign, bits }: Integer) -> Option<Semantic> {
    let ty = if bits == 64 { Type::B64 } else { Type::B32 };
    match stem {
        "not" => tested_unary(Builder::not),
        "lshl" => tested_binary(Builder::shl),
        "lshr" => tested_binary(Builder::shr),
        "ashr" => tested_binary(Builder::sar),
        "bcnt1_i32" => tested_unary(count_ones),
        "bcnt0_i32" => tested_unary(|c, a| {
            let inverse = c.not(a);
            count_ones(c, inverse)
        }),
        "ctz_i32" => unary(lowest_one),
        "clz_i32" => unary(highest_one),
        "cls" | "cls_i32" => unary(highest_unlike_sign),
        "ff0_i32" => unary(|c, a| {
            let inverse = c.not(a);
            lowest_one(c, inverse)
        }),
        "brev" => unary(reverse),
        "wqm" => tested_unary(|c, a| {
            let quads = any_in_quad(c, a);
            c.mul(quads, 15)
        }),
        "quadmask" => tested_unary(quad_mask),
        "bitreplicate_b64" => unary(replicate),
        "bfe" => semantic(move |c| {
            let [a, control] = c.sources();
            let width = c.field(Unsigned, control, 16, 7);
            let width = c.min(Unsigned, width, u64::from(bits));
            let field = bit_field(c, sign, a, control, width);
            c.tested_result(field);
        }),
        "bfm" => semantic(move |c| {
            let [width, offset] = c.sources();
            let ones = low_ones(c, ty, width);
            let mask = c.shl(ones, offset);
            c.result(mask);
        }),
        "bitset0" => set_bit(ty, Builder::and_not),
        "bitset1" => set_bit(ty, Builder::or),
        "bitcmp0" => semantic(|c| test_bit(c, 0)),
        "bitcmp1" => semantic(|c| test_bit(c, 1)),
        _ => match stem.rsplit_once('_') {
            Some((operation, "saveexec")) => update_exec(ty, logic(operation)?, true),
            Some((operation, "wrexec")) => update_exec(ty, logic(operation)?, false),
            _ => tested_binary(logic(stem)?),
        },
    }
}

fn unary(operation: Unary) -> Option<Semantic> {
    semantic(move |c| {
        let a = c.source(0);
        let value = operation(c, a);
        c.result(value);
    })
}

fn tested_unary(operation: Unary) -> Option<Semantic> {
    semantic(move |c| {
        let a = c.source(0);
        let value = operation(c, a);
        c.tested_result(value);
    })
}

fn tested_binary(operation: Binary) -> Option<Semantic> {
    semantic(move |c| {
        let [a, b] = c.sources();
        let value = operation(c, a, b);
        c.tested_result(value);
    })
}

/// EXEC becomes `operation(source, EXEC)`; the destination gets its old value or its new one.
fn update_exec(ty: Type, operation: Binary, saves_old: bool) -> Option<Semantic> {
    semantic(move |c| {
        let old = if ty == Type::B64 { c.read_scalar_pair(scalar::EXEC) } else { c.read(Reg::Scalar(scalar::EXEC)) };
        let source = c.source(0);
        let new = operation(c, source, old);
        let any = c.not_equal(new, 0);
        c.flagged_result((if saves_old { old } else { new }, any));
        c.set_scalars(scalar::EXEC, new);
    })
}

fn set_bit(ty: Type, operation: Binary) -> Option<Semantic> {
    semantic(move |c| {
        let (old, position, one) = (c.raw(Role::Dst), c.source(0), c.constant(ty, 1));
        let bit = c.shl(one, position);
        let new = operation(c, old, bit);
        c.result(new);
    })
}

fn test_bit(c: &mut Context, wanted: u64) {
    let [a, position] = c.sources();
    let shifted = c.shr(a, position);
    let bit = c.and(shifted, 1);
    let truth = c.equal(bit, wanted);
    c.set_scc(truth);
}

fn reverse(c: &mut Builder, a: Value) -> Value {
    if c.ty(a) == Type::B32 {
        return c.bit_reverse(a);
    }
    let [low, high] = [c.high(a), c.low(a)].map(|word| c.bit_reverse(word));
    c.pack(low, high)
}

/// Ors each bit with the one a distance away, then keeps the bits of a mask, for each step in turn.
fn fold_bits(c: &mut Builder, a: Value, shift: fn(&mut Builder, Value, u64) -> Value, steps: &[(u64, u64)]) -> Value {
    steps.iter().fold(a, |value, &(distance, mask)| {
        let moved = shift(c, value, distance);
        let both = c.or(value, moved);
        c.and(both, mask)
    })
}

/// The lowest bit of each group of four says whether any is set.
fn any_in_quad(c: &mut Builder, a: Value) -> Value {
    fold_bits(c, a, Builder::shr, &[(1, !0), (2, 0x1111_1111_1111_1111)])
}

fn quad_mask(c: &mut Builder, a: Value) -> Value {
    let steps = [(3, 0x0303_0303_0303_0303), (6, 0x000f_000f_000f_000f), (12, 0x0000_00ff_0000_00ff), (24, 0xffff)];
    let quads = any_in_quad(c, a);
    fold_bits(c, quads, Builder::shr, &steps)
}

fn replicate(c: &mut Builder, a: Value) -> Value {
    let steps = [
        (16, 0x0000_ffff_0000_ffff),
        (8, 0x00ff_00ff_00ff_00ff),
        (4, 0x0f0f_0f0f_0f0f_0f0f),
        (2, 0x3333_3333_3333_3333),
        (1, 0x5555_5555_5555_5555),
        (1, !0),
    ];
    let wide = c.widen(Unsigned, a);
    fold_bits(c, wide, Builder::shl, &steps)
}
