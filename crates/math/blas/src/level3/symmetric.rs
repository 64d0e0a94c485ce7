//! Products with a symmetric or Hermitian factor or result.

use wavetank_kernels::gemm::{Structure, Triangle};

use super::general::unsupported;
use super::product::Product;
use crate::call::Call;
use crate::operands::Scalar;
use crate::status::{Result, Status};
use crate::types::Operation;
use crate::types::Type::{Bf16, F16, F32, F64};

pub fn symm(call: &Call) -> Result<()> {
    mirrored_factor(call, Structure::Symmetric)
}

pub fn hemm(call: &Call) -> Result<()> {
    mirrored_factor(call, Structure::Hermitian)
}

fn mirrored_factor(call: &Call, structure: fn(Triangle) -> Structure) -> Result<()> {
    let (is_right, fill) = (call.is_on_the_right()?, call.fill("uplo")?);
    let (m, n) = (call.int("m"), call.int("n"));
    let order = if is_right { n } else { m };
    let a = call.matrix("A", Operation::None, order, order)?.with(structure(fill));
    let (b, c) = (call.matrix("B", Operation::None, m, n)?, call.matrix("C", Operation::None, m, n)?);
    // B * A is the transpose of A' * B', so that one kernel serves both sides.
    let [a, b, c] = [a, b, c].map(|matrix| matrix.transposed_if(is_right));
    Product::new(call.scalar("alpha"), a, b, call.scalar("beta"), c).check_and_run(call)
}

/// `syrk`, `herk`, `syrkx` and `herkx`: one triangle of `C = alpha * A * B' + beta * C`, where B may be A.
pub fn rank_k(call: &Call) -> Result<()> {
    update(call, "A", if call.has("B") { "B" } else { "A" })?.check_and_run(call)
}

/// `syrk` whose sums have a wider type than A.
pub fn syrk_ex(call: &Call) -> Result<()> {
    let Some(product) = update(call, "A", "A")?.checked(call)? else { return Ok(()) };
    match (product.a.ty(), product.c.ty(), product.alpha.ty) {
        (F16, F16 | F32, F32) | (Bf16, Bf16 | F32, F32) | (F32, F32 | F64, F64) => product.run(call),
        _ => Err(unsupported(call, &product)),
    }
}

/// `syr2k` and `her2k`, which also add the mirror image of that product.
pub fn rank_2k(call: &Call) -> Result<()> {
    let Some(first) = update(call, "A", "B")?.checked(call)? else { return Ok(()) };
    first.run(call)?;
    if first.alpha.is_zero() || first.a.columns == 0 {
        return Ok(());
    }
    let (beta, conjugate_alpha) = (Scalar::constant(first.beta.ty, 1), is_hermitian(call));
    Product { beta, conjugate_alpha, ..update(call, "B", "A")? }.run(call)
}

/// The Hermitian routines are those whose beta is real while their matrices are complex.
fn is_hermitian(call: &Call) -> bool {
    call.ty().is_complex() && !call.element_type("beta").is_complex()
}

fn update(call: &Call, left: &str, right: &str) -> Result<Product> {
    let (stored, operation) = (call.fill("uplo")?, call.operation("trans")?);
    let (structure, mirror) = match is_hermitian(call) {
        true => (Structure::Hermitian(stored), Operation::ConjugateTranspose),
        false => (Structure::Symmetric(stored), Operation::Transpose),
    };
    Status::InvalidValue.when(call.ty().is_complex() && operation != Operation::None && operation != mirror)?;
    let (n, k) = (call.int("n"), call.int("k"));
    let (a, b) = (call.matrix(left, operation, n, k)?, call.matrix(right, operation, n, k)?.after(mirror));
    let c = call.matrix("C", Operation::None, n, n)?;
    Ok(Product { d: c.with(structure), ..Product::new(call.scalar("alpha"), a, b, call.scalar("beta"), c) })
}
