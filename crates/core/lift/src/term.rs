//! IR values with operators, so that formulas read as formulas.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Builder, FloatMode, FloatOp, Op, Rounding, Routine, Sign, Type, Value, relation};

/// A builder that many terms can hold at once.
pub(crate) type SharedBuilder<'a> = &'a RefCell<&'a mut Builder>;

/// A `Bool`, or the bits of a `B32` or `B64`. Its comparisons, `min` and `max` are signed, which AVX2 does best.
#[derive(Clone, Copy)]
pub(crate) struct Bits<'a> {
    pub(crate) builder: SharedBuilder<'a>,
    pub(crate) value: Value,
}

/// An f32 or f64. An operation takes its mode from its first operand.
#[derive(Clone, Copy)]
pub(crate) struct Real<'a> {
    pub(crate) bits: Bits<'a>,
    pub(crate) mode: FloatMode,
}

/// A term, or a number that takes the type of the term beside it.
pub(crate) trait Beside<T>: Copy {
    fn beside(self, other: T) -> T;
}

impl<'a> Beside<Bits<'a>> for Bits<'a> {
    fn beside(self, _: Bits<'a>) -> Bits<'a> {
        self
    }
}

impl<'a> Beside<Bits<'a>> for u64 {
    fn beside(self, other: Bits<'a>) -> Bits<'a> {
        other.constant(self)
    }
}

impl<'a> Beside<Real<'a>> for Real<'a> {
    fn beside(self, _: Real<'a>) -> Real<'a> {
        self
    }
}

impl<'a> Beside<Real<'a>> for f64 {
    fn beside(self, other: Real<'a>) -> Real<'a> {
        other.constant(self)
    }
}

/// A signed number as an operand of [`Bits`].
pub(crate) const fn signed(number: i32) -> u64 {
    number as u64
}

impl<'a> Bits<'a> {
    /// A constant of the same type.
    pub(crate) fn constant(self, bits: u64) -> Bits<'a> {
        self.typed_constant(self.ty(), bits)
    }

    pub(crate) fn word(self, bits: u64) -> Bits<'a> {
        self.typed_constant(Type::B32, bits)
    }

    pub(crate) fn truth(self, truth: bool) -> Bits<'a> {
        self.typed_constant(Type::Bool, truth.into())
    }

    pub(crate) fn ty(self) -> Type {
        self.builder.borrow().node(self.value).ty
    }

    /// The operation that made it.
    pub(crate) fn op(self) -> Op {
        self.builder.borrow().node(self.value).op
    }

    /// An operand of that operation.
    pub(crate) fn arg(self, position: usize) -> Bits<'a> {
        Bits { value: self.builder.borrow().node(self.value).args[position], ..self }
    }

    pub(crate) fn unary(self, op: Op) -> Bits<'a> {
        self.apply(op, &[self.value])
    }

    pub(crate) fn binary(self, op: Op, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.apply(op, &[self.value, other.beside(self).value])
    }

    pub(crate) fn eq(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.binary(Op::Equal, other)
    }

    pub(crate) fn lt(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.binary(Op::Less(Sign::Signed), other)
    }

    pub(crate) fn gt(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        other.beside(self).lt(self)
    }

    pub(crate) fn min(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.binary(Op::Min(Sign::Signed), other)
    }

    pub(crate) fn max(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.binary(Op::Max(Sign::Signed), other)
    }

    pub(crate) fn clamp(self, least: i32, most: i32) -> Bits<'a> {
        self.max(signed(least)).min(signed(most))
    }

    /// The arithmetic shift; `>>` is the logical one.
    pub(crate) fn sar(self, count: u32) -> Bits<'a> {
        self.binary(Op::Shr(Sign::Signed), self.word(count.into()))
    }

    /// The `width` bits from bit `first` up.
    pub(crate) fn field(self, first: u32, width: u32) -> Bits<'a> {
        self >> first & ((1 << width) - 1)
    }

    /// Whether any of these bits is set.
    pub(crate) fn has(self, bits: u64) -> Bits<'a> {
        !(self & bits).eq(0)
    }

    /// The unsigned comparison.
    pub(crate) fn is_below(self, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.binary(Op::Less(Sign::Unsigned), other)
    }

    /// The low and high words of a `B64`.
    pub(crate) fn halves(self) -> [Bits<'a>; 2] {
        [self.unary(Op::Low), self.unary(Op::High)]
    }

    /// A call of host code, with this as its first operand.
    pub(crate) fn call(self, routine: &'static Routine, rest: &[Bits<'a>]) -> Bits<'a> {
        let args: Vec<Value> = [self].iter().chain(rest).map(|term| term.value).collect();
        self.apply(Op::Routine(routine), &args)
    }

    /// `other` where the condition holds, else itself.
    pub(crate) fn unless(self, condition: Bits<'a>, other: impl Beside<Bits<'a>>) -> Bits<'a> {
        self.apply(Op::Select, &[condition.value, other.beside(self).value, self.value])
    }

    /// The bits of a float in `format`, with a denormal turned into the zero of its sign.
    pub(crate) fn flushed(self, format: Format) -> Bits<'a> {
        self.unless((self & format.infinity()).eq(0), self & format.sign_bit())
    }

    pub(crate) fn real(self, mode: FloatMode) -> Real<'a> {
        Real { bits: self, mode }
    }

    /// As a float whose operations follow IEEE 754, whatever MODE says.
    pub(crate) fn ieee(self) -> Real<'a> {
        self.real(FloatMode::default())
    }

    /// The result of an operation that takes an integer or an f16.
    pub(crate) fn converted(self, op: FloatOp, mode: FloatMode) -> Real<'a> {
        self.real(mode).unary(op)
    }

    fn typed_constant(self, ty: Type, bits: u64) -> Bits<'a> {
        Bits { value: self.builder.borrow_mut().constant(ty, bits), ..self }
    }

    pub(crate) fn apply(self, op: Op, args: &[Value]) -> Bits<'a> {
        Bits { value: self.builder.borrow_mut().apply(op, args), ..self }
    }
}

