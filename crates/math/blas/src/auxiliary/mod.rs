//! The functions that compute nothing.

mod copies;
mod exports;
mod loans;
mod settings;
#[cfg(rocblas5)]
mod solver;

pub use copies::*;
pub use settings::*;
