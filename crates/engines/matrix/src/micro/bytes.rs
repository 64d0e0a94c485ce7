//! Dense products of 8-bit integers, by the host's dot products. Their panels keep four values of `k` in a word.
//!
//! The instruction takes B unsigned and A signed. A factor of the other kind has its top bits flipped, which moves each
//! element by 128. The sums of A's rows and of B's columns then make up for that.

use wavetank_ir::matrix::{Element, Matrix};

use super::File;
use super::tiles::{Ending, Tiles, saturating_add};
use crate::simd::avx512::Vnni;
use crate::simd::{Run, Simd, vectorized};

const TOP_BITS: u32 = 0x8080_8080;
/// With fewer values of `k`, making up for the flips costs more than the dot products save.
const LEAST_DEPTH: usize = 16;

/// The plan for that loop.
#[derive(Clone, Copy)]
pub(super) struct Bytes {
    vnni: Vnni,
    /// The bits to flip in each word of A, and of B.
    pub flips: [u32; 2],
}

impl Bytes {
    /// There is none for other products.
    pub(super) fn new(matrix: &Matrix, vnni: Vnni) -> Option<Bytes> {
        let elements = [&matrix.a, &matrix.b].map(|factor| factor.array.element);
        let is_dense = matrix.sparsity.is_none() && matrix.d.layout.extents()[1] >= 16;
        let flips = [elements[0] == Element::U8, elements[1] == Element::I8].map(|flips| u32::from(flips) * TOP_BITS);
        let has_bytes = elements.iter().all(|element| matches!(element, Element::I8 | Element::U8));
        let is_deep = matrix.a.array.layout.extents()[2] >= LEAST_DEPTH;
        (is_dense && has_bytes && is_deep).then_some(Bytes { vnni, flips })
    }

    /// Adds products to the rows in `sums`.
    pub(super) fn accumulate(self, tiles: &Tiles, panels: [&[Run]; 2], sums: &mut File) {
        vectorized!(self.vnni, self.run(tiles, panels, sums));
    }

    #[inline(always)]
    fn run(self, tiles: &Tiles, [a, b]: [&[Run]; 2], sums: &mut File) {
        let (vnni, simd) = (self.vnni, self.vnni.simd());
        let (a_flip, b_flip, ones) = (simd.splat(self.flips[0]), simd.splat(self.flips[1]), simd.splat(!0));
        // With both flipped, each value of `k` also brings 128 * 128 too much. The 2 makes the two `xor`s below negations.
        let constant = 2 - i32::from(self.flips == [TOP_BITS; 2]) * 128 * 128 * 4 * tiles.depth as i32;
        for tile in &tiles.tiles {
            let (a, b) = (&a[usize::from(tile.a)..][..tiles.depth], &b[usize::from(tile.b)..][..tiles.depth]);
            let (mut row_excess, mut column_excess) = (simd.splat(0), simd.splat(0));
            for (a, b) in a.iter().zip(b) {
                row_excess = vnni.dot(b_flip, simd.load(a), row_excess);
                column_excess = vnni.dot(simd.load(b), a_flip, column_excess);
            }
            let by_row = simd.to_run(simd.xor(row_excess, ones));
            let mut rows = [simd.add(simd.xor(column_excess, ones), simd.splat(constant as u32)); 16];
            for (a, b) in a.iter().zip(b) {
                for (sum, &word) in rows.iter_mut().zip(a) {
                    *sum = vnni.dot(simd.load(b), simd.splat(word), *sum);
                }
            }
            for row in 0..16 {
                let out = &mut sums[usize::from(tile.rows[row]) / 16];
                let (sum, addend) = (simd.add(rows[row], simd.splat(by_row[row])), simd.load(out));
                *out = simd.to_run(match tiles.ending {
                    Ending::SaturatingIntegers => saturating_add(simd, sum, addend),
                    _ => simd.add(sum, addend),
                });
            }
        }
    }
}
