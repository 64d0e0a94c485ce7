//! For each pure operation: which bits of its result are undefined, given which bits of its operands are.
//!
//! Carries, masks, shifts, selects and packs are followed bit for bit, since compilers often compute with half of a
//! register that they never wrote, and then use only the other half.

use wavetank_ir::{Builder, FloatOp, Op, Sign, Type, Value};

/// A value of the rewritten block, and its shadow: a value of the same type with a 1 for each undefined bit.
#[derive(Clone, Copy)]
pub struct Shadowed {
    pub value: Value,
    pub shadow: Value,
    /// Whether the shadow is known to be all ones or all zeros, as after any float operation.
    pub whole: bool,
}

/// Whether any of `bits` is set.
pub fn any(b: &mut Builder, bits: Value) -> Value {
    if b.ty(bits) == Type::Bool { bits } else { b.not_equal(bits, 0) }
}

/// All ones where `condition` holds.
pub fn spread(b: &mut Builder, condition: Value, ty: Type) -> Value {
    let ones = b.constant(ty, !0);
    b.select(condition, ones, 0)
}

/// The shadow of a result that is undefined if any bit of any operand is.
fn all_or_nothing(b: &mut Builder, args: &[Shadowed], ty: Type) -> Value {
    let none = b.constant(ty, 0);
    args.iter().fold(none, |so_far, arg| {
        let whole = if arg.whole && b.ty(arg.shadow) == ty {
            arg.shadow
        } else {
            let undefined = any(b, arg.shadow);
            spread(b, undefined, ty)
        };
        b.or(so_far, whole)
    })
}

/// The least and the greatest that a value can be.
fn bounds(b: &mut Builder, x: Shadowed) -> (Value, Value) {
    (b.and_not(x.value, x.shadow), b.or(x.value, x.shadow))
}

/// `value` is `op` of `args`.
pub fn propagate(b: &mut Builder, op: Op, value: Value, args: &[Shadowed]) -> Shadowed {
    let ty = b.ty(value);
    let bitwise = |shadow| Shadowed { value, shadow, whole: false };
    match (op, args) {
        (Op::LaneId, _) => Shadowed { value, shadow: b.u32(0), whole: true },
        (Op::Not | Op::FloatNeg | Op::FloatAbs, &[x]) => Shadowed { value, ..x },
        (Op::Low | Op::High | Op::BitReverse | Op::Ballot | Op::Mask, &[x]) => bitwise(b.apply(op, &[x.shadow])),
        (Op::Pack, &[x, y]) => bitwise(b.pack(x.shadow, y.shadow)),
        (Op::Xor, &[x, y]) => bitwise(b.or(x.shadow, y.shadow)),
        (Op::And | Op::Or, &[x, y]) => {
            // A defined 0 decides an AND, and a defined 1 an OR.
            let [open_x, open_y] = [x, y].map(|side| {
                let neutral = if op == Op::And { side.value } else { b.not(side.value) };
                b.or(neutral, side.shadow)
            });
            let (either, open) = (b.or(x.shadow, y.shadow), b.and(open_x, open_y));
            bitwise(b.and(either, open))
        }
        (Op::Add | Op::Sub, &[x, y]) => {
            let (either, (least_x, most_x), (least_y, most_y)) = (b.or(x.shadow, y.shadow), bounds(b, x), bounds(b, y));
            let (first, second) = if op == Op::Add { (least_y, most_y) } else { (most_y, least_y) };
            let (least, most) = (b.apply(op, &[least_x, first]), b.apply(op, &[most_x, second]));
            let carried = b.xor(least, most);
            bitwise(b.or(either, carried))
        }
        (Op::Mul | Op::MulHigh(_), &[x, y]) => {
            let (either, zero) = (b.or(x.shadow, y.shadow), b.constant(ty, 0));
            let negated = b.sub(zero, either);
            let upwards = if op == Op::Mul { b.or(either, negated) } else { all_or_nothing(b, args, ty) };
            let [(_, most_x), (_, most_y)] = [bounds(b, x), bounds(b, y)];
            let smaller = b.min(Sign::Unsigned, most_x, most_y);
            let has_zero_factor = b.equal(smaller, 0);
            bitwise(b.select(has_zero_factor, zero, upwards))
        }
        (Op::Shl | Op::Shr(_) | Op::ReadLane | Op::Shuffle, &[x, by]) => {
            let modulus = if matches!(op, Op::Shl | Op::Shr(_)) { ty.bits() as usize } else { b.lanes() };
            let (moved, shadow) = (b.apply(op, &[x.shadow, by.value]), b.and(by.shadow, modulus as u64 - 1));
            let uncertain = all_or_nothing(b, &[Shadowed { shadow, whole: false, ..by }], ty);
            bitwise(b.or(moved, uncertain))
        }
        (Op::Scatter, &[x, to, mask]) => bitwise(b.apply(op, &[x.shadow, to.value, mask.value])),
        (Op::Equal, &[x, y]) => {
            let (either, differing) = (b.or(x.shadow, y.shadow), b.xor(x.value, y.value));
            let surely_differing = b.and_not(differing, either);
            let (undefined, decided) = (any(b, either), any(b, surely_differing));
            bitwise(b.and_not(undefined, decided))
        }
        (Op::Less(Sign::Unsigned), &[x, y]) => {
            let ((least_x, most_x), (least_y, most_y)) = (bounds(b, x), bounds(b, y));
            let (can, must) = (b.apply(op, &[least_x, most_y]), b.apply(op, &[most_x, least_y]));
            bitwise(b.xor(can, must))
        }
        (Op::Select, &[condition, x, y]) => {
            let (chosen, either, differing) =
                (b.select(condition.value, x.shadow, y.shadow), b.or(x.shadow, y.shadow), b.xor(x.value, y.value));
            let unknown = b.or(either, differing);
            let whole = x.whole && y.whole && b.as_constant(condition.shadow) == Some(0);
            Shadowed { value, shadow: b.select(condition.shadow, unknown, chosen), whole }
        }
        (Op::Float(FloatOp::HalfToSingle, _), &[x]) => {
            let shadow = b.and(x.shadow, 0xffff);
            Shadowed { value, shadow: all_or_nothing(b, &[Shadowed { shadow, whole: false, ..x }], ty), whole: true }
        }
        (Op::Float(FloatOp::SingleToHalf, _), _) => {
            let whole = all_or_nothing(b, args, ty);
            bitwise(b.and(whole, 0xffff))
        }
        _ => Shadowed { value, shadow: all_or_nothing(b, args, ty), whole: true },
    }
}

