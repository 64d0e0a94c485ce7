//! Tensor contractions, permutations and reductions on any AMD GPU, through HIP.
//!
//! ```no_run
//! use wavetank_tensor::Context;
//!
//! let context = Context::new()?;
//! let a = context.tensor(&[2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let gram = context.einsum("ik,jk->ij", [&a, &a])?;
//! assert_eq!(gram.to_vec()?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), wavetank_tensor::Error>(())
//! ```
//!
//! [`Tensor`]s own their memory, and every access through them is in bounds. Beneath them, an [`Operation`] on
//! [`Layout`]s becomes a [`Plan`], which runs on any device addresses and any stream.

mod context;
mod einsum;
mod layout;
mod lowering;
mod operation;
mod overlap;
mod plan;
mod plan_cache;
mod tensor;

use std::path::PathBuf;

pub use context::Context;
pub use einsum::Term;
pub use layout::Layout;
pub use lowering::{Binding, Bindings, Candidate};
pub use operation::{Kind, Operand, Operation};
pub use plan::{Plan, Preference, Selection};
pub use plan_cache::PlanCache;
pub use tensor::{Number, Tensor};
pub use wavetank_hip_client as hip;
pub use wavetank_kernels::gemm::Workspace;
pub use wavetank_kernels::{Binary, Element, Target, Unary};

/// Why an operation was refused or failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request contradicts itself.
    #[error("{0}")]
    Invalid(String),
    /// The request makes sense, but isn't implemented.
    #[error("{0}")]
    Unsupported(String),
    /// An intermediate result doesn't fit.
    #[error("the operation needs {needed} bytes of workspace, but has {given}")]
    Workspace {
        /// The least that would do.
        needed: u64,
        /// What there is.
        given: u64,
    },
    /// The calling thread's current device is not the plan's or the tensor's.
    #[error("this belongs to {0:?}, which must be the current device")]
    OtherDevice(hip::Device),
    /// A saved cache cannot be written or read.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// HIP or hiprtc failed.
    #[error(transparent)]
    Hip(#[from] hip::Error),
}

impl From<wavetank_kernels::Error> for Error {
    fn from(error: wavetank_kernels::Error) -> Self {
        match error {
            wavetank_kernels::Error::Invalid(text) => Self::Invalid(text),
            wavetank_kernels::Error::Unsupported(text) => Self::Unsupported(text),
        }
    }
}

/// The result of this crate's functions.
pub type Result<T> = std::result::Result<T, Error>;
