//! The exit status of a process. HIP 7 goes on after a GPU error, and many programs never ask, so the driver has a say.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use wavetank_device::{EXIT_FOUND, EXIT_UNABLE, output_is_incomplete};

use crate::process::Process;
use crate::{Session, say};

const EXIT_FAILED: c_int = 1;

/// The process whose GPU work has failed. A forked child doesn't answer for its parent's.
static FAILED_IN: AtomicU32 = AtomicU32::new(0);

/// Some GPU work has failed, or can't be done. The caller says why.
pub(crate) fn note_failure() {
    FAILED_IN.store(std::process::id(), Ordering::SeqCst);
}

/// The status for a process that is about to exit with `status`.
pub(crate) fn amend(status: c_int, session: &Session, process: Option<&Process>) -> c_int {
    // After `vfork`, a child still shares its parent's memory.
    let process = process.filter(|process| process.id == std::process::id());
    let (amended, reason) = match () {
        () if process.and_then(Process::checking).is_some_and(|it| it.has_findings()) => return EXIT_FOUND.into(),
        () if status as u8 != 0 => return status,
        () if FAILED_IN.load(Ordering::SeqCst) == std::process::id() && !session.allows_faults => (
            EXIT_FAILED,
            "its GPU work failed\nhelp: for a test that provokes faults on purpose, use `wavetank run --allow-faults`",
        ),
        () if process.is_some() && output_is_incomplete() => (EXIT_UNABLE.into(), "an output file is incomplete"),
        () => return status,
    };
    let program = std::env::args_os().next().unwrap_or_default();
    say(format_args!("wavetank: {} exits with {amended} in place of 0, because {reason}", program.display()));
    amended
}
