//! `trmm`, `trsm` and `trtri`. None needs a workspace.
//!
//! They halve the triangle until its diagonal blocks fit in a tile, so nearly all of the work is in the GEMM core:
//!
//! ```text
//! | first          | | x1 |   | b1 |      x1 = first \ b1
//! | between  second| | x2 | = | b2 |      x2 = second \ (b2 - between * x1)
//! ```
//!
//! In an upper triangle the halves come in the other order.

use wavetank_kernels::gemm::Structure;

use super::matrix::{Matrix, TILE, tiled_program};
use super::product::Product;
use crate::call::Call;
use crate::operands::Scalar;
use crate::program::{Program, groups};
use crate::status::{Result, Status};
use crate::types::{Operation, Type};

/// `C = alpha * op(A) * B`, or with A on the right. C may be B.
pub fn trmm(call: &Call) -> Result<()> {
    let (a, [b, c]) = on_the_left(call, ["B", "C"])?;
    if c.is_empty() {
        return Ok(());
    }
    let alpha = call.scalar("alpha");
    Status::InvalidPointer.when(c.is_null() || alpha.is_null())?;
    if alpha.stride != 0 && c.batches > 1 {
        return Err(call.not_implemented("an alpha for each problem"));
    }
    let alpha = call.factor_of(alpha, &[a, b])?;
    Status::InvalidValue.when(b.is_at(&c) && call.int("ldb") != call.int("ldc"))?;
    if b.is_at(&c) && !alpha.is_zero() {
        multiply_in_place(call, alpha, a, c)
    } else {
        Product::new(alpha, a, b, Scalar::constant(alpha.ty, 0), c).run(call)
    }
}

/// Solves `op(A) * X = alpha * B`, or with A on the right, in B's place.
///
/// `trsm_ex` may bring the inverses of A's diagonal blocks. Substitution has no use for them, and is more accurate.
pub fn trsm(call: &Call) -> Result<()> {
    let alpha = call.scalar("alpha");
    if !matches!(alpha.ty.real(), Type::F32 | Type::F64) {
        return Err(call.not_implemented(format_args!("the compute type {:?}", alpha.ty)));
    }
    let (a, [b]) = on_the_left(call, ["B"])?;
    if b.is_empty() {
        return Ok(());
    }
    Status::InvalidPointer.when(b.is_null() || alpha.is_null())?;
    let alpha = call.factor_of(alpha, &[a])?;
    if alpha.is_zero() { apply_block(call, true, alpha, alpha, a, b) } else { solve(call, alpha, alpha, a, b) }
}

/// Inverts A, perhaps in its place. As in rocBLAS, the other triangle of the result is zeroed.
pub fn trtri(call: &Call) -> Result<()> {
    let (structure, n) = (structure(call)?, call.int("n"));
    let (a, inverse) = (call.matrix("A", Operation::None, n, n)?, call.matrix("invA", Operation::None, n, n)?);
    if a.is_empty() {
        return Ok(());
    }
    Status::InvalidPointer.when(a.is_null() || inverse.is_null())?;
    if call.is_internal() && call.int("sub_batch_count") != 1 {
        return Err(call.not_implemented("a batch within each problem"));
    }
    let [a, inverse] = [a, inverse].map(|matrix| matrix.with(structure)).map(|it| it.transposed_if(!it.is_lower()));
    let (program, strip) = (program(a.ty()), Matrix { columns: 1, ..a });
    call.launch_tiles(&program, "invert_blocks", &strip, &[&strip, &a, &is_unit(&a), &inverse])?;
    if n > TILE {
        join_inverses(call, a, inverse)?;
        call.launch_tiles(&program, "clear_upper_tiles", &inverse, &[&inverse])?;
    }
    Ok(())
}

/// `op(A)` and the other matrices, all transposed if A stands on the right.
fn on_the_left<const N: usize>(call: &Call, names: [&str; N]) -> Result<(Matrix, [Matrix; N])> {
    let (is_right, structure) = (call.is_on_the_right()?, structure(call)?);
    let (operation, m, n) = (call.operation("transA")?, call.int("m"), call.int("n"));
    let order = if is_right { n } else { m };
    let a = call.matrix("A", Operation::None, order, order)?.with(structure).after(operation).transposed_if(is_right);
    let mut others = [a; N];
    for (other, name) in others.iter_mut().zip(names) {
        *other = call.matrix(name, Operation::None, m, n)?.transposed_if(is_right);
    }
    Ok((a, others))
}

