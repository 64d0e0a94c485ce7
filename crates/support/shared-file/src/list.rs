//! A JSON file that ends in a list, to which many processes add.
//!
//! Each addition is made under a lock, and also rewrites the closing brackets. So the file is complete JSON at all
//! times, whoever crashes, and nothing piles up in memory or in a temporary folder.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// Locks on single bytes of the file. They belong to the open file, so they exclude threads as well as processes.
#[derive(Clone, Copy)]
enum Lock {
    /// Held while the file changes.
    Writing = 0,
    /// Shared by the commands that are using the file, and inherited by their children.
    InUse = 1,
}

/// One kind of such a file.
pub struct SharedList {
    /// All that follows the list's last entry.
    pub tail: &'static str,
}

/// A file that no other process changes meanwhile.
pub struct Locked(pub File);

impl SharedList {
    /// Makes an empty list after `head`, or joins one that another running command has begun. Returns its absolute path.
    ///
    /// The file counts as in use until this process, and those that it starts or execs, have ended.
    pub fn begin(&self, path: &Path, head: &str) -> io::Result<PathBuf> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it must be a regular file"));
        }
        lock(&file, Lock::Writing, libc::F_OFD_SETLKW, libc::F_WRLCK)?;
        let alone = lock(&file, Lock::InUse, libc::F_OFD_SETLK, libc::F_WRLCK).is_ok();
        if alone || self.end_of_entries(&file).is_err() {
            file.set_len(0)?;
            file.write_all_at([head, self.tail].concat().as_bytes(), 0)?;
        }
        lock(&file, Lock::InUse, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        lock(&file, Lock::Writing, libc::F_OFD_SETLK, libc::F_UNLCK)?;
        leak_to_children(file)?;
        std::path::absolute(path)
    }

    /// Adds one entry, on a line of its own.
    pub fn append(&self, path: &Path, entry: &impl Serialize) -> io::Result<()> {
        let mut text = b",\n".to_vec();
        serde_json::to_writer(&mut text, entry)?;
        text.extend_from_slice(self.tail.as_bytes());
        let Locked(file) = &Locked::open(path)?;
        let (end, is_first) = self.end_of_entries(file)?;
        file.write_all_at(&text[usize::from(is_first)..], end).or_else(|error| {
            // A full disk must not cost the entries that are already there.
            file.write_all_at(self.tail.as_bytes(), end)?;
            file.set_len(end + self.tail.len() as u64)?;
            Err(error)
        })
    }

    /// Also tells whether there are none.
    fn end_of_entries(&self, mut file: &File) -> io::Result<(u64, bool)> {
        // Asking for the metadata would have the next write store a fresh time of change.
        let end = file.seek(SeekFrom::End(0))?.saturating_sub(self.tail.len() as u64);
        let mut last = vec![0; 1 + self.tail.len()];
        file.read_exact_at(&mut last, end.saturating_sub(1))?;
        if last[1..] == *self.tail.as_bytes() { Ok((end, last[0] == b'[')) } else { Err(changed()) }
    }
}

impl Locked {
    /// Waits for the other processes.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        lock(&file, Lock::Writing, libc::F_OFD_SETLKW, libc::F_WRLCK)?;
        Ok(Self(file))
    }

    /// Changes the whole text. It stays the same file, since that is what the other commands have locked.
    pub fn rewrite(&self, change: impl FnOnce(&str) -> io::Result<String>) -> io::Result<()> {
        let (mut file, mut old) = (&self.0, String::new());
        file.read_to_string(&mut old)?;
        let new = change(&old)?;
        // JSON may end in spaces, so a file that shrinks is whole before it is cut.
        let padded = [new.as_bytes(), &vec![b' '; old.len().saturating_sub(new.len())]].concat();
        // One that grows gets its room first, so that a full disk leaves it as it was.
        let growth = vec![b' '; padded.len() - old.len()];
        file.write_all_at(&growth, old.len() as u64).or_else(|error| file.set_len(old.len() as u64).and(Err(error)))?;
        file.write_all_at(&padded, 0)?;
        file.set_len(new.len() as u64)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing isn't enough: a child forked just now shares the open file.
        _ = lock(&self.0, Lock::Writing, libc::F_OFD_SETLK, libc::F_UNLCK);
    }
}

/// The error for a file that is no longer such a list.
pub fn changed() -> io::Error {
    io::Error::other("something else has changed the file")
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
