//! A product as multiply-adds in the order of `k`, where the destination's matrix unit has nothing that fits.

use rustc_hash::FxHashMap;
use wavetank_ir::matrix::{Array, Element, Factor, Matrix};

use super::tiling::inverse;
use super::{Lowering, Wanted, sum_element};
use crate::llvm::{DOUBLE, FLOAT, I32, I64, Term, word};

/// The elements that have been fetched, by their operand's first register and each lane's place in it.
type Fetched = FxHashMap<(u16, Wanted), Term>;

/// For each lane, a block and a row or column.
type LaneLines = Vec<Option<[usize; 2]>>;

impl Lowering<'_> {
    /// Takes and gives the sums, one for each of D's items.
    pub(super) fn plain_product(&mut self, matrix: &Matrix, mut sums: Vec<Term>) -> Vec<Term> {
        let (format, indices) = (sum_element(matrix), inverse(&matrix.d.layout, self.setting.lanes));
        let (ty, mut fetched) = (sums[0].ty, [(); 5].map(|()| Fetched::default()));
        if matrix.saturate {
            sums = sums.into_iter().map(|sum| self.body.convert("sext", sum, I64)).collect();
        }
        for k in 0..matrix.a.array.layout.extents()[2] {
            for (sum, indices) in sums.iter_mut().zip(&indices) {
                let [rows, columns]: [LaneLines; 2] =
                    [1, 2].map(|axis| indices.iter().map(|index| index.map(|it| [it[0], it[axis]])).collect());
                let [of_a, a_scales, of_b, b_scales, places] = &mut fetched;
                let a = self.factor_element(&matrix.a, &rows, k, format, [of_a, a_scales]);
                let mut b_at =
                    |this: &mut Self, k| this.factor_element(&matrix.b, &columns, k, format, [of_b, b_scales]);
                let b = match &matrix.sparsity {
                    None => b_at(self, k),
                    Some(sparsity) => {
                        let place = self.fetched(sparsity, &rows, k, Element::U2, places);
                        let mut chosen = b_at(self, k / 2 * 4);
                        for position in 1..4 {
                            let is_it = self.body.compare("icmp eq", place, word(position as u32));
                            let candidate = b_at(self, k / 2 * 4 + position);
                            chosen = self.body.select(is_it, candidate, chosen);
                        }
                        chosen
                    }
                };
                *sum = self.multiply_add(format, [a, b, *sum]);
            }
        }
        let finished = |sum| match () {
            () if matrix.saturate => {
                let above = self.body.call(I64, "smax", &[sum, I64.constant(i64::from(i32::MIN) as u64)]);
                let within = self.body.call(I64, "smin", &[above, I64.constant(i32::MAX as u64)]);
                self.body.bits_as(within, ty)
            }
            () if matrix.flush_result => self.flushed_single(sum),
            () => sum,
        };
        sums.into_iter().map(finished).collect()
    }

    fn multiply_add(&mut self, format: Element, [a, b, sum]: [Term; 3]) -> Term {
        if format == Element::I32 {
            let product = self.body.binary("mul", a, b);
            let product = self.body.convert("sext", product, sum.ty);
            return self.body.binary("add", sum, product);
        }
        let (ty, wide_sum) = (a.ty.float(), if a.ty == sum.ty { sum } else { self.widened(sum) });
        let numbers = [a, b, wide_sum].map(|bits| self.body.bits_as(bits, ty));
        let result = self.body.call(ty, "fma", &numbers);
        let result = self.body.convert("fptrunc", result, sum.ty.float());
        self.body.bits_as(result, sum.ty)
    }

    fn factor_element(
        &mut self,
        factor: &Factor,
        lines: &LaneLines,
        k: usize,
        format: Element,
        [own, scales]: [&mut Fetched; 2],
    ) -> Term {
        let mut bits = self.fetched(&factor.array, lines, k, format, own);
        if factor.negate[k % 2] {
            bits = self.body.with("xor", bits, 1 << (bits.ty.bits() - 1));
        }
        let Some(scale) = &factor.scale else { return bits };
        let run = factor.array.layout.extents()[2] / scale.layout.extents()[2];
        let scale = self.fetched(scale, lines, k / run, format, scales);
        // One factor may leave the range of an f32, though the product does not.
        let [number, scale] = [bits, scale].map(|bits| self.widened(bits));
        let scaled = self.body.binary("fmul", number, scale);
        self.body.bits_as(scaled, I64)
    }

    /// An f32's bits as an f64.
    fn widened(&mut self, bits: Term) -> Term {
        let single = self.body.bits_as(bits, FLOAT);
        self.body.convert("fpext", single, DOUBLE)
    }

    fn fetched(&mut self, array: &Array, lines: &LaneLines, k: usize, format: Element, known: &mut Fetched) -> Term {
        let wanted: Wanted =
            lines.iter().map(|line| line.map(|[block, line]| array.layout.place([block, line, k]))).collect();
        *known.entry((array.register, wanted.clone())).or_insert_with(|| {
            let operand = self.operand(array);
            self.gather(&wanted, if format == Element::F64 { I64 } else { I32 }.zero(), &mut |this, item| {
                let bits = this.item(&operand, item);
                this.convert_element(bits, array.element, format)
            })
        })
    }
}
