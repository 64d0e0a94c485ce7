//! Products that are summed in f32: all but those of f64.

use std::ops::Range;

use arrayvec::ArrayVec;
use wavetank_ir::matrix::{Array, Element, Matrix, Source};

use super::copies::{Copies, RowByRow};
use super::floats::Floats;
use super::panels::Panels;
use super::sums::Staging;
use super::tiles::{Ending, Form, Tile, Tiles};
use super::{Field, File, INDEX_RUNS, PRODUCT_RUNS, PanelSpace, Scratch, lies_across_lanes, panel_origins};
use crate::simd::{Run, Simd, vectorized};

/// The plan for such a product.
pub(crate) struct Singles {
    /// A's and B's.
    pub(super) factors: [Panels; 2],
    pub(super) slots: [Slot; 2],
    /// How many copies of them the wave has.
    copies: usize,
    /// For dense floats: its multiply-adds, after those of any products that wait for it. `None` if it waits itself.
    pub(super) floats: Option<Floats>,
    /// A field for each run of A's panels, if A is sparse.
    indexes: Box<[Field]>,
    sums: Sums,
    pub(super) tiles: Tiles,
}

/// Where a factor's panels are in working space.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub first: usize,
    /// An earlier product has left them there.
    pub is_ready: bool,
}

/// How the sums get their first values.
enum Sums {
    /// They are in D's registers already.
    InPlace,
    /// C's runs are copied to D's, which start at the given one. A and B have been read by then.
    Copied(Range<usize>, usize),
    /// D's runs are filled with a word.
    Filled(Range<usize>, u32),
    Staged(Box<Staging>),
}

impl Singles {
    pub(super) fn new(matrix: &Matrix, lanes: usize) -> Option<Singles> {
        let [_, rows, columns] = matrix.d.layout.extents();
        let (depth, b_depth) = (matrix.a.array.layout.extents()[2], matrix.b.array.layout.extents()[2]);
        let (a, b) = (Panels::new(&matrix.a, lanes)?, Panels::new(&matrix.b, lanes)?);
        let indexes = matrix.sparsity.map(|array| Field::all(&array, lanes)).unwrap_or_default();
        let in_registers = sums_in_registers(matrix, lanes);
        let ending = match matrix.d.element {
            Element::I32 if in_registers.is_none() => return None,
            Element::I32 if matrix.saturate => Ending::SaturatingIntegers,
            Element::I32 => Ending::Integers,
            _ if matrix.flush_result => Ending::Flushed,
            _ => Ending::Plain,
        };
        let fits = a.len + b.len <= PRODUCT_RUNS && indexes.len() <= INDEX_RUNS;
        if !fits || !lies_across_lanes(&matrix.d, 2, columns.min(16)) {
            return None;
        }
        let quad_of = |block| (matrix.a.array.layout.place([block, 0, 0]).lane % 16 / 4) as u8;
        let form = match rows {
            4 => Form::Quads([0, 1, 2, 3].map(quad_of)),
            _ if matrix.sparsity.is_some() => Form::Sparse,
            _ => Form::Dense,
        };

        let (mut tiles, mut staged_rows) = (ArrayVec::new(), vec![]);
        for (a_panel, (block, first_row)) in panel_origins(&matrix.a.array).enumerate() {
            let b_panels = panel_origins(&matrix.b.array).enumerate().filter(|(_, origin)| origin.0 == block);
            for (b_panel, (_, first_column)) in b_panels {
                let mut tile = Tile { a: (a_panel * depth) as u16, b: (b_panel * b_depth) as u16, rows: [0; 16] };
                for (row, word) in (first_row..rows).zip(&mut tile.rows) {
                    let index = [block, row, first_column];
                    if in_registers.is_some() {
                        *word = 16 * Field::of(&matrix.d, lanes, index).run;
                    } else {
                        *word = 16 * staged_rows.len() as u16;
                        staged_rows.push(index);
                    }
                }
                tiles.try_push(tile).ok()?;
            }
        }
        let mut singles = Singles {
            slots: [0, a.len].map(|first| Slot { first, is_ready: false }),
            copies: matrix.copies,
            floats: None,
            factors: [a, b],
            indexes,
            sums: in_registers.unwrap_or_else(|| Sums::Staged(Box::new(Staging::new(matrix, lanes, &staged_rows)))),
            tiles: Tiles { form, ending, depth, tiles },
        };
        singles.sum_up(&[singles.slots.map(|slot| slot.first)]);
        Some(singles)
    }

