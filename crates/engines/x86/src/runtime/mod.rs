//! What surrounds generated code while it runs.

mod fusions;
pub mod layout;
mod runner;
mod slow_path;
mod stubs;

use std::sync::atomic::{AtomicBool, AtomicU64};

pub use fusions::{Version, Versions};
pub use runner::JitRunner;
pub use slow_path::{CallSite, Guesses, Operand, Task, WindowSpec, run_probe};
pub use stubs::{Reason, Stubs};
use wavetank_ir::Exit;

use crate::analysis::Variant;

/// The way into one variant of a block. Code jumps through it, so a translation can come or go at any time.
#[repr(C)]
pub struct Link {
    /// The code, or [`Stubs::untranslated`]. Both expect the link's address in `rax`.
    pub entry: AtomicU64,
    pub variant: Variant,
    /// Whether the code may start with a guard. A wave that fails that goes to a link that may not.
    pub may_guess: bool,
    /// Whether it is past the stage of drafts.
    pub is_optimised: AtomicBool,
}

/// An exit that generated code leaves to the runner. Its values are in [`layout::Header::exit_values`].
pub struct HostExit {
    pub exit: Exit,
    pub pc: u64,
}
