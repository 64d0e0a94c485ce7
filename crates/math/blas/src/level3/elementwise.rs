//! `geam` and `dgmm`, which are no products.

use super::matrix::{Matrix, tiled_program};
use crate::call::Call;
use crate::operands::Array;
use crate::status::{Result, Status};
use crate::types::Operation;

static SOURCE: &str = include_str!("elementwise.hip");

/// `C = alpha * op(A) + beta * op(B)`.
pub fn geam(call: &Call) -> Result<()> {
    let operations = [call.operation("transA")?, call.operation("transB")?];
    let (m, n) = (call.int("m"), call.int("n"));
    let (a, b) = (call.matrix("A", operations[0], m, n)?, call.matrix("B", operations[1], m, n)?);
    let c = call.matrix("C", Operation::None, m, n)?;
    for (term, operation) in [a, b].iter().zip(operations) {
        Status::InvalidSize
            .when(term.is_at(&c) && (operation != Operation::None || term.array.step != c.array.step))?;
    }
    if c.is_empty() {
        return Ok(());
    }
    let (alpha, beta) = (call.scalar("alpha"), call.scalar("beta"));
    Status::InvalidPointer.when(c.is_null() || alpha.is_null() || beta.is_null())?;
    let (alpha, beta) = (call.factor_of(alpha, &[a])?, call.factor_of(beta, &[b])?);
    call.launch_tiles(&tiled_program(SOURCE, c.ty()), "add_matrices", &c, &[&alpha, &a, &beta, &b, &c])
}

/// `C = diag(x) * A` or `C = A * diag(x)`.
pub fn dgmm(call: &Call) -> Result<()> {
    let is_right = call.is_on_the_right()?;
    let (m, n) = (call.int("m"), call.int("n"));
    let (a, c) = (call.matrix("A", Operation::None, m, n)?, call.matrix("C", Operation::None, m, n)?);
    if c.is_empty() {
        return Ok(());
    }
    let x = call.array("x").vector(if is_right { n } else { m });
    Status::InvalidPointer.when(a.is_null() || x.is_null() || c.is_null())?;
    // x, repeated in every row or every column.
    let (row_step, step) = if is_right { (0, x.step) } else { (x.step, 0) };
    let x = Matrix { array: Array { step, ..x }, row_step, ..c };
    call.launch_tiles(&tiled_program(SOURCE, c.ty()), "multiply_elements", &c, &[&a, &x, &c])
}