    /// Has a product of 8-bit integers keep its factors four to a word, with some bits flipped, for another loop.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn pack_bytes(&mut self, flips: [u32; 2], form: Form) {
        self.factors.iter_mut().zip(flips).for_each(|(factor, flip)| factor.pack(flip));
        self.slots[1].first = self.factors[0].len;
        (self.tiles.form, self.tiles.depth) = (form, self.tiles.depth / 4);
        self.tiles.tiles.iter_mut().for_each(|tile| (tile.a, tile.b) = (tile.a / 4, tile.b / 4));
    }

    /// Has it do the multiply-adds of the products whose panels start at `links`, its own being the last.
    pub(super) fn sum_up(&mut self, links: &[[usize; 2]]) {
        let has_halves = self.factors.iter().all(|factor| factor.element == Element::F16);
        self.floats = self.tiles.are_dense_floats().then(|| Floats::new(links, &self.tiles, has_halves));
    }

    /// Whether its multiply-adds can wait, and be done later on D's registers with no chance of failing.
    pub(super) fn can_wait(&self) -> bool {
        self.tiles.are_dense_floats()
            && !matches!(self.sums, Sums::Staged(_))
            && !self.factors.iter().any(Panels::is_scaled)
    }

    /// Whether C is D.
    pub(super) fn is_in_place(&self) -> bool {
        matches!(self.sums, Sums::InPlace)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.floats.is_none() && self.can_wait() && self.is_in_place() && self.slots.iter().all(|slot| slot.is_ready)
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, file: &mut File, scratch: &mut Scratch) -> bool {
        let Scratch { panels, spoiled, copies, sums, places, scales } = scratch;
        for (factor, slot) in self.factors.iter().zip(self.slots) {
            if !slot.is_ready {
                spoiled[slot.first] = !factor.widen(simd, file, scales, &mut panels[slot.first..][..factor.len]);
                if self.copies > 1 {
                    copies.widen(simd, factor, file, slot.first, self.copies);
                }
            }
        }
        let [a, b] = self.slots.map(|slot| slot.first);
        let has_no_loop =
            self.copies > 1 && !self.tiles.are_dense_floats() && (copies.differ_at(a) || copies.differ_at(b));
        if spoiled[a] || spoiled[b] || has_no_loop {
            return false;
        }
        if !self.indexes.is_empty() {
            let (file, places) = (&*file, &mut *places);
            vectorized!(simd, self.find_places(simd, file, places));
        }
        match &self.sums {
            Sums::InPlace => {}
            Sums::Copied(from, to) => file.copy_within(from.clone(), *to),
            Sums::Filled(runs, word) => file[runs.clone()].fill([*word; 16]),
            Sums::Staged(staging) => {
                staging.begin(simd, file, sums);
                self.accumulate(simd, panels, copies, places, sums);
                return staging.finish(simd, file, sums);
            }
        }
        self.accumulate(simd, panels, copies, places, file);
        true
    }

    /// Turns each sparse index into a `k` of B.
    #[inline(always)]
    fn find_places<S: Simd>(&self, simd: S, file: &[Run], places: &mut [Run]) {
        for (position, (field, out)) in self.indexes.iter().zip(places).enumerate() {
            let k = (position & (self.tiles.depth - 1)) as u32;
            let word = simd.shift_right(simd.load(&file[usize::from(field.run)]), field.shift.into());
            *out = simd.to_run(simd.or(simd.and(word, simd.splat(3)), simd.splat(k / 2 * 4)));
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, simd: S, panels: &PanelSpace, copies: &Copies, places: &[Run], sums: &mut File) {
        if let Some(floats) = &self.floats {
            if copies.have_ever_differed()
                && self.copies > 1
                && floats.steps().iter().flat_map(|step| step.0).any(|run| copies.differ_at(run.into()))
            {
                let (tiles, count) = (&self.tiles, self.copies);
                return vectorized!(
                    simd,
                    RowByRow { floats, tiles, count, first_copy: panels, copies, sums }.run(simd)
                );
            }
            floats.accumulate(simd, &self.tiles, panels, sums);
        } else if !self.tiles.are_dense_floats() {
            let [a, b] = self.slots.map(|slot| &panels[slot.first..]);
            self.tiles.accumulate(simd, [a, b, places], sums);
        }
    }
}

/// `None` if the sums can't be accumulated in D's own registers.
fn sums_in_registers(matrix: &Matrix, lanes: usize) -> Option<Sums> {
    let d = matrix.d;
    let runs =
        |array: &Array| usize::from(array.register) * lanes / 16..usize::from(array.registers().end) * lanes / 16;
    let plain = d.element == Element::I32 || d.element == Element::F32 && !matrix.saturate;
    match &matrix.c.source {
        _ if !plain || matrix.c.absolute || matrix.c.negate => None,
        &Source::Constant(element, bits) => (element == d.element).then(|| Sums::Filled(runs(&d), bits as u32)),
        Source::Registers(c) if *c == d => Some(Sums::InPlace),
        Source::Registers(c) => {
            (*c == Array { register: c.register, ..d }).then(|| Sums::Copied(runs(c), runs(&d).start))
        }
    }
}
