//! The `wavetank` executable, run as a user runs it.

mod disasm;
mod launch;
