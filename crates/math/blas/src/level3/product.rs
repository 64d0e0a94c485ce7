//! `D = alpha * A * B + beta * C`: rocBLAS's rules for its pointers, and the way to the generator's GEMM core.

use wavetank_hip_client::Source;
use wavetank_kernels::gemm::{self, Gemm, Semiring, Structure, Tile, Workspace};
use wavetank_kernels::{Buffer, Target, Unary};

use super::matrix::Matrix;
use crate::call::Call;
use crate::operands::Scalar;
use crate::program::GENERATOR;
use crate::status::{Result, Status};
use crate::types::Type;

/// The core takes lengths below 2^31. Longer ones are cut into pieces of this.
const LONGEST: i64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub beta: Scalar,
    pub c: Matrix,
    pub d: Matrix,
    pub conjugate_alpha: bool,
    pub semiring: Semiring,
    /// Types to round A and B to.
    pub rounding: Option<[Type; 2]>,
    pub tile: Option<Tile>,
    pub workspace: Workspace,
}

impl Product {
    /// One that updates `c`.
    pub fn new(alpha: Scalar, a: Matrix, b: Matrix, beta: Scalar, c: Matrix) -> Product {
        let (semiring, workspace) = (Semiring::PlusTimes, Workspace::default());
        Product { alpha, a, b, beta, c, d: c, conjugate_alpha: false, semiring, rounding: None, tile: None, workspace }
    }

    /// Checks the caller's pointers. Gives nothing if there is nothing to do.
    pub fn checked(mut self, call: &Call) -> Result<Option<Product>> {
        if self.d.is_empty() {
            return Ok(None);
        }
        if call.is_size_query() {
            return Ok(Some(self));
        }
        let has_terms = self.a.columns > 0;
        Status::InvalidPointer.when(self.beta.is_null() || has_terms && self.alpha.is_null())?;
        Status::InvalidPointer.when(call.has("D") && self.d.is_null())?;
        if self.d.is_null() {
            (self.alpha, self.beta) = (call.fetched(self.alpha)?, call.fetched(self.beta)?);
        }
        let adds_nothing = !has_terms || self.alpha.is_zero() && self.semiring != Semiring::MinPlus;
        if adds_nothing && self.beta.is_one() && self.c.is_at(&self.d) {
            return Ok(None);
        }
        Status::InvalidPointer.when(self.d.is_null())?;
        if has_terms {
            self.alpha = call.factor_of(self.alpha, &[self.a, self.b])?;
        }
        self.beta = call.factor_of(self.beta, &[self.c])?;
        Ok(Some(self))
    }

    /// Checks the caller's pointers, and queues the product.
    pub fn check_and_run(self, call: &Call) -> Result<()> {
        self.checked(call)?.map_or(Ok(()), |product| product.run(call))
    }

    /// Queues the product, with as much of the workspace as splitting K wants and the handle can give.
    pub fn run_with_workspace(mut self, call: &Call) -> Result<()> {
        let wanted = if self.halves().is_some() { 0 } else { self.ask_core(call, Gemm::workspace_wanted)? };
        let bytes = wanted.min(call.available_workspace() as u64);
        if bytes > 0 {
            self.workspace = Workspace { address: call.workspace(bytes as i64)?, bytes };
        }
        self.run(call)
    }

    pub fn run(self, call: &Call) -> Result<()> {
        Status::SizeUnchanged.when(call.is_size_query())?;
        if let Some(halves) = self.halves() {
            return halves.into_iter().try_for_each(|half| half.run(call));
        }
        for kernel in self.ask_core(call, Gemm::generate)? {
            let arguments = kernel.argument_bytes();
            let loaded = call.handle.device.kernel(&Source::new(GENERATOR, kernel.name, kernel.source))?;
            call.launch_loaded(loaded, kernel.grid.map(i64::from), kernel.block, &arguments)?;
        }
        Ok(())
    }

    /// Puts a question about this product, on the handle's GPU, to the generator.
    pub fn ask_core<T>(&self, call: &Call, ask: fn(&Gemm, &Target) -> wavetank_kernels::Result<T>) -> Result<T> {
        let device = call.handle.device;
        let target = Target { compute_units: device.compute_units(), ..Target::new(device.target()) };
        self.for_core().and_then(|gemm| ask(&gemm, &target)).map_err(|error| {
            let is_invalid = matches!(error, wavetank_kernels::Error::Invalid(_));
            let status = if is_invalid { Status::InvalidSize } else { Status::NotImplemented };
            status.because(format_args!("{}: {error}", call.name()))
        })
    }

