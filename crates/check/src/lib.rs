//! The checker.
mod finding;
pub use finding::*;
