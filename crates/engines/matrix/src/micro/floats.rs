//! The multiply-add loop of dense float products, for one or for a chain of them.

use super::tiles::{Ending, Tile, Tiles};
use super::{F32_EXPONENT, FILE_RUNS, File, MOST_STEP, PanelSpace};
use crate::simd::{Simd, vectorized};

/// The plan for that loop.
pub(super) struct Floats {
    /// The values of `k` in a step.
    pub step: usize,
    /// For each step of `k`, the first run of A's panels and of B's, and whether the sums are flushed after it.
    steps: Box<[([u16; 2], bool)]>,
    /// The first run of the sums that the block works on next. A wave's sums often outgrow the first cache.
    pub upcoming: u16,
}

impl Floats {
    /// `links` has the first runs of each product's panels.
    pub(super) fn new(links: &[[usize; 2]], tiles: &Tiles, has_halves: bool) -> Floats {
        // For tiles side by side, LLVM would move a longer step's loads ahead of its arithmetic, and spill them.
        let step = tiles.depth.min(if tiles.tiles.len() > 1 { MOST_STEP / 2 } else { MOST_STEP });
        let mut steps = vec![];
        for (number, link) in (1..).zip(links) {
            // A product of two f16 is exact and far above the denormals, so the only denormal sum is an untouched C.
            // The next product that isn't 0 rounds that away, so one flush at the end gives the same bits.
            let flushes = tiles.ending == Ending::Flushed && (number == links.len() || !has_halves);
            let step_at = |k: usize| (link.map(|first| (first + k) as u16), flushes && k + step == tiles.depth);
            steps.extend((0..tiles.depth).step_by(step).map(step_at));
        }
        Floats { step, steps: steps.into(), upcoming: 0 }
    }

    pub(super) fn steps(&self) -> &[([u16; 2], bool)] {
        &self.steps
    }

    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(&self, simd: S, tiles: &Tiles, panels: &PanelSpace, sums: &mut File) {
        let work = Work { plan: self, tiles: &tiles.tiles, panels, sums };
        match self.step {
            1 => vectorized!(simd, work.run::<S, 1>(simd)),
            2 => vectorized!(simd, work.run::<S, 2>(simd)),
            4 => vectorized!(simd, work.run::<S, 4>(simd)),
            _ => vectorized!(simd, work.run::<S, MOST_STEP>(simd)),
        }
    }
}

struct Work<'a> {
    plan: &'a Floats,
    tiles: &'a [Tile],
    panels: &'a PanelSpace,
    sums: &'a mut File,
}

impl Work<'_> {
    /// Takes `STEP` values of `k` at a time.
    #[inline(always)]
    fn run<S: Simd, const STEP: usize>(mut self, simd: S) {
        let (mut tiles, mut upcoming) = (self.tiles, usize::from(self.plan.upcoming));
        while let [tile, rest @ ..] = tiles {
            tiles = rest;
            match rest {
                // Side by side, two tiles need only half as many broadcasts of A.
                [other, rest @ ..] if S::HOLDS_TILE && other.a == tile.a => {
                    self.rows::<S, STEP, 8, 2>(simd, [tile, other], 0, &mut upcoming);
                    self.rows::<S, STEP, 8, 2>(simd, [tile, other], 8, &mut upcoming);
                    tiles = rest;
                }
                _ if S::HOLDS_TILE => self.rows::<S, STEP, 16, 1>(simd, [tile], 0, &mut upcoming),
                _ => {
                    self.rows::<S, STEP, 6, 1>(simd, [tile], 0, &mut upcoming);
                    self.rows::<S, STEP, 5, 1>(simd, [tile], 6, &mut upcoming);
                    self.rows::<S, STEP, 5, 1>(simd, [tile], 11, &mut upcoming);
                }
            }
        }
    }

    /// Some rows of tiles that share their A. Remainders stand in for bounds checks, which would slow the loop.
    #[inline(always)]
    fn rows<S: Simd, const STEP: usize, const ROWS: usize, const TILES: usize>(
        &mut self,
        simd: S,
        tiles: [&Tile; TILES],
        first: usize,
        upcoming: &mut usize,
    ) {
        let Work { plan, panels, ref mut sums, .. } = *self;
        let run_of = |row: usize, tile: usize| usize::from(tiles[tile].rows[first + row]) / 16 % FILE_RUNS;
        let panel = |step: u16, tile: u16| &panels[(usize::from(step) + usize::from(tile)) % FILE_RUNS..][..STEP];
        let mut rows = [[simd.splat(0); TILES]; ROWS];
        for (row, parts) in rows.iter_mut().enumerate() {
            for (tile, sum) in parts.iter_mut().enumerate() {
                *sum = simd.load(&sums[run_of(row, tile)]);
                simd.prefetch(sums.as_ptr().wrapping_add(*upcoming + row * TILES + tile));
            }
        }
        *upcoming += ROWS * TILES;
        for &([a, b], flushes) in &plan.steps {
            for (k, a) in panel(a, tiles[0].a).iter().enumerate() {
                let mut columns = [simd.splat(0); TILES];
                for (column, tile) in columns.iter_mut().zip(tiles) {
                    *column = simd.load(&panel(b, tile.b)[k]);
                }
                for (row, parts) in (first..).zip(&mut rows) {
                    for (sum, column) in parts.iter_mut().zip(columns) {
                        *sum = simd.fma(simd.splat(a[row]), column, *sum);
                    }
                }
            }
            if flushes {
                for sum in rows.as_flattened_mut() {
                    *sum = simd.keep_if_any(*sum, simd.splat(F32_EXPONENT));
                }
            }
        }
        for (row, parts) in rows.into_iter().enumerate() {
            for (tile, sum) in parts.into_iter().enumerate() {
                sums[run_of(row, tile)] = simd.to_run(sum);
            }
        }
    }
}
