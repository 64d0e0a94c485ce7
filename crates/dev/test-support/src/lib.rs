//! What wavetank's tests share: running tools and the `wavetank` command, and a cache of what compilers make.

mod cache;
mod commands;
pub mod riscv;

pub use cache::*;
pub use commands::*;
