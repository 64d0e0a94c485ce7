//! Integer arithmetic that the scalar and vector units share. It works on a `B32` or a `B64` of either shape.

use wavetank_ir::Sign::{self, Signed, Unsigned};
use wavetank_ir::{Builder, Type, Value};

/// The integer type that ends a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Integer {
    pub(crate) sign: Sign,
    pub(crate) bits: u32,
}

impl Integer {
    /// Splits `max3_i16` into `max3` and its type. Untyped bits (`b32`) count as unsigned.
    pub(crate) fn split(name: &str) -> Option<(&str, Integer)> {
        let (stem, suffix) = name.rsplit_once('_')?;
        let (letter, bits) = suffix.split_at_checked(1)?;
        let sign = match letter {
            "i" => Signed,
            "u" | "b" => Unsigned,
            _ => return None,
        };
        Some((stem, Integer { sign, bits: bits.parse().ok()? }))
    }

    pub(crate) fn greatest(self) -> u64 {
        u64::MAX >> (64 - self.bits + u32::from(self.sign == Signed))
    }

    /// Sign-extended to 64 bits.
    pub(crate) fn least(self) -> u64 {
        if self.sign == Signed { !self.greatest() } else { 0 }
    }
}

/// An operation on two values.
pub(crate) type Binary = fn(&mut Builder, Value, Value) -> Value;

/// An operation that depends on how two values are ordered.
pub(crate) type Ordered = fn(&mut Builder, Sign, Value, Value) -> Value;

/// The bitwise operation that a name stands for.
pub(crate) fn logic(name: &str) -> Option<Binary> {
    Some(match name {
        "and" => |b, x, y| b.and(x, y),
        "or" => |b, x, y| b.or(x, y),
        "xor" => |b, x, y| b.xor(x, y),
        "and_not0" => |b, x, y| b.and_not(y, x),
        "and_not1" => |b, x, y| b.and_not(x, y),
        "or_not0" => |b, x, y| or_not(b, y, x),
        "or_not1" => or_not,
        "nand" => |b, x, y| inverse_of(b, Builder::and, x, y),
        "nor" => |b, x, y| inverse_of(b, Builder::or, x, y),
        "xnor" => |b, x, y| inverse_of(b, Builder::xor, x, y),
        _ => return None,
    })
}

fn or_not(b: &mut Builder, x: Value, y: Value) -> Value {
    let inverse = b.not(y);
    b.or(x, inverse)
}

fn inverse_of(b: &mut Builder, operation: Binary, x: Value, y: Value) -> Value {
    let value = operation(b, x, y);
    b.not(value)
}

/// The comparison that a name stands for.
pub(crate) fn comparison(name: &str) -> Option<Ordered> {
    Some(match name {
        "f" => |b, _, _, _| b.bool(false),
        "t" => |b, _, _, _| b.bool(true),
        "eq" => |b, _, x, y| b.equal(x, y),
        "ne" | "lg" => |b, _, x, y| b.not_equal(x, y),
        "lt" => |b, sign, x, y| b.less(sign, x, y),
        "gt" => |b, sign, x, y| b.less(sign, y, x),
        "ge" => at_least,
        "le" => |b, sign, x, y| at_least(b, sign, y, x),
        _ => return None,
    })
}

fn at_least(b: &mut Builder, sign: Sign, x: Value, y: Value) -> Value {
    let less = b.less(sign, x, y);
    b.not(less)
}

/// `x + y`, and whether it does not fit.
pub(crate) fn overflowing_add(b: &mut Builder, sign: Sign, x: Value, y: Value) -> (Value, Value) {
    let sum = b.add(x, y);
    let fell = b.less(sign, sum, x);
    let should_fall = b.less(sign, y, 0);
    (sum, b.xor(fell, should_fall))
}

/// `x - y`, and whether it does not fit.
pub(crate) fn overflowing_sub(b: &mut Builder, sign: Sign, x: Value, y: Value) -> (Value, Value) {
    let difference = b.sub(x, y);
    let less = b.less(sign, x, y);
    let negative = b.less(sign, difference, 0);
    (difference, b.xor(less, negative))
}

