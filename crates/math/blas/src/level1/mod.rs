//! Level 1: routines on vectors, and their `_ex` forms, which differ only in where the types come from.

mod elementwise;
mod precisions;
mod reductions;
mod rotations;

pub use elementwise::{axpy, copy, rot, rotm, scal, swap};
pub use reductions::{asum, dot, dotc, iamax, iamin, nrm2};
pub use rotations::{rotg, rotmg};

use crate::program::Program;

/// The program that has `text` after what all of level 1 shares.
fn program(text: &'static str) -> Program {
    Program::new(include_str!("precisions.hip")).then(text)
}
