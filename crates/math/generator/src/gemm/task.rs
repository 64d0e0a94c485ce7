//! A problem that has been checked, and transposed if need be, so that D's faster dimension is down its columns.

use super::staging::{DEPTH, ROWS};
use super::{Gemm, Matrix, Semiring, Structure};
use crate::{Element, Error, Result, Scalar, Target, Unary};

/// Up to this many multiplications, a launch costs more than the work, and a compilation far more.
const SMALL: u128 = 1 << 24;

pub(super) struct Task<'a> {
    pub target: &'a Target,
    pub gemm: Gemm,
    /// A, and the transpose of B, so that both are rows by k.
    pub operands: [Matrix; 2],
    pub batches: u32,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub sum: Element,
    /// Types that hold every value of A and of B as they are multiplied.
    pub exact: [Element; 2],
    pub is_small: bool,
    /// Whether A and B have changed places, and with them M and N.
    pub is_swapped: bool,
}

impl<'a> Task<'a> {
    pub fn new(gemm: &Gemm, target: &'a Target) -> Result<Self> {
        let [batches, mut m, mut n, k] = check_lengths(gemm)?;
        check_structures(gemm)?;
        let sum = gemm.compute.arithmetic();
        check_types(gemm, sum)?;
        let is_small = [batches, m, n, k.max(16)].into_iter().map(u128::from).product::<u128>() <= SMALL;

        let mut gemm = gemm.clone();
        let is_swapped = gemm.d.view.distance(2) < gemm.d.view.distance(1)
            && (!is_small || gemm.tile.is_some_and(|tile| tile != super::SMALLEST));
        if is_swapped {
            (gemm.a, gemm.b, m, n) = (gemm.b.transposed()?, gemm.a.transposed()?, n, m);
            (gemm.c, gemm.d) = (gemm.c.map(Matrix::transposed).transpose()?, gemm.d.transposed()?);
            gemm.round_operands = gemm.round_operands.map(|[a, b]| [b, a]);
            gemm.tile = gemm.tile.map(|tile| tile.swapped_if(true));
        }
        if k == 0 {
            gemm.alpha = Scalar::real(gemm.alpha.element, 0.0);
        }
        let operands = [gemm.a.clone(), gemm.b.clone().transposed()?];
        let unchanged = |matrix: &Matrix| {
            matches!(matrix.operator, Unary::Identity | Unary::Conj) && matrix.element.arithmetic() == sum
        };
        let exact = gemm
            .round_operands
            .unwrap_or(operands.each_ref().map(|matrix| if unchanged(matrix) { matrix.element } else { sum }));
        Ok(Self { target, gemm, operands, batches, m, n, k, sum, exact, is_small, is_swapped })
    }

    /// Whether D has no elements.
    pub fn is_empty(&self) -> bool {
        self.batches == 0 || self.m == 0 || self.n == 0
    }

    /// Whether an operand goes to LDS as it is, to be held there as `staged`.
    pub fn is_copied(&self, side: usize, staged: Element) -> bool {
        let matrix = &self.operands[side];
        [matrix.element, self.exact[side]] == [staged; 2]
            && !staged.is_complex()
            && matches!(matrix.operator, Unary::Identity | Unary::Conj)
            && matrix.structure == Structure::General
            && self.gemm.semiring == Semiring::PlusTimes
    }

    /// Whether K can be split: partial sums must add up, and be there for every element.
    pub fn can_split(&self) -> bool {
        self.gemm.semiring == Semiring::PlusTimes
            && self.gemm.d.structure == Structure::General
            && u64::from(self.m) * u64::from(self.n) <= i32::MAX as u64
    }

    /// The workspace for each part of K.
    pub fn partial_bytes(&self) -> u64 {
        let matrix = (u64::from(self.m) * u64::from(self.n)).saturating_mul(self.sum.size() as u64);
        matrix.saturating_mul(self.batches.into())
    }
}

fn named(gemm: &Gemm) -> impl Iterator<Item = (&'static str, &Matrix)> {
    [("A", &gemm.a), ("B", &gemm.b), ("D", &gemm.d)].into_iter().chain(gemm.c.as_ref().map(|c| ("C", c)))
}

/// The batch count, M, N and K.
fn check_lengths(gemm: &Gemm) -> Result<[u32; 4]> {
    let [batches, m, n] = [0, 1, 2].map(|dimension| gemm.d.view.length(dimension));
    let k = gemm.a.view.length(DEPTH);
    for (name, matrix) in named(gemm) {
        let wanted = match name {
            "A" => [batches, m, k],
            "B" => [batches, k, n],
            _ => [batches, m, n],
        };
        let found = matrix.view.lengths();
        if found != wanted {
            return Err(Error::Invalid(format!(
                "{name} has the lengths {found:?}, where the product needs {wanted:?}"
            )));
        }
    }
    let lengths = [batches, m, n, k];
    match lengths.iter().zip(["the batch count", "M", "N", "K"]).find(|(length, _)| **length > i32::MAX as u64) {
        Some((length, name)) => Err(Error::Unsupported(format!("{name} is {length}, and must be below 2^31"))),
        None => Ok(lengths.map(|length| length as u32)),
    }
}

fn check_structures(gemm: &Gemm) -> Result<()> {
    for (name, matrix) in named(gemm) {
        let (view, is_factor) = (&matrix.view, matches!(name, "A" | "B"));
        let is_mirrored = matches!(matrix.structure, Structure::Symmetric(_) | Structure::Hermitian(_));
        let has_zeros = view.is_padded() || matrix.structure != Structure::General && !is_mirrored;
        let problem = if is_factor && is_mirrored && view.length(ROWS) != view.length(DEPTH) {
            "is symmetric or Hermitian, but isn't square"
        } else if name == "D" && matches!(matrix.structure, Structure::UnitTriangular(_)) {
            "cannot have a unit diagonal"
        } else if is_factor && has_zeros && gemm.semiring != Semiring::PlusTimes {
            "cannot be padded or triangular in this semiring"
        } else {
            continue;
        };
        return Err(Error::Invalid(format!("{name} {problem}")));
    }
    Ok(())
}

fn check_types(gemm: &Gemm, sum: Element) -> Result<()> {
    let scalars = [("alpha", gemm.alpha.element), ("beta", gemm.beta.element)];
    let rounded = gemm.round_operands.into_iter().flatten().map(|element| ("a rounded operand", element));
    for (name, element) in named(gemm).map(|(name, matrix)| (name, matrix.element)).chain(scalars).chain(rounded) {
        let loses = element.is_complex() && !sum.is_complex() || sum.is_integer() && !element.is_integer();
        if loses && name != "D" {
            return Err(Error::Invalid(format!("{name} is {element}, which sums in {sum} cannot hold")));
        }
    }
    if (sum.is_complex() || sum.is_integer()) && gemm.semiring != Semiring::PlusTimes {
        return Err(Error::Unsupported(format!("this semiring needs real floating-point sums, not {sum}")));
    }
    Ok(())
}
