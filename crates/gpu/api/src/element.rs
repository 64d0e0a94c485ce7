//! The number types of `--arg`.

use anyhow::{Context, Result, ensure};

/// The type of a number, or of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A signed integer of so many bytes.
    Signed(u8),
    /// An unsigned integer of so many bytes.
    Unsigned(u8),
    /// An IEEE float of so many bytes.
    Float(u8),
    /// bfloat16.
    BrainFloat,
}

impl Element {
    /// Looks up a name such as `i32`.
    pub fn from_name(name: &str) -> Option<Self> {
        if name == "bf16" {
            return Some(Self::BrainFloat);
        }
        let (letter, bits) = name.split_at_checked(1)?;
        let size = 1 << ["8", "16", "32", "64"].iter().position(|&known| known == bits)?;
        match letter {
            "i" => Some(Self::Signed(size)),
            "u" => Some(Self::Unsigned(size)),
            "f" if size > 1 => Some(Self::Float(size)),
            _ => None,
        }
    }

    /// From numpy's letter for a kind of type, and a size. A complex number counts as two reals.
    pub fn from_numpy(kind: char, size: usize) -> Option<Self> {
        let size = u8::try_from(if kind == 'c' { size / 2 } else { size }).ok()?;
        match kind {
            'i' => Some(Self::Signed(size)),
            'u' | 'b' => Some(Self::Unsigned(size)),
            'f' | 'c' => Some(Self::Float(size)),
            _ => None,
        }
    }

    /// The size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) | Self::Float(size) => size.into(),
            Self::BrainFloat => 2,
        }
    }

    /// Whether an array of `given` may stand for one of these. Signs don't count, bytes stand for anything, and
    /// bfloat16 comes as 16-bit integers, since numpy lacks it.
    pub fn admits(self, given: Self) -> bool {
        let is_bits = |element: Self| element.is_integer() || element == Self::BrainFloat;
        self == given || given.size() == 1 || is_bits(self) && is_bits(given) && self.size() == given.size()
    }

    /// Whether it is signed or unsigned.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }

    /// numpy's name for it. numpy has no bfloat16, so that is saved as its bits.
    pub fn npy_type(self) -> String {
        let letter = match self {
            Self::Signed(_) => 'i',
            Self::Unsigned(_) | Self::BrainFloat => 'u',
            Self::Float(_) => 'f',
        };
        format!("{}{letter}{}", if self.size() == 1 { '|' } else { '<' }, self.size())
    }

    /// The little-endian bytes of a number.
    pub fn parse(self, text: &str) -> Result<Vec<u8>> {
        let bits = 8 * self.size();
        let value = match self {
            Self::Signed(_) => integer(text, -1 << (bits - 1), (1 << (bits - 1)) - 1)?,
            Self::Unsigned(_) => integer(text, 0, (1 << bits) - 1)?,
            _ => self.float(text)?,
        };
        Ok(value.to_le_bytes()[..self.size()].to_vec())
    }

    fn float(self, text: &str) -> Result<u64> {
        let wide: f64 = text.parse().ok().with_context(|| format!("`{text}` isn't a number"))?;
        let single: f32 = text.parse()?;
        let (bits, is_infinite) = match self {
            Self::Float(8) => (wide.to_bits(), wide.is_infinite()),
            Self::Float(4) => (single.to_bits().into(), single.is_infinite()),
            Self::Float(_) => {
                let narrow = half::f16::from_f32(round_to_odd(wide));
                (narrow.to_bits().into(), narrow.is_infinite())
            }
            _ => {
                let narrow = half::bf16::from_f32(round_to_odd(wide));
                (narrow.to_bits().into(), narrow.is_infinite())
            }
        };
        ensure!(!is_infinite || text.to_ascii_lowercase().contains("inf"), "{text} is too large for that type");
        Ok(bits)
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let letters = match self {
            Self::Signed(_) => "i",
            Self::Unsigned(_) => "u",
            Self::Float(_) => "f",
            Self::BrainFloat => "bf",
        };
        write!(f, "{letters}{}", 8 * self.size())
    }
}

/// Narrows so that rounding again gives the same result as rounding once, which `half`'s own `from_f64` doesn't.
fn round_to_odd(wide: f64) -> f32 {
    let nearest = wide as f32;
    if f64::from(nearest) == wide || !nearest.is_finite() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > wide.abs())) | 1)
}

fn integer(text: &str, least: i128, most: i128) -> Result<u64> {
    let value = match text.split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i128::from_str_radix(&format!("{sign}{digits}"), 16),
        _ => text.parse(),
    };
    let value = value.ok().filter(|value| (least..=most).contains(value));
    Ok(value.with_context(|| format!("`{text}` isn't a whole number from {least} to {most}"))? as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, text: &str) -> Option<Vec<u8>> {
        Element::from_name(name)?.parse(text).ok()
    }

    #[test]
    fn numbers_become_their_bytes() {
        assert_eq!(parse("i8", "-128"), Some(vec![0x80]));
        assert_eq!(parse("i16", "-0x10"), Some(vec![0xf0, 0xff]));
        assert_eq!(parse("u64", "18446744073709551615"), Some(vec![0xff; 8]));
        assert_eq!(parse("f16", "-inf"), Some(vec![0x00, 0xfc]));
        assert_eq!(parse("bf16", "1.5"), Some(vec![0xc0, 0x3f]));
        // Just over halfway between 1 and the next f16, by less than an f32 can tell.
        assert_eq!(parse("f16", "1.00048828125001"), Some(vec![0x01, 0x3c]));
    }

    #[test]
    fn numbers_that_do_not_fit_are_refused() {
        for (name, text) in [("i8", "128"), ("u8", "-1"), ("i32", "1.5"), ("f16", "1e5"), ("f32", ""), ("f8", "1")] {
            assert_eq!(parse(name, text), None, "{name}:{text}");
        }
    }
}
