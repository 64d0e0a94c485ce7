//! What a GEMM computes.

use super::Tile;
use crate::{Buffer, Element, Result, Scalar, Unary, View};

/// `D = after(alpha * op(A) * op(B) + beta * op(C))`, for each batch.
///
/// When alpha is 0, A and B aren't read, and when beta is 0, C isn't. C may be D itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Gemm {
    /// Dimensions: batch, M, K.
    pub a: Matrix,
    /// Dimensions: batch, K, N.
    pub b: Matrix,
    /// Dimensions: batch, M, N. Without it, beta is ignored.
    pub c: Option<Matrix>,
    /// Dimensions: batch, M, N. Its operator is applied last, before rounding to its type.
    pub d: Matrix,
    /// The factor of the product.
    pub alpha: Scalar,
    /// The factor of C.
    pub beta: Scalar,
    /// The type of sums and of operators. A type without arithmetic stands for its [`Element::arithmetic`].
    pub compute: Element,
    /// Types to round A and B to, after their operators and before they are multiplied.
    pub round_operands: Option<[Element; 2]>,
    /// The meaning of sum and product.
    pub semiring: Semiring,
    /// Device memory that split-K may use. With too little, K is split less, or not at all.
    pub workspace: Workspace,
    /// A tile to use instead of the generator's choice: one of [`Gemm::tiles`].
    pub tile: Option<Tile>,
    /// The number of parts to split K into, instead of the generator's choice.
    pub split_k: Option<u32>,
}

/// An operand: a batch of matrices.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// Its type in memory.
    pub element: Element,
    /// Where it is.
    pub buffer: Buffer,
    /// Its dimensions: batch, rows, columns. Each may be a merge of any number of modes, and may have padding.
    pub view: View,
    /// Applied to each element. Padding stays zero.
    pub operator: Unary,
    /// Which elements are stored. C's is ignored: it is read where D is written.
    pub structure: Structure,
}

/// Which part of a matrix is in memory. The other part is neither used nor written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Structure {
    /// All of it.
    #[default]
    General,
    /// The other part is the mirror image.
    Symmetric(Triangle),
    /// The other part is the conjugate mirror image. The diagonal is read, and written, as real.
    Hermitian(Triangle),
    /// The other part is zero.
    Triangular(Triangle),
    /// The other part is zero, and the diagonal is 1 whatever memory holds. Only for A and B.
    UnitTriangular(Triangle),
}

/// A triangle with its diagonal, in terms of the view's rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// Row >= column.
    Lower,
    /// Row <= column.
    Upper,
}

/// The meaning of sum and product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Semiring {
    /// The usual one.
    #[default]
    PlusTimes,
    /// `D = min(min over k of (alpha * A + alpha * B), beta * C)`.
    MinPlus,
    /// `D = (sum over k of min(alpha * A, alpha * B)) + beta * C`.
    PlusMin,
}

/// Scratch space in device memory, aligned to 16 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Workspace {
    /// Its address.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
}

impl Gemm {
    /// `D = A * B`, summed in the arithmetic type that holds all three.
    pub fn new(a: Matrix, b: Matrix, d: Matrix) -> Self {
        let compute = a.element.common(b.element).common(d.element);
        Self {
            a,
            b,
            c: None,
            d,
            alpha: Scalar::real(compute, 1.0),
            beta: Scalar::real(compute, 0.0),
            compute,
            round_operands: None,
            semiring: Semiring::PlusTimes,
            workspace: Workspace::default(),
            tile: None,
            split_k: None,
        }
    }

    /// The same from the views of A, B and D, and the type and address of each.
    pub fn of_views([a, b, d]: [View; 3], tensors: [(Element, u64); 3]) -> Self {
        let matrix = |view, (element, address)| Matrix::new(element, Buffer::Direct(address), view);
        Self::new(matrix(a, tensors[0]), matrix(b, tensors[1]), matrix(d, tensors[2]))
    }
}

impl Matrix {
    /// A general matrix with no operator.
    pub fn new(element: Element, buffer: Buffer, view: View) -> Self {
        Self { element, buffer, view, operator: Unary::Identity, structure: Structure::General }
    }

    /// The same from lengths and strides, each for batch, rows and columns.
    pub fn strided(element: Element, buffer: Buffer, lengths: [u64; 3], strides: [i64; 3]) -> Result<Self> {
        Ok(Self::new(element, buffer, View::strided(&lengths, &strides)?))
    }

    /// The same memory with rows and columns exchanged.
    pub fn transposed(self) -> Result<Self> {
        let structure = self.structure.transposed();
        Ok(Self { view: self.view.merge(&[&[0], &[2], &[1]])?, structure, ..self })
    }
}

impl Structure {
    /// The structure of the transpose.
    pub fn transposed(self) -> Self {
        let flip = |triangle| if triangle == Triangle::Lower { Triangle::Upper } else { Triangle::Lower };
        match self {
            Self::General => Self::General,
            Self::Symmetric(triangle) => Self::Symmetric(flip(triangle)),
            Self::Hermitian(triangle) => Self::Hermitian(flip(triangle)),
            Self::Triangular(triangle) => Self::Triangular(flip(triangle)),
            Self::UnitTriangular(triangle) => Self::UnitTriangular(flip(triangle)),
        }
    }

    /// The stored triangle, unless the matrix is general.
    pub fn triangle(self) -> Option<Triangle> {
        match self {
            Self::General => None,
            Self::Symmetric(it) | Self::Hermitian(it) | Self::Triangular(it) | Self::UnitTriangular(it) => Some(it),
        }
    }
}
