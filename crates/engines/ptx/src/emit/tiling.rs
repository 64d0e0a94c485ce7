//! How a product is cut into the tiles of `mma`, and which elements each thread then has.
//!
//! The product is transposed: a tile is 16 of D's columns by 8 of its rows. Where even and odd rows come from different
//! [copies](Matrix::copies) of B, a tile takes every other row, so that one copy serves it.

use wavetank_ir::matrix::{Array, Element, Matrix};

use crate::Setup;

/// In a shallower sum, the last truncation alone could exceed the documented bound.
const LEAST_DEPTH: usize = 4;

/// The format that `mma` takes an element in. A bf16 holds every 8-bit float exactly.
pub(super) fn mma_format(element: Element) -> Option<&'static str> {
    use Element::*;
    match element {
        F16 => Some("f16"),
        Bf16 | E4M3 | E5M2 | E4M3Fnuz | E5M2Fnuz => Some("bf16"),
        I8 => Some("s8"),
        U8 => Some("u8"),
        _ => None,
    }
}

pub(super) fn fits_tensor_cores(matrix: &Matrix, setup: Setup) -> bool {
    let [Some(a_format), Some(b_format)] = [&matrix.a, &matrix.b].map(|factor| mma_format(factor.array.element)) else {
        return false;
    };
    let is_plain = matrix.sparsity.or(matrix.a.scale).or(matrix.b.scale).is_none() && !matrix.saturate;
    let is_accurate = matrix.d.element == Element::I32 || setup.card.float_tensor_cores && a_format == b_format;
    let [_, rows, columns] = matrix.d.layout.extents();
    is_plain
        && is_accurate
        && matrix.a.array.layout.extents()[2] >= LEAST_DEPTH
        && rows.min(columns) >= 16
        && matrix.copies <= 4
}

/// Which lines of an array, its rows or its columns, make each band of 8.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Bands {
    #[default]
    Consecutive,
    /// The even ones of each 16, and then the odd ones.
    Alternate,
}

/// A tile of D.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub block: usize,
    pub row_band: usize,
    /// The first of its two.
    pub column_band: usize,
}

impl Bands {
    pub fn line(self, band: usize, within: usize) -> usize {
        match self {
            Bands::Consecutive => 8 * band + within,
            Bands::Alternate => band / 2 * 16 + 2 * within + band % 2,
        }
    }

    /// With these bands of rows, the element of C or D that is a thread's `part` of a tile.
    pub fn sum_index(self, tile: Tile, part: usize, thread: usize) -> [usize; 3] {
        let row = self.line(tile.row_band, thread % 4 * 2 + part % 2);
        [tile.block, row, Bands::Consecutive.line(tile.column_band + part / 2, thread / 4)]
    }
}

pub(super) fn tiles(d: Array) -> impl Iterator<Item = Tile> {
    let [blocks, rows, columns] = d.layout.extents();
    let bands = (0..blocks).flat_map(move |block| (0..rows / 8).map(move |row_band| (block, row_band)));
    bands.flat_map(move |(block, row_band)| {
        (0..columns / 8).step_by(2).map(move |column_band| Tile { block, row_band, column_band })
    })
}

/// How many elements of a factor make a word of a fragment.
pub(super) fn per_word(element: Element) -> usize {
    if matches!(element, Element::I8 | Element::U8) { 4 } else { 2 }
}
