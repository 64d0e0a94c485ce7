//! What is known of a value before it is computed. The builder folds with it, `flow` follows constants and register
//! indices with it, and `ptx` proves accesses aligned and in bounds.

use crate::eval::evaluate;
use crate::{Access, Block, FloatOp, Node, Op, Reg, Sign, Type, scalar};

/// Some bits of a value and its range, which hold in every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownBits {
    /// The bits that are certainly 1, and those that may be.
    pub certain: u64,
    pub possible: u64,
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

impl KnownBits {
    pub const fn exactly(bits: u64) -> Self {
        Self { certain: bits, possible: bits, least: bits, most: bits }
    }

    pub fn up_to(most: u64) -> Self {
        Self { certain: 0, possible: smeared(most), least: 0, most }
    }

    /// Lets the bits and the bounds sharpen each other.
    fn new(certain: u64, possible: u64, least: u64, most: u64) -> Self {
        let (least, most) = (least.max(certain), most.min(possible));
        let varying = smeared(least ^ most);
        let (certain, possible) = (certain | least & !varying, possible & (most | varying));
        let unknown = u64::MAX.unbounded_shl((certain ^ possible).trailing_zeros());
        let most = (most.saturating_sub(certain & !unknown) & unknown | certain & !unknown).min(possible);
        Self { certain, possible, least: least.max(certain), most }
    }

    fn of_bits(certain: u64, possible: u64) -> Self {
        Self::new(certain, possible, 0, u64::MAX)
    }

    pub fn constant(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }

    /// Its remainder by a power of two, if that is known.
    pub fn remainder(self, by: u64) -> Option<u64> {
        ((self.certain ^ self.possible) & (by - 1) == 0).then_some(self.certain & (by - 1))
    }

    /// What holds of either.
    pub fn join(self, other: Self) -> Self {
        let (least, most) = (self.least.min(other.least), self.most.max(other.most));
        Self { certain: self.certain & other.certain, possible: self.possible | other.possible, least, most }
    }

    /// Keeps only the known low bits of a word, so that a loop's counter settles.
    pub fn widened(self) -> Self {
        let known = low_bits((self.certain ^ self.possible).trailing_zeros());
        Self::of_bits(self.certain & known, (self.possible | !known) & Type::B32.ones())
    }

    pub fn plus(self, other: Self, ty: Type) -> Self {
        self.sum(other, 0, ty)
    }

    fn sum(self, other: Self, carry: u64, ty: Type) -> Self {
        let add = |a: u64, b: u64| u128::from(a) + u128::from(b) + u128::from(carry);
        let (low, high) = (add(self.certain, other.certain) as u64, add(self.possible, other.possible) as u64);
        let unknown = (low ^ high) | (self.certain ^ self.possible) | (other.certain ^ other.possible);
        let (least, most, ones) = (add(self.least, other.least), add(self.most, other.most), ty.ones());
        let wraps_alike = least >> ty.bits() == most >> ty.bits();
        let (least, most) = if wraps_alike { (least as u64 & ones, most as u64 & ones) } else { (0, ones) };
        Self::new(low & !unknown & ones, (low | unknown) & ones, least, most)
    }

    fn not(self, ones: u64) -> Self {
        Self {
            certain: self.possible ^ ones,
            possible: self.certain ^ ones,
            least: self.most ^ ones,
            most: self.least ^ ones,
        }
    }

    fn times(self, other: Self, ones: u64) -> Self {
        let possible = ones & !low_bits(self.possible.trailing_zeros() + other.possible.trailing_zeros());
        match self.most.checked_mul(other.most).filter(|&most| most <= ones) {
            Some(most) => Self::new(0, possible, self.least * other.least, most),
            None => Self::of_bits(0, possible),
        }
    }

    fn shifted_left(self, count: u64, ones: u64) -> Self {
        let (least, most) =
            if self.most <= ones >> count { (self.least << count, self.most << count) } else { (0, ones) };
        Self::new(self.certain << count & ones, self.possible << count & ones, least, most)
    }

    fn shifted_right(self, count: u64) -> Self {
        Self::new(self.certain >> count, self.possible >> count, self.least >> count, self.most >> count)
    }

    fn truth(may_be_true: bool, may_be_false: bool) -> Self {
        Self::of_bits((!may_be_false).into(), may_be_true.into())
    }

