//! The `--report` file.
//!
//! Every process appends to the one file, under a lock, and each append also rewrites the closing brackets. So the
//! file is complete JSON at all times, whoever crashes, and nothing piles up in memory or in a temporary folder.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{Counters, Site};

const HEAD: &[u8] = b"{\"version\": 1, \"findings\": [], \"dispatches\": [";
/// Ends the findings. It can't occur inside a JSON string, where quotes are escaped.
const MIDDLE: &str = ", \"dispatches\": [";
const TAIL: &[u8] = b"\n]}\n";

/// Locks on single bytes of the file. They belong to the open file, so they exclude threads as well as processes.
#[derive(Clone, Copy)]
enum Lock {
    /// Held while the file changes.
    Writing = 0,
    /// Shared by the commands that are using the file, and inherited by their children.
    InUse = 1,
}

/// One entry of the report's `dispatches`.
#[derive(Serialize)]
pub(crate) struct Record<'a> {
    pub kernel: &'a str,
    pub engine: &'static str,
    pub wave_instructions: u64,
    pub fallback_instructions: u64,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_seconds: Option<f64>,
    pub status: &'static str,
    pub target: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub waves: u64,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<&'a Counters>,
}

/// The JSON report of a command and all of its child processes.
pub struct Report;

impl Report {
    /// Makes an empty report, or joins one that another running command has begun, and returns its absolute path.
    ///
    /// The report counts as in use until this process, and those that it starts or execs, have ended.
    pub fn begin(path: &Path) -> io::Result<PathBuf> {
        Self::begin_with(path, HEAD)
    }

    /// The same for any JSON object whose last member is a list. `head` is its text up to that list's bracket.
    pub(crate) fn begin_with(path: &Path, head: &[u8]) -> io::Result<PathBuf> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it must be a regular file"));
        }
        lock(&file, Lock::Writing, libc::F_OFD_SETLKW, libc::F_WRLCK)?;
        let alone = lock(&file, Lock::InUse, libc::F_OFD_SETLK, libc::F_WRLCK).is_ok();
        if alone || end_of_records(&file).is_err() {
            file.set_len(0)?;
            file.write_all_at(&[head, TAIL].concat(), 0)?;
        }
        lock(&file, Lock::InUse, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        lock(&file, Lock::Writing, libc::F_OFD_SETLK, libc::F_UNLCK)?;
        leak_to_children(file)?;
        std::path::absolute(path)
    }

    /// Merges findings with those that other commands have put in the report.
    pub fn add_findings(path: &Path, sites: &[Site]) -> io::Result<()> {
        let mut file = File::options().read(true).write(true).open(path)?;
        lock(&file, Lock::Writing, libc::F_OFD_SETLKW, libc::F_WRLCK)?;
        let mut old = String::new();
        file.read_to_string(&mut old)?;
        let parts = old.find('[').zip(old.find(MIDDLE)).filter(|(start, end)| start < end);
        let (start, end) = parts.ok_or_else(|| io::Error::other("something else has changed the file"))?;
        let earlier: Vec<Site> = serde_json::from_str(&old[start..end])?;
        let merged = Site::merge(earlier.into_iter().chain(sites.iter().cloned()));
        let entries = merged.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        let new = format!("{}[\n{}\n]{}", &old[..start], entries.join(",\n"), &old[end..]);
        // The file only grows. Its new end goes first, so that a full disk leaves the rest as it was.
        let (overlap, growth) = new.as_bytes().split_at(old.len().min(new.len()));
        file.write_all_at(growth, old.len() as u64).or_else(|error| file.set_len(old.len() as u64).and(Err(error)))?;
        file.write_all_at(overlap, 0)?;
        file.set_len(new.len() as u64)
    }

    /// Adds one dispatch. The file is opened anew each time, since programs close descriptors that aren't theirs.
    pub(crate) fn append(path: &Path, record: &impl Serialize) -> io::Result<()> {
        let mut text = b",\n".to_vec();
        serde_json::to_writer(&mut text, record)?;
        text.extend_from_slice(TAIL);
        let file = File::options().read(true).write(true).open(path)?;
        lock(&file, Lock::Writing, libc::F_OFD_SETLKW, libc::F_WRLCK)?;
        let written = end_of_records(&file).and_then(|end| {
            let mut before = [0];
            file.read_exact_at(&mut before, end.saturating_sub(1))?;
            let is_first = before == *b"[";
            file.write_all_at(&text[usize::from(is_first)..], end).or_else(|error| {
                // A full disk must not cost the records that are already there.
                file.write_all_at(TAIL, end)?;
                file.set_len(end + TAIL.len() as u64)?;
                Err(error)
            })
        });
        // Closing isn't enough: a child forked just now shares the open file.
        lock(&file, Lock::Writing, libc::F_OFD_SETLK, libc::F_UNLCK)?;
        written
    }
}

fn end_of_records(file: &File) -> io::Result<u64> {
    let end = file.metadata()?.len().saturating_sub(TAIL.len() as u64);
    let mut tail = [0; TAIL.len()];
    file.read_exact_at(&mut tail, end)?;
    if tail == TAIL { Ok(end) } else { Err(io::Error::other("something else has changed the file")) }
}

#[allow(unsafe_code, reason = "the standard library has no byte-range locks")]
fn lock(file: &File, which: Lock, command: libc::c_int, kind: libc::c_int) -> io::Result<()> {
    let range =
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: which as _, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and the lock commands only read the `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

#[allow(unsafe_code, reason = "the standard library can't clear close-on-exec")]
fn leak_to_children(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and nothing owns it any more.
    match unsafe { libc::fcntl(file.into_raw_fd(), libc::F_SETFD, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
