//! The values of a matrix's elements.

use half::f16;
use wavetank_silicon::{Factor, two_to};

use crate::matrix::Element;

/// The bits of an f32 that [`Element::Xf32`] keeps.
pub const XF32_BITS: u32 = 0xffff_e000;

impl Element {
    /// What its bits stand for. Every format fits an f64 exactly.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        use Element::*;
        match self {
            F64 => f64::from_bits(bits),
            F32 => f32::from_bits(bits as u32).into(),
            Xf32 => f32::from_bits(bits as u32 & XF32_BITS).into(),
            F16 => f16::from_bits(bits as u16).to_f64(),
            Bf16 => f32::from_bits((bits as u32) << 16).into(),
            E5M2 => f16::from_bits((bits as u16) << 8).to_f64(),
            E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            E4M3Fnuz | E5M2Fnuz if bits == 0x80 => f64::NAN,
            E8M0 | E5M3 if bits == 0xff => f64::NAN,
            E4M3 => finite(bits, 4, 3, 7),
            E4M3Fnuz => finite(bits, 4, 3, 8),
            E5M2Fnuz => finite(bits, 5, 2, 16),
            E2M3 => finite(bits, 2, 3, 1),
            E3M2 => finite(bits, 3, 2, 3),
            E2M1 => finite(bits, 2, 1, 1),
            E5M3 => finite(bits, 5, 3, 15),
            E8M0 => two_to(bits as i32 - 127),
            I32 | I8 | I4 => ((bits << (64 - self.bits())) as i64 >> (64 - self.bits())) as f64,
            U8 | U4 | U2 => bits as f64,
        }
    }

    /// The exponent field, for the formats whose denormals can be flushed.
    pub fn exponent_field(self) -> Option<u32> {
        match self {
            Element::F32 => Some(0x7f80_0000),
            Element::F16 => Some(0x7c00),
            Element::Bf16 => Some(0x7f80),
            _ => None,
        }
    }

    /// That of a factor's least normal number.
    pub fn least_exponent(self) -> i32 {
        match self {
            Element::F16 | Element::E5M2 => -14,
            Element::E5M2Fnuz => -15,
            Element::E4M3 => -6,
            Element::E4M3Fnuz => -7,
            _ => -126,
        }
    }

    /// Its bits as silicon's adders take them.
    pub fn factor(self, bits: u64) -> Factor {
        Factor { value: self.value(bits), least_exponent: self.least_exponent() }
    }
}

fn finite(bits: u64, exponent_bits: u32, fraction_bits: u32, bias: i64) -> f64 {
    let exponent = (bits >> fraction_bits & ((1 << exponent_bits) - 1)) as i64;
    let significand = bits & ((1 << fraction_bits) - 1) | u64::from(exponent != 0) << fraction_bits;
    let magnitude = significand as f64 * two_to((exponent.max(1) - bias - i64::from(fraction_bits)) as i32);
    if bits >> (exponent_bits + fraction_bits) == 0 { magnitude } else { -magnitude }
}
