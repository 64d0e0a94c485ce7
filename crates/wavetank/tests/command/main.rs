//! The `wavetank` executable, run as a user runs it.

mod api;
mod barriers;
mod check;
mod counters;
mod disasm;
mod generate;
mod hip;
mod inspect;
mod launch;
mod profile;
mod run;
