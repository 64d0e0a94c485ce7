//! A matrix times a vector.

use std::ops::Range;

use super::storage::{Matrix, Operator};
use super::{BLOCK, program};
use crate::call::Call;
use crate::operands::{Argument, Array, Scalar};
use crate::program::{GRID_LIMIT, Program, groups};
use crate::status::{Result, Status};

/// The outputs that a workgroup finds at a time. A solve needs them to fit in one wave.
const TILE: i64 = 32;
/// Workgroups share a tile's inputs until there are this many. It is the same on every GPU, and so are the results.
const ENOUGH_WORKGROUPS: i64 = 1024;
/// The fewest inputs that are worth a workgroup of their own.
const SMALLEST_SHARE: i64 = 256;

/// y = alpha op(A) x + beta y.
pub fn general_product(call: &Call) -> Result<()> {
    scaled_product(call, Operator::of(call)?)
}

/// y = alpha A x + beta y, from one triangle of a symmetric A.
pub fn symmetric_product(call: &Call) -> Result<()> {
    scaled_product(call, Matrix::of(call)?.map(|matrix| Operator::mirrored(matrix, false)))
}

/// y = alpha A x + beta y, from one triangle of a Hermitian A.
pub fn hermitian_product(call: &Call) -> Result<()> {
    scaled_product(call, Matrix::of(call)?.map(|matrix| Operator::mirrored(matrix, true)))
}

/// x = op(A) x.
pub fn triangular_product(call: &Call) -> Result<()> {
    let Some(operator) = Operator::of(call)? else { return Ok(()) };
    let x = call.array("x").vector(operator.inputs);
    Status::InvalidPointer.when(!call.is_size_query() && (operator.matrix.storage.array.is_null() || x.is_null()))?;
    let [alpha, beta] = [1, 0].map(|value| Scalar::constant(call.ty(), value));
    // No output may be stored until all inputs have been read.
    let product = Product { call, operator: &operator, alpha, x, beta, y: x };
    product.through_workspace(product.shares())
}

fn scaled_product(call: &Call, operator: Option<Operator>) -> Result<()> {
    let Some(operator) = operator else { return Ok(()) };
    let (alpha, beta) = (call.scalar("alpha"), call.scalar("beta"));
    let (x, y) = (call.array("x").vector(operator.inputs), call.array("y").vector(operator.outputs));
    if !call.is_size_query() {
        Status::InvalidPointer.when(alpha.is_null() || beta.is_null())?;
        if alpha.is_zero() && beta.is_one() {
            return Ok(());
        }
        // Factors on the device may turn out to make any of these unnecessary.
        let lacks_input = alpha.is_nonzero() && (operator.matrix.storage.array.is_null() || x.is_null());
        Status::InvalidPointer.when(lacks_input || y.is_null() && !call.has_device_pointers())?;
    }
    let product = Product { call, operator: &operator, alpha, x, beta, y };
    match product.shares() {
        1 if call.is_size_query() => Ok(()),
        1 => product.add_part(0..operator.outputs, 0..operator.inputs),
        shares => product.through_workspace(shares),
    }
}

/// y = alpha operator x + beta y.
pub struct Product<'a> {
    pub call: &'a Call<'a>,
    pub operator: &'a Operator,
    pub alpha: Scalar,
    pub x: Array,
    pub beta: Scalar,
    pub y: Array,
}

impl Product<'_> {
    /// The kernels for products. One compilation also serves solves, which use them, and which mix no types.
    pub fn program(&self) -> Program {
        let products = program(self.alpha.ty, include_str!("product.hip"))
            .with_type("In", self.x.ty)
            .with_type("Out", self.y.ty)
            .with_constant("TILE", TILE);
        if self.x.ty == self.alpha.ty { products.then(include_str!("solve.hip")) } else { products }
    }

    /// Updates some elements of y from some of x, which may be other elements of the same vector.
    pub fn add_part(&self, outputs: Range<i64>, inputs: Range<i64>) -> Result<()> {
        self.multiply(outputs, inputs, 1, Array::strided(0, self.alpha.ty, 0, 0))
    }

    /// How many workgroups should share each tile's inputs, as far as the workspace allows.
    fn shares(&self) -> i64 {
        let tiles = groups(self.operator.outputs, TILE).saturating_mul(self.call.batch_count());
        let inputs = self.operator.inputs.min(self.operator.bandwidth());
        let wanted = (ENOUGH_WORKGROUPS / tiles).min(inputs / SMALLEST_SHARE);
        let room = self.call.available_workspace();
        wanted.min((room / self.bytes_of_a_share() as usize).try_into().unwrap_or(i64::MAX)).max(1)
    }

    fn bytes_of_a_share(&self) -> i64 {
        self.operator.outputs.saturating_mul(self.call.batch_count()).saturating_mul(self.alpha.ty.bytes())
    }

    /// Leaves each share's sums in the workspace, and then adds them up into y.
    fn through_workspace(&self, shares: i64) -> Result<()> {
        let (call, n, batches) = (self.call, self.operator.outputs, self.call.batch_count());
        let partials = Array::strided(call.workspace(self.bytes_of_a_share() * shares)?, self.alpha.ty, n, n * shares);
        self.multiply(0..n, 0..self.operator.inputs, shares, partials)?;
        let grid = [groups(n, BLOCK[0].into()), 1, batches].map(|count| count.min(GRID_LIMIT));
        let arguments: [&dyn Argument; _] = [&n, &shares, &batches, &self.alpha, &partials, &self.beta, &self.y];
        call.launch(&self.program(), "blas_finish", grid, BLOCK, &arguments)
    }

    fn multiply(&self, outputs: Range<i64>, inputs: Range<i64>, shares: i64, partials: Array) -> Result<()> {
        let (call, batches) = (self.call, self.call.batch_count());
        let grid = [groups(outputs.end - outputs.start, TILE), shares, batches].map(|count| count.min(GRID_LIMIT));
        let arguments: [&dyn Argument; _] =
            [self.operator, &outputs, &inputs, &batches, &self.alpha, &self.x, &self.beta, &self.y, &partials];
        call.launch(&self.program(), "blas_multiply", grid, BLOCK, &arguments)
    }
}
