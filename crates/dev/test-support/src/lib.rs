//! What wavetank's tests share: running tools and the `wavetank` command, and a cache of what compilers make.

mod cache;
mod commands;

pub use cache::*;
pub use commands::*;
