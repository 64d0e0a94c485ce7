//! The meaning of the elementwise operations, on one lane's bits. Constant folding and every engine follow it.

pub mod float;

use crate::{Atomic, FloatOp, Op, Sign, Type};

/// Applies an elementwise operation. `ty` is the type of its first operand; operands and result are zero-extended.
///
/// # Panics
/// If the operation is not elementwise.
#[inline(always)]
pub fn evaluate(op: Op, ty: Type, args: [u64; 4]) -> u64 {
    let [a, b, c, _] = args;
    let (bits, ones) = (ty.bits(), ty.ones());
    let signed = |x: u64| (x as i64) << (64 - bits) >> (64 - bits);
    let less = |sign| if sign == Sign::Signed { signed(a) < signed(b) } else { a < b };
    let count = b as u32 & (bits - 1);
    match op {
        Op::Const(value) => value,
        Op::Add => a.wrapping_add(b) & ones,
        Op::Sub => a.wrapping_sub(b) & ones,
        Op::Mul => a.wrapping_mul(b) & ones,
        Op::MulHigh(Sign::Unsigned) => a.wrapping_mul(b) >> 32,
        Op::MulHigh(Sign::Signed) => signed(a).wrapping_mul(signed(b)) as u64 >> 32,
        Op::Min(sign) => [b, a][usize::from(less(sign))],
        Op::Max(sign) => [a, b][usize::from(less(sign))],
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => a ^ ones,
        Op::Shl => (a << count) & ones,
        Op::Shr(Sign::Unsigned) => a >> count,
        Op::Shr(Sign::Signed) => (signed(a) >> count) as u64 & ones,
        Op::PopCount => a.count_ones().into(),
        Op::LeadingZeros => (a as u32).leading_zeros().into(),
        Op::TrailingZeros => (a as u32).trailing_zeros().into(),
        Op::BitReverse => (a as u32).reverse_bits().into(),
        Op::Equal => (a == b).into(),
        Op::Less(sign) => less(sign).into(),
        Op::Select => [c, b][usize::from(a != 0)],
        Op::Pack => a | b << 32,
        Op::Low => a & 0xffff_ffff,
        Op::High => a >> 32,
        Op::DotBytes(first, second) => dot([(a, first), (b, second)], 8),
        Op::DotHalves => dot([a, b].map(|word| (word, Sign::Signed)), 16),
        Op::FloatNeg => a ^ 1 << (bits - 1),
        Op::FloatAbs => a & ones >> 1,
        Op::Float(op, mode) => float::evaluate(op, mode, ty, args),
        Op::Routine(routine) => (routine.eval)(args) & routine.result.ones(),
        _ => panic!("{op:?} is not elementwise"),
    }
}

fn dot(words: [(u64, Sign); 2], width: u32) -> u64 {
    let product = |lowest: u32| {
        let [a, b] = words.map(|(word, sign)| match (word << (64 - width - lowest), sign) {
            (at_top, Sign::Signed) => at_top as i64 >> (64 - width),
            (at_top, Sign::Unsigned) => (at_top >> (64 - width)) as i64,
        });
        a * b
    };
    (0..32).step_by(width as usize).map(product).sum::<i64>() as u64 & Type::B32.ones()
}

/// What an atomic operation of type `ty` leaves in memory.
#[inline]
pub fn atomic_update(atomic: Atomic, ty: Type, old: u64, [first, second]: [u64; 2]) -> u64 {
    let args = [old, first, second, 0];
    match atomic {
        Atomic::Add => evaluate(Op::Add, ty, args),
        Atomic::And => old & first,
        Atomic::Or => old | first,
        Atomic::Xor => old ^ first,
        Atomic::Swap => first,
        Atomic::Min(sign) => evaluate(Op::Min(sign), ty, args),
        Atomic::Max(sign) => evaluate(Op::Max(sign), ty, args),
        Atomic::CompareSwap => [old, first][usize::from(old == second)],
        Atomic::FloatAdd(mode) => float::evaluate(FloatOp::Add, mode, ty, args),
        Atomic::Routine(routine) => (routine.eval)(args) & ty.ones(),
    }
}
