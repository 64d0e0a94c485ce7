//! The specification: a product in plain Rust, element by element.

use wavetank_ir::matrix::{Array, Element, Factor, Matrix, Place, Source, Steps};
use wavetank_silicon::{self as silicon, Sum};

use crate::element::encode;

/// Does a product as [`Matrix`] defines it. `vectors` is the wave's whole file, with register `r` at `r * lanes`.
pub fn reference(matrix: &Matrix, lanes: usize, vectors: &mut [u32]) {
    let mut file = Operands { lanes, vectors };
    let results: Vec<Vec<u64>> = (0..matrix.copies).map(|copy| product(&matrix.of_copy(copy), &file)).collect();
    let columns = matrix.d.layout.extents()[2];
    for (index, place) in matrix.d.layout.places().into_iter().enumerate() {
        file.write(&matrix.d, place, results[index / columns % matrix.copies][index]);
    }
}

/// The bits of D's elements.
fn product(matrix: &Matrix, file: &Operands) -> Vec<u64> {
    let [blocks, rows, columns] = matrix.d.layout.extents();
    let (a, b) = (file.factor(&matrix.a), file.factor(&matrix.b));
    let (a_depth, b_depth) = (a.len() / (blocks * rows), b.len() / (blocks * columns));
    let b = transpose_blocks(&b, columns, b_depth);
    let places = matrix.sparsity.map(|array| file.bits(&array));
    let mut sums = file.addend(matrix);
    let b_row = |row: usize, k: usize| {
        let b_k = places.as_ref().map_or(k, |places| k / 2 * 4 + places[row * a_depth + k] as usize);
        &b[(row / rows * b_depth + b_k) * columns..][..columns]
    };
    if let Some(steps) = matrix.steps {
        let pair = |index: usize, k| [a[index / columns * a_depth + k], b_row(index / columns, k)[index % columns]];
        let total = |(index, addend)| sum_in_steps(matrix, steps, addend, a_depth, |k| pair(index, k));
        return sums.into_iter().enumerate().map(total).collect();
    }
    let mut infinite_inputs: Vec<bool> = sums.iter().map(|c| c.is_infinite()).collect();

    for (row, (sums, infinite)) in sums.chunks_mut(columns).zip(infinite_inputs.chunks_mut(columns)).enumerate() {
        for k in 0..a_depth {
            let (a, b) = (a[row * a_depth + k], b_row(row, k));
            accumulate(matrix, sums, a, b);
            if matrix.saturate {
                for (infinite, b) in infinite.iter_mut().zip(b) {
                    *infinite |= (a * b).is_infinite();
                }
            }
        }
    }

    let finish = |(sum, infinite): (f64, bool)| {
        let sum = if matrix.flush_result && sum.abs() < f32::MIN_POSITIVE.into() { 0.0 } else { sum };
        encode(matrix.d.element, sum, matrix.saturate && !infinite)
    };
    sums.into_iter().zip(infinite_inputs).map(finish).collect()
}

/// The bits of one element of D, from its pair of factors for each `k`.
fn sum_in_steps(matrix: &Matrix, steps: Steps, addend: f64, depth: usize, pair: impl Fn(usize) -> [f64; 2]) -> u64 {
    let pairs_of_steps = (0..depth).step_by(steps.products).map(|first| (first..first + steps.products).map(&pair));
    let Some(adder) = steps.adder else {
        let total = pairs_of_steps
            .fold(addend as i32, |sum, pairs| sum.saturating_add(pairs.map(|[a, b]| a * b).sum::<f64>() as i32));
        return (total as u32).into();
    };
    let format = match matrix.d.element {
        Element::F16 => Sum::Half { saturates: matrix.saturate },
        Element::Bf16 => Sum::Bfloat,
        _ => Sum::Single,
    };
    let least = [&matrix.a, &matrix.b].map(|factor| factor.array.element.least_exponent());
    let factors =
        |pair: [f64; 2]| [0, 1].map(|side| silicon::Factor { value: pair[side], least_exponent: least[side] });
    let total =
        pairs_of_steps.fold(adder.first_addend(addend as f32), |sum, pairs| adder.add(pairs.map(factors), sum, format));
    if total.is_infinite() && format == Sum::Single && matrix.saturate {
        let is_overflow = addend.is_finite() && (0..depth).flat_map(pair).all(f64::is_finite);
        return encode(Element::F32, total.into(), is_overflow);
    }
    format.encode(total).into()
}

