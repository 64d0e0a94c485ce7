//! `--debug`: a console that stops, steps and inspects the waves of a dispatch.
//!
//! `stepping` has the device pause around each instruction, and tells the `session`. There `control` decides whether to
//! stop, `command` parses what the user then types, and the other modules answer it.

mod code;
mod command;
mod console;
mod control;
mod flags;
mod format;
mod memory;
mod registers;
mod session;
mod stepping;
mod watch;

pub use flags::Flags;
