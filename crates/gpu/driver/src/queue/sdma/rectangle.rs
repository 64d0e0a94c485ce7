//! Copies between two three-dimensional arrays.

use wavetank_isa::Generation;

use crate::queue::ring::{bits, pair};

/// Sizes and pitches count elements.
pub(super) struct Rectangle {
    element_bytes: u64,
    pub size: [u64; 3],
    /// For the source, then the destination: the address of the first element, the row pitch and the slice pitch.
    sides: [[u64; 3]; 2],
}

impl Rectangle {
    pub fn parse(words: &[u32], generation: Generation) -> Self {
        let [xy, z, pitch, slice] = if generation == Generation::Gfx12 { [16, 14, 16, 32] } else { [14, 13, 19, 28] };
        let field = |word: u32, low, width| u64::from(bits(word, low, width));
        let element_bytes = 1 << (words[0] >> 29);
        let side = |words: &[u32]| {
            let (row, plane) = (field(words[3], 32 - pitch, pitch) + 1, field(words[4], 0, slice) + 1);
            let first = field(words[2], 0, xy) + field(words[2], 16, xy) * row + field(words[3], 0, z) * plane;
            [pair(words[0], words[1]).wrapping_add(first * element_bytes), row, plane]
        };
        let size = [field(words[11], 0, xy) + 1, field(words[11], 16, xy) + 1, field(words[12], 0, z) + 1];
        Self { element_bytes, size, sides: [side(&words[1..6]), side(&words[6..11])] }
    }

    pub fn row_bytes(&self) -> u64 {
        self.size[0] * self.element_bytes
    }

    /// The destination and source of each row.
    pub fn rows(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.size[2]).flat_map(|z| (0..self.size[1]).map(move |y| (y, z))).map(|(y, z)| {
            let [from, to] =
                self.sides.map(|[first, row, plane]| first.wrapping_add((y * row + z * plane) * self.element_bytes));
            (to, from)
        })
    }
}
