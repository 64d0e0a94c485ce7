//! Routines that reduce vectors to one number, in one pass or two, with no atomics.
#![allow(unsafe_code, reason = "it uses the caller's host pointers")]

use super::precisions::{self, Mix};
use super::program;
use crate::call::Call;
use crate::host;
use crate::operands::Argument;
use crate::program::{GRID_LIMIT, groups};
use crate::status::{Result, Status};

const THREADS: u32 = 256;
/// A workgroup takes at least this many elements, if there are as many.
const SMALLEST_PART: i64 = 4096;
/// Problems are split until there are this many workgroups. It is the same on every GPU, and so are the results.
const MOST_PARTS: i64 = 2048;
/// The room for one workgroup's partial result.
const PARTIAL_BYTES: i64 = 24;

/// The sum of x y.
pub fn dot(call: &Call) -> Result<()> {
    reduce(call, "blas_dot", false, precisions::DOT)
}

/// The sum of conj(x) y.
pub fn dotc(call: &Call) -> Result<()> {
    reduce(call, "blas_dot", true, precisions::DOT)
}

/// The sum of the absolute values of all real and imaginary parts.
pub fn asum(call: &Call) -> Result<()> {
    reduce(call, "blas_asum", false, &[])
}

/// The Euclidean norm.
pub fn nrm2(call: &Call) -> Result<()> {
    reduce(call, "blas_nrm2", false, precisions::NRM2)
}

/// The position of the first largest element, from 1.
pub fn iamax(call: &Call) -> Result<()> {
    reduce(call, "blas_extreme", false, &[])
}

/// The position of the first smallest element, from 1.
pub fn iamin(call: &Call) -> Result<()> {
    reduce(call, "blas_extreme", true, &[])
}

/// Runs a kernel of `reductions.hip`, which says what its `option` means.
fn reduce(call: &Call, kernel: &'static str, option: bool, mixes: &[&[Mix]]) -> Result<()> {
    let (n, batches, is_dot) = (call.int("n"), call.batch_count(), call.has("y"));
    let (result, result_type) = (call.address("result"), call.element_type("result"));
    let result_bytes = batches.max(0).saturating_mul(result_type.bytes());
    // Only dot products take increments below 1.
    let is_empty = n <= 0 || batches <= 0 || !is_dot && call.int("incx") <= 0;
    // This doesn't shrink as problems grow, so the answer to a size query also serves every smaller call.
    let partial_bytes = if n > SMALLEST_PART { MOST_PARTS * PARTIAL_BYTES } else { 0 };
    let workspace_bytes = partial_bytes.saturating_add(result_bytes);
    if call.is_size_query() {
        return if is_empty { Ok(()) } else { call.workspace(workspace_bytes).map(drop) };
    }

    Status::InvalidPointer.when(result == 0 && (batches > 0 || !is_dot))?;
    if is_empty {
        return clear(call, result, result_bytes as usize);
    }
    let [x, y] = ["x", if is_dot { "y" } else { "x" }].map(|name| call.array(name).vector(n));
    Status::InvalidPointer.when(x.is_null() || y.is_null())?;
    precisions::check(call, "result", mixes)?;

    let parts = groups(n, SMALLEST_PART).min(MOST_PARTS / batches).max(1);
    let on_device = call.has_device_pointers();
    let partials = if parts > 1 || !on_device { call.workspace(workspace_bytes)? } else { 0 };
    let results = if on_device { result } else { partials + partial_bytes as u64 };
    let program = program(include_str!("reductions.hip"))
        .with_type("T", x.ty)
        .with_type("D", if is_dot { result_type } else { x.ty })
        .with_constant("PARTIAL_BYTES", PARTIAL_BYTES);
    let pass = |workgroups, merging: bool| {
        let arguments: [&dyn Argument; _] =
            [&n, &batches, &x, &y, &option, &results, &result_type.bytes(), &parts, &partials, &merging];
        call.launch(&program, kernel, [workgroups, batches.min(GRID_LIMIT), 1], [THREADS, 1, 1], &arguments)
    };
    pass(parts, false)?;
    if parts > 1 {
        pass(1, true)?;
    }
    if !on_device {
        let mut bytes = vec![0; result_bytes as usize];
        call.stream().read(results, &mut bytes)?;
        // SAFETY: in host pointer mode, this argument has room for one result for each batch.
        unsafe { host::write(result, &bytes) }?;
    }
    Ok(())
}

/// Sets the results of empty vectors to zero.
fn clear(call: &Call, results: u64, bytes: usize) -> Result<()> {
    match bytes {
        0 => Ok(()),
        _ if call.has_device_pointers() => Ok(call.stream().fill(results, 0, bytes)?),
        // SAFETY: in host pointer mode, this argument has room for one result for each batch.
        _ => unsafe { host::write(results, &vec![0; bytes]) },
    }
}
