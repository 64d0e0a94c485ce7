//! Finite binary numbers held on integers, with enough bits that one rounding gives the correct result.

use crate::Rounding;

/// A binary format laid out as IEEE 754's are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
}

impl Format {
    pub const HALF: Format = Format { exponent_bits: 5, fraction_bits: 10 };
    pub const BFLOAT: Format = Format { exponent_bits: 8, fraction_bits: 7 };
    pub const SINGLE: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const DOUBLE: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    /// The exponent field of 1.0.
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The bits of -0.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The bit that makes a NaN quiet.
    pub const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// The bits of the least positive normal number.
    pub const fn least_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    /// The bits of positive infinity.
    pub const fn infinity(self) -> u64 {
        self.sign_bit() - self.least_normal()
    }

    /// The bits without the sign.
    pub const fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign_bit() - 1)
    }

    /// Turns a denormal into the zero of its sign.
    pub const fn flush(self, bits: u64) -> u64 {
        if self.magnitude(bits) < self.least_normal() { bits & self.sign_bit() } else { bits }
    }

    /// The number that the bits stand for, if it is finite.
    pub fn unpack(self, bits: u64) -> Option<Exact> {
        let magnitude = self.magnitude(bits);
        let field = (magnitude >> self.fraction_bits).max(1);
        (magnitude < self.infinity()).then(|| Exact {
            negative: bits & self.sign_bit() != 0,
            significand: (magnitude - ((field - 1) << self.fraction_bits)).into(),
            exponent: field as i32 - self.bias() - self.fraction_bits as i32,
        })
    }
}

/// `significand * 2^exponent`, with a sign. Where a result does not fit, its lowest bit is set to stand for the
/// rest; such a result may only be scaled and rounded.
#[derive(Clone, Copy, Debug)]
pub struct Exact {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Exact {
    /// An integer's value.
    pub fn integer(value: i64) -> Exact {
        Exact { negative: value < 0, significand: value.unsigned_abs().into(), exponent: 0 }
    }

    /// The product with `2^power`.
    pub fn scaled(self, power: i32) -> Exact {
        const BEYOND_EVERY_FORMAT: i32 = 1 << 16;
        Exact { exponent: self.exponent + power.clamp(-BEYOND_EVERY_FORMAT, BEYOND_EVERY_FORMAT), ..self }
    }

    /// The product of two numbers of at most 53 bits.
    pub fn times(self, other: Exact) -> Exact {
        Exact {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    /// The sum of two numbers of at most 120 bits. The rounding decides only the sign of a zero.
    pub fn plus(self, other: Exact, rounding: Rounding) -> Exact {
        let (mut large, mut small) = (self.with_width(126), other.with_width(126));
        let rank = |x: Exact| (x.significand != 0, x.exponent, x.significand);
        if rank(large) < rank(small) {
            (large, small) = (small, large);
        }
        let aligned = shift_keeping_trace(small.significand, large.exponent.abs_diff(small.exponent));
        if large.negative == small.negative {
            return Exact { significand: large.significand + aligned, ..large };
        }
        let significand = large.significand - aligned;
        let negative = if significand == 0 { rounding == Rounding::Down } else { large.negative };
        Exact { negative, significand, ..large }
    }

    /// The quotient of two numbers of at most 53 bits, unless the divisor is zero.
    pub fn over(self, other: Exact) -> Option<Exact> {
        let (dividend, divisor) = (self.with_width(126), other.with_width(53));
        let quotient = dividend.significand.checked_div(divisor.significand)?;
        Some(Exact {
            negative: self.negative != other.negative,
            significand: quotient | u128::from(quotient * divisor.significand != dividend.significand),
            exponent: dividend.exponent - divisor.exponent,
        })
    }

    /// The square root, unless the number is below zero.
    pub fn sqrt(self) -> Option<Exact> {
        let square = self.with_width(124 + (self.with_width(124).exponent & 1) as u32);
        let root = square.significand.isqrt();
        (!self.negative || root == 0).then_some(Exact {
            negative: self.negative,
            significand: root | u128::from(root * root != square.significand),
            exponent: square.exponent >> 1,
        })
    }

    /// The bits of the number, rounded to `format`. With `flush`, tininess is judged after rounding.
    pub fn round(self, format: Format, rounding: Rounding, flush: bool) -> u64 {
        let sign = if self.negative { format.sign_bit() } else { 0 };
        if self.significand == 0 {
            return sign;
        }
        let away = rounding == if self.negative { Rounding::Down } else { Rounding::Up };
        let wide = self.with_width(128);
        let field = wide.exponent + 127 + format.bias();
        let kept_field = if flush { field } else { field.max(1) };
        let with_two_more =
            shift_keeping_trace(wide.significand, 125 - format.fraction_bits + kept_field.abs_diff(field));
        let increment = match rounding {
            Rounding::NearestEven => 1 + (with_two_more >> 2 & 1),
            _ => 3 * u128::from(away),
        };
        // The significand's leading bit, and any carry out of it, add to the exponent field.
        let magnitude =
            (i128::from(kept_field - 1) << format.fraction_bits) + ((with_two_more + increment) >> 2) as i128;
        if flush && magnitude < format.least_normal().into() {
            return sign;
        }
        let limit = format.infinity() - u64::from(rounding != Rounding::NearestEven && !away);
        sign | magnitude.min(limit.into()) as u64
    }

    /// The same number with a significand of `width` bits, which is no fewer than it has.
    fn with_width(self, width: u32) -> Exact {
        let shift = self.significand.leading_zeros() + width - 128;
        Exact { significand: self.significand.unbounded_shl(shift), exponent: self.exponent - shift as i32, ..self }
    }
}

/// Shifts right, and sets the lowest bit if any set bit fell off.
fn shift_keeping_trace(value: u128, count: u32) -> u128 {
    let shifted = value.unbounded_shr(count);
    shifted | u128::from(shifted.unbounded_shl(count) != value)
}
