//! A method for each pure operation, and the few combinations that every lifter needs.

use super::Builder;
use crate::{FloatMode, FloatOp, Op, Routine, Shape, Sign, Type, Value};

/// An operand: a value, or a number that takes the type which its place calls for.
pub trait Operand: Copy {
    /// The operand as a value; a number becomes a constant of type `ty`.
    fn value(self, builder: &mut Builder, ty: Type) -> Value;
}

impl Operand for Value {
    fn value(self, _: &mut Builder, _: Type) -> Value {
        self
    }
}

impl Operand for u64 {
    fn value(self, builder: &mut Builder, ty: Type) -> Value {
        builder.constant(ty, self)
    }
}

macro_rules! unary {
    ($($name:ident => $op:expr,)*) => {$(
        #[doc = concat!("`", stringify!($op), "`")]
        pub fn $name(&mut self, a: Value) -> Value {
            self.apply($op, &[a])
        }
    )*};
}

macro_rules! binary {
    ($second:expr; $($name:ident => $op:expr,)*) => {$(
        #[doc = concat!("`", stringify!($op), "`")]
        pub fn $name(&mut self, a: Value, b: impl Operand) -> Value {
            let b = b.value(self, $second.unwrap_or(self.ty(a)));
            self.apply($op, &[a, b])
        }
    )*};
}

const AS_FIRST: Option<Type> = None;
const WORD: Option<Type> = Some(Type::B32);

impl Builder {
    /// A constant, cut to its type's width.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.share(Op::Const(bits & ty.ones()), &[], ty, Shape::Wave)
    }

    /// A `B32` constant.
    pub fn u32(&mut self, bits: u32) -> Value {
        self.constant(Type::B32, bits.into())
    }

    /// A `B64` constant.
    pub fn u64(&mut self, bits: u64) -> Value {
        self.constant(Type::B64, bits)
    }

    /// A `Bool` constant.
    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Type::Bool, truth.into())
    }

    /// The lane's number.
    pub fn lane_id(&mut self) -> Value {
        self.apply(Op::LaneId, &[])
    }

    unary! {
        not => Op::Not,
        pop_count => Op::PopCount,
        leading_zeros => Op::LeadingZeros,
        trailing_zeros => Op::TrailingZeros,
        bit_reverse => Op::BitReverse,
        low => Op::Low,
        high => Op::High,
        float_neg => Op::FloatNeg,
        float_abs => Op::FloatAbs,
        ballot => Op::Ballot,
        mask => Op::Mask,
    }

    binary! { AS_FIRST;
        add => Op::Add,
        sub => Op::Sub,
        mul => Op::Mul,
        and => Op::And,
        or => Op::Or,
        xor => Op::Xor,
        equal => Op::Equal,
        pack => Op::Pack,
    }

    binary! { WORD;
        shl => Op::Shl,
        shr => Op::Shr(Sign::Unsigned),
        sar => Op::Shr(Sign::Signed),
        read_lane => Op::ReadLane,
        shuffle => Op::Shuffle,
    }

    /// `a < b`.
    pub fn less(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        self.binary(Op::Less(sign), a, b)
    }

    /// `a > b`.
    pub fn greater(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        let b = b.value(self, self.ty(a));
        self.less(sign, b, a)
    }

    /// `a != b`.
    pub fn not_equal(&mut self, a: Value, b: impl Operand) -> Value {
        let equal = self.equal(a, b);
        self.not(equal)
    }

    /// `a & !b`.
    pub fn and_not(&mut self, a: Value, b: Value) -> Value {
        let inverse = self.not(b);
        self.and(a, inverse)
    }

    /// The lesser.
    pub fn min(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        self.binary(Op::Min(sign), a, b)
    }

    /// The greater.
    pub fn max(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        self.binary(Op::Max(sign), a, b)
    }

    /// The high word of the product of two `B32`.
    pub fn mul_high(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        self.binary(Op::MulHigh(sign), a, b)
    }

    /// The whole `B64` product of two `B32`.
    pub fn mul_wide(&mut self, sign: Sign, a: Value, b: impl Operand) -> Value {
        let (low, high) = (self.mul(a, b), self.mul_high(sign, a, b));
        self.pack(low, high)
    }

    /// `if condition { a } else { b }`.
    pub fn select(&mut self, condition: Value, a: Value, b: impl Operand) -> Value {
        let b = b.value(self, self.ty(a));
        self.apply(Op::Select, &[condition, a, b])
    }

    /// A `Bool` as a `B32` 0 or 1.
    pub fn bool_to_word(&mut self, truth: Value) -> Value {
        let one = self.u32(1);
        self.select(truth, one, 0)
    }

    /// The low and high words of a `B64`, or a `B32` and 0.
    pub fn halves(&mut self, value: Value) -> [Value; 2] {
        if self.ty(value) == Type::B64 { [self.low(value), self.high(value)] } else { [value, self.u32(0)] }
    }

    /// A `B32` as a `B64`.
    pub fn widen(&mut self, sign: Sign, word: Value) -> Value {
        let high = if sign == Sign::Signed { self.sar(word, 31) } else { self.u32(0) };
        self.pack(word, high)
    }

    /// The `width` bits from bit `offset` up, extended to the value's own type. The field is not empty, and fits.
    pub fn field(&mut self, sign: Sign, value: Value, offset: u32, width: u32) -> Value {
        let spare = u64::from(self.ty(value).bits() - width);
        if sign == Sign::Signed {
            let at_top = self.shl(value, spare - u64::from(offset));
            return self.sar(at_top, spare);
        }
        let at_bottom = self.shr(value, u64::from(offset));
        self.and(at_bottom, self.ty(value).ones() >> spare)
    }

    /// A floating-point operation.
    pub fn float(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Value {
        self.apply(Op::Float(op, mode), args)
    }

    /// A call of host code, with up to four operands.
    pub fn routine(&mut self, routine: &'static Routine, args: &[Value]) -> Value {
        self.apply(Op::Routine(routine), args)
    }

    /// The host's monotonic clock, in nanoseconds.
    pub fn clock(&mut self) -> Value {
        self.effect(Op::Clock, &[])
    }

    /// Leaves the block unless a wave-shaped `Bool` holds; see [`Op::Guard`].
    pub fn guard(&mut self, holds: Value) {
        self.effect(Op::Guard, &[holds]);
    }

    /// Leaves the block unless global memory allows an access, and gives the address.
    pub fn guard_range(&mut self, address: Value, bytes: u32, write: bool) -> Value {
        self.effect(if write { Op::Writable(bytes) } else { Op::Readable(bytes) }, &[address])
    }

    /// See [`Op::Skipped`].
    pub fn skipped(&mut self, instructions: Value) {
        self.effect(Op::Skipped, &[instructions]);
    }

    fn binary(&mut self, op: Op, a: Value, b: impl Operand) -> Value {
        let b = b.value(self, self.ty(a));
        self.apply(op, &[a, b])
    }
}
