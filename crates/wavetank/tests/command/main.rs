//! The `wavetank` executable, run as a user runs it.

mod disasm;
mod hip;
mod launch;
mod run;
