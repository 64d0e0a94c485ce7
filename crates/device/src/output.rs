//! What becomes of an output that can't be written while kernels run, and the exit statuses that say so.

use std::io::{self, ErrorKind, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The exit status for findings, which ThreadSanitizer also uses.
pub const EXIT_FOUND: u8 = 66;
/// The exit status for bad usage, bad input, or an output that can't be written. It is also clap's.
pub const EXIT_UNABLE: u8 = 2;

/// The process that has lost output. A forked child doesn't answer for its parent's.
static LOST_IN: AtomicU32 = AtomicU32::new(0);

/// Whether something that this process was to record is missing from its file.
pub fn output_is_incomplete() -> bool {
    LOST_IN.load(Relaxed) == std::process::id()
}

/// Says once that `what` is incomplete, and has the exit status show it. The kernels go on.
pub(crate) fn lose(what: &str, error: &io::Error) {
    static NAMED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    LOST_IN.store(std::process::id(), Relaxed);
    let mut named = crate::lock(&NAMED);
    if !named.iter().any(|other| other == what) {
        named.push(what.into());
        let hint = if error.kind() == ErrorKind::FileTooLarge { "; see `ulimit -f`" } else { "" };
        say(&format!("error: {what} is incomplete: {error}{hint}"));
    }
}

/// The program may have closed its standard error, which is no reason to panic.
pub(crate) fn say(message: &str) {
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