impl<'a> Real<'a> {
    pub(crate) fn format(self) -> Format {
        if self.bits.ty() == Type::B64 { Format::DOUBLE } else { Format::SINGLE }
    }

    /// A constant of the same type and mode.
    pub(crate) fn constant(self, number: f64) -> Real<'a> {
        self.with_bits(if self.bits.ty() == Type::B64 { number.to_bits() } else { (number as f32).to_bits().into() })
    }

    /// Another number of the same type and mode.
    pub(crate) fn with_bits(self, bits: impl Beside<Bits<'a>>) -> Real<'a> {
        bits.beside(self.bits).real(self.mode)
    }

    /// The NaN that invalid operations give.
    pub(crate) fn invalid(self) -> Real<'a> {
        let format = self.format();
        self.with_bits(format.sign_bit() | format.infinity() | format.quiet_bit())
    }

    pub(crate) fn rounding(self, rounding: Rounding) -> Real<'a> {
        self.bits.real(FloatMode { rounding, ..self.mode })
    }

    pub(crate) fn unary(self, op: FloatOp) -> Real<'a> {
        self.apply(op, &[self.bits.value])
    }

    pub(crate) fn binary(self, op: FloatOp, other: impl Beside<Real<'a>>) -> Real<'a> {
        self.apply(op, &[self.bits.value, other.beside(self).bits.value])
    }

    /// `self * factor + addend`, rounded once.
    pub(crate) fn fma(self, factor: impl Beside<Real<'a>>, addend: impl Beside<Real<'a>>) -> Real<'a> {
        self.apply(FloatOp::Fma, &[self, factor.beside(self), addend.beside(self)].map(|term| term.bits.value))
    }

    /// `(self * factor + addend) * 2^power`, rounded once. It is slow unless the power is 0.
    pub(crate) fn fma_scaled(self, factor: Real<'a>, addend: Real<'a>, power: Bits<'a>) -> Real<'a> {
        self.apply(FloatOp::FmaScaled, &[self.bits.value, factor.bits.value, addend.bits.value, power.value])
    }

    /// The polynomial with these coefficients, the constant one first.
    pub(crate) fn polynomial(self, coefficients: &[f32]) -> Real<'a> {
        let terms = coefficients.iter().rev().map(|&coefficient| self.constant(coefficient.into()));
        terms.reduce(|sum, coefficient| sum.fma(self, coefficient)).unwrap_or(self.constant(0.0))
    }

    pub(crate) fn sqrt(self) -> Real<'a> {
        self.unary(FloatOp::Sqrt)
    }

    pub(crate) fn recip(self) -> Real<'a> {
        self.constant(1.0) / self
    }

    pub(crate) fn round(self, rounding: Rounding) -> Real<'a> {
        self.unary(FloatOp::Round(rounding))
    }

    /// Toward zero and saturating; 0 for a NaN.
    pub(crate) fn integer(self, sign: Sign) -> Bits<'a> {
        self.unary(FloatOp::ToInt(sign)).bits
    }

    pub(crate) fn abs(self) -> Real<'a> {
        self.with_bits(self.bits.unary(Op::FloatAbs))
    }

    /// The sign bit, in place.
    pub(crate) fn sign(self) -> Bits<'a> {
        self.bits & self.format().sign_bit()
    }

    pub(crate) fn compare(self, relations: u8, other: impl Beside<Real<'a>>) -> Bits<'a> {
        self.binary(FloatOp::Compare(relations), other).bits
    }

    pub(crate) fn eq(self, other: impl Beside<Real<'a>>) -> Bits<'a> {
        self.compare(relation::EQUAL, other)
    }

    pub(crate) fn lt(self, other: impl Beside<Real<'a>>) -> Bits<'a> {
        self.compare(relation::LESS, other)
    }

    pub(crate) fn gt(self, other: impl Beside<Real<'a>>) -> Bits<'a> {
        self.compare(relation::GREATER, other)
    }

    pub(crate) fn ge(self, other: impl Beside<Real<'a>>) -> Bits<'a> {
        self.compare(relation::GREATER | relation::EQUAL, other)
    }

    /// Whether either is a NaN.
    pub(crate) fn unordered(self, other: Real<'a>) -> Bits<'a> {
        self.compare(relation::UNORDERED, other)
    }

    pub(crate) fn is_nan(self) -> Bits<'a> {
        self.unordered(self)
    }

    pub(crate) fn is_finite(self) -> Bits<'a> {
        self.abs().lt(f64::INFINITY)
    }

    /// Whether it is a zero or a denormal.
    pub(crate) fn is_tiny(self) -> Bits<'a> {
        self.abs().lt(self.with_bits(self.format().least_normal()))
    }

    /// `other` where the condition holds, else itself.
    pub(crate) fn unless(self, condition: Bits<'a>, other: impl Beside<Real<'a>>) -> Real<'a> {
        self.with_bits(self.bits.unless(condition, other.beside(self).bits))
    }

    /// As the operand of an operation that flushes whatever MODE says. Four operations cost less than a change of mode.
    pub(crate) fn flushed_input(self) -> Real<'a> {
        if self.mode.flush_inputs { self } else { self.flushed() }
    }

    /// As the result of such an operation.
    pub(crate) fn flushed_result(self) -> Real<'a> {
        if self.mode.flush_results { self } else { self.flushed() }
    }

    fn flushed(self) -> Real<'a> {
        if self.bits.is_never_denormal() { self } else { self.with_bits(self.bits.flushed(self.format())) }
    }

    fn apply(self, op: FloatOp, args: &[Value]) -> Real<'a> {
        self.bits.apply(Op::Float(op, self.mode), args).real(self.mode)
    }
}

