//! The multiply-add loops, in f32.

use arrayvec::ArrayVec;

use super::{F32_EXPONENT, FILE_RUNS, File, SIGN};
use crate::simd::{Routine, Run, Simd};

/// Sixteen columns of D by sixteen rows, or by four rows of four blocks.
pub(super) struct Tile {
    /// The first run of its panel among A's, and among B's.
    pub a: u16,
    pub b: u16,
    /// The first word of each row.
    pub rows: [u16; 16],
}

impl Tile {
    /// The run of a row. The remainder changes nothing, but saves a bounds check.
    #[inline(always)]
    fn run(&self, row: usize) -> usize {
        usize::from(self.rows[row]) / 16 % FILE_RUNS
    }
}

/// Which loop a product needs.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Dense,
    Sparse,
    /// Blocks of 4x4, with the four lanes of A's panel that each block of a tile uses.
    Quads([u8; 4]),
}

/// How sums are stored. Those of integers start from zero, since C may not fit an f32.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Plain,
    Flushed,
    Integers,
    SaturatingIntegers,
}

/// The plan for the loops.
pub(super) struct Tiles {
    pub form: Form,
    pub ending: Ending,
    /// A's extent in `k`.
    pub depth: usize,
    pub tiles: ArrayVec<Tile, 8>,
}

impl Tiles {
    /// Adds products to the rows in `sums`. `places` is laid out like `a`, and has the `k` of B that each element of a
    /// sparse A multiplies.
    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(&self, simd: S, [a, b, places]: [&[Run]; 3], sums: &mut File) {
        let work = Work { tiles: &self.tiles, depth: self.depth, ending: self.ending, a, b, sums };
        match self.form {
            Form::Dense => simd.call(Dense(work)),
            Form::Sparse => simd.call(Sparse(work, places)),
            Form::Quads(quads) => simd.call(Quads(work, quads)),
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

impl Work<'_> {
    #[inline(always)]
    fn load<S: Simd, const ROWS: usize>(&self, simd: S, tile: &Tile, first: usize) -> [S::V; ROWS] {
        let mut sums = [simd.splat(0); ROWS];
        if matches!(self.ending, Ending::Plain | Ending::Flushed) {
            for (row, sum) in (first..).zip(&mut sums) {
                *sum = simd.load(&self.sums[tile.run(row)]);
            }
        }
        sums
    }

    #[inline(always)]
    fn store<S: Simd, const ROWS: usize>(&mut self, simd: S, tile: &Tile, first: usize, sums: [S::V; ROWS]) {
        match self.ending {
            Ending::Plain => self.store_as(simd, Ending::Plain, tile, first, sums),
            Ending::Flushed => self.store_as(simd, Ending::Flushed, tile, first, sums),
            Ending::Integers => self.store_as(simd, Ending::Integers, tile, first, sums),
            Ending::SaturatingIntegers => self.store_as(simd, Ending::SaturatingIntegers, tile, first, sums),
        }
    }

    #[inline(always)]
    fn store_as<S: Simd, const ROWS: usize>(&mut self, simd: S, ending: Ending, tile: &Tile, first: usize, sums: [S::V; ROWS]) {
        for (row, &sum) in (first..).zip(&sums) {
            let out = &mut self.sums[tile.run(row)];
            *out = simd.to_run(match ending {
                Ending::Plain => sum,
                Ending::Flushed => simd.keep_if_any(sum, simd.splat(F32_EXPONENT)),
                Ending::Integers => simd.add(simd.floats_to_integers(sum), simd.load(out)),
                Ending::SaturatingIntegers => saturating_add(simd, simd.floats_to_integers(sum), simd.load(out)),
            });
        }
    }
}

#[inline(always)]
fn saturating_add<S: Simd>(simd: S, x: S::V, y: S::V) -> S::V {
    let sum = simd.add(x, y);
    let overflowed = simd.signed_shift_right(simd.and(simd.xor(sum, x), simd.xor(sum, y)), 31);
    let limit = simd.xor(simd.signed_shift_right(x, 31), simd.splat(!SIGN));
    simd.xor(sum, simd.and(overflowed, simd.xor(sum, limit)))
}

#[inline(always)]
fn panel(panels: &[Run], first: u16, depth: usize) -> &[Run] {
    &panels[usize::from(first)..][..depth]
}

struct Dense<'a>(Work<'a>);

impl Routine for Dense<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Dense(mut work) = self;
        for tile in work.tiles {
            let panels = [panel(work.a, tile.a, work.depth), panel(work.b, tile.b, work.depth)];
            if S::HOLDS_TILE {
                work.dense_rows::<S, 16>(simd, tile, panels, 0);
            } else {
                // Ten or twelve registers of sums hide the latency of two FMA pipes, and leave room for the factors.
                work.dense_rows::<S, 6>(simd, tile, panels, 0);
                work.dense_rows::<S, 5>(simd, tile, panels, 6);
                work.dense_rows::<S, 5>(simd, tile, panels, 11);
            }
        }
    }
}

impl Work<'_> {
    #[inline(always)]
    fn dense_rows<S: Simd, const ROWS: usize>(&mut self, simd: S, tile: &Tile, [a, b]: [&[Run]; 2], first: usize) {
        let mut sums = self.load::<S, ROWS>(simd, tile, first);
        for (a, b) in a.iter().zip(b) {
            let b = simd.load(b);
            for (row, sum) in (first..).zip(&mut sums) {
                *sum = simd.fma(simd.splat(a[row]), b, *sum);
            }
        }
        self.store(simd, tile, first, sums);
    }
}

struct Sparse<'a>(Work<'a>, &'a [Run]);

impl Routine for Sparse<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Sparse(mut work, places) = self;
        for tile in work.tiles {
            let (a, b) = (panel(work.a, tile.a, work.depth), panel(work.b, tile.b, 2 * work.depth));
            let places = panel(places, tile.a, work.depth);
            for quarter in 0..4 {
                let mut sums = work.load::<S, 4>(simd, tile, 4 * quarter);
                for (a, places) in a.iter().zip(places) {
                    for (row, sum) in (4 * quarter..).zip(&mut sums) {
                        *sum = simd.fma(simd.splat(a[row]), simd.load(&b[places[row] as usize]), *sum);
                    }
                }
                work.store(simd, tile, 4 * quarter, sums);
            }
        }
    }
}

struct Quads<'a>(Work<'a>, [u8; 4]);

impl Routine for Quads<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Quads(mut work, quads) = self;
        for tile in work.tiles {
            let mut sums = work.load::<S, 4>(simd, tile, 0);
            for (a, b) in panel(work.a, tile.a, work.depth).iter().zip(panel(work.b, tile.b, work.depth)) {
                let mut chosen = [0; 16];
                for (out, quad) in chosen.as_chunks_mut::<4>().0.iter_mut().zip(quads) {
                    *out = a.as_chunks().0[usize::from(quad % 4)];
                }
                for (row, sum) in (0..).zip(&mut sums) {
                    *sum = simd.fma(simd.quad_broadcast(simd.load(&chosen), row), simd.load(b), *sum);
                }
            }
            work.store(simd, tile, 0, sums);
        }
    }
}
