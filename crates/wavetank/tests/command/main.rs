//! The `wavetank` executable, run as a user runs it.

mod barriers;
mod check;
mod disasm;
mod hip;
mod launch;
mod run;
