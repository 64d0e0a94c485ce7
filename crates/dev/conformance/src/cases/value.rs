//! Element types, and what an output may be.

use std::fmt;

use anyhow::{Result, bail, ensure};
use half::{bf16, f16};

use super::expression::Number;
use super::state::Slot;

/// The type of an element. A float in an untyped element takes the IEEE format of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub bits: usize,
    bfloat: bool,
}

impl Format {
    pub fn of_size(bits: usize) -> Format {
        Format { bits, bfloat: false }
    }

    pub fn parse(name: &str) -> Result<Format> {
        Ok(match name.split_at_checked(1) {
            _ if name == "bf16" => Format { bits: 16, bfloat: true },
            Some(
                ("f", bits @ ("16" | "32" | "64")) | ("u" | "i" | "b", bits @ ("4" | "6" | "8" | "16" | "32" | "64")),
            ) => Format::of_size(bits.parse()?),
            _ => bail!("`{name}` is not a type; try f16, bf16, f32, f64, or u4 to u64"),
        })
    }

    /// The bits of a number.
    pub fn encode(self, number: Number) -> Result<u64> {
        let Number::Float(float) = number else {
            return Ok(number.integer()? as u64 & u64::MAX >> (64 - self.bits));
        };
        Ok(match self.bits {
            16 if self.bfloat => bf16::from_f64(float).to_bits().into(),
            16 => f16::from_f64(float).to_bits().into(),
            32 => (float as f32).to_bits().into(),
            64 => float.to_bits(),
            bits => bail!("there is no float of {bits} bits; write its bits"),
        })
    }

    fn decode(self, bits: u64) -> f64 {
        match self.bits {
            16 if self.bfloat => bf16::from_bits(bits as u16).into(),
            16 => f16::from_bits(bits as u16).into(),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// Numbers floats so that neighbours differ by 1.
    fn rank(self, bits: u64) -> i64 {
        let sign = 1 << (self.bits - 1);
        if bits & sign == 0 { bits as i64 } else { -((bits ^ sign) as i64) }
    }
}

/// What an output must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Anything,
    Unchanged,
    Bits(u64),
    Nan(Format),
    /// A float, and how many units in the last place the output may be from it.
    Float(Format, u64, Option<u64>),
}

impl Wanted {
    pub fn new(number: Number, format: Format, ulps: Option<u64>) -> Result<Wanted> {
        Ok(match number {
            Number::Any => Wanted::Anything,
            Number::Same => Wanted::Unchanged,
            Number::Float(float) if float.is_nan() => Wanted::Nan(format),
            Number::Integer(_) if ulps.is_none() => Wanted::Bits(format.encode(number)?),
            _ => Wanted::Float(format, format.encode(number)?, ulps),
        })
    }

    /// Fails unless a slot that held `before` may hold `after`.
    pub fn check(self, slot: Slot, before: u64, after: u64) -> Result<()> {
        let is_right = match self {
            Wanted::Anything => true,
            Wanted::Unchanged => after == before,
            Wanted::Bits(bits) | Wanted::Float(_, bits, None) => after == bits,
            Wanted::Nan(format) => format.decode(after).is_nan(),
            Wanted::Float(format, bits, Some(ulps)) => {
                !format.decode(after).is_nan() && format.rank(after).abs_diff(format.rank(bits)) <= ulps
            }
        };
        ensure!(is_right, "{} is {}, expected {self}", slot.describe(), self.show(after));
        Ok(())
    }

    /// Shows an output in the way that this is shown.
    fn show(self, bits: u64) -> Wanted {
        match self {
            Wanted::Nan(format) | Wanted::Float(format, ..) => Wanted::Float(format, bits, None),
            _ => Wanted::Bits(bits),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Wanted::Anything => f.write_str("anything"),
            Wanted::Unchanged => f.write_str("no change"),
            Wanted::Bits(bits) => write!(f, "{bits:#x}"),
            Wanted::Nan(_) => f.write_str("a NaN"),
            Wanted::Float(format, bits, None) => write!(f, "{bits:#x} ({:?})", format.decode(bits)),
            Wanted::Float(_, bits, Some(ulps)) => write!(f, "{} within {ulps} ulp", self.show(bits)),
        }
    }
}