/// What a value's origin shows.
impl Bits<'_> {
    fn is_never_denormal(self) -> bool {
        self.is_normal_within(64)
    }

    fn is_normal_within(self, depth: u32) -> bool {
        let is_half = |position| matches!(self.arg(position).op(), Op::Float(FloatOp::HalfToSingle, _));
        match self.op() {
            Op::FloatNeg | Op::FloatAbs => self.arg(0).is_normal_within(depth),
            // A product of two f16 is too coarse to leave a denormal behind.
            Op::Float(FloatOp::Fma, _) => {
                depth > 0 && is_half(0) && is_half(1) && self.arg(2).is_normal_within(depth - 1)
            }
            Op::Float(op, _) => matches!(op, FloatOp::IntToSingle(_) | FloatOp::HalfToSingle | FloatOp::Round(_)),
            _ => false,
        }
    }

    /// Whether, as a float in `format`, it cannot be a signalling NaN.
    pub(crate) fn is_never_signalling(self, format: Format) -> bool {
        self.is_quiet_within(format, 3)
    }

    fn is_quiet_within(self, format: Format, depth: u32) -> bool {
        let quiet = |position| depth > 0 && self.arg(position).is_quiet_within(format, depth - 1);
        match self.op() {
            Op::Const(bits) => format.magnitude(bits) <= format.infinity() || bits & format.quiet_bit() != 0,
            Op::Select => quiet(1) && quiet(2),
            Op::FloatNeg | Op::FloatAbs => quiet(0),
            Op::Float(FloatOp::ToInt(_), _) => false,
            Op::Float(op, _) => (op == FloatOp::SingleToHalf) == (format == Format::HALF),
            _ => false,
        }
    }

    /// A bound on a signed word's magnitude, where it is a choice between constants.
    pub(crate) fn magnitude_bound(self) -> Option<u64> {
        let constant = |term: Bits| match term.op() {
            Op::Const(bits) => Some(u64::from((bits as i32).unsigned_abs())),
            _ => None,
        };
        let choice = |term: Bits| match term.op() {
            Op::Select => Some(constant(term.arg(1))?.max(constant(term.arg(2))?)),
            _ => constant(term),
        };
        match (self.op(), self) {
            (Op::Shl, shift) if let Op::Const(count) = shift.arg(1).op() => Some(choice(shift.arg(0))? << (count & 31)),
            _ => choice(self),
        }
    }
}

