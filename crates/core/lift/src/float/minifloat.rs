//! Floats of 16 bits or fewer, to and from f32.

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{FloatMode, FloatOp, Rounding, Sign};
use wavetank_silicon::two_to;

use crate::term::{Bits, Real, signed};

/// Which codes are not finite numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    None,
    /// The greatest exponent holds the infinities and the NaNs.
    Ieee,
    /// The greatest magnitude is the NaN.
    TopNan,
    /// What would be -0 is the NaN.
    NegativeZeroNan,
}

/// A small binary format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Minifloat {
    layout: Format,
    has_sign: bool,
    bias: i32,
    specials: Specials,
}

/// What becomes of a number beyond the format's range. Formats with neither infinity nor NaN always saturate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overflow {
    /// An infinity, or a NaN where the format has none.
    Special,
    /// The largest finite number, for infinities too.
    Saturate,
    /// The largest finite number, but an infinity is as with `Special`.
    SaturateFinite,
}

const SINGLE: Format = Format::SINGLE;

impl Minifloat {
    pub(super) const HALF: Minifloat = Minifloat::new(5, 10, 15, Specials::Ieee);
    pub(super) const BFLOAT: Minifloat = Minifloat::new(8, 7, 127, Specials::Ieee);
    /// gfx1250's unsigned format for scales.
    pub(super) const E5M3: Minifloat = Minifloat { has_sign: false, ..Minifloat::new(5, 3, 15, Specials::TopNan) };

    const fn new(exponent_bits: u32, fraction_bits: u32, bias: i32, specials: Specials) -> Minifloat {
        Minifloat { layout: Format { exponent_bits, fraction_bits }, has_sign: true, bias, specials }
    }

    /// The 8-bit formats are OCP's, or with `fnuz` those of gfx942.
    pub(super) fn named(name: &str, fnuz: bool) -> Option<Minifloat> {
        Some(match (name, fnuz) {
            ("fp8", false) => Minifloat::new(4, 3, 7, Specials::TopNan),
            ("bf8", false) => Minifloat::new(5, 2, 15, Specials::Ieee),
            ("fp8", true) => Minifloat::new(4, 3, 8, Specials::NegativeZeroNan),
            ("bf8", true) => Minifloat::new(5, 2, 16, Specials::NegativeZeroNan),
            ("fp6", _) => Minifloat::new(2, 3, 1, Specials::None),
            ("bf6", _) => Minifloat::new(3, 2, 3, Specials::None),
            ("fp4", _) => Minifloat::new(2, 1, 1, Specials::None),
            _ => return None,
        })
    }

    pub(super) fn width(self) -> u32 {
        u32::from(self.has_sign) + self.magnitude_width()
    }

    /// The number in the low bits of a word, whatever lies above them. The format has at most 8 bits.
    pub(super) fn decode(self, word: Bits, mode: FloatMode) -> Real {
        let (layout, sign_bit) = (self.layout, self.layout.sign_bit());
        let magnitude = word & (sign_bit - 1);
        let sign_at =
            |bit: u32| if self.has_sign { (word & sign_bit) << (bit - self.magnitude_width()) } else { word.word(0) };
        let as_half = magnitude << (Format::HALF.fraction_bits - layout.fraction_bits);
        let number = if self.specials == Specials::Ieee {
            (word << 8).converted(FloatOp::HalfToSingle, mode)
        } else if layout.exponent_bits < Format::HALF.exponent_bits {
            (as_half | sign_at(15)).converted(FloatOp::HalfToSingle, mode) * two_to(Format::HALF.bias() - self.bias)
        } else {
            let normal = (magnitude << self.dropped_bits()) + self.rebias();
            let denormal = magnitude.converted(FloatOp::IntToSingle(Sign::Signed), mode) * two_to(self.least_power());
            (normal.unless(magnitude.lt(layout.least_normal()), denormal.bits) | sign_at(31)).real(mode)
        };
        match self.specials {
            Specials::None | Specials::Ieee => number,
            Specials::TopNan => number.unless(magnitude.eq(sign_bit - 1), number.invalid()),
            Specials::NegativeZeroNan => number.unless((word & (2 * sign_bit - 1)).eq(sign_bit), number.invalid()),
        }
    }

    /// The code nearest to an f32. With `random`, whose top bits are added to those dropped, it is truncated instead.
    pub(super) fn encode<'a>(self, x: Real<'a>, random: Option<Bits<'a>>, overflow: Overflow) -> Bits<'a> {
        let (x, sign_bit) = (x.rounding(Rounding::NearestEven), self.layout.sign_bit());
        let beyond = self.largest_code() + u64::from(self.specials != Specials::None);
        let limit = if overflow == Overflow::Special { beyond } else { self.largest_code() };
        let kept = x.with_bits(x.abs().bits.min((limit << self.dropped_bits()) + self.rebias()));
        let mut code = match random {
            Some(random) => self.truncated(kept, random),
            None => self.nearest(kept),
        };
        if overflow == Overflow::SaturateFinite {
            code = code.unless(x.abs().eq(f64::INFINITY), beyond);
        }
        let sign = if self.has_sign { x.sign() >> (31 - self.magnitude_width()) } else { code.word(0) };
        match self.specials {
            Specials::None => code | sign,
            Specials::Ieee => code.unless(x.is_nan(), self.layout.infinity() | self.layout.quiet_bit()) | sign,
            Specials::TopNan => code.unless(x.is_nan(), beyond) | sign,
            Specials::NegativeZeroNan => (code | sign).unless(code.eq(0), 0).unless(x.is_nan(), sign_bit),
        }
    }

    /// Adding a power of two whose last place is the format's makes the host round, denormals included.
    fn nearest(self, magnitude: Real) -> Bits {
        let least_normal = self.rebias() + SINGLE.least_normal();
        let binade = (magnitude.bits & SINGLE.infinity()).max(least_normal);
        let shifter = magnitude.with_bits(binade + (u64::from(self.dropped_bits()) << SINGLE.fraction_bits));
        ((magnitude + shifter).bits - shifter.bits) + ((binade - least_normal) >> self.dropped_bits())
    }

    fn truncated<'a>(self, magnitude: Real<'a>, random: Bits<'a>) -> Bits<'a> {
        let mut aligned = magnitude.bits - self.rebias();
        if self.bias != SINGLE.bias() {
            let denormal = (magnitude * two_to(self.dropped_bits() as i32 - self.least_power())).integer(Sign::Signed);
            aligned = aligned.unless(aligned.lt(SINGLE.least_normal()), denormal);
        }
        (aligned + (random >> (32 - self.dropped_bits()))) >> self.dropped_bits()
    }

    fn largest_code(self) -> u64 {
        match self.specials {
            Specials::None | Specials::NegativeZeroNan => self.layout.sign_bit() - 1,
            Specials::Ieee => self.layout.infinity() - 1,
            Specials::TopNan => self.layout.sign_bit() - 2,
        }
    }

    fn magnitude_width(self) -> u32 {
        self.layout.exponent_bits + self.layout.fraction_bits
    }

    /// How many of f32's fraction bits it lacks.
    fn dropped_bits(self) -> u32 {
        SINGLE.fraction_bits - self.layout.fraction_bits
    }

    /// What turns a normal code, shifted into f32's places, into f32's bits.
    fn rebias(self) -> u64 {
        signed(SINGLE.bias() - self.bias) << SINGLE.fraction_bits
    }

    /// The exponent of the least denormal.
    fn least_power(self) -> i32 {
        1 - self.bias - self.layout.fraction_bits as i32
    }
}
