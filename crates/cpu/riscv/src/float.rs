//! IEEE 754 arithmetic on bits, with RISC-V's five rounding modes, its flags and its one NaN.

use std::cmp::Ordering;

pub const INEXACT: u8 = 1;
const UNDERFLOW: u8 = 2;
const OVERFLOW: u8 = 4;
const DIVISION_BY_ZERO: u8 = 8;
const INVALID: u8 = 16;

pub const NEAREST_EVEN: u8 = 0;
const TOWARD_ZERO: u8 = 1;
const DOWN: u8 = 2;
const UP: u8 = 3;
pub const NEAREST_AWAY: u8 = 4;

/// `significand * 2^exponent`. The lowest bit of a long significand also stands for any that were dropped.
#[derive(Clone, Copy)]
struct Number {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Number {
    /// The same, with its leading one at that bit.
    fn led_by(self, bit: u32) -> Self {
        let shift = bit - self.significand.ilog2();
        Self { significand: self.significand << shift, exponent: self.exponent - shift as i32, ..self }
    }

    fn times(self, other: Self) -> Self {
        let (significand, exponent) = (self.significand * other.significand, self.exponent + other.exponent);
        Self { negative: self.negative != other.negative, significand, exponent }
    }
}

/// Works on f64 if `WIDE`, and else on f32.
pub struct Unit<const WIDE: bool> {
    pub rounding: u8,
    /// Those raised so far.
    pub flags: u8,
}

impl<const WIDE: bool> Unit<WIDE> {
    pub const SIGN: u64 = if WIDE { 1 << 63 } else { 1 << 31 };
    pub const NAN: u64 = Self::INFINITY | Self::LEAST_NORMAL >> 1;
    pub const ONE: u64 = Self::INFINITY >> 1 & Self::INFINITY;
    const FRACTION_BITS: i32 = if WIDE { 52 } else { 23 };
    const LEAST_NORMAL: u64 = 1 << Self::FRACTION_BITS;
    const INFINITY: u64 = Self::SIGN - Self::LEAST_NORMAL;
    /// That of a subnormal number's lowest bit.
    const LEAST_EXPONENT: i32 = if WIDE { -1074 } else { -149 };

    fn size(bits: u64) -> u64 {
        bits & !Self::SIGN
    }

    fn is_nan(bits: u64) -> bool {
        Self::size(bits) > Self::INFINITY
    }

    /// Whether a result is too far from both ends of the range to have raised anything but `INEXACT`.
    pub fn is_ordinary(bits: u64) -> bool {
        (Self::LEAST_NORMAL + 1..Self::INFINITY).contains(&Self::size(bits))
    }

    fn unpack(bits: u64) -> Number {
        let steps = (Self::size(bits) >> Self::FRACTION_BITS).saturating_sub(1);
        let significand = (Self::size(bits) - (steps << Self::FRACTION_BITS)).into();
        Number { negative: bits & Self::SIGN != 0, significand, exponent: Self::LEAST_EXPONENT + steps as i32 }
    }

    fn invalid(&mut self) -> u64 {
        self.flags |= INVALID;
        Self::NAN
    }

    /// Whether one of them is a NaN. A signalling one is invalid.
    fn meets_nan(&mut self, operands: &[u64]) -> bool {
        if operands.iter().any(|&it| Self::is_nan(it) && Self::size(it) < Self::NAN) {
            self.invalid();
        }
        operands.iter().any(|&it| Self::is_nan(it))
    }

    /// Its size as a multiple of `2^exponent`, and whether that is inexact.
    fn multiple(&self, number: Number, exponent: i32) -> (u128, bool) {
        let Ok(shift @ 1..) = u32::try_from(exponent - number.exponent) else {
            return (number.significand << (number.exponent - exponent), false);
        };
        let kept = number.significand.unbounded_shr(shift);
        let rest = number.significand - kept.unbounded_shl(shift);
        let half = 1 << (shift - 1).min(127);
        let grows = match self.rounding {
            NEAREST_EVEN => rest + (kept & 1) > half,
            NEAREST_AWAY => rest >= half,
            mode => rest != 0 && mode == if number.negative { DOWN } else { UP },
        };
        (kept + u128::from(grows), rest != 0)
    }

