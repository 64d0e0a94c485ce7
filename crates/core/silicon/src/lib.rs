//! The arithmetic of AMD GPUs, bit for bit, where others have measured it. docs/reference/accuracy.md credits them.

mod sums;
pub mod transcendental;

pub use sums::{Adder, Factor, Sum, two_to};
