//! Rank-1 and rank-2 updates of a matrix.

use super::storage::Matrix;
use super::{BLOCK, program};
use crate::call::Call;
use crate::operands::Argument;
use crate::program::{GRID_LIMIT, groups};
use crate::status::{Result, Status};

const TILE_ROWS: i64 = 64;
const TILE_COLUMNS: i64 = 32;

/// A += alpha x y^T.
pub fn general_update(call: &Call) -> Result<()> {
    update(call, false, false)
}

/// A += alpha x y^H.
pub fn conjugate_update(call: &Call) -> Result<()> {
    update(call, true, false)
}

/// A += alpha x x^T or, if there is a y, A += alpha x y^T + alpha y x^T.
pub fn symmetric_update(call: &Call) -> Result<()> {
    update(call, false, true)
}

/// A += alpha x x^H or, if there is a y, A += alpha x y^H + conj(alpha) y x^H. The diagonal becomes real.
pub fn hermitian_update(call: &Call) -> Result<()> {
    update(call, true, true)
}

fn update(call: &Call, conjugated: bool, mirrored: bool) -> Result<()> {
    let Some(Matrix { storage, rows, columns, diagonals }) = Matrix::of(call)? else { return Ok(()) };
    let (alpha, batches) = (call.scalar("alpha"), call.batch_count());
    Status::InvalidPointer.when(alpha.is_null())?;
    if alpha.is_zero() {
        return Ok(());
    }
    let x = call.array("x").vector(rows);
    let y = if call.has("y") { call.array("y").vector(columns) } else { x };
    Status::InvalidPointer.when(alpha.is_nonzero() && (storage.array.is_null() || x.is_null() || y.is_null()))?;

    let program = program(call.ty(), include_str!("update.hip"))
        .with_constant("TILE_ROWS", TILE_ROWS)
        .with_constant("TILE_COLUMNS", TILE_COLUMNS);
    let grid = [groups(rows, TILE_ROWS), groups(columns, TILE_COLUMNS), batches].map(|count| count.min(GRID_LIMIT));
    let (alpha_is_real, rank_two, hermitian) =
        (!alpha.ty.is_complex(), mirrored && call.has("y"), mirrored && conjugated);
    let operands: &[&dyn Argument] = &[&storage, &diagonals, &rows, &columns, &batches, &alpha, &alpha_is_real, &x, &y];
    call.launch(&program, "blas_update", grid, BLOCK, &[operands, &[&conjugated, &rank_two, &hermitian]].concat())
}
