//! x86 code: instructions on virtual registers, their allocation, their encoding, and the memory they run from.

mod allocator;
mod assembler;
mod code_memory;
mod program;
mod registers;

pub use allocator::{Locations, Place, assemble};
pub(crate) use assembler::emit;
pub use assembler::{Arg, Assembler, Label, Mem};
pub use code_memory::CodeMemory;
pub use program::*;
pub use registers::{Condition, Views};