    fn round(&mut self, number: Number) -> u64 {
        let sign = if number.negative { Self::SIGN } else { 0 };
        let Some(top) = number.significand.checked_ilog2() else { return sign };
        let unbounded = number.exponent + top as i32 - Self::FRACTION_BITS;
        let exponent = unbounded.max(Self::LEAST_EXPONENT);
        let (significand, inexact) = self.multiple(number, exponent);
        // The leading one, and a carry out of it, add to the exponent's field.
        let size = (((exponent - Self::LEAST_EXPONENT) as u128) << Self::FRACTION_BITS) + significand;
        if size >= Self::INFINITY.into() {
            self.flags |= OVERFLOW | INEXACT;
            let stays_finite = [TOWARD_ZERO, if number.negative { UP } else { DOWN }].contains(&self.rounding);
            return sign | (Self::INFINITY - u64::from(stays_finite));
        }
        if inexact {
            // A number is tiny if it would be so after rounding with an unbounded exponent.
            let carry = (self.multiple(number, unbounded).0 >> (Self::FRACTION_BITS + 1)) as i32;
            self.flags |= INEXACT | if unbounded + carry < Self::LEAST_EXPONENT { UNDERFLOW } else { 0 };
        }
        sign | size as u64
    }

    fn sum(&self, a: Number, b: Number) -> Number {
        let zero = Number { negative: self.rounding == DOWN, significand: 0, exponent: 0 };
        let (a, b) = match (a.significand, b.significand) {
            (0, 0) if a.negative != b.negative => return zero,
            (_, 0) => return a,
            (0, _) => return b,
            _ => (a.led_by(125), b.led_by(125)),
        };
        let (large, small) = if (a.exponent, a.significand) > (b.exponent, b.significand) { (a, b) } else { (b, a) };
        let shift = large.exponent.abs_diff(small.exponent);
        let small = small.significand.unbounded_shr(shift) | u128::from(small.significand.trailing_zeros() < shift);
        let significand = if a.negative == b.negative { large.significand + small } else { large.significand - small };
        if significand == 0 { zero } else { Number { significand, ..large } }
    }

    /// `a * b + c`, rounded once.
    pub fn multiply_add(&mut self, a: u64, b: u64, c: u64) -> u64 {
        let (least, most) = (Self::size(a).min(Self::size(b)), Self::size(a).max(Self::size(b)));
        let infinite_product = (a ^ b) & Self::SIGN | Self::INFINITY;
        match most == Self::INFINITY {
            // Even if `c` is a quiet NaN.
            true if least == 0 => self.invalid(),
            _ if self.meets_nan(&[a, b, c]) => Self::NAN,
            true if c == infinite_product ^ Self::SIGN => self.invalid(),
            true => infinite_product,
            _ if Self::size(c) == Self::INFINITY => c,
            _ => self.round(self.sum(Self::unpack(a).times(Self::unpack(b)), Self::unpack(c))),
        }
    }

    pub fn divide(&mut self, a: u64, b: u64) -> u64 {
        let sign = (a ^ b) & Self::SIGN;
        match (Self::size(a), Self::size(b)) {
            _ if self.meets_nan(&[a, b]) => Self::NAN,
            (a, b) if a == b && (a == 0 || a == Self::INFINITY) => self.invalid(),
            (a, _) if a == Self::INFINITY => sign | a,
            (a, b) if a == 0 || b == Self::INFINITY => sign,
            (_, 0) => {
                self.flags |= DIVISION_BY_ZERO;
                sign | Self::INFINITY
            }
            _ => {
                let (a, b) = (Self::unpack(a).led_by(125), Self::unpack(b));
                let quotient = a.significand / b.significand;
                let significand = quotient | u128::from(quotient * b.significand != a.significand);
                self.round(Number { negative: sign != 0, significand, exponent: a.exponent - b.exponent })
            }
        }
    }

