//! The tiles of a product, and the multiply-add loops for integers, sparse factors and small blocks, which sum in f32.

use arrayvec::ArrayVec;

use super::{F32_EXPONENT, File, SIGN};
use crate::simd::{Run, Simd, vectorized};

/// Sixteen columns of D by sixteen rows, or by four rows of four blocks.
pub(super) struct Tile {
    /// The first run of its panel among A's, and among B's.
    pub a: u16,
    pub b: u16,
    /// The first word of each row.
    pub rows: [u16; 16],
}

/// Which loop a product needs.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Dense,
    Sparse,
    /// Blocks of 4x4, with the four lanes of A's panel that each block of a tile uses.
    Quads([u8; 4]),
    #[cfg(target_arch = "x86_64")]
    Bytes(super::bytes::Bytes),
}

/// How sums start and end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Plain,
    Flushed,
    /// These start from zero, since C may not fit an f32.
    Integers,
    SaturatingIntegers,
}

/// The plan for the loops.
pub(super) struct Tiles {
    pub form: Form,
    pub ending: Ending,
    /// The runs in a panel of A, a power of two.
    pub depth: usize,
    pub tiles: ArrayVec<Tile, 8>,
}

impl Tiles {
    /// Such tiles have a loop of their own.
    #[inline(always)]
    pub(super) fn are_dense_floats(&self) -> bool {
        matches!((self.form, self.ending), (Form::Dense, Ending::Plain | Ending::Flushed))
    }

    /// Adds products to the rows in `sums`. `places` is laid out like `a`, and has the `k` of B that each element of a
    /// sparse A multiplies.
    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(&self, simd: S, [a, b, places]: [&[Run]; 3], sums: &mut File) {
        let work = Work { tiles: &self.tiles, depth: self.depth, ending: self.ending, a, b, sums };
        match (self.form, self.ending, self.depth) {
            (Form::Dense, Ending::Integers, 4..) => vectorized!(simd, work.integers(simd)),
            (Form::Dense, ..) => vectorized!(simd, work.dense::<S, 1>(simd)),
            #[cfg(target_arch = "x86_64")]
            (Form::Bytes(bytes), ..) => bytes.accumulate(self, [a, b], work.sums),
            (Form::Sparse, ..) => vectorized!(simd, work.sparse(simd, places)),
            (Form::Quads(quads), ..) => vectorized!(simd, work.quads(simd, quads)),
        }
    }
}

struct Work<'a> {
    tiles: &'a [Tile],
    depth: usize,
    ending: Ending,
    a: &'a [Run],
    b: &'a [Run],
    sums: &'a mut File,
}

/// Some rows of a tile, in host registers.
struct Rows<S: Simd, const COUNT: usize> {
    /// The first word of each.
    words: [usize; COUNT],
    sums: [S::V; COUNT],
}