    /// Of a node, given those of the nodes before it. The caller may know more of a register.
    #[inline(always)]
    pub fn of(block: &Block, node: &Node, earlier: &[Self]) -> Self {
        let arg = |position: usize| earlier[node.args[position].index()];
        let first = || &block[node.args[0]];
        match node.op {
            Op::Const(bits) => Self::exactly(bits),
            Op::LaneId => Self::up_to(block.location.lanes() as u64 - 1),
            Op::Read(Reg::Scalar(scalar::SCC)) => Self::up_to(1),
            Op::Ballot if let Some(truth) = arg(0).constant() => Self::exactly(truth * node.ty.ones()),
            Op::Mask => Self::truth(arg(0).most != 0, arg(0).least != first().ty.ones()),
            Op::ReadLane | Op::Shuffle => arg(0),
            Op::Word(_) if let Some(access @ Access { bytes: 1 | 2, .. }) = first().op.access() => {
                Self::up_to(low_bits(8 * u32::from(access.bytes)))
            }
            op if op.is_elementwise() => {
                let arg =
                    |at: usize| node.args.get(at).map_or(&const { Self::exactly(0) }, |arg| &earlier[arg.index()]);
                Self::of_op(op, first().ty, [arg(0), arg(1), arg(2), arg(3)]).unwrap_or(Self::up_to(node.ty.ones()))
            }
            _ => Self::up_to(node.ty.ones()),
        }
    }

    /// Of an elementwise operation whose first operand has type `ty`; `None` if nothing is known. Absent operands are 0.
    #[inline(always)]
    pub fn of_op(op: Op, ty: Type, args: [&Self; 4]) -> Option<Self> {
        if args.iter().all(|arg| arg.constant().is_some()) {
            return Some(Self::exactly(evaluate(op, ty, args.map(|arg| arg.least))));
        }
        let (a, b, ones) = (*args[0], *args[1], ty.ones());
        let as_unsigned = |sign| sign == Sign::Unsigned || a.most.max(b.most) <= ones >> 1;
        let count = b.remainder(ty.bits().into());
        Some(match op {
            Op::Add => a.plus(b, ty),
            Op::Sub => a.sum(b.not(ones), 1, ty),
            Op::Mul => a.times(b, ones),
            Op::MulHigh(sign) if as_unsigned(sign) => Self::up_to((a.most * b.most) >> 32),
            Op::Min(sign) if as_unsigned(sign) => {
                let either = a.join(b);
                Self::new(either.certain, either.possible, either.least, a.most.min(b.most))
            }
            Op::Min(_) | Op::Max(_) => a.join(b),
            Op::And => Self::new(a.certain & b.certain, a.possible & b.possible, 0, a.most.min(b.most)),
            Op::Or => Self::new(a.certain | b.certain, a.possible | b.possible, 0, a.most.saturating_add(b.most)),
            Op::Xor => Self::of_bits(
                a.certain & !b.possible | b.certain & !a.possible,
                (a.possible | b.possible) & !(a.certain & b.certain),
            ),
            Op::Not => a.not(ones),
            Op::Shl => a.shifted_left(count?, ones),
            Op::Shr(sign) if sign == Sign::Unsigned || a.most <= ones >> 1 => {
                count.map_or(Self::up_to(a.most), |count| a.shifted_right(count))
            }
            Op::Shr(_) => Self::of_bits(a.certain >> count?, (a.possible >> count? | !(ones >> count?)) & ones),
            Op::PopCount => Self::up_to(a.possible.count_ones().into()),
            Op::LeadingZeros | Op::TrailingZeros => Self::up_to(32),
            Op::Equal => {
                let bits_differ = a.certain & !b.possible | b.certain & !a.possible != 0;
                Self::truth(!bits_differ && a.least <= b.most && b.least <= a.most, true)
            }
            Op::Less(sign) if as_unsigned(sign) => Self::truth(a.least < b.most, a.most >= b.least),
            Op::Select => a.constant().map_or(b.join(*args[2]), |truth| *args[2 - truth as usize]),
            Op::Pack => {
                let pair = |part: fn(Self) -> u64| part(a) | part(b) << 32;
                Self::new(pair(|x| x.certain), pair(|x| x.possible), pair(|x| x.least), pair(|x| x.most))
            }
            Op::Low => {
                let word = Type::B32.ones();
                let (least, most) =
                    if (a.least ^ a.most) <= word { (a.least & word, a.most & word) } else { (0, word) };
                Self::new(a.certain & word, a.possible & word, least, most)
            }
            Op::High => a.shifted_right(32),
            Op::Float(FloatOp::SingleToHalf, _) => Self::up_to(0xffff),
            _ => return None,
        })
    }
}
