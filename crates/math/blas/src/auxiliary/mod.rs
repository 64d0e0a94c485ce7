//! The functions that compute nothing.

mod copies;
mod exports;
mod loans;
mod settings;

pub use copies::*;
pub use settings::*;
