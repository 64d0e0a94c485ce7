//! Products of f64: one block of 16x16x4, or four of 4x4x4.

use wavetank_ir::matrix::{Array, Matrix, Source};

use super::{Field, SIGN, lies_across_lanes};
use crate::simd::{Run, Simd, vectorized};

const DEPTH: usize = 4;

/// The plan for such a product. It names the runs of low words; high words are a register further on.
pub(crate) struct Doubles {
    a: [u16; DEPTH],
    b: [u16; DEPTH],
    /// Four or sixteen.
    rows: Box<[u16]>,
    runs_per_register: usize,
    /// What A's high words are XORed with. Negating B comes to the same.
    sign: u32,
    /// D's first run.
    result: usize,
    addend: Addend,
    negate_addend: bool,
}

enum Addend {
    /// With C's first run.
    Registers(usize),
    Constant(u64),
}

impl Doubles {
    pub(super) fn new(matrix: &Matrix, lanes: usize) -> Option<Doubles> {
        let (a, b, d) = (&matrix.a.array, &matrix.b.array, &matrix.d);
        let [blocks, rows, columns] = d.layout.extents();
        let regular = matches!((blocks, rows, columns), (1, 16, 16) | (4, 4, 4))
            && a.layout.extents()[2] == DEPTH
            && [(a, 1), (b, 1), (d, 2)].iter().all(|&(array, axis)| lies_across_lanes(array, axis, rows))
            && [&matrix.a, &matrix.b].iter().all(|factor| factor.negate[0] == factor.negate[1] && !factor.flush);
        if !regular || matrix.c.absolute || matrix.saturate || matrix.flush_result {
            return None;
        }
        let runs_per_register = lanes / 16;
        let by_depth = |array: &Array| std::array::from_fn(|k| Field::of(array, lanes, [0, 0, k]).run);
        Some(Doubles {
            a: by_depth(a),
            b: by_depth(b),
            rows: (0..rows).map(|row| Field::of(d, lanes, [0, row, 0]).run).collect(),
            runs_per_register,
            sign: if matrix.a.negate == matrix.b.negate { 0 } else { SIGN },
            result: usize::from(d.register) * runs_per_register,
            addend: match matrix.c.source {
                Source::Registers(c) => Addend::Registers(usize::from(c.register) * runs_per_register),
                Source::Constant(_, bits) => Addend::Constant(bits),
            },
            negate_addend: matrix.c.negate,
        })
    }

    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, file: &mut [Run]) {
        vectorized!(simd, Work { plan: self, file }.run(simd));
    }
}

struct Work<'a> {
    plan: &'a Doubles,
    file: &'a mut [Run],
}

impl Work<'_> {
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let plan = self.plan;
        let (mut a, mut b) = ([[simd.splat(0); 2]; DEPTH], [[simd.splat(0); 2]; DEPTH]);
        for k in 0..DEPTH {
            let [low, high] = self.load(simd, plan.a[k]);
            a[k] = [low, simd.xor(high, simd.splat(plan.sign))];
            let [low, high] = self.load(simd, plan.b[k]);
            b[k] = simd.zip(low, high);
        }
        self.copy_addend_to_result();

        if plan.rows.len() == 4 {
            for (row, &run) in (0..).zip(&plan.rows) {
                let mut sum = self.load_sum(simd, run);
                for ([low, high], b) in a.iter().zip(&b) {
                    let a = simd.zip(simd.quad_broadcast(*low, row), simd.quad_broadcast(*high, row))[0];
                    sum = [simd.fma64(a, b[0], sum[0]), simd.fma64(a, b[1], sum[1])];
                }
                self.store_sum(simd, run, sum);
            }
            return;
        }
        let mut zipped = [[[0; 16]; 2]; DEPTH];
        for (out, [low, high]) in zipped.iter_mut().zip(a) {
            let pairs = simd.zip(low, high);
            *out = [simd.to_run(pairs[0]), simd.to_run(pairs[1])];
        }
        for (row, &run) in plan.rows.iter().enumerate() {
            let mut sum = self.load_sum(simd, run);
            for (a, b) in zipped.iter().zip(&b) {
                let [low, high] = a[row / 2 % 2].as_chunks().0[row / 4 % 4 * 2 + row % 2];
                let a = simd.splat64(u64::from(low) | u64::from(high) << 32);
                sum = [simd.fma64(a, b[0], sum[0]), simd.fma64(a, b[1], sum[1])];
            }
            self.store_sum(simd, run, sum);
        }
    }

    /// A and B have been read by now, so it doesn't matter what D overlaps.
    #[inline(always)]
    fn copy_addend_to_result(&mut self) {
        let plan = self.plan;
        match plan.addend {
            Addend::Registers(first) if first == plan.result => {}
            Addend::Registers(first) => self.file.copy_within(first..first + 2 * plan.rows.len(), plan.result),
            Addend::Constant(bits) => {
                for &run in &plan.rows {
                    self.file[usize::from(run)] = [bits as u32; 16];
                    self.file[usize::from(run) + plan.runs_per_register] = [(bits >> 32) as u32; 16];
                }
            }
        }
        if plan.negate_addend {
            for &run in &plan.rows {
                for word in &mut self.file[usize::from(run) + plan.runs_per_register] {
                    *word ^= SIGN;
                }
            }
        }
    }

    /// Low words and high words.
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, run: u16) -> [S::V; 2] {
        let run = usize::from(run);
        [simd.load(&self.file[run]), simd.load(&self.file[run + self.plan.runs_per_register])]
    }

    #[inline(always)]
    fn load_sum<S: Simd>(&self, simd: S, run: u16) -> [S::V; 2] {
        let [low, high] = self.load(simd, run);
        simd.zip(low, high)
    }

    #[inline(always)]
    fn store_sum<S: Simd>(&mut self, simd: S, run: u16, sum: [S::V; 2]) {
        let [low, high] = simd.unzip(sum[0], sum[1]);
        self.file[usize::from(run)] = simd.to_run(low);
        self.file[usize::from(run) + self.plan.runs_per_register] = simd.to_run(high);
    }
}
