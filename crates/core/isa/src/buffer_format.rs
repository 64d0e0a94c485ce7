//! The formats of typed buffers and of images.

use std::sync::LazyLock;

use crate::Generation;

const NUMBERS: [&str; 8] = ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

/// Sets of `NUMBERS`.
const FIXED: u8 = 0x3f;
const FLOAT: u8 = 0x80;
const WIDE: u8 = 0x30 | FLOAT;

/// In gfx9's order, each layout's name, its components' widths, and the numbers that it has on gfx10 and from gfx11.
/// The unified formats of those generations count through these pairs.
const LAYOUTS: [(&str, &[u32], u8, u8); 16] = [
    ("INVALID", &[], 1, 1),
    ("8", &[8], FIXED, FIXED),
    ("16", &[16], FIXED | FLOAT, FIXED | FLOAT),
    ("8_8", &[8, 8], FIXED, FIXED),
    ("32", &[32], WIDE, WIDE),
    ("16_16", &[16, 16], FIXED | FLOAT, FIXED | FLOAT),
    ("10_11_11", &[11, 11, 10], FIXED | FLOAT, FLOAT),
    ("11_11_10", &[10, 11, 11], FIXED | FLOAT, FLOAT),
    ("10_10_10_2", &[2, 10, 10, 10], FIXED, 0x33),
    ("2_10_10_10", &[10, 10, 10, 2], FIXED, FIXED),
    ("8_8_8_8", &[8, 8, 8, 8], FIXED, FIXED),
    ("32_32", &[32, 32], WIDE, WIDE),
    ("16_16_16_16", &[16, 16, 16, 16], FIXED | FLOAT, FIXED | FLOAT),
    ("32_32_32", &[32, 32, 32], WIDE, WIDE),
    ("32_32_32_32", &[32, 32, 32, 32], WIDE, WIDE),
    ("RESERVED_15", &[], 0, 0),
];

/// Splits the 7-bit format of an instruction or a buffer descriptor into gfx9's data format and number format.
pub fn split_buffer_format(generation: Generation, field: u8) -> Option<(u8, u8)> {
    if generation == Generation::Gfx9 {
        return (field < 128).then_some((field & 15, field >> 4));
    }
    // Code asks each time that it meets a descriptor.
    static UNIFIED: LazyLock<[Vec<(u8, u8)>; 2]> = LazyLock::new(|| [false, true].map(unified_formats));
    UNIFIED[usize::from(generation > Generation::Gfx10)].get(usize::from(field)).copied()
}

fn unified_formats(from_gfx11: bool) -> Vec<(u8, u8)> {
    let formats = (0..).zip(&LAYOUTS).flat_map(|(layout, &(_, _, gfx10, gfx11))| {
        let numbers = if from_gfx11 { gfx11 } else { gfx10 };
        (0..8).filter(move |number| numbers >> number & 1 == 1).map(move |number| (layout, number))
    });
    formats.collect()
}

/// gfx9's number format for sRGB, which only images have.
pub const SRGB: u8 = 9;

/// The components of the data formats that only images have, which follow the buffers'.
const PACKED: [&[u32]; 4] = [&[5, 6, 5], &[5, 5, 5, 1], &[1, 5, 5, 5], &[4, 4, 4, 4]];

/// The same for the format of an image descriptor, which on gfx9 has the number format from bit 6. `None` for the
/// compressed, video, depth-stencil and other formats of graphics.
pub fn split_image_format(generation: Generation, field: u16) -> Option<(u8, u8)> {
    if generation == Generation::Gfx9 {
        let (layout, number) = ((field & 63) as u8, (field >> 6) as u8);
        return match (layout, number) {
            (0..=14, 0..=5 | 7) | (16..=19, 0) | (1 | 3 | 10, SRGB) => Some((layout, number)),
            _ => None,
        };
    }
    let (first_srgb, first_packed) = if generation == Generation::Gfx10 { (128, 133) } else { (64, 68) };
    match u8::try_from(field).ok()? {
        field if field < first_srgb => split_buffer_format(generation, field),
        field if field < first_srgb + 3 => Some(([1, 3, 10][usize::from(field - first_srgb)], SRGB)),
        field => (first_packed..first_packed + 4).contains(&field).then(|| (16 + (field - first_packed), 0)),
    }
}

/// The widths of a data format's components, lowest first. Its name lists them highest first.
pub fn component_widths(data_format: u8) -> &'static [u32] {
    LAYOUTS.get(usize::from(data_format)).map_or_else(|| PACKED[usize::from(data_format) - LAYOUTS.len()], |it| it.1)
}

/// The names of a data format and a number format: `8_8_8_8` and `UNORM`.
pub(crate) fn names((layout, number): (u8, u8)) -> (&'static str, &'static str) {
    (LAYOUTS[usize::from(layout)].0, NUMBERS[usize::from(number)])
}
