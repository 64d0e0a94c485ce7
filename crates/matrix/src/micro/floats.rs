//! The multiply-add loop of dense float products, for one or for a chain of them.

use super::tiles::{Ending, Tile, Tiles};
use super::{F32_EXPONENT, FILE_RUNS, File, MOST_STEP, PanelSpace};
use crate::simd::{Routine, Simd};

/// The plan for that loop.
pub(super) struct Floats {
    /// For each step of `k`, the first run of A's panels and of B's, and whether the sums are flushed after it.
    steps: Box<[([u16; 2], bool)]>,
    /// The first run of the sums that the block works on next. A wave's sums often outgrow the first cache.
    pub upcoming: u16,
}

impl Floats {
    /// `links` has the first runs of each product's panels.
    pub(super) fn new(links: &[[usize; 2]], tiles: &Tiles, has_halves: bool) -> Floats {
        let mut steps = vec![];
        for (number, link) in (1..).zip(links) {
            // A product of two f16 is exact and far above the denormals, so the only denormal sum is an untouched C.
            // The next product that isn't 0 rounds that away, so one flush at the end gives the same bits.
            let flushes = tiles.ending == Ending::Flushed && (number == links.len() || !has_halves);
            let step = |k: usize| (link.map(|first| (first + k) as u16), flushes && k + MOST_STEP >= tiles.depth);
            steps.extend((0..tiles.depth).step_by(MOST_STEP).map(step));
        }
        Floats { steps: steps.into(), upcoming: 0 }
    }

    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(&self, simd: S, tiles: &Tiles, panels: &PanelSpace, sums: &mut File) {
        let work = Work { plan: self, tiles: &tiles.tiles, panels, sums };
        match tiles.depth {
            1 => simd.call(Steps::<1>(work)),
            2 => simd.call(Steps::<2>(work)),
            4 => simd.call(Steps::<4>(work)),
            _ => simd.call(Steps::<MOST_STEP>(work)),
        }
    }
}

struct Work<'a> {
    plan: &'a Floats,
    tiles: &'a [Tile],
    panels: &'a PanelSpace,
    sums: &'a mut File,
}

/// Takes so many values of `k` at a time.
struct Steps<'a, const STEP: usize>(Work<'a>);

impl<const STEP: usize> Routine for Steps<'_, STEP> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        for (upcoming, tile) in (usize::from(self.0.plan.upcoming)..).step_by(16).zip(self.0.tiles) {
            if S::HOLDS_TILE {
                self.rows::<S, 16>(simd, tile, 0, upcoming);
            } else {
                self.rows::<S, 6>(simd, tile, 0, upcoming);
                self.rows::<S, 5>(simd, tile, 6, upcoming);
                self.rows::<S, 5>(simd, tile, 11, upcoming);
            }
        }
    }
}

impl<const STEP: usize> Steps<'_, STEP> {
    /// Remainders stand in for bounds checks, which would slow the loop.
    #[inline(always)]
    fn rows<S: Simd, const COUNT: usize>(&mut self, simd: S, tile: &Tile, first: usize, upcoming: usize) {
        let Work { plan, panels, ref mut sums, .. } = self.0;
        let run_of = |row: usize| usize::from(tile.rows[first + row]) / 16 % FILE_RUNS;
        let mut rows = [simd.splat(0); COUNT];
        for (row, sum) in rows.iter_mut().enumerate() {
            *sum = simd.load(&sums[run_of(row)]);
            simd.prefetch(sums.as_ptr().wrapping_add(upcoming + first + row));
        }
        for &([a, b], flushes) in &plan.steps {
            let a = &panels[(usize::from(a) + usize::from(tile.a)) % FILE_RUNS..];
            let b = &panels[(usize::from(b) + usize::from(tile.b)) % FILE_RUNS..];
            for k in 0..STEP {
                let b = simd.load(&b[k]);
                for (row, sum) in (first..).zip(&mut rows) {
                    *sum = simd.fma(simd.splat(a[k][row]), b, *sum);
                }
            }
            if flushes {
                for sum in &mut rows {
                    *sum = simd.keep_if_any(*sum, simd.splat(F32_EXPONENT));
                }
            }
        }
        for (row, sum) in rows.into_iter().enumerate() {
            sums[run_of(row)] = simd.to_run(sum);
        }
    }
}
