//! `gemm_ex3`: products whose factors are, or are rounded to, 8-bit floats.

use std::hash::{BuildHasher, RandomState};

use super::general::{check_aliasing, general, types, unsupported};
use super::matrix::{Matrix, tiled_program};
use super::product::Product;
use crate::call::Call;
use crate::operands::{Array, Scalar};
use crate::status::{Result, Status};
use crate::types::Type::{self, *};

/// A bit of `rocblas_gemm_flags`.
const STOCHASTIC_ROUNDING: i64 = 0x20;

pub fn gemm_ex3(call: &Call) -> Result<()> {
    // These formats are those of gfx94x. Elsewhere, rocBLAS's callers count on this status.
    let is_native = (940..1000).contains(&call.handle.gpu.architecture[0]);
    Status::ArchMismatch.when(!is_native && !call.handle.has_fp8_anywhere)?;
    let product = general(call, call.int("m"), call.scalar_of("alpha", F32), call.scalar_of("beta", F32))?;
    if product.d.is_empty() {
        return Ok(());
    }
    let checked = product.checked(call)?;
    check_aliasing(call, &product)?;
    let rounding = match call.int("compute_type") {
        300 => None,
        301 => Some([F8, F8]),
        302 => Some([F8, Bf8]),
        303 => Some([Bf8, F8]),
        304 => Some([Bf8, Bf8]),
        other => return Err(call.not_implemented(format_args!("the compute type {other}"))),
    };
    if !types(&product).iter().all(|ty| matches!(ty, F8 | Bf8 | F16 | Bf16 | F32)) {
        return Err(unsupported(call, &product));
    }
    match checked.map(|product| Product { rounding, ..product }) {
        Some(product) if call.int("flags") & STOCHASTIC_ROUNDING != 0 => run_stochastically(call, product),
        Some(product) => product.run_with_workspace(call),
        None => Ok(()),
    }
}

/// The core rounds to nearest. So whatever is to be rounded goes through the workspace, as floats that already have
/// values of the narrow type.
fn run_stochastically(call: &Call, product: Product) -> Result<()> {
    let is_narrow = |ty| matches!(ty, F8 | Bf8);
    let factor_format = |side: usize, factor: Matrix| {
        product.rounding.map(|formats| formats[side]).filter(|_| !is_narrow(factor.ty()) && !factor.is_null())
    };
    let matrices = [product.a, product.b, product.d];
    let formats =
        [factor_format(0, product.a), factor_format(1, product.b), Some(product.d.ty()).filter(|ty| is_narrow(*ty))];

    let mut starts = [0i64; 4];
    for (at, Matrix { batches, rows, columns, .. }) in matrices.into_iter().enumerate() {
        let is_staged = formats[at].is_some() || call.is_size_query();
        let bytes =
            [batches, rows, columns, F32.bytes() * i64::from(is_staged)].into_iter().try_fold(1, i64::checked_mul);
        starts[at + 1] = bytes.and_then(|bytes| starts[at].checked_add(bytes)).ok_or(Status::MemoryError)?;
    }
    let workspace = call.workspace(starts[3])?;
    let [a, b, d] = std::array::from_fn(|at| {
        let Matrix { batches, rows, columns, .. } = matrices[at];
        let staged = Array::strided(workspace + starts[at] as u64, F32, rows, rows * columns);
        formats[at].map_or(matrices[at], |_| Matrix::new(staged, [batches, rows, columns]))
    });

    round(call, product.a, a, formats[0])?;
    round(call, product.b, b, formats[1])?;
    Product { a, b, d, ..product }.run(call)?;
    if formats[2].is_some() {
        round(call, d, d, formats[2])?;
        // A product with no terms converts C to D's type.
        let (alpha, beta) = (Scalar::constant(F32, 0), Scalar::constant(F32, 1));
        let (a, b) = (Matrix { columns: 0, ..a }, Matrix { rows: 0, ..b });
        Product { alpha, a, b, beta, c: d, ..product }.run(call)?;
    }
    Ok(())
}

fn round(call: &Call, from: Matrix, to: Matrix, format: Option<Type>) -> Result<()> {
    let (mantissa_bits, lowest_exponent): (i64, i64) = match format {
        None => return Ok(()),
        Some(F8) => (3, -7),
        Some(_) => (2, -15),
    };
    let (program, seed) = (tiled_program(include_str!("float8.hip"), from.ty()), RandomState::new().hash_one(()));
    call.launch_tiles(&program, "round_stochastically", &to, &[&from, &to, &mantissa_bits, &lowest_exponent, &seed])
}
