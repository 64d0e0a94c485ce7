//! The multiply-add loops, in f32.

use super::F32_EXPONENT;
use super::panels::Order;
use crate::simd::{Routine, Run, Simd};

/// Sixteen columns of D by sixteen rows, or by four rows of four blocks.
pub(super) struct Tile {
    /// Where its panels start. A's sparse indexes are a fixed distance after A.
    pub a: u16,
    pub b: u16,
    /// The run of each row.
    pub rows: [u16; 16],
}

/// Which loop a product needs.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Dense(Order),
    /// With the distance from A's panels to those that hold, for each element, the `k` of B that it multiplies.
    Sparse(u16),
    /// Blocks of 4x4, with the four lanes of A's panel that each block of a tile uses.
    Quads([u8; 4]),
}

/// The plan for the loops.
pub(super) struct Tiles {
    pub form: Form,
    pub tiles: Box<[Tile]>,
    /// A's extent in `k`.
    pub depth: usize,
    /// Runs from a row of D to the same row of C, with wrapping.
    pub to_addend: u16,
    pub flush: bool,
}

impl Tiles {
    /// Adds the products of `panels` to the rows of C in `sums`, and stores them in the rows of D there.
    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(&self, simd: S, panels: &[Run], sums: &mut [Run]) {
        let work = Work { plan: self, panels, sums };
        match self.form {
            Form::Dense(Order::Plain) => simd.call(Dense::<1>(work)),
            Form::Dense(Order::Pairs) => simd.call(Dense::<2>(work)),
            Form::Dense(Order::Fours) => simd.call(Dense::<4>(work)),
            Form::Sparse(distance) => simd.call(Sparse(work, distance.into())),
            Form::Quads(quads) => simd.call(Quads(work, quads)),
        }
    }
}

struct Work<'a> {
    plan: &'a Tiles,
    panels: &'a [Run],
    sums: &'a mut [Run],
}

impl<'a> Work<'a> {
    #[inline(always)]
    fn panel(&self, first: usize, depth: usize) -> &'a [Run] {
        &self.panels[first..first + depth]
    }

    #[inline(always)]
    fn load<S: Simd, const ROWS: usize>(&self, simd: S, tile: &Tile, first: usize) -> [S::V; ROWS] {
        let mut sums = [simd.splat(0); ROWS];
        for (sum, run) in sums.iter_mut().zip(&tile.rows[first..]) {
            *sum = simd.load(&self.sums[usize::from(run.wrapping_add(self.plan.to_addend))]);
        }
        sums
    }

    #[inline(always)]
    fn store<S: Simd, const ROWS: usize>(&mut self, simd: S, tile: &Tile, first: usize, mut sums: [S::V; ROWS]) {
        if self.plan.flush {
            for sum in &mut sums {
                *sum = simd.keep_if_any(*sum, simd.splat(F32_EXPONENT));
            }
        }
        for (&sum, &run) in sums.iter().zip(&tile.rows[first..]) {
            self.sums[usize::from(run)] = simd.to_run(sum);
        }
    }
}

/// For an A whose [`Order`] repeats every `GROUP` values of `k`.
struct Dense<'a, const GROUP: usize>(Work<'a>);

impl<const GROUP: usize> Routine for Dense<'_, GROUP> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let plan = self.0.plan;
        for tile in &plan.tiles {
            if S::HOLDS_TILE {
                self.rows::<S, 16>(simd, tile, 0);
            } else {
                // Ten or twelve registers of sums hide the latency of two FMA pipes, and leave room for the factors.
                self.rows::<S, 6>(simd, tile, 0);
                self.rows::<S, 5>(simd, tile, 6);
                self.rows::<S, 5>(simd, tile, 11);
            }
        }
    }
}

impl<const GROUP: usize> Dense<'_, GROUP> {
    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize>(&mut self, simd: S, tile: &Tile, first: usize) {
        let depth = self.0.plan.depth;
        let (a, b) = (self.0.panel(tile.a.into(), depth), self.0.panel(tile.b.into(), depth));
        let mut sums = self.0.load::<S, ROWS>(simd, tile, first);
        for (a, b) in a.as_chunks::<GROUP>().0.iter().zip(b.as_chunks::<GROUP>().0) {
            for (k, b) in b.iter().enumerate() {
                let b = simd.load(b);
                for (row, sum) in (first..).zip(&mut sums) {
                    let position = match GROUP {
                        1 => row,
                        2 => 2 * row + k,
                        _ => 32 * (k % 2) + 2 * row + k / 2,
                    };
                    *sum = simd.fma(simd.splat(a.as_flattened()[position]), b, *sum);
                }
            }
        }
        self.0.store(simd, tile, first, sums);
    }
}

struct Sparse<'a>(Work<'a>, usize);

impl Routine for Sparse<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Sparse(mut work, distance) = self;
        let plan = work.plan;
        for tile in &plan.tiles {
            let (a, b) = (work.panel(tile.a.into(), plan.depth), work.panel(tile.b.into(), 2 * plan.depth));
            let places = work.panel(usize::from(tile.a) + distance, plan.depth);
            for first in [0, 4, 8, 12] {
                let mut sums = work.load::<S, 4>(simd, tile, first);
                for (a, places) in a.iter().zip(places) {
                    for (row, sum) in (first..).zip(&mut sums) {
                        *sum = simd.fma(simd.splat(a[row]), simd.load(&b[places[row] as usize]), *sum);
                    }
                }
                work.store(simd, tile, first, sums);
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
        let plan = work.plan;
        for tile in &plan.tiles {
            let mut sums = work.load::<S, 4>(simd, tile, 0);
            for (a, b) in work.panel(tile.a.into(), plan.depth).iter().zip(work.panel(tile.b.into(), plan.depth)) {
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
