//! Triangular systems with one right-hand side.

use super::BLOCK;
use super::product::Product;
use super::storage::Operator;
use crate::call::Call;
use crate::operands::{Argument, Scalar};
use crate::program::GRID_LIMIT;
use crate::status::{Result, Status};

/// The unknowns that one workgroup solves for, before the whole GPU takes them off the other right-hand sides.
const PANEL: i64 = 256;

/// x = op(A)^-1 x. Launches order the panels, so no workgroup waits for another, and no workspace is needed.
pub fn triangular_solve(call: &Call) -> Result<()> {
    let Some(operator) = Operator::of(call)? else { return Ok(()) };
    let (n, batches, x) = (operator.inputs, call.batch_count(), call.array("x").vector(operator.inputs));
    Status::InvalidPointer.when(operator.matrix.storage.array.is_null() || x.is_null())?;

    let [alpha, beta] = [-1, 1].map(|value| Scalar::constant(call.ty(), value));
    let elimination = Product { call, operator: &operator, alpha, x, beta, y: x };
    let (forward, bandwidth) = (operator.is_lower(), operator.bandwidth());
    // A narrow band leaves other workgroups nothing to do.
    let width = if bandwidth <= PANEL { n } else { PANEL };
    // The unknowns from the `start`th to the `end`th, in the order of solving.
    let in_order = |start: i64, end: i64| if forward { start..end.min(n) } else { n - end.min(n)..n - start };
    for done in (0..n).step_by(width as usize) {
        let (panel, next) = (in_order(done, done + width), done + width);
        let arguments: [&dyn Argument; _] = [&operator, &panel, &forward, &bandwidth, &batches, &x];
        call.launch(&elimination.program(), "blas_solve", [1, 1, batches.min(GRID_LIMIT)], BLOCK, &arguments)?;
        if next < n {
            elimination.add_part(in_order(next, next + bandwidth - 1), panel)?;
        }
    }
    Ok(())
}
