//! x86 code: instructions on virtual registers, their allocation, their encoding, and the memory they run from.

mod allocator;
mod assembler;
mod code_memory;
mod instruction_set;
mod lane_tests;
mod program;
mod registers;
mod widen;

pub use allocator::{Locations, Place, assemble};
pub(crate) use assembler::emit;
pub use assembler::{Arg, Assembler, Label, Mem};
pub use code_memory::CodeMemory;
pub use instruction_set::{InstructionSet, MOST_LANES, Words};
pub use program::*;
pub use registers::{Condition, Views};
