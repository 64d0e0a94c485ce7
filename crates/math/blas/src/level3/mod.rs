//! Level 3 and the matrix extensions. Whatever is a matrix product goes to the generator's GEMM core.

mod elementwise;
mod float8;
mod general;
mod matrix;
mod product;
mod solutions;
mod symmetric;
mod triangular;

pub use elementwise::{dgmm, geam};
pub use float8::gemm_ex3;
pub use general::{geam_ex, gemm, gemm_ex, gemmt};
pub use solutions::{kernel_name, solutions, solutions_by_type};
pub use symmetric::{hemm, rank_2k, rank_k, symm, syrk_ex};
pub use triangular::{trmm, trsm, trtri};
