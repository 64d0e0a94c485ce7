//! Products of general matrices: `gemm`, `gemmt`, `gemm_ex` and `geam_ex`.

use wavetank_kernels::gemm::{Semiring, Structure};

use super::product::Product;
use super::solutions::chosen_tile;
use crate::call::Call;
use crate::operands::Scalar;
use crate::status::{Result, Status};
use crate::types::Operation;
use crate::types::Type::{self, *};

/// Bits of `rocblas_gemm_flags`.
const FP16_ALT_IMPL: i64 = 0x4 | 0x10;
const CHECK_SOLUTION_INDEX: i64 = 0x8;

pub fn gemm(call: &Call) -> Result<()> {
    let product = general(call, call.int("m"), call.scalar("alpha"), call.scalar("beta"))?;
    product.checked(call)?.map_or(Ok(()), |product| product.run_with_workspace(call))
}

/// `gemm` that updates one triangle.
pub fn gemmt(call: &Call) -> Result<()> {
    let structure = Structure::Symmetric(call.fill("uplo")?);
    let product = general(call, call.int("n"), call.scalar("alpha"), call.scalar("beta"))?;
    Product { d: product.d.with(structure), ..product }.check_and_run(call)
}

pub fn gemm_ex(call: &Call) -> Result<()> {
    let product = general(call, call.int("m"), call.scalar("alpha"), call.scalar("beta"))?;
    if product.d.is_empty() {
        return Ok(());
    }
    let checked = product.checked(call)?;
    check_aliasing(call, &product)?;
    check_ex_types(call, &product)?;
    let Some(mut product) = checked else { return Ok(()) };
    // gfx90a's matrix cores flush subnormal f16 inputs. The flag asks for bf16, which keeps their range.
    if call.int("flags") & FP16_ALT_IMPL != 0 && product.a.ty() == F16 && call.handle.device.target() == "gfx90a" {
        product.rounding = Some([Bf16; 2]);
    }
    product.tile = chosen_tile(call, &product)?;
    if call.int("flags") & CHECK_SOLUTION_INDEX != 0 { Ok(()) } else { product.run_with_workspace(call) }
}

/// A product with minimum for its sums and addition for its products, or the other way round.
pub fn geam_ex(call: &Call) -> Result<()> {
    let ty = call.datatype("compute_type");
    if !matches!(ty, F16 | F32 | F64) {
        return Err(call.not_implemented(format_args!("the compute type {ty:?}")));
    }
    let operations = [call.operation("transA")?, call.operation("transB")?];
    Status::InvalidValue.when(operations.contains(&Operation::ConjugateTranspose))?;
    let mut product = general(call, call.int("m"), call.scalar("alpha"), call.scalar("beta"))?;
    Status::InvalidSize.when(product.c.is_at(&product.d) && call.int("ldc") != call.int("ldd"))?;
    product.semiring = match call.int("geam_ex_op") {
        0 => Semiring::MinPlus,
        1 => Semiring::PlusMin,
        other => return Err(call.not_implemented(format_args!("the operation {other}"))),
    };
    let Some(product) = product.checked(call)? else { return Ok(()) };
    if types(&product) != [ty; 4] {
        return Err(unsupported(call, &product));
    }
    product.run(call)
}

/// The product that the arguments describe, with its sizes checked. D is C unless there is one.
pub fn general(call: &Call, m: i64, alpha: Scalar, beta: Scalar) -> Result<Product> {
    let (operation_a, operation_b) = (call.operation("transA")?, call.operation("transB")?);
    let (n, k) = (call.int("n"), call.int("k"));
    let (a, b) = (call.matrix("A", operation_a, m, k)?, call.matrix("B", operation_b, k, n)?);
    let c = call.matrix("C", Operation::None, m, n)?;
    let d = if call.has("D") { call.matrix("D", Operation::None, m, n)? } else { c };
    Ok(Product { d, ..Product::new(alpha, a, b, beta, c) })
}

/// C and D may be one matrix, if they are described alike.
pub fn check_aliasing(call: &Call, Product { c, d, .. }: &Product) -> Result<()> {
    let is_aliased = c.is_at(d) && !call.is_size_query();
    Status::InvalidSize.when(is_aliased && c.array.step != d.array.step)?;
    Status::InvalidValue.when(is_aliased && c.ty() != d.ty())
}

/// Allows the combinations that `gemm_ex` has in rocBLAS.
pub fn check_ex_types(call: &Call, product: &Product) -> Result<()> {
    let [a, b, c, d] = types(product);
    let is_known = match (a, c, product.alpha.ty) {
        (F16, F16 | F32, F32) | (Bf16, Bf16 | F32, F32) | (I8, I32, I32) => true,
        (F16 | F32 | F64 | C32 | C64, _, compute) => c == a && compute == a,
        _ => false,
    };
    if is_known && a == b && c == d { Ok(()) } else { Err(unsupported(call, product)) }
}

/// The types of A, B, C and D.
pub fn types(product: &Product) -> [Type; 4] {
    [product.a, product.b, product.c, product.d].map(|matrix| matrix.ty())
}

pub fn unsupported(call: &Call, product: &Product) -> Status {
    call.not_implemented(format_args!("the combination of {:?} with sums in {:?}", types(product), product.alpha.ty))
}
