//! Scalar arithmetic and comparisons.

use wavetank_ir::Sign::{Signed, Unsigned};
use wavetank_ir::{Builder, Value};
use wavetank_isa::Family;

use crate::integer::{Binary, Integer, Overflowing, comparison, overflowing_add, overflowing_sub, with_carry};
use crate::{Context, Semantic, semantic};

pub(super) fn lookup(stem: &str, Integer { sign, .. }: Integer) -> Option<Semantic> {
    let step: Overflowing = if stem.starts_with("sub") { overflowing_sub } else { overflowing_add };
    match stem {
        "add" | "sub" => semantic(move |c| {
            let [a, b] = c.sources();
            let outcome = step(c, sign, a, b);
            c.flagged_result(outcome);
        }),
        "addc" | "subb" => semantic(move |c| {
            let ([a, b], carry) = (c.sources(), c.scc());
            let outcome = with_carry(c, step, a, b, carry);
            c.flagged_result(outcome);
        }),
        "addk" => semantic(|c| {
            let (a, b) = (c.source(0), c.immediate(Signed));
            let outcome = overflowing_add(c, Signed, a, b);
            c.flagged_result(outcome);
        }),
        "lshl1_add" => semantic(|c| shift_add(c, 1)),
        "lshl2_add" => semantic(|c| shift_add(c, 2)),
        "lshl3_add" => semantic(|c| shift_add(c, 3)),
        "lshl4_add" => semantic(|c| shift_add(c, 4)),
        "add_nc" => keeping_scc(Builder::add),
        "sub_nc" => keeping_scc(Builder::sub),
        "mul" => keeping_scc(Builder::mul),
        "mul_hi" if sign == Signed => keeping_scc(|c, a, b| c.mul_high(Signed, a, b)),
        "mul_hi" => keeping_scc(|c, a, b| c.mul_high(Unsigned, a, b)),
        "mulk" => semantic(|c| {
            let (a, b) = (c.source(0), c.immediate(Signed));
            let product = c.mul(a, b);
            c.result(product);
        }),
        "min" => semantic(move |c| {
            let [a, b] = c.sources();
            let outcome = (c.min(sign, a, b), c.less(sign, a, b));
            c.flagged_result(outcome);
        }),
        "max" => semantic(move |c| {
            let [a, b] = c.sources();
            let (greater, less) = (c.greater(sign, a, b), c.less(sign, a, b));
            // The manuals differ on which of two equal sources counts as chosen.
            let first_wins_ties = c.target().is_gfx94x() || c.family() >= Family::Gfx115x;
            let chose_first = if first_wins_ties { c.not(less) } else { greater };
            let maximum = c.max(sign, a, b);
            c.flagged_result((maximum, chose_first));
        }),
        "abs" => semantic(|c| {
            let a = c.source(0);
            absolute_result(c, a);
        }),
        "absdiff" => semantic(|c| {
            let [a, b] = c.sources();
            let difference = c.sub(a, b);
            absolute_result(c, difference);
        }),
        _ => {
            let (kind @ ("cmp" | "cmpk"), relation) = stem.split_once('_')? else { return None };
            let (compare, has_immediate) = (comparison(relation)?, kind == "cmpk");
            semantic(move |c| {
                let (a, b) = (c.source(0), if has_immediate { c.immediate(sign) } else { c.source(1) });
                let truth = compare(c, sign, a, b);
                c.set_scc(truth);
            })
        }
    }
}

fn keeping_scc(operation: Binary) -> Option<Semantic> {
    semantic(move |c| {
        let [a, b] = c.sources();
        let value = operation(c, a, b);
        c.result(value);
    })
}

/// The bits that are shifted out count as a carry.
fn shift_add(c: &mut Context, count: u64) {
    let [a, b] = c.sources();
    let (shifted, lost) = (c.shl(a, count), c.shr(a, 32 - count));
    let ((sum, carry), lost_some) = (overflowing_add(c, Unsigned, shifted, b), c.not_equal(lost, 0));
    let carry = c.or(carry, lost_some);
    c.flagged_result((sum, carry));
}

fn absolute_result(c: &mut Context, value: Value) {
    let zero = c.u32(0);
    let negated = c.sub(zero, value);
    let magnitude = c.max(Signed, value, negated);
    c.tested_result(magnitude);
}
