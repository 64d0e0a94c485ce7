//! The `wavetank` executable, run as a user runs it.

mod check;
mod disasm;
mod hip;
mod launch;
mod run;
