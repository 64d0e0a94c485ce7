//! Numbers as users write them, and bytes shown as numbers.

use std::fmt::Write;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// A type to show values as.
#[derive(Clone, Copy)]
pub struct Format {
    style: Style,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
enum Style {
    Hex,
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

impl Format {
    pub const WORD: Self = Self { style: Style::Hex, bytes: 4 };
    pub const PAIR: Self = Self { style: Style::Hex, bytes: 8 };

    /// The values in some bytes, in memory order, with commas between them.
    pub fn show(self, bytes: &[u8]) -> String {
        bytes.chunks(self.bytes).map(|value| self.show_one(value)).collect::<Vec<_>>().join(",")
    }

    fn show_one(self, bytes: &[u8]) -> String {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let spare = 64 - 8 * bytes.len();
        match (self.style, bytes.len()) {
            (Style::Hex, size) => format!("{bits:#0width$x}", width = 2 + 2 * size),
            (Style::Unsigned, _) => bits.to_string(),
            (Style::Signed, _) => ((bits << spare) as i64 >> spare).to_string(),
            (Style::Float, 8) => format!("{:?}", f64::from_bits(bits)),
            (Style::Float, 4) => format!("{:?}", f32::from_bits(bits as u32)),
            (Style::Float, _) => format!("{:?}", half::f16::from_bits(bits as u16).to_f32()),
            (Style::BrainFloat, _) => format!("{:?}", half::bf16::from_bits(bits as u16).to_f32()),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (letters, bits) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
        let bytes = ["8", "16", "32", "64"].iter().position(|&known| known == bits).map(|power| 1 << power);
        let style = match (letters, bytes) {
            ("x", _) => Some(Style::Hex),
            ("u", _) => Some(Style::Unsigned),
            ("i", _) => Some(Style::Signed),
            ("f", Some(2..)) => Some(Style::Float),
            ("bf", Some(2)) => Some(Style::BrainFloat),
            _ => None,
        };
        let format = style.zip(bytes).map(|(style, bytes)| Self { style, bytes });
        format.with_context(|| format!("`{name}` is none of x8 to x64, u8 to u64, i8 to i64, f16, bf16, f32 and f64"))
    }
}

/// A decimal or hexadecimal number.
pub fn number(text: &str) -> Result<u64> {
    let value = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    value.ok().with_context(|| format!("`{text}` isn't a number such as 12 or 0x40"))
}

/// Splits `BASE+OFFSET`, where the offset is optional.
pub fn base_and_offset(text: &str) -> Result<(&str, u64)> {
    text.rsplit_once('+').map_or(Ok((text, 0)), |(base, offset)| Ok((base.trim(), number(offset.trim())?)))
}

/// Lays cells out in aligned rows. `label` names a row by the number of its first cell.
pub fn table(cells: &[String], label: impl Fn(usize) -> String) -> String {
    const NARROW: usize = 12;
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    let (columns, mut text) = (if width <= NARROW { 8 } else { 4 }, String::new());
    for (row, cells) in cells.chunks(columns).enumerate() {
        text.push_str(&label(row * columns));
        for cell in cells {
            _ = write!(text, " {cell:>width$}");
        }
        text.push('\n');
    }
    text
}
