//! The tiled GEMM core.

mod problem;

pub use problem::{Gemm, Matrix, Semiring, Structure, Triangle, Workspace};

use crate::{Error, Kernel, Result, Target};

/// The part of D that one workgroup computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Its rows.
    pub m: u32,
    /// Its columns.
    pub n: u32,
}

impl Gemm {
    /// The kernels to launch, in order: none if D is empty, two if K is split, and otherwise one.
    pub fn generate(&self, _target: &Target) -> Result<Vec<Kernel>> {
        Err(Error::Unsupported("the GEMM core isn't written yet".into()))
    }

    /// The bytes of workspace that the generator would use if it had them.
    pub fn workspace_wanted(&self, _target: &Target) -> Result<u64> {
        Ok(0)
    }

    /// The tiles that can compute this problem, the most promising first.
    pub fn tiles(&self, _target: &Target) -> Result<Vec<Tile>> {
        Ok(Vec::new())
    }
}
