//! What is known of a value in every lane: some of its bits, and its range. It proves accesses aligned and in bounds.

use wavetank_ir::eval::evaluate;
use wavetank_ir::{Op, Sign, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fact {
    /// The bits that are certainly 1, and those that may be.
    certain: u64,
    possible: u64,
    /// Unsigned bounds.
    pub least: u64,
    pub most: u64,
}

/// All the bits up to the highest of `bits`.
fn smeared(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(bits.leading_zeros())
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Fact {
    pub fn exactly(bits: u64) -> Fact {
        Fact { certain: bits, possible: bits, least: bits, most: bits }
    }

    pub fn up_to(most: u64) -> Fact {
        Fact::new(0, u64::MAX, 0, most)
    }

    /// Lets the bits and the bounds sharpen each other.
    fn new(certain: u64, possible: u64, least: u64, most: u64) -> Fact {
        let (least, most) = (least.max(certain), most.min(possible));
        let varying = smeared(least ^ most);
        let (certain, possible) = (certain | least & !varying, possible & (most | varying));
        let unknown = u64::MAX.unbounded_shl((certain ^ possible).trailing_zeros());
        let most = (most.saturating_sub(certain & !unknown) & unknown | certain & !unknown).min(possible);
        Fact { certain, possible, least: least.max(certain), most }
    }

    fn of_bits(certain: u64, possible: u64) -> Fact {
        Fact::new(certain, possible, 0, u64::MAX)
    }

    pub fn constant(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }

    /// Its remainder by a power of two, if that is known.
    pub fn remainder(self, by: u64) -> Option<u64> {
        ((self.certain ^ self.possible) & (by - 1) == 0).then_some(self.certain & (by - 1))
    }

    /// What holds of either.
    pub fn join(self, other: Fact) -> Fact {
        let (least, most) = (self.least.min(other.least), self.most.max(other.most));
        Fact { certain: self.certain & other.certain, possible: self.possible | other.possible, least, most }
    }

    /// Keeps only the known low bits of a word, so that a loop's counter settles.
    pub fn widened(self) -> Fact {
        let known = low_bits((self.certain ^ self.possible).trailing_zeros());
        Fact::of_bits(self.certain & known, (self.possible | !known) & Type::B32.ones())
    }

    pub fn plus(self, other: Fact, ty: Type) -> Fact {
        self.sum(other, 0, ty)
    }

    fn sum(self, other: Fact, carry: u64, ty: Type) -> Fact {
        let add = |a: u64, b: u64| u128::from(a) + u128::from(b) + u128::from(carry);
        let (low, high) = (add(self.certain, other.certain) as u64, add(self.possible, other.possible) as u64);
        let unknown = (low ^ high) | (self.certain ^ self.possible) | (other.certain ^ other.possible);
        let (least, most, ones) = (add(self.least, other.least), add(self.most, other.most), ty.ones());
        let wraps_alike = least >> ty.bits() == most >> ty.bits();
        let (least, most) = if wraps_alike { (least as u64 & ones, most as u64 & ones) } else { (0, ones) };
        Fact::new(low & !unknown & ones, (low | unknown) & ones, least, most)
    }

    fn not(self, ones: u64) -> Fact {
        Fact {
            certain: self.possible ^ ones,
            possible: self.certain ^ ones,
            least: self.most ^ ones,
            most: self.least ^ ones,
        }
    }

    fn times(self, other: Fact, ones: u64) -> Fact {
        let possible = ones & !low_bits(self.possible.trailing_zeros() + other.possible.trailing_zeros());
        match self.most.checked_mul(other.most).filter(|&most| most <= ones) {
            Some(most) => Fact::new(0, possible, self.least * other.least, most),
            None => Fact::of_bits(0, possible),
        }
    }

    fn shifted_left(self, count: u64, ones: u64) -> Fact {
        let (least, most) =
            if self.most <= ones >> count { (self.least << count, self.most << count) } else { (0, ones) };
        Fact::new(self.certain << count & ones, self.possible << count & ones, least, most)
    }

    fn shifted_right(self, count: u64) -> Fact {
        Fact::new(self.certain >> count, self.possible >> count, self.least >> count, self.most >> count)
    }

    fn truth(may_be_true: bool, may_be_false: bool) -> Fact {
        Fact::of_bits((!may_be_false).into(), may_be_true.into())
    }

    /// Of an elementwise operation whose first operand has type `ty`; `None` if nothing is known.
    pub fn of(op: Op, ty: Type, args: &[Fact]) -> Option<Fact> {
        if args.iter().all(|arg| arg.constant().is_some()) {
            let bits = std::array::from_fn(|position| args.get(position).map_or(0, |arg| arg.least));
            return Some(Fact::exactly(evaluate(op, ty, bits)));
        }
        let (a, b, ones) = (args[0], args[args.len().min(2) - 1], ty.ones());
        let as_unsigned = |sign| sign == Sign::Unsigned || a.most.max(b.most) <= ones >> 1;
        let count = b.remainder(ty.bits().into());
        Some(match op {
            Op::Add => a.plus(b, ty),
            Op::Sub => a.sum(b.not(ones), 1, ty),
            Op::Mul => a.times(b, ones),
            Op::MulHigh(sign) if as_unsigned(sign) => Fact::up_to((a.most * b.most) >> 32),
            Op::Min(sign) if as_unsigned(sign) => Fact { most: a.most.min(b.most), ..a.join(b) },
            Op::Min(_) | Op::Max(_) => a.join(b),
            Op::And => Fact::new(a.certain & b.certain, a.possible & b.possible, 0, a.most.min(b.most)),
            Op::Or => Fact::new(a.certain | b.certain, a.possible | b.possible, 0, a.most.saturating_add(b.most)),
            Op::Xor => Fact::of_bits(
                a.certain & !b.possible | b.certain & !a.possible,
                (a.possible | b.possible) & !(a.certain & b.certain),
            ),
            Op::Not => a.not(ones),
            Op::Shl => a.shifted_left(count?, ones),
            Op::Shr(sign) if sign == Sign::Unsigned || a.most <= ones >> 1 => {
                count.map_or(Fact::up_to(a.most), |count| a.shifted_right(count))
            }
            Op::Shr(_) => Fact::of_bits(a.certain >> count?, (a.possible >> count? | !(ones >> count?)) & ones),
            Op::PopCount => Fact::up_to(a.possible.count_ones().into()),
            Op::LeadingZeros | Op::TrailingZeros => Fact::up_to(32),
            Op::Equal => {
                let bits_differ = a.certain & !b.possible | b.certain & !a.possible != 0;
                Fact::truth(!bits_differ && a.least <= b.most && b.least <= a.most, true)
            }
            Op::Less(sign) if as_unsigned(sign) => Fact::truth(a.least < b.most, a.most >= b.least),
            Op::Select => a.constant().map_or(b.join(args[2]), |truth| args[2 - truth as usize]),
            Op::Pack => {
                let pair = |part: fn(Fact) -> u64| part(a) | part(b) << 32;
                Fact::new(pair(|x| x.certain), pair(|x| x.possible), pair(|x| x.least), pair(|x| x.most))
            }
            Op::Low => {
                let word = Type::B32.ones();
                let (least, most) =
                    if (a.least ^ a.most) <= word { (a.least & word, a.most & word) } else { (0, word) };
                Fact::new(a.certain & word, a.possible & word, least, most)
            }
            Op::High => a.shifted_right(32),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    impl Fact {
        fn admits(self, bits: u64) -> bool {
            (self.least..=self.most).contains(&bits) && self.certain & !bits == 0 && bits & !self.possible == 0
        }
    }

    /// A few numbers that are alike in some way, and what holds of them all.
    fn sample(random: &mut SmallRng, ty: Type) -> ([u64; 3], Fact) {
        let mut run = || (random.random::<u64>() >> random.random_range(0..64)) << random.random_range(0..8);
        let (base, varying) = (run(), run() >> 30);
        let base = if random.random() { base } else { base.wrapping_neg() };
        let numbers = [(); 3].map(|()| base.wrapping_add(random.random::<u64>() & varying) & ty.ones());
        (numbers, numbers.map(Fact::exactly).into_iter().reduce(Fact::join).unwrap())
    }

    #[test]
    fn every_result_lies_within_its_fact() {
        use Op::*;
        let mut random = SmallRng::seed_from_u64(1);
        let signed =
            [Sign::Signed, Sign::Unsigned].map(|sign| [MulHigh(sign), Min(sign), Max(sign), Shr(sign), Less(sign)]);
        let plain = [Add, Sub, Mul, And, Or, Xor, Not, Shl, PopCount, Equal, Pack, Low, High];
        for op in plain.into_iter().chain(signed.into_iter().flatten()) {
            for round in 0..4000 {
                let is_narrow =
                    matches!(op, MulHigh(_) | PopCount | Pack) || !matches!(op, Low | High) && round % 2 == 0;
                let ty = if is_narrow { Type::B32 } else { Type::B64 };
                let ((left, a), (right, b)) = (sample(&mut random, ty), sample(&mut random, ty));
                let Some(fact) = Fact::of(op, ty, &[a, b]) else { continue };
                for (x, y) in left.into_iter().flat_map(|x| right.map(|y| (x, y))) {
                    let result = evaluate(op, ty, [x, y, 0, 0]);
                    assert!(fact.admits(result), "{op:?} {ty:?} {x:#x} {y:#x} gives {result:#x}, not in {fact:x?}");
                    assert!(result > u32::MAX.into() || fact.most > u32::MAX.into() || fact.widened().admits(result));
                }
            }
        }
    }
}
