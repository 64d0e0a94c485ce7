//! Messages, what becomes of an output that can't be written while kernels run, and the exit statuses that say so.

use std::fmt::Display;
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
pub fn lose(what: &str, error: &io::Error) {
    LOST_IN.store(std::process::id(), Relaxed);
    let hint = if error.kind() == ErrorKind::FileTooLarge { "; see `ulimit -f`" } else { "" };
    say_once(format!("error: {what} is incomplete: {error}{hint}"));
}

/// Where a kernel's `printf` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// The standard output.
    Output,
    /// The standard error, as for a failed `assert`.
    Error,
}

impl Stream {
    /// Writes to this process's. A reader that has left is no loss.
    pub(crate) fn write(self, text: &[u8]) {
        let result = match self {
            Self::Output => io::stdout().write_all(text).and_then(|()| io::stdout().flush()),
            Self::Error => io::stderr().write_all(text),
        };
        if let Some(error) = result.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            lose("the text of printf", &error);
        }
    }
}

/// Writes to standard error in one piece. The program may have closed it, which is no reason to panic.
pub fn say(message: impl Display) {
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// The same, unless this process has said so already.
pub fn say_once(message: String) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut said = crate::lock(&SAID);
    if !said.contains(&message) {
        say(&message);
        said.push(message);
    }
}