fn structure(call: &Call) -> Result<Structure> {
    let stored = call.fill("uplo")?;
    Ok(if call.has_unit_diagonal()? { Structure::UnitTriangular(stored) } else { Structure::Triangular(stored) })
}

fn is_unit(a: &Matrix) -> bool {
    matches!(a.structure, Structure::UnitTriangular(_))
}

fn program(ty: Type) -> Program {
    tiled_program(include_str!("triangular.hip"), ty)
}

/// The parts of a triangle, in the order of substitution.
struct Halves {
    first: Matrix,
    second: Matrix,
    between: Matrix,
    /// The block across the diagonal from `between`, which isn't part of the triangle.
    opposite: Matrix,
    /// The rows of the top half: a whole number of tiles.
    cut: i64,
}

impl Halves {
    fn of(a: Matrix) -> Halves {
        let cut = groups(a.rows, 2 * TILE) * TILE;
        let [[top, right], [left, bottom]] = a.split_rows(cut).map(|rows| rows.split_columns(cut));
        let [first, second, between, opposite] =
            if a.is_lower() { [top, bottom, left, right] } else { [bottom, top, right, left] };
        Halves { first: first.with(a.structure), second: second.with(a.structure), between, opposite, cut }
    }

    /// The rows of `b` that go with `first`, and with `second`.
    fn rows(&self, b: Matrix) -> [Matrix; 2] {
        let [top, bottom] = b.split_rows(self.cut);
        if self.first.is_lower() { [top, bottom] } else { [bottom, top] }
    }
}

/// `b = factor * a \ b`. The factor is `alpha` until that has been applied to these rows, and then 1.
fn solve(call: &Call, alpha: Scalar, factor: Scalar, a: Matrix, b: Matrix) -> Result<()> {
    if a.rows <= TILE {
        return apply_block(call, true, alpha, factor, a, b);
    }
    let halves = Halves::of(a);
    let [first, second] = halves.rows(b);
    solve(call, alpha, factor, halves.first, first)?;
    Product::new(Scalar::constant(a.ty(), -1), halves.between, first, factor, second).run(call)?;
    solve(call, alpha, Scalar::constant(a.ty(), 1), halves.second, second)
}

/// `b = alpha * a * b`. It goes against the order of substitution, so that rows are used before they change.
fn multiply_in_place(call: &Call, alpha: Scalar, a: Matrix, b: Matrix) -> Result<()> {
    if a.rows <= TILE {
        return apply_block(call, false, alpha, alpha, a, b);
    }
    let halves = Halves::of(a);
    let [first, second] = halves.rows(b);
    multiply_in_place(call, alpha, halves.second, second)?;
    Product::new(alpha, halves.between, first, Scalar::constant(a.ty(), 1), second).run(call)?;
    multiply_in_place(call, alpha, halves.first, first)
}

fn apply_block(call: &Call, solve: bool, alpha: Scalar, factor: Scalar, mut a: Matrix, mut b: Matrix) -> Result<()> {
    if !a.is_lower() {
        // With its rows and its columns reversed, an upper triangle is a lower one.
        (a, b) = (a.upside_down().transposed().upside_down().transposed(), b.upside_down());
    }
    call.launch_tiles(&program(b.ty()), "apply_block", &b, &[&solve, &alpha, &factor, &a, &is_unit(&a), &b])
}

/// Completes the inverse of a lower triangle whose diagonal tiles are inverted: `-second * a.between * first`. The
/// other triangle holds the product on the way.
fn join_inverses(call: &Call, a: Matrix, inverse: Matrix) -> Result<()> {
    if a.rows <= TILE {
        return Ok(());
    }
    let (a, inverse) = (Halves::of(a), Halves::of(inverse));
    join_inverses(call, a.first, inverse.first)?;
    join_inverses(call, a.second, inverse.second)?;
    let [minus_one, zero, one] = [-1, 0, 1].map(|value| Scalar::constant(a.first.ty(), value));
    Product::new(one, inverse.first.transposed(), a.between.transposed(), zero, inverse.opposite).run(call)?;
    Product::new(minus_one, inverse.second, inverse.opposite.transposed(), zero, inverse.between).run(call)
}