/// [`overflowing_add`] or [`overflowing_sub`].
pub(crate) type Overflowing = fn(&mut Builder, Sign, Value, Value) -> (Value, Value);

/// An unsigned addition or subtraction with a `Bool` carry in, and its carry out.
pub(crate) fn with_carry(b: &mut Builder, step: Overflowing, x: Value, y: Value, carry: Value) -> (Value, Value) {
    let (partial, first) = step(b, Unsigned, x, y);
    let carry = b.bool_to_word(carry);
    let (total, second) = step(b, Unsigned, partial, carry);
    (total, b.or(first, second))
}

/// Limits a value, read as `sign` says, to the range of a narrower type.
pub(crate) fn saturate(b: &mut Builder, sign: Sign, value: Value, range: Integer) -> Value {
    let value = if sign == Signed { b.max(Signed, value, range.least()) } else { value };
    b.min(sign, value, range.greatest())
}

/// A value of type `ty` whose low `count` bits are set. The count is taken modulo the width.
pub(crate) fn low_ones(b: &mut Builder, ty: Type, count: Value) -> Value {
    let ones = b.constant(ty, !0);
    let above = b.shl(ones, count);
    b.not(above)
}

/// `width` bits from bit `offset`, extended. The offset is taken modulo the value's width, and `width` is at most that.
pub(crate) fn bit_field(b: &mut Builder, sign: Sign, value: Value, offset: Value, width: Value) -> Value {
    let ty = b.ty(value);
    let (all, zero) = (b.u32(ty.bits()), b.constant(ty, 0));
    let (spare, is_empty) = (b.sub(all, width), b.equal(width, 0));
    if sign == Unsigned {
        let (ones, shifted) = (b.constant(ty, !0), b.shr(value, offset));
        let mask = b.shr(ones, spare);
        let mask = b.select(is_empty, zero, mask);
        return b.and(shifted, mask);
    }
    let shifted = b.sar(value, offset);
    let at_top = b.shl(shifted, spare);
    let extended = b.sar(at_top, spare);
    b.select(is_empty, zero, extended)
}

/// How many bits are set.
pub(crate) fn count_ones(b: &mut Builder, value: Value) -> Value {
    if b.ty(value) == Type::B32 {
        return b.pop_count(value);
    }
    let [low, high] = [b.low(value), b.high(value)].map(|word| b.pop_count(word));
    b.add(low, high)
}

/// The zeros below the lowest set bit: the width, if there is none.
pub(crate) fn trailing_zeros(b: &mut Builder, value: Value) -> Value {
    if b.ty(value) == Type::B32 {
        return b.trailing_zeros(value);
    }
    let counts = [b.low(value), b.high(value)].map(|word| b.trailing_zeros(word));
    run_length(b, counts)
}

fn leading_zeros(b: &mut Builder, value: Value) -> Value {
    if b.ty(value) == Type::B32 {
        return b.leading_zeros(value);
    }
    let counts = [b.high(value), b.low(value)].map(|word| b.leading_zeros(word));
    run_length(b, counts)
}

/// The length of a run of bits that goes on into the second word if it fills the first.
fn run_length(b: &mut Builder, [first, second]: [Value; 2]) -> Value {
    let (is_full, both) = (b.equal(first, 32), b.add(second, 32));
    b.select(is_full, both, first)
}

/// The position of the lowest set bit. This search and the next two give -1 if there is no such bit.
pub(crate) fn lowest_one(b: &mut Builder, value: Value) -> Value {
    position(b, trailing_zeros, value)
}

/// The distance of the highest set bit from the top.
pub(crate) fn highest_one(b: &mut Builder, value: Value) -> Value {
    position(b, leading_zeros, value)
}

/// The distance from the top of the highest bit that differs from the sign.
pub(crate) fn highest_unlike_sign(b: &mut Builder, value: Value) -> Value {
    let signs = b.sar(value, u64::from(b.ty(value).bits() - 1));
    let differing = b.xor(value, signs);
    highest_one(b, differing)
}

fn position(b: &mut Builder, count: fn(&mut Builder, Value) -> Value, value: Value) -> Value {
    let (found, count) = (b.not_equal(value, 0), count(b, value));
    b.select(found, count, !0)
}
