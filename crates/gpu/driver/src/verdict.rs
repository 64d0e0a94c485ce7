//! The exit status of a process. HIP 7 goes on after a GPU error, and many programs never ask, so the driver has a say.

use std::ffi::{OsStr, c_int};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use wavetank_device::{Device, EXIT_FOUND, EXIT_UNABLE, output_is_incomplete, say};

const EXIT_FAILED: c_int = 1;
const FAILED: &str =
    "its GPU work failed\nhelp: for a test that provokes faults on purpose, use `wavetank run --allow-faults`";
/// The file in a session's folder that has a line for each process whose GPU work has failed.
pub(crate) const FAILED_LIST: &str = "failed";

/// The folder of this process's session.
pub(crate) static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// The process whose GPU work has failed. A forked child doesn't answer for its parent's.
static FAILED_IN: AtomicU32 = AtomicU32::new(0);

/// Some GPU work has failed, or can't be done. The caller says why.
pub(crate) fn note_failure() {
    let process = std::process::id();
    if FAILED_IN.swap(process, Ordering::SeqCst) != process
        && let Some(folder) = FOLDER.get()
    {
        let list = File::options().append(true).open(folder.join(FAILED_LIST));
        _ = list.and_then(|mut list| list.write_all(format!("{process}\n").as_bytes()));
    }
}

/// The status for a session's process that has exited with 0, if its GPU work has failed. It has then left by `exec` or
/// by a bare system call, as Go's programs do, where [`amend`] has no say.
pub fn status_after_failure(folder: &Path, process: u32, program: &Path) -> Option<u8> {
    let list = fs::read_to_string(folder.join(FAILED_LIST)).ok()?;
    list.lines().find(|line| line.parse() == Ok(process))?;
    explain(program.as_os_str(), EXIT_FAILED, FAILED);
    Some(EXIT_FAILED as u8)
}

/// The status for a process that is about to exit with `status`. It has a `device` if it has opened a GPU.
pub(crate) fn amend(status: c_int, allows_faults: bool, device: Option<&Device>) -> c_int {
    let (amended, reason) = match () {
        () if device.is_some_and(|it| it.toolbox().has_findings()) => return EXIT_FOUND.into(),
        () if status as u8 != 0 => return status,
        () if FAILED_IN.load(Ordering::SeqCst) == std::process::id() && !allows_faults => (EXIT_FAILED, FAILED),
        () if device.is_some() && output_is_incomplete() => (EXIT_UNABLE.into(), "an output file is incomplete"),
        () => return status,
    };
    explain(&std::env::args_os().next().unwrap_or_default(), amended, reason);
    amended
}

fn explain(program: &OsStr, status: c_int, reason: &str) {
    say(format_args!("wavetank: {} exits with {status} in place of 0, because {reason}", program.display()));
}
