//! Products that are summed in f32: all but those of f64.

use wavetank_ir::matrix::{Array, Element, Matrix, Source};

use super::panels::Panels;
use super::sums::Staging;
use super::tiles::{Form, Tile, Tiles};
use super::{Field, PANEL_RUNS, SUM_RUNS, Scratch, lies_across_lanes, panel_origins};
use crate::simd::{Routine, Run, Simd};

/// The plan for such a product. Its working space holds A's panels, then B's, then the sparse indexes.
pub(crate) struct Singles {
    a: Panels,
    b: Panels,
    tiles: Tiles,
    /// A field for each run of A's panels, if A is sparse.
    indexes: Box<[Field]>,
    /// Absent if the sums go straight from C's registers to D's.
    staging: Option<Box<Staging>>,
}

impl Singles {
    pub(super) fn new(matrix: &Matrix, lanes: usize) -> Option<Singles> {
        let [blocks, rows, columns] = matrix.d.layout.extents();
        let (depth, b_depth) = (matrix.a.array.layout.extents()[2], matrix.b.array.layout.extents()[2]);
        let mut a = Panels::new(&matrix.a, lanes, rows >= 16 && matrix.sparsity.is_none())?;
        let mut b = Panels::new(&matrix.b, lanes, false)?;
        if a.has_free_multiplier() && b.has_free_multiplier() && b.is_bytes() {
            a.multiplier *= std::mem::replace(&mut b.multiplier, 1.0);
        }
        let indexes = matrix.sparsity.map(|array| index_fields(&array, lanes)).unwrap_or_default();
        let fits = a.len + b.len + indexes.len() <= PANEL_RUNS && blocks * rows * columns <= 16 * SUM_RUNS;
        if !fits || !lies_across_lanes(&matrix.d, 2, columns.min(16)) {
            return None;
        }
        let form = match rows {
            4 => {
                Form::Quads([0, 1, 2, 3].map(|block| (matrix.a.array.layout.place([block, 0, 0]).lane % 16 / 4) as u8))
            }
            _ if matrix.sparsity.is_some() => Form::Sparse((a.len + b.len) as u16),
            _ => Form::Dense(a.order),
        };

        let to_addend = direct_distance(matrix, lanes);
        let (mut tiles, mut staged_rows) = (vec![], vec![]);
        for (a_panel, (block, first_row)) in panel_origins(&matrix.a.array).enumerate() {
            let b_panels = panel_origins(&matrix.b.array).enumerate().filter(|(_, origin)| origin.0 == block);
            for (b_panel, (_, first_column)) in b_panels {
                let mut tile =
                    Tile { a: (a_panel * depth) as u16, b: (a.len + b_panel * b_depth) as u16, rows: [0; 16] };
                for (row, run) in (first_row..rows).zip(&mut tile.rows) {
                    let index = [block, row, first_column];
                    if to_addend.is_some() {
                        *run = Field::of(&matrix.d, lanes, index).run;
                    } else {
                        *run = staged_rows.len() as u16;
                        staged_rows.push(index);
                    }
                }
                tiles.push(tile);
            }
        }
        let staging = to_addend.is_none().then(|| Box::new(Staging::new(matrix, lanes, &staged_rows)));
        let (to_addend, flush) = (to_addend.unwrap_or(0), matrix.flush_result);
        Some(Singles { a, b, tiles: Tiles { form, tiles: tiles.into(), depth, to_addend, flush }, indexes, staging })
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, file: &mut [Run], scratch: &mut Scratch) -> bool {
        let Scratch { panels, sums, scales } = scratch;
        let (a, rest) = panels.split_at_mut(self.a.len);
        let (b, places) = rest.split_at_mut(self.b.len);
        if !(self.a.widen(simd, file, scales, a) && self.b.widen(simd, file, scales, b)) {
            return false;
        }
        if !self.indexes.is_empty() {
            simd.call(Places { plan: self, file, places });
        }
        let Some(staging) = &self.staging else {
            self.tiles.accumulate(simd, panels, file);
            return true;
        };
        staging.begin(simd, file, sums);
        self.tiles.accumulate(simd, panels, sums);
        staging.finish(simd, file, sums)
    }
}

/// The runs from D to C, if C's rows can be used as they are and D's can't overwrite one that is still needed.
fn direct_distance(matrix: &Matrix, lanes: usize) -> Option<u16> {
    let (d, Source::Registers(c)) = (matrix.d, &matrix.c.source) else { return None };
    let plain = d.element == Element::F32 && !(matrix.c.absolute || matrix.c.negate || matrix.saturate);
    let gap = usize::from(c.register.abs_diff(d.register));
    let direct = plain && *c == Array { register: c.register, ..d } && (gap == 0 || gap >= d.registers().len());
    direct.then(|| c.register.wrapping_sub(d.register).wrapping_mul(lanes as u16 / 16))
}

fn index_fields(array: &Array, lanes: usize) -> Box<[Field]> {
    let depth = array.layout.extents()[2];
    let fields_of = |(block, first)| (0..depth).map(move |k| Field::of(array, lanes, [block, first, k]));
    panel_origins(array).flat_map(fields_of).collect()
}

/// Turns each sparse index into a `k` of B.
struct Places<'a> {
    plan: &'a Singles,
    file: &'a [Run],
    places: &'a mut [Run],
}

impl Routine for Places<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (position, (field, out)) in self.plan.indexes.iter().zip(self.places).enumerate() {
            let k = (position & (self.plan.tiles.depth - 1)) as u32;
            let word = simd.shift_right(simd.load(&self.file[usize::from(field.run)]), field.shift.into());
            *out = simd.to_run(simd.or(simd.and(word, simd.splat(3)), simd.splat(k / 2 * 4)));
        }
    }
}
