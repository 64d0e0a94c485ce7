//! Factors whose [copies](wavetank_ir::matrix::Matrix::copies) differ, which a correct program's never do.
//!
//! A product that waits in a chain can't fall back on the reference. So the other copies of such a factor are widened
//! too, and a plain loop gives each row its own.

use super::floats::Floats;
use super::panels::Panels;
use super::tiles::Tiles;
use super::{F32_EXPONENT, FILE_RUNS, File, PanelSpace};
use crate::simd::{Run, Simd, vectorized};

const MOST_COPIES: usize = 4;

/// A thread's panels for all copies but the first, each at the same place as the first's.
pub(super) struct Copies {
    /// Whether each run of the first copy's panels has others here.
    differ: [bool; FILE_RUNS],
    /// Empty until some differ.
    panels: Vec<PanelSpace>,
}

impl Copies {
    pub(super) fn new() -> Copies {
        Copies { differ: [false; FILE_RUNS], panels: vec![] }
    }

    /// Follows the widening of a factor's first copy to the runs from `first` on.
    #[inline(always)]
    pub(super) fn widen<S: Simd>(&mut self, simd: S, factor: &Panels, file: &File, first: usize, count: usize) {
        let registers = &file[factor.runs()];
        let differ = match count {
            2 => vectorized!(simd, any_differ::<S, 2>(simd, registers)),
            _ => vectorized!(simd, any_differ::<S, MOST_COPIES>(simd, registers)),
        };
        if differ || self.have_ever_differed() {
            self.differ[first..][..factor.len].fill(differ);
        }
        if differ {
            self.panels.resize(MOST_COPIES - 1, [[0; 16]; _]);
            for (copy, panels) in (1..count).zip(&mut self.panels) {
                factor.widen(simd, &file[copy..], &mut [], &mut panels[first..][..factor.len]);
            }
        }
    }

    #[inline(always)]
    pub(super) fn have_ever_differed(&self) -> bool {
        !self.panels.is_empty()
    }

    #[inline(always)]
    pub(super) fn differ_at(&self, run: usize) -> bool {
        self.differ[run]
    }
}

/// Whether the runs of any of these registers differ.
#[inline(always)]
fn any_differ<S: Simd, const COPIES: usize>(simd: S, registers: &[Run]) -> bool {
    let mut differences = simd.splat(0);
    for register in registers.as_chunks::<COPIES>().0 {
        for other in &register[1..] {
            differences = simd.or(differences, simd.xor(simd.load(&register[0]), simd.load(other)));
        }
    }
    !simd.is_zero(differences)
}

/// The multiply-adds of [`Floats`], for a tile whose factors have `count` copies.
pub(super) struct RowByRow<'a> {
    pub floats: &'a Floats,
    pub tiles: &'a Tiles,
    pub count: usize,
    pub first_copy: &'a PanelSpace,
    pub copies: &'a Copies,
    pub sums: &'a mut File,
}

impl RowByRow<'_> {
    #[inline(always)]
    fn panel(&self, first: u16, row: usize) -> &[Run] {
        let panels = match row % self.count {
            copy @ 1.. if self.copies.differ_at(first.into()) => &self.copies.panels[copy - 1],
            _ => self.first_copy,
        };
        &panels[first.into()..][..self.floats.step]
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(self, simd: S) {
        for tile in &self.tiles.tiles {
            for (row, &word) in tile.rows.iter().enumerate() {
                let mut sum = simd.load(&self.sums[usize::from(word) / 16]);
                for &([a, b], flushes) in self.floats.steps() {
                    for (a, b) in self.panel(a + tile.a, row).iter().zip(self.panel(b + tile.b, row)) {
                        sum = simd.fma(simd.splat(a[row]), simd.load(b), sum);
                    }
                    if flushes {
                        sum = simd.keep_if_any(sum, simd.splat(F32_EXPONENT));
                    }
                }
                self.sums[usize::from(word) / 16] = simd.to_run(sum);
            }
        }
    }
}
