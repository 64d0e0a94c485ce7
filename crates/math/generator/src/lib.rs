//! The kernel generator: from a problem and a [`Target`] to HIP source with its launch parameters.
//!
//! A generator writes a [`Kernel`] through a [`Writer`], and finds tensors' elements through [`View`]s. Sizes, strides
//! and addresses are kernel arguments, so many problems share one source text. The text needs no headers.

mod convolution;
mod einsum;
mod element;
pub mod elementwise;
mod error;
pub mod gemm;
mod kernel;
mod notation;
mod operand;
mod operator;
pub mod reduction;
mod target;
mod term;
mod view;
mod writer;

pub use convolution::{Convolution, Direction};
pub use einsum::Einsum;
pub use element::Element;
pub use error::{Error, Result};
pub use kernel::{Argument, Kernel, Value};
pub use notation::Notation;
pub use operand::{Buffer, Scalar};
pub use operator::{Binary, Unary};
pub use target::{Architecture, Target};
pub use term::{Tensor, Term};
pub use view::View;
pub use writer::Writer;
