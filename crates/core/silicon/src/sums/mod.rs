//! How each family adds a few products of narrow numbers to an accumulator: one step of a matrix or dot product.
//!
//! Products, and the fixed-point numbers that they are aligned to, are all exact in f64.

mod cdna;
mod rdna;

use arrayvec::ArrayVec;
use half::f16;

/// The most products in a step.
const MOST_PRODUCTS: usize = 16;
/// The exponent of the least normal f32 and bf16.
const LEAST_SINGLE: i32 = -126;
/// What an invalid operation gives.
const INVALID: f32 = f32::from_bits(0xffc0_0000);
/// Products are aligned to this many bits below the largest one's exponent.
const PRODUCT_BITS: i32 = 24;
/// The exponent of a zero, which has no say in alignment.
const NO_EXPONENT: i32 = -500;

/// A family's adder. Those for `Bytes` take FP8 and BF8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adder {
    /// gfx908: the exact sum, rounded once.
    Cdna1,
    /// gfx90a: a tree of f32 additions, without denormals.
    Cdna2,
    /// gfx942: products are truncated and summed, and only then meet the accumulator.
    Cdna3,
    /// Even and odd products are summed apart at first.
    Cdna3Bytes,
    /// gfx11: terms whose sign isn't the accumulator's are complemented, not negated.
    Rdna3,
    /// gfx12: terms are rounded down, in pairs at first.
    Rdna4,
    /// In fours at first.
    Rdna4Bytes,
}

/// The accumulator's format. Its value travels as an f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    Single,
    /// With `saturates`, one that overflows becomes the largest finite one.
    Half {
        saturates: bool,
    },
    Bfloat,
}

impl Sum {
    /// The value of some bits, with a NaN's payload.
    pub fn decode(self, bits: u32) -> f32 {
        match self {
            Sum::Single => f32::from_bits(bits),
            Sum::Half { .. } => f16::from_bits(bits as u16).to_f32(),
            Sum::Bfloat => f32::from_bits(bits << 16),
        }
    }

    /// The bits of a value that the format has.
    pub fn encode(self, value: f32) -> u32 {
        match self {
            Sum::Single => value.to_bits(),
            Sum::Half { .. } => f16::from_f32(value).to_bits().into(),
            Sum::Bfloat => value.to_bits() >> 16,
        }
    }
}

/// An element of A or B.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    pub value: f64,
    /// That of its format's least normal number. A denormal is aligned as if it had this one.
    pub least_exponent: i32,
}

impl Factor {
    fn is_denormal(self) -> bool {
        self.value != 0.0 && self.value.abs() < two_to(self.least_exponent)
    }
}

/// A product, or a sum of some, with the exponent that it is aligned by.
#[derive(Clone, Copy)]
struct Term {
    value: f64,
    exponent: i32,
}

impl Term {
    fn product([a, b]: [Factor; 2]) -> Term {
        let exponent = exponent_of(a.value).max(a.least_exponent) + exponent_of(b.value).max(b.least_exponent);
        let value = a.value * b.value;
        Term { value, exponent: if value == 0.0 { NO_EXPONENT } else { exponent } }
    }

    /// The sum of some terms, each of which `round` has aligned to the largest.
    fn aligned_sum(terms: impl Iterator<Item = Term> + Clone, round: fn(f64) -> f64) -> Term {
        let exponent = terms.clone().map(|term| term.exponent).max().unwrap_or(NO_EXPONENT);
        Term { value: terms.map(|term| on_grid(term.value, exponent - PRODUCT_BITS, round)).sum(), exponent }
    }
}

impl Adder {
    /// What the first step takes C for.
    #[inline]
    pub fn first_addend(self, c: f32) -> f32 {
        if self == Adder::Cdna2 && c.abs() < f32::MIN_POSITIVE { 0.0 } else { c }
    }

    /// `addend` plus the products of some pairs. Only RDNA has sums narrower than [`Sum::Single`].
    pub fn add(self, pairs: impl Iterator<Item = [Factor; 2]>, addend: f32, sum: Sum) -> f32 {
        let mut has_nan_factor = false;
        let products: ArrayVec<Term, MOST_PRODUCTS> = pairs
            .inspect(|pair| has_nan_factor |= pair.iter().any(|factor| factor.value.is_nan()))
            .map(|pair| Term::product(pair.map(|factor| self.flushed(factor))))
            .collect();
        let result = match self {
            Adder::Cdna1 => cdna::exact_sum(&products, addend),
            Adder::Cdna2 => cdna::pairwise_sum(&products, addend),
            Adder::Cdna3 => cdna::truncated_sum(&products, addend, false),
            Adder::Cdna3Bytes => cdna::truncated_sum(&products, addend, true),
            Adder::Rdna3 | Adder::Rdna4 | Adder::Rdna4Bytes => {
                return rdna::add(self, &products, has_nan_factor, addend, sum);
            }
        };
        if result.is_nan() { INVALID } else { result }
    }

    fn flushed(self, factor: Factor) -> Factor {
        let value = match self {
            Adder::Cdna2 if factor.is_denormal() => 0.0,
            Adder::Rdna3 if factor.is_denormal() && factor.least_exponent == LEAST_SINGLE => factor.value * 0.0,
            _ => factor.value,
        };
        Factor { value, ..factor }
    }
}

/// The sum of the terms that aren't finite, if there are any.
fn unbounded(terms: impl Iterator<Item = f64>) -> Option<f32> {
    terms.filter(|term| !term.is_finite()).reduce(|sum, term| sum + term).map(|sum| sum as f32)
}

/// That of the leading bit.
fn exponent_of(value: f64) -> i32 {
    ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(NO_EXPONENT)
}

/// `2^exponent`, for the exponent of a normal f64.
pub const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Rounded to a multiple of `2^grid`.
fn on_grid(value: f64, grid: i32, round: fn(f64) -> f64) -> f64 {
    round(value * two_to(-grid)) * two_to(grid)
}