impl Work<'_> {
    #[inline(always)]
    fn row(&mut self, word: usize) -> &mut Run {
        &mut self.sums.as_flattened_mut()[word..word + 16].as_chunks_mut().0[0]
    }

    #[inline(always)]
    fn load<S: Simd, const COUNT: usize>(&mut self, simd: S, tile: &Tile, first: usize) -> Rows<S, COUNT> {
        let mut rows = Rows { words: [0; COUNT], sums: [simd.splat(0); COUNT] };
        for row in 0..COUNT {
            rows.words[row] = usize::from(tile.rows[first + row]);
            if matches!(self.ending, Ending::Plain | Ending::Flushed) {
                rows.sums[row] = simd.load(self.row(rows.words[row]));
            }
        }
        rows
    }

    #[inline(always)]
    fn store<S: Simd, const COUNT: usize>(&mut self, simd: S, rows: Rows<S, COUNT>) {
        let ending = self.ending;
        for row in 0..COUNT {
            let (out, sum) = (self.row(rows.words[row]), rows.sums[row]);
            *out = simd.to_run(match ending {
                Ending::Plain => sum,
                Ending::Flushed => simd.keep_if_any(sum, simd.splat(F32_EXPONENT)),
                Ending::Integers => simd.add(simd.floats_to_integers(sum), simd.load(out)),
                Ending::SaturatingIntegers => saturating_add(simd, simd.floats_to_integers(sum), simd.load(out)),
            });
        }
    }

    /// The ending is a constant here, so that it folds into the loop.
    #[inline(always)]
    fn integers<S: Simd>(self, simd: S) {
        Work { ending: Ending::Integers, ..self }.dense::<S, 4>(simd);
    }

    /// Takes `STEP` values of `k` at a time.
    #[inline(always)]
    fn dense<S: Simd, const STEP: usize>(mut self, simd: S) {
        for tile in self.tiles {
            let (a, b) =
                (panel(self.a, tile.a, self.depth).as_chunks().0, panel(self.b, tile.b, self.depth).as_chunks().0);
            if S::HOLDS_TILE {
                self.dense_rows::<S, STEP, 16>(simd, tile, [a, b], 0);
            } else {
                // Eight registers of sums just hide the latency of two FMA pipes. More are slower: the CPU then can't look
                // far enough ahead to overlap the stores of some rows with the arithmetic of the next.
                for quarter in 0..4 {
                    self.dense_rows::<S, STEP, 4>(simd, tile, [a, b], 4 * quarter);
                }
            }
        }
    }

    #[inline(always)]
    fn dense_rows<S: Simd, const STEP: usize, const COUNT: usize>(
        &mut self,
        simd: S,
        tile: &Tile,
        [a, b]: [&[[Run; STEP]]; 2],
        first: usize,
    ) {
        let mut rows = self.load::<S, COUNT>(simd, tile, first);
        for (a, b) in a.iter().zip(b) {
            for k in 0..STEP {
                let b = simd.load(&b[k]);
                for (row, sum) in (first..).zip(&mut rows.sums) {
                    *sum = simd.fma(simd.splat(a[k][row]), b, *sum);
                }
            }
        }
        self.store(simd, rows);
    }

    #[inline(always)]
    fn sparse<S: Simd>(mut self, simd: S, places: &[Run]) {
        for tile in self.tiles {
            let (a, b) = (panel(self.a, tile.a, self.depth), panel(self.b, tile.b, 2 * self.depth));
            let places = panel(places, tile.a, self.depth);
            for quarter in 0..4 {
                let mut rows = self.load::<S, 4>(simd, tile, 4 * quarter);
                for (a, places) in a.iter().zip(places) {
                    for (row, sum) in (4 * quarter..).zip(&mut rows.sums) {
                        *sum = simd.fma(simd.splat(a[row]), simd.load(&b[places[row] as usize]), *sum);
                    }
                }
                self.store(simd, rows);
            }
        }
    }

    #[inline(always)]
    fn quads<S: Simd>(mut self, simd: S, quads: [u8; 4]) {
        for tile in self.tiles {
            let mut rows = self.load::<S, 4>(simd, tile, 0);
            for (a, b) in panel(self.a, tile.a, self.depth).iter().zip(panel(self.b, tile.b, self.depth)) {
                let mut chosen = [0; 16];
                for (out, quad) in chosen.as_chunks_mut::<4>().0.iter_mut().zip(quads) {
                    *out = a.as_chunks().0[usize::from(quad % 4)];
                }
                for (row, sum) in (0..).zip(&mut rows.sums) {
                    *sum = simd.fma(simd.quad_broadcast(simd.load(&chosen), row), simd.load(b), *sum);
                }
            }
            self.store(simd, rows);
        }
    }
}

#[inline(always)]
pub(super) fn saturating_add<S: Simd>(simd: S, x: S::V, y: S::V) -> S::V {
    let sum = simd.add(x, y);
    let overflowed = simd.signed_shift_right(simd.and(simd.xor(sum, x), simd.xor(sum, y)), 31);
    let limit = simd.xor(simd.signed_shift_right(x, 31), simd.splat(!SIGN));
    simd.xor(sum, simd.and(overflowed, simd.xor(sum, limit)))
}

#[inline(always)]
fn panel(panels: &[Run], first: u16, depth: usize) -> &[Run] {
    &panels[usize::from(first)..][..depth]
}