    pub fn square_root(&mut self, a: u64) -> u64 {
        match a {
            _ if self.meets_nan(&[a]) => Self::NAN,
            _ if Self::size(a) == 0 || a == Self::INFINITY => a,
            _ if a & Self::SIGN != 0 => self.invalid(),
            _ => {
                let a = Self::unpack(a).led_by(124);
                let square = a.significand << (a.exponent & 1);
                let root = square.isqrt();
                self.round(Number {
                    significand: root | u128::from(root * root != square),
                    exponent: a.exponent >> 1,
                    ..a
                })
            }
        }
    }

    /// Grows with the value, and has -0 just below +0.
    fn rank(bits: u64) -> i64 {
        if bits & Self::SIGN == 0 { bits as i64 } else { !Self::size(bits) as i64 }
    }

    /// Only a quiet comparison takes a quiet NaN for valid.
    pub fn compare(&mut self, a: u64, b: u64, quiet: bool) -> Option<Ordering> {
        if self.meets_nan(&[a, b]) {
            self.flags |= if quiet { 0 } else { INVALID };
            return None;
        }
        Some(if Self::size(a | b) == 0 { Ordering::Equal } else { Self::rank(a).cmp(&Self::rank(b)) })
    }

    /// The one that is `wanted` against the other. A number goes before a NaN.
    pub fn extreme(&mut self, a: u64, b: u64, wanted: Ordering) -> u64 {
        if self.meets_nan(&[a, b]) {
            return [a, b].into_iter().find(|&it| !Self::is_nan(it)).unwrap_or(Self::NAN);
        }
        if Self::rank(a).cmp(&Self::rank(b)) == wanted { a } else { b }
    }

    /// The bit of `fclass`.
    pub fn class(bits: u64) -> u64 {
        let bounds = [1, Self::LEAST_NORMAL, Self::INFINITY, Self::INFINITY + 1, Self::NAN];
        let kind = bounds.iter().filter(|&&bound| Self::size(bits) >= bound).count();
        1 << if bits & Self::SIGN == 0 || Self::is_nan(bits) { 4 + kind } else { 3 - kind }
    }

    /// Saturates, and takes a NaN for too large.
    pub fn round_to_integer(&mut self, a: u64, least: i64, most: u64) -> u64 {
        let number = Self::unpack(a);
        let (size, inexact) = self.multiple(Number { exponent: number.exponent.min(65), ..number }, 0);
        let value = if number.negative && !Self::is_nan(a) { -(size as i128) } else { size as i128 };
        let bounded = value.clamp(least.into(), most.into());
        self.flags |= if bounded == value { INEXACT * u8::from(inexact) } else { INVALID };
        bounded as u64
    }

    pub fn round_integer(&mut self, value: i128) -> u64 {
        self.round(Number { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 })
    }

    /// To the other format.
    pub fn convert<const TO_WIDE: bool>(&mut self, a: u64) -> u64 {
        let mut other = Unit::<TO_WIDE> { rounding: self.rounding, flags: 0 };
        let result = match Self::size(a) == Self::INFINITY {
            _ if self.meets_nan(&[a]) => Unit::<TO_WIDE>::NAN,
            true => Unit::<TO_WIDE>::INFINITY | if a == Self::INFINITY { 0 } else { Unit::<TO_WIDE>::SIGN },
            false => other.round(Self::unpack(a)),
        };
        self.flags |= other.flags;
        result
    }

    pub fn multiply(&mut self, a: u64, b: u64) -> u64 {
        // A zero of the product's own sign changes nothing.
        self.multiply_add(a, b, (a ^ b) & Self::SIGN)
    }
}
