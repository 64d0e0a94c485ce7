//! Products that are summed in [`Steps`], as silicon sums them.
//!
//! Besides its value, each element of a factor has a *unit*: the power of two that it is aligned by, or 0 for a zero.

use wavetank_ir::matrix::{Element, Factor, Matrix, Steps};
use wavetank_silicon::Adder;

use super::adders::{self, Terms};
use super::panels::Panels;
use super::sums::Staging;
use super::{F32_EXPONENT, Field, File, SIGN, Scratch, lies_across_lanes, panel_origins};
use crate::simd::{Run, Simd, vectorized};

/// Between these powers of two, no step meets an f32's denormals or its overflow. The reference does all else.
const FACTOR_RANGE: [i32; 2] = [-36, 30];
const ADDEND_RANGE: [i32; 2] = [-94, 100];

/// The plan for such a product.
pub(crate) struct Stepped {
    /// A's and B's, for each copy in turn. They follow each other in working space, and then their units do.
    factors: Vec<Panels>,
    rows: Vec<Row>,
    depth: usize,
    steps: Steps,
    form: Form,
    result: Element,
    staging: Staging,
}

/// Where the factors of a run of D start in working space.
struct Row {
    a: u16,
    lane: u8,
    b: u16,
}

enum Form {
    Dense,
    /// With a field for each `k`.
    Sparse(Box<[Field]>),
    /// Four blocks of 4x4, with the quad of lanes that has each one's A.
    Quads([usize; 4]),
}

impl Stepped {
    pub(super) fn new(matrix: &Matrix, steps: Steps, lanes: usize) -> Option<Stepped> {
        let [_, height, width] = matrix.d.layout.extents();
        let [depth, b_depth] = [&matrix.a, &matrix.b].map(|factor| factor.array.layout.extents()[2]);
        let mut factors = vec![];
        for copy in 0..matrix.copies {
            for mut factor in [&matrix.a, &matrix.b].map(Factor::clone) {
                if copy != 0 {
                    factor.array.layout = factor.array.layout.with_lanes(!0, 16 * copy);
                }
                factors.push(Panels::new(&factor, lanes)?);
            }
        }
        let (mut rows, mut indexes) = (vec![], vec![]);
        for (a_panel, (block, first_row)) in panel_origins(&matrix.a.array).enumerate() {
            let b_panels = panel_origins(&matrix.b.array).enumerate().filter(|(_, origin)| origin.0 == block);
            for (b_panel, (_, first_column)) in b_panels {
                for row in (first_row..height).take(16) {
                    let start = row % matrix.copies * (factors[0].len + factors[1].len);
                    let (a, b) = (start + a_panel * depth, start + factors[0].len + b_panel * b_depth);
                    rows.push(Row { a: a as u16, lane: (row % 16) as u8, b: b as u16 });
                    indexes.push([block, row, first_column]);
                }
            }
        }
        let form = match matrix.sparsity {
            Some(array) => Form::Sparse(Field::all(&array, lanes)),
            None if height == 4 => {
                Form::Quads([0, 1, 2, 3].map(|block| matrix.a.array.layout.place([block, 0, 0]).lane % 16 / 4))
            }
            None => Form::Dense,
        };
        let staging = Staging::new(matrix, lanes, &indexes);
        let plan = Stepped { factors, rows, depth, steps, form, result: matrix.d.element, staging };
        lies_across_lanes(&matrix.d, 2, width.min(16)).then_some(plan)
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, file: &mut File, scratch: &mut Scratch) -> bool {
        let len = self.factors.iter().map(|factor| factor.len).sum();
        let (values, units) = scratch.panels.split_at_mut(len);
        let (mut first, mut is_tame) = (0, true);
        for factor in &self.factors {
            let (values, units) = (&mut values[first..][..factor.len], &mut units[first..][..factor.len]);
            factor.widen(simd, file, &mut scratch.scales, values);
            is_tame &= vectorized!(simd, find_units(values, factor.element.least_exponent(), units));
            first += factor.len;
        }
        let sums = &mut scratch.sums[..self.rows.len()];
        self.staging.begin(simd, file, sums);
        if let Some(adder @ Adder::Cdna2) = self.steps.adder {
            for sum in sums.as_flattened_mut() {
                *sum = adder.first_addend(f32::from_bits(*sum)).to_bits();
            }
        }
        let addends = &*sums;
        is_tame &= self.result == Element::I32 || vectorized!(simd, all_within(addends, ADDEND_RANGE));
        is_tame && self.accumulate(simd, Work { file, values, units }, sums) && self.staging.finish(simd, file, sums)
    }

