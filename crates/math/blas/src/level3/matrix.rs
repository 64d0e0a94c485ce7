//! A batch of matrices, seen through transposes and blocks, and the launch of kernels that walk over one in tiles.

use wavetank_kernels::gemm::{Structure, Triangle};

use crate::call::Call;
use crate::operands::{Argument, Array};
use crate::program::{GRID_LIMIT, Program, groups};
use crate::status::{Result, Status};
use crate::types::{Operation, Type};

/// The rows and columns of a tile in `tiles.hip`.
pub const TILE: i64 = 32;

/// A view of an [`Array`], whose `step` goes from one column to the next.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub array: Array,
    pub row_step: i64,
    pub batches: i64,
    pub rows: i64,
    pub columns: i64,
    pub conjugate: bool,
    pub structure: Structure,
}

impl Call<'_> {
    /// An argument that has this shape after `operation`. It checks the sizes and the leading dimension.
    pub(super) fn matrix(&self, name: &str, operation: Operation, rows: i64, columns: i64) -> Result<Matrix> {
        let (array, batches) = (self.array(name), self.batch_count());
        let (rows, columns) = if operation == Operation::None { (rows, columns) } else { (columns, rows) };
        Status::InvalidSize.when(rows < 0 || columns < 0 || batches < 0 || array.step < rows && !self.is_internal())?;
        Ok(Matrix::new(array, [batches, rows, columns]).after(operation))
    }

    /// Launches a kernel of `program` that has a workgroup for each tile of `over`, and loops if there are too many.
    pub(super) fn launch_tiles(
        &self,
        program: &Program,
        kernel: &'static str,
        over: &Matrix,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let tiles = groups(over.rows, TILE).saturating_mul(groups(over.columns, TILE));
        self.launch(program, kernel, [tiles.min(1 << 22), over.batches.min(GRID_LIMIT), 1], [256, 1, 1], arguments)
    }
}

/// The program that has `text` after `tiles.hip`, for elements of type `T`.
pub fn tiled_program(text: &'static str, ty: Type) -> Program {
    Program::new(include_str!("tiles.hip")).then(text).with_type("T", ty).with_constant("TILE", TILE)
}

impl Matrix {
    /// A general column-major matrix.
    pub fn new(array: Array, [batches, rows, columns]: [i64; 3]) -> Matrix {
        Matrix { array, row_step: 1, batches, rows, columns, conjugate: false, structure: Structure::General }
    }

    pub fn ty(&self) -> Type {
        self.array.ty
    }

    pub fn is_null(&self) -> bool {
        self.array.is_null()
    }

    pub fn is_empty(&self) -> bool {
        self.batches == 0 || self.rows == 0 || self.columns == 0
    }

    /// Whether the caller passed one pointer for both.
    pub fn is_at(&self, other: &Matrix) -> bool {
        (self.array.address, self.array.offset) == (other.array.address, other.array.offset)
    }

    pub fn is_lower(&self) -> bool {
        self.structure.triangle() == Some(Triangle::Lower)
    }

    pub fn with(self, structure: Structure) -> Matrix {
        Matrix { structure, ..self }
    }

    pub fn after(self, operation: Operation) -> Matrix {
        match operation {
            Operation::None => self,
            Operation::Transpose => self.transposed(),
            Operation::ConjugateTranspose => Matrix { conjugate: !self.conjugate, ..self.transposed() },
        }
    }

    pub fn transposed(self) -> Matrix {
        let array = Array { step: self.row_step, ..self.array };
        let structure = self.structure.transposed();
        Matrix { array, row_step: self.array.step, rows: self.columns, columns: self.rows, structure, ..self }
    }

    pub fn transposed_if(self, condition: bool) -> Matrix {
        if condition { self.transposed() } else { self }
    }

    /// The first `count` rows and the rest, as general matrices.
    pub fn split_rows(self, count: i64) -> [Matrix; 2] {
        let whole = self.with(Structure::General);
        let array = self.array.advanced(count.wrapping_mul(self.row_step));
        [Matrix { rows: count, ..whole }, Matrix { array, rows: self.rows - count, ..whole }]
    }

    /// The first `count` columns and the rest, as general matrices.
    pub fn split_columns(self, count: i64) -> [Matrix; 2] {
        self.transposed().split_rows(count).map(Matrix::transposed)
    }

    /// The first `count` problems and the rest.
    pub fn split_batches(self, count: i64) -> [Matrix; 2] {
        let array = match self.array {
            array if array.is_null() => array,
            array if array.indirect => Array { address: array.address + 8 * count as u64, ..array },
            array => array.advanced(count.wrapping_mul(array.stride)),
        };
        [Matrix { batches: count, ..self }, Matrix { array, batches: self.batches - count, ..self }]
    }

    /// The same rows from last to first.
    pub fn upside_down(self) -> Matrix {
        Matrix { array: self.array.advanced((self.rows - 1) * self.row_step), row_step: -self.row_step, ..self }
    }
}

impl Argument for Matrix {
    fn append_to(&self, words: &mut Vec<u64>) {
        self.array.append_to(words);
        words.extend([self.row_step, self.batches, self.rows, self.columns, self.conjugate.into()].map(|n| n as u64));
    }
}