    fn for_core(&self) -> wavetank_kernels::Result<Gemm> {
        let plain = Gemm::new(core_matrix(&self.a)?, core_matrix(&self.b)?, core_matrix(&self.d)?);
        Ok(Gemm {
            compute: plain.compute.common(self.alpha.ty.element()),
            c: Some(core_matrix(&self.c)?),
            alpha: core_scalar(&self.alpha, self.conjugate_alpha),
            beta: core_scalar(&self.beta, false),
            round_operands: self.rounding.map(|types| types.map(Type::element)),
            semiring: self.semiring,
            tile: self.tile,
            workspace: self.workspace,
            ..plain
        })
    }

    /// Two products that do the same, if this one is too long for the core. A matrix with a structure is square, so it
    /// can't be that long.
    fn halves(&self) -> Option<[Product; 2]> {
        let Product { a, b, c, d, .. } = *self;
        let is_long = |length: i64| length > i32::MAX.into();
        let ([a, b, c, d], second_beta) = if is_long(d.batches) {
            ([a, b, c, d].map(|matrix| matrix.split_batches(LONGEST)), self.beta)
        } else if is_long(d.rows) && a.structure == Structure::General {
            ([a.split_rows(LONGEST), [b; 2], c.split_rows(LONGEST), d.split_rows(LONGEST)], self.beta)
        } else if is_long(d.columns) && b.structure == Structure::General {
            ([[a; 2], b.split_columns(LONGEST), c.split_columns(LONGEST), d.split_columns(LONGEST)], self.beta)
        } else if is_long(a.columns) {
            ([a.split_columns(LONGEST), b.split_rows(LONGEST), [c, d], [d; 2]], Scalar::constant(self.beta.ty, 1))
        } else {
            return None;
        };
        let betas = [self.beta, second_beta];
        Some([0, 1].map(|i| Product { a: a[i], b: b[i], beta: betas[i], c: c[i], d: d[i], ..*self }))
    }
}

impl Call<'_> {
    /// `factor`, after a check that it is 0 if any of the matrices that it multiplies is null.
    pub(super) fn factor_of(&self, factor: Scalar, matrices: &[Matrix]) -> Result<Scalar> {
        if !matrices.iter().any(Matrix::is_null) {
            return Ok(factor);
        }
        let factor = self.fetched(factor)?;
        Status::InvalidPointer.when(factor.is_nonzero())?;
        Ok(Scalar::constant(factor.ty, 0))
    }

    /// A scalar whose value the host knows. That means waiting for the stream, so only null operands are a reason to
    /// ask; and while the stream is captured, the value stays unknown.
    fn fetched(&self, scalar: Scalar) -> Result<Scalar> {
        if scalar.known().is_some() || self.stream().is_capturing()? {
            return Ok(scalar);
        }
        let mut bytes = [0; 16];
        self.stream().read(scalar.address, &mut bytes[..scalar.ty.bytes() as usize])?;
        Ok(scalar.with_bytes(bytes))
    }
}

fn core_matrix(matrix: &Matrix) -> wavetank_kernels::Result<gemm::Matrix> {
    let array = matrix.array;
    let buffer = if array.indirect && !array.is_null() {
        Buffer::Array { pointers: array.address, offset: array.offset }
    } else {
        Buffer::Direct(array.address.wrapping_add_signed(array.offset.wrapping_mul(array.ty.bytes())))
    };
    let lengths = [matrix.batches, matrix.rows, matrix.columns].map(|length| length as u64);
    Ok(gemm::Matrix {
        operator: if matrix.conjugate && array.ty.is_complex() { Unary::Conj } else { Unary::Identity },
        structure: matrix.structure,
        ..gemm::Matrix::strided(array.ty.element(), buffer, lengths, [array.stride, matrix.row_step, array.step])?
    })
}

fn core_scalar(scalar: &Scalar, conjugate: bool) -> wavetank_kernels::Scalar {
    let (value, address) = scalar.known().map_or(([0.0; 2], scalar.address), |value| (value, 0));
    wavetank_kernels::Scalar { element: scalar.ty.element(), value, address, conjugate }
}