    /// Each kind of step has two loops of its own: one for dense products into f32, and one for all others.
    #[inline(always)]
    fn accumulate<S: Simd>(&self, simd: S, work: Work, sums: &mut [Run]) -> bool {
        let (form, result) = (&self.form, self.result);
        macro_rules! loops {
            ($($adder:expr, $pattern:pat => $($n:literal)+;)+) => {
                match (self.steps.adder, self.steps.products, form, result) {
                    $($(
                        ($pattern, $n, Form::Dense, Element::F32) => {
                            vectorized!(simd, self.each_step::<S, $n>(simd, $adder, &Form::Dense, Element::F32, work, sums))
                        }
                        ($pattern, $n, ..) => vectorized!(simd, self.each_step::<S, $n>(simd, $adder, form, result, work, sums)),
                    )+)+
                    _ => false,
                }
            };
        }
        loops! {
            Some(Adder::Cdna1), Some(Adder::Cdna1) => 2 4;
            Some(Adder::Cdna2), Some(Adder::Cdna2) => 2 4;
            Some(Adder::Cdna3), Some(Adder::Cdna3) => 4 8;
            Some(Adder::Cdna3Bytes), Some(Adder::Cdna3Bytes) => 16;
            Some(Adder::Rdna3), Some(Adder::Rdna3) => 2;
            Some(Adder::Rdna4), Some(Adder::Rdna4) => 4;
            Some(Adder::Rdna4Bytes), Some(Adder::Rdna4Bytes) => 8;
            None, None => 2 4 8 16;
        }
    }

    /// Gives `false` if an f16 sum overflows.
    #[inline(always)]
    fn each_step<S: Simd, const N: usize>(
        &self,
        simd: S,
        adder: Option<Adder>,
        form: &Form,
        result: Element,
        work: Work,
        sums: &mut [Run],
    ) -> bool {
        for first in (0..self.depth).step_by(N) {
            for (row, sum) in self.rows.iter().zip(&mut *sums) {
                let terms = Terms {
                    values: form.products::<S, N>(simd, work.file, work.values, row, first),
                    units: form.products::<S, N>(simd, work.file, work.units, row, first),
                };
                *sum = simd.to_run(adders::add(simd, adder, &terms, simd.load(sum), result));
            }
            if result == Element::F16 && !all_within(sums, ADDEND_RANGE) {
                return false;
            }
        }
        true
    }
}

impl Form {
    /// Those of one step of a row.
    #[inline(always)]
    fn products<S: Simd, const N: usize>(
        &self,
        simd: S,
        file: &File,
        panels: &[Run],
        row: &Row,
        k: usize,
    ) -> [S::V; N] {
        let (first, lane) = (usize::from(row.a) + k, usize::from(row.lane) % 16);
        let (a, b) = (&panels[first..][..N], &panels[usize::from(row.b)..]);
        let mut products = [simd.splat(0); N];
        match self {
            Form::Dense => {
                let b = &b[k..][..N];
                for index in 0..N {
                    products[index] = simd.multiply(simd.splat(a[index][lane]), simd.load(&b[index]));
                }
            }
            Form::Sparse(fields) => {
                for index in 0..N {
                    let Field { run, shift } = fields[first + index];
                    let chosen = (k + index) / 2 * 4 + (file[usize::from(run)][lane] >> shift & 3) as usize;
                    products[index] = simd.multiply(simd.splat(a[index][lane]), simd.load(&b[chosen]));
                }
            }
            Form::Quads(quads) => {
                for index in 0..N {
                    let mut spread = [0; 16];
                    for (four, quad) in spread.as_chunks_mut().0.iter_mut().zip(quads) {
                        *four = [a[index][4 * quad + lane]; 4];
                    }
                    products[index] = simd.multiply(simd.load(&spread), simd.load(&b[k + index]));
                }
            }
        }
        products
    }
}

#[derive(Clone, Copy)]
struct Work<'a> {
    file: &'a File,
    values: &'a [Run],
    units: &'a [Run],
}

/// Gives whether all the values are in [`FACTOR_RANGE`].
#[inline(always)]
fn find_units(values: &[Run], least_exponent: i32, units: &mut [Run]) -> bool {
    for (unit, &value) in units.as_flattened_mut().iter_mut().zip(values.as_flattened()) {
        *unit = if value & !SIGN == 0 { 0 } else { (value & F32_EXPONENT).max(adders::two_to(least_exponent)) };
    }
    all_within(values, FACTOR_RANGE)
}

/// Whether each float is zero or between two powers of two.
#[inline(always)]
fn all_within(values: &[Run], [least, most]: [i32; 2]) -> bool {
    let (mut below_smallest, mut largest) = (u32::MAX, 0);
    for &value in values.as_flattened() {
        below_smallest = below_smallest.min((value & !SIGN).wrapping_sub(1));
        largest = largest.max(value & !SIGN);
    }
    below_smallest >= adders::two_to(least) && largest < adders::two_to(most)
}
