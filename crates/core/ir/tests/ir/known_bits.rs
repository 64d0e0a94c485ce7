//! Known bits against the operations' definitions.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_ir::eval::evaluate;
use wavetank_ir::{KnownBits, Op, Sign, Type};

fn admits(known: KnownBits, bits: u64) -> bool {
    (known.least..=known.most).contains(&bits) && known.certain & !bits == 0 && bits & !known.possible == 0
}

/// A few numbers that are alike in some way, and what holds of them all.
fn sample(random: &mut SmallRng, ty: Type) -> ([u64; 3], KnownBits) {
    let mut run = || (random.random::<u64>() >> random.random_range(0..64)) << random.random_range(0..8);
    let (base, varying) = (run(), run() >> 30);
    let base = if random.random() { base } else { base.wrapping_neg() };
    let numbers = [(); 3].map(|()| base.wrapping_add(random.random::<u64>() & varying) & ty.ones());
    (numbers, numbers.map(KnownBits::exactly).into_iter().reduce(KnownBits::join).unwrap())
}

#[test]
fn every_result_lies_within_what_is_known() {
    use Op::*;
    let mut random = SmallRng::seed_from_u64(1);
    let signed =
        [Sign::Signed, Sign::Unsigned].map(|sign| [MulHigh(sign), Min(sign), Max(sign), Shr(sign), Less(sign)]);
    let plain = [Add, Sub, Mul, And, Or, Xor, Not, Shl, PopCount, Equal, Pack, Low, High];
    for op in plain.into_iter().chain(signed.into_iter().flatten()) {
        for round in 0..4000 {
            let is_narrow = matches!(op, MulHigh(_) | PopCount | Pack) || !matches!(op, Low | High) && round % 2 == 0;
            let ty = if is_narrow { Type::B32 } else { Type::B64 };
            let ((left, a), (right, b)) = (sample(&mut random, ty), sample(&mut random, ty));
            let zero = KnownBits::exactly(0);
            let Some(known) = KnownBits::of_op(op, ty, [&a, &b, &zero, &zero]) else { continue };
            for (x, y) in left.into_iter().flat_map(|x| right.map(|y| (x, y))) {
                let result = evaluate(op, ty, [x, y, 0, 0]);
                assert!(admits(known, result), "{op:?} {ty:?} {x:#x} {y:#x} gives {result:#x}, not in {known:x?}");
                assert!(result > u32::MAX.into() || known.most > u32::MAX.into() || admits(known.widened(), result));
            }
        }
    }
}