/// One fused multiply-add for each column of a row.
fn accumulate(matrix: &Matrix, sums: &mut [f64], a: f64, b: &[f64]) {
    for (sum, &b) in sums.iter_mut().zip(b) {
        *sum = match matrix.a.array.element {
            Element::F64 => a.mul_add(b, *sum),
            Element::F32 => (a as f32).mul_add(b as f32, *sum as f32).into(),
            _ if matrix.d.element == Element::I32 => *sum + a * b,
            // These products have at most 24 significant bits, so rounding their sums to f64 first changes nothing.
            _ => ((*sum + a * b) as f32).into(),
        };
    }
}

fn transpose_blocks(values: &[f64], rows: usize, columns: usize) -> Vec<f64> {
    let mut transposed = Vec::with_capacity(values.len());
    for block in values.chunks(rows * columns) {
        for column in 0..columns {
            transposed.extend(block[column..].iter().step_by(columns));
        }
    }
    transposed
}

struct Operands<'a> {
    lanes: usize,
    vectors: &'a mut [u32],
}

impl Operands<'_> {
    fn factor(&self, factor: &Factor) -> Vec<f64> {
        let element = factor.array.element;
        let flushed_unless = element.exponent_field().filter(|_| factor.flush).map_or(!0, u64::from);
        let decode = |(index, bits): (usize, u64)| {
            let value = if bits & flushed_unless == 0 && factor.flush { 0.0 } else { element.value(bits) };
            if factor.negate[index % 2] { -value } else { value }
        };
        let mut values: Vec<f64> = self.bits(&factor.array).into_iter().enumerate().map(decode).collect();
        if let Some(scales) = factor.scale.map(|array| self.values(&array)) {
            let run = values.len() / scales.len();
            for (index, value) in values.iter_mut().enumerate() {
                *value *= scales[index / run];
            }
        }
        values
    }

    fn addend(&self, matrix: &Matrix) -> Vec<f64> {
        let mut values = match &matrix.c.source {
            Source::Registers(array) => self.values(array),
            &Source::Constant(element, bits) => vec![element.value(bits); matrix.d.layout.extents().iter().product()],
        };
        for value in &mut values {
            *value = if matrix.c.absolute { value.abs() } else { *value };
            *value = if matrix.c.negate { -*value } else { *value };
        }
        values
    }

    fn values(&self, array: &Array) -> Vec<f64> {
        self.bits(array).into_iter().map(|bits| array.element.value(bits)).collect()
    }

    fn bits(&self, array: &Array) -> Vec<u64> {
        let width = array.element.bits();
        let read = |place| {
            let (word, shift) = self.locate(array, place);
            let next = if shift + width > 32 { self.vectors[word + self.lanes] } else { 0 };
            (u64::from(self.vectors[word]) | u64::from(next) << 32) >> shift & !0 >> (64 - width)
        };
        array.layout.places().into_iter().map(read).collect()
    }

    fn write(&mut self, array: &Array, place: Place, bits: u64) {
        let (word, shift) = self.locate(array, place);
        match array.element.bits() {
            16 => self.vectors[word] = self.vectors[word] & !(0xffff << shift) | (bits as u32) << shift,
            32 => self.vectors[word] = bits as u32,
            _ => (self.vectors[word], self.vectors[word + self.lanes]) = (bits as u32, (bits >> 32) as u32),
        }
    }

    /// The word where an element starts, and its first bit there.
    fn locate(&self, array: &Array, place: Place) -> (usize, usize) {
        let bit = place.item * array.element.bits();
        ((usize::from(array.register) + bit / 32) * self.lanes + place.lane, bit % 32)
    }
}
