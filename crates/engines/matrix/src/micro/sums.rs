//! Sums that can't be accumulated where they are. C is brought to working space as f32, and D is stored from there.

use wavetank_ir::matrix::{Element, Matrix, Source};

use super::{Field, SIGN};
use crate::simd::{Run, Simd, vectorized};

/// The plan for C and D.
pub(super) struct Staging {
    /// A field for each row of working space, or none if C is `constant`.
    addend: Box<[Field]>,
    addend_element: Element,
    /// As an f32, unless it is an integer.
    constant: u32,
    kept_bits: u32,
    flipped_bits: u32,
    result: Box<[Field]>,
    result_element: Element,
    saturate: bool,
}

impl Staging {
    /// `rows` has the index of the first element of each row of working space.
    pub(super) fn new(matrix: &Matrix, lanes: usize, rows: &[[usize; 3]]) -> Staging {
        let fields = |array| rows.iter().map(|&index| Field::of(array, lanes, index)).collect();
        let (addend, addend_element, constant) = match &matrix.c.source {
            Source::Registers(array) => (fields(array), array.element, 0),
            &Source::Constant(Element::I32, bits) => (Box::default(), Element::I32, bits as u32),
            &Source::Constant(element, bits) => (Box::default(), Element::F32, (element.value(bits) as f32).to_bits()),
        };
        Staging {
            addend,
            addend_element,
            constant,
            kept_bits: if matrix.c.absolute { !SIGN } else { !0 },
            flipped_bits: if matrix.c.negate { SIGN } else { 0 },
            result: fields(&matrix.d),
            result_element: matrix.d.element,
            saturate: matrix.saturate,
        }
    }

    /// Gives the sums their first values.
    #[inline(always)]
    pub(super) fn begin<S: Simd>(&self, simd: S, file: &[Run], sums: &mut [Run]) {
        let sums = &mut sums[..self.result.len()];
        vectorized!(
            simd,
            match self.addend_element {
                Element::F16 => self.load_addend(simd, Element::F16, file, sums),
                Element::Bf16 => self.load_addend(simd, Element::Bf16, file, sums),
                _ => self.load_addend(simd, Element::F32, file, sums),
            }
        )
    }

    /// Stores D. Gives `false` instead if a float might have to saturate.
    #[inline(always)]
    pub(super) fn finish<S: Simd>(&self, simd: S, file: &mut [Run], sums: &[Run]) -> bool {
        vectorized!(simd, self.store_result(simd, file, &sums[..self.result.len()]))
    }

    #[inline(always)]
    fn load_addend<S: Simd>(&self, simd: S, element: Element, file: &[Run], sums: &mut [Run]) {
        if self.addend.is_empty() {
            sums.fill([self.constant & self.kept_bits ^ self.flipped_bits; 16]);
        }
        let (kept, flipped) = (simd.splat(self.kept_bits), simd.splat(self.flipped_bits));
        for (field, sum) in self.addend.iter().zip(sums) {
            let word = simd.load(&file[usize::from(field.run)]);
            let float = match (element, field.shift) {
                (Element::F16, 0) => simd.widen_halves(word)[0],
                (Element::F16, _) => simd.widen_halves(word)[1],
                (Element::Bf16, 0) => simd.shift_left(word, 16),
                (Element::Bf16, _) => simd.and(word, simd.splat(0xffff_0000)),
                _ => word,
            };
            *sum = simd.to_run(simd.xor(simd.and(float, kept), flipped));
        }
    }

    #[inline(always)]
    fn store_result<S: Simd>(&self, simd: S, file: &mut [Run], sums: &[Run]) -> bool {
        if self.saturate && any_beyond(self.result_element, sums) {
            return false;
        }
        for (field, sum) in self.result.iter().zip(sums) {
            let out = &mut file[usize::from(field.run)];
            let half = match self.result_element {
                Element::F16 => simd.narrow_to_halves(simd.load(sum)),
                Element::Bf16 => narrow_to_brain_floats(simd, simd.load(sum)),
                _ => {
                    *out = *sum;
                    continue;
                }
            };
            let other_half = simd.and(simd.load(out), simd.splat(!(0xffff << field.shift)));
            *out = simd.to_run(simd.or(other_half, simd.shift_left(half, field.shift.into())));
        }
        true
    }
}

/// Whether any sum is outside a format's finite range.
#[inline(always)]
fn any_beyond(element: Element, sums: &[Run]) -> bool {
    let largest = match element {
        Element::F16 => half::f16::MAX.to_f32_const(),
        Element::Bf16 => half::bf16::MAX.to_f32_const(),
        _ => f32::MAX,
    };
    let mut beyond = false;
    for &sum in sums.as_flattened() {
        beyond |= f32::from_bits(sum).abs() > largest;
    }
    beyond
}

/// Rounds to nearest even, into each low half.
#[inline(always)]
fn narrow_to_brain_floats<S: Simd>(simd: S, x: S::V) -> S::V {
    let odd = simd.and(simd.shift_right(x, 16), simd.splat(1));
    let increment = simd.add(odd, simd.splat(0x7fff));
    // A NaN is quiet after an FMA, so it needs only to be kept from carrying.
    let is_nan = simd.signed_shift_right(simd.add(simd.and(x, simd.splat(!SIGN)), simd.splat(0x007f_ffff)), 31);
    simd.shift_right(simd.add(x, simd.xor(increment, simd.and(increment, is_nan))), 16)
}
