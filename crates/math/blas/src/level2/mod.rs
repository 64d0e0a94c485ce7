//! Level 2: a matrix and vectors. Three kinds of kernel serve every routine: products, solves and rank updates.
//!
//! How a matrix is stored and what its stored part stands for are values at run time; see [`storage`].

mod product;
mod solve;
mod storage;
mod update;

pub use product::{general_product, hermitian_product, symmetric_product, triangular_product};
pub use solve::triangular_solve;
pub use update::{conjugate_update, general_update, hermitian_update, symmetric_update};

use crate::program::Program;
use crate::types::Type;

/// Every kernel has this workgroup.
const BLOCK: [u32; 3] = [256, 1, 1];

/// The program that has `text` after what all of level 2 shares, with `ty` as the type of its arithmetic.
fn program(ty: Type, text: &'static str) -> Program {
    Program::new(include_str!("storage.hip")).then(text).with_type("T", ty)
}