#[cfg(test)]
mod tests {
    use wavetank_ir::Location;
    use wavetank_ir::eval::evaluate;

    use super::*;

    /// The undefined bits of `op` on two words, each given with its own. Constants fold, so the builder evaluates it.
    fn undefined_bits(op: Op, operands: [(u32, u32); 2]) -> u64 {
        let mut b = Builder::new(Location::default());
        let args =
            operands.map(|(value, shadow)| Shadowed { value: b.u32(value), shadow: b.u32(shadow), whole: false });
        let value = b.apply(op, &args.map(|arg| arg.value));
        let shadow = propagate(&mut b, op, value, &args).shadow;
        b.as_constant(shadow).unwrap()
    }

    /// The bits that differ between any two ways to fill in the undefined bits.
    fn varying_bits(op: Op, [(a, open_a), (b, open_b)]: [(u32, u32); 2]) -> u64 {
        let fillings = |value: u32, open: u32| (0..16).map(move |bits| u64::from(value & !open | bits & open));
        let results =
            fillings(a, open_a).flat_map(|a| fillings(b, open_b).map(move |b| evaluate(op, Type::B32, [a, b, 0, 0])));
        results.fold(0, |varying, result| varying | result ^ evaluate(op, Type::B32, [a.into(), b.into(), 0, 0]))
    }

    fn small_operands() -> impl Iterator<Item = [(u32, u32); 2]> {
        (0..1 << 16).step_by(37).map(|bits| [(bits & 15, bits >> 4 & 15), (bits >> 8 & 15, bits >> 12)])
    }

    #[test]
    fn carries_masks_packs_and_comparisons_are_exact() {
        for op in [Op::Add, Op::Sub, Op::And, Op::Or, Op::Xor, Op::Pack, Op::Equal, Op::Less(Sign::Unsigned)] {
            for operands in small_operands() {
                assert_eq!(undefined_bits(op, operands), varying_bits(op, operands), "{op:?} of {operands:?}");
            }
        }
    }

    #[test]
    fn other_rules_miss_no_undefined_bit() {
        for op in [Op::Mul, Op::Shl, Op::Shr(Sign::Signed), Op::Min(Sign::Signed), Op::Less(Sign::Signed)] {
            for operands in small_operands() {
                assert_eq!(varying_bits(op, operands) & !undefined_bits(op, operands), 0, "{op:?} of {operands:?}");
            }
        }
    }
}