macro_rules! operators {
    ($term:ident: $($operator:ident $method:ident $op:expr,)*) => {$(
        impl<'a, T: Beside<$term<'a>>> $operator<T> for $term<'a> {
            type Output = $term<'a>;

            fn $method(self, other: T) -> $term<'a> {
                self.binary($op, other)
            }
        }
    )*};
}

operators!(Bits: Add add Op::Add, Sub sub Op::Sub, Mul mul Op::Mul,);
operators!(Bits: BitAnd bitand Op::And, BitOr bitor Op::Or, BitXor bitxor Op::Xor,);
operators!(Real: Add add FloatOp::Add, Mul mul FloatOp::Mul, Div div FloatOp::Div,);

impl<'a> Shl<u32> for Bits<'a> {
    type Output = Bits<'a>;

    fn shl(self, count: u32) -> Bits<'a> {
        self.binary(Op::Shl, self.word(count.into()))
    }
}

impl<'a> Shr<u32> for Bits<'a> {
    type Output = Bits<'a>;

    fn shr(self, count: u32) -> Bits<'a> {
        self.binary(Op::Shr(Sign::Unsigned), self.word(count.into()))
    }
}

impl<'a> Shl<Bits<'a>> for Bits<'a> {
    type Output = Bits<'a>;

    fn shl(self, count: Bits<'a>) -> Bits<'a> {
        self.binary(Op::Shl, count)
    }
}

impl<'a> Shr<Bits<'a>> for Bits<'a> {
    type Output = Bits<'a>;

    fn shr(self, count: Bits<'a>) -> Bits<'a> {
        self.binary(Op::Shr(Sign::Unsigned), count)
    }
}

impl<'a> Not for Bits<'a> {
    type Output = Bits<'a>;

    fn not(self) -> Bits<'a> {
        self.unary(Op::Not)
    }
}

impl<'a> Neg for Real<'a> {
    type Output = Real<'a>;

    fn neg(self) -> Real<'a> {
        self.with_bits(self.bits.unary(Op::FloatNeg))
    }
}

impl<'a, T: Beside<Real<'a>>> Sub<T> for Real<'a> {
    type Output = Real<'a>;

    fn sub(self, other: T) -> Real<'a> {
        self.binary(FloatOp::Add, other.beside(self).neg())
    }
}
