//! Full, banded and packed matrices as one kind of storage, and what a stored part stands for.
//!
//! In all three, element (i, j) lies at `offset + i + j * step + curve * j * (j + 1) / 2`:
//!
//! | Storage | offset | step | curve |
//! |---|---|---|---|
//! | Full | 0 | lda | 0 |
//! | Banded | diagonals above the main one | lda - 1 | 0 |
//! | Packed upper triangle | 0 | 0 | 1 |
//! | Packed lower triangle | 0 | n | -1 |
//!
//! The elements that are stored are a range of diagonals, which are numbered i - j.

use std::ops::Range;

use wavetank_kernels::gemm::Triangle;

use crate::call::Call;
use crate::operands::{Argument, Array};
use crate::status::{Result, Status};
use crate::types::Operation;

/// The matrix of a call.
#[derive(Clone)]
pub struct Matrix {
    pub storage: Storage,
    pub rows: i64,
    pub columns: i64,
    /// The stored diagonals.
    pub diagonals: Range<i64>,
}

/// Where a matrix's elements lie.
#[derive(Clone, Copy)]
pub struct Storage {
    pub array: Array,
    curve: i64,
}

impl Matrix {
    /// The matrix that the call's parameters describe, after checking all its sizes. `None` means nothing to do.
    pub fn of(call: &Call) -> Result<Option<Matrix>> {
        let given = |name| call.has(name).then(|| call.int(name));
        let fill = call.has("uplo").then(|| call.fill("uplo")).transpose()?;
        let columns = call.int("n");
        let rows = given("m").unwrap_or(columns);
        let by_fill = |width| if fill == Some(Triangle::Upper) { (0, width) } else { (width, 0) };
        // How many diagonals a banded matrix has below and above the main one.
        let band = given("kl").zip(given("ku")).or(given("k").map(by_fill));

        let least_step = band.map_or(rows.max(1).into(), |(below, above)| i128::from(below) + i128::from(above) + 1);
        let is_invalid = ["m", "n", "k", "kl", "ku", "batch_count"].into_iter().filter_map(given).any(i64::is_negative)
            || ["incx", "incy"].into_iter().filter_map(given).any(|increment| increment == 0)
            || given("lda").is_some_and(|lda| i128::from(lda) < least_step);
        Status::InvalidSize.when(is_invalid && !call.is_internal())?;
        if rows <= 0 || columns <= 0 || call.batch_count() <= 0 {
            return Ok(None);
        }
        // rocBLAS defines larger sides for gemv and ger alone, and its tests expect the others to refuse them.
        let is_too_large = ["m", "n", "k", "kl", "ku"].into_iter().filter_map(given).any(|side| side > i32::MAX.into());
        Status::InvalidSize.when(is_too_large && (fill.is_some() || band.is_some()))?;

        let (array, curve) = match (call.has("AP"), band, fill) {
            (true, _, Some(Triangle::Upper)) => (Array { step: 0, ..call.array("AP") }, 1),
            (true, ..) => (Array { step: columns, ..call.array("AP") }, -1),
            (false, Some((_, above)), _) => (Array { step: call.int("lda") - 1, ..call.array("A") }.advanced(above), 0),
            (false, None, _) => (call.array("A"), 0),
        };
        let (below, above) = band.unwrap_or(if fill.is_some() { by_fill(columns) } else { (rows, columns) });
        let diagonals = -above.min(columns - 1)..below.min(rows - 1) + 1;
        Ok(Some(Matrix { storage: Storage { array, curve }, rows, columns, diagonals }))
    }

    /// The stored diagonals of a triangle, without the main one.
    fn off_diagonals(&self) -> Range<i64> {
        if self.diagonals.start < 0 { self.diagonals.start..0 } else { 1..self.diagonals.end }
    }
}

/// A linear map: the sum of some diagonals of a matrix, the transpose of some, and perhaps a special main diagonal.
#[derive(Clone)]
pub struct Operator {
    pub matrix: Matrix,
    pub inputs: i64,
    pub outputs: i64,
    direct: Range<i64>,
    transposed: Range<i64>,
    /// Whether the transposed part is conjugated too.
    conjugated: bool,
    diagonal: MainDiagonal,
}

#[derive(Clone, Copy)]
enum MainDiagonal {
    /// It is among the operator's other diagonals.
    Stored,
    /// It holds ones, and isn't read.
    Unit,
    /// Only its real parts count.
    Real,
}

impl Operator {
    /// op(A) of a general or triangular matrix.
    pub fn of(call: &Call) -> Result<Option<Operator>> {
        let operation = call.operation("transA")?;
        let is_unit = call.has("diag") && call.has_unit_diagonal()?;
        Ok(Matrix::of(call)?.map(|matrix| {
            let (used, diagonal) = match is_unit {
                true => (matrix.off_diagonals(), MainDiagonal::Unit),
                false => (matrix.diagonals.clone(), MainDiagonal::Stored),
            };
            let (outputs, inputs, direct, transposed) = match operation {
                Operation::None => (matrix.rows, matrix.columns, used, 0..0),
                _ => (matrix.columns, matrix.rows, 0..0, used),
            };
            let conjugated = operation == Operation::ConjugateTranspose;
            Operator { matrix, inputs, outputs, direct, transposed, conjugated, diagonal }
        }))
    }

    /// The symmetric or Hermitian matrix of which one triangle is stored.
    pub fn mirrored(matrix: Matrix, hermitian: bool) -> Operator {
        let (direct, diagonal) = match hermitian {
            true => (matrix.off_diagonals(), MainDiagonal::Real),
            false => (matrix.diagonals.clone(), MainDiagonal::Stored),
        };
        let (n, transposed) = (matrix.rows, matrix.off_diagonals());
        Operator { matrix, inputs: n, outputs: n, direct, transposed, conjugated: hermitian, diagonal }
    }

    /// Whether no output depends on a later input.
    pub fn is_lower(&self) -> bool {
        self.direct.start >= 0 && self.transposed.end <= 1
    }

    /// The number of stored diagonals.
    pub fn bandwidth(&self) -> i64 {
        self.matrix.diagonals.end.saturating_sub(self.matrix.diagonals.start)
    }
}

impl Argument for Range<i64> {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.extend([self.start as u64, self.end as u64]);
    }
}

impl Argument for Storage {
    fn append_to(&self, words: &mut Vec<u64>) {
        self.array.append_to(words);
        self.curve.append_to(words);
    }
}

impl Argument for Operator {
    fn append_to(&self, words: &mut Vec<u64>) {
        let fields: [&dyn Argument; _] =
            [&self.matrix.storage, &self.direct, &self.transposed, &self.conjugated, &(self.diagonal as i64)];
        for field in &fields {
            field.append_to(words);
        }
    }
}
