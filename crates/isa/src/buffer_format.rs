//! The names of typed buffer formats.

use crate::Generation;

/// The two parts of a format's name.
pub(crate) struct BufferFormat {
    /// The widths of the components: `8_8_8_8`.
    pub layout: &'static str,
    /// How they are read: `UNORM`.
    pub number: &'static str,
}

const NUMBERS: [&str; 8] = ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

/// Sets of `NUMBERS`.
const FIXED: u8 = 0x3f;
const FLOAT: u8 = 0x80;
const WIDE: u8 = 0x30 | FLOAT;

/// In gfx9's order, each layout with the numbers that it has on gfx10, and from gfx11. The unified formats of
/// those generations count through these pairs.
const LAYOUTS: [(&str, u8, u8); 16] = [
    ("INVALID", 1, 1),
    ("8", FIXED, FIXED),
    ("16", FIXED | FLOAT, FIXED | FLOAT),
    ("8_8", FIXED, FIXED),
    ("32", WIDE, WIDE),
    ("16_16", FIXED | FLOAT, FIXED | FLOAT),
    ("10_11_11", FIXED | FLOAT, FLOAT),
    ("11_11_10", FIXED | FLOAT, FLOAT),
    ("10_10_10_2", FIXED, 0x33),
    ("2_10_10_10", FIXED, FIXED),
    ("8_8_8_8", FIXED, FIXED),
    ("32_32", WIDE, WIDE),
    ("16_16_16_16", FIXED | FLOAT, FIXED | FLOAT),
    ("32_32_32", WIDE, WIDE),
    ("32_32_32_32", WIDE, WIDE),
    ("RESERVED_15", 0, 0),
];

impl BufferFormat {
    /// The format that an instruction's 7-bit field names.
    pub fn of(generation: Generation, field: u8) -> Option<BufferFormat> {
        let field = usize::from(field);
        if generation == Generation::Gfx9 {
            return Some(BufferFormat { layout: LAYOUTS[field & 15].0, number: NUMBERS.get(field >> 4)? });
        }
        let mut formats = LAYOUTS.iter().flat_map(|&(layout, gfx10, gfx11)| {
            let numbers = if generation == Generation::Gfx10 { gfx10 } else { gfx11 };
            (0..8)
                .filter(move |bit| numbers >> bit & 1 == 1)
                .map(move |bit| BufferFormat { layout, number: NUMBERS[bit] })
        });
        formats.nth(field)
    }
}
