//! RV64GC harts as components of the clocked engine.
//!
//! A [`Program`] is an ELF file. A [`Machine`] runs it, on bare metal if it has a `tohost` and else as a Linux process.

mod clint;
mod code;
mod float;
mod hart;
mod host;
mod isa;
mod listing;
mod machine;
mod memory;
mod program;

pub use hart::Trap;
pub use host::Ending;
pub use machine::{MOST_HARTS, Machine, Standing};
pub use program::{Program, is_riscv};
