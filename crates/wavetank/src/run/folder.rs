//! The session's temporary folder, which goes away however the command ends.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::{Builder, TempDir};
use wavetank_driver::{Session, memory_file};
use wavetank_files::in_temporary_folder;
use wavetank_preload::LIBRARY;

/// The session lies under a secret name, in a folder that nobody else can list. So a child that becomes another user
/// finds it through its environment, and other users don't.
pub struct SessionFolder {
    folder: Option<TempDir>,
    pub path: PathBuf,
    /// The library to preload.
    pub preload: PathBuf,
    /// Files that children reach through this process.
    held: Vec<File>,
    /// A shell that removes the folder if its input ends without a line, which happens when this process is killed.
    janitor: Option<Child>,
}

impl SessionFolder {
    pub fn new() -> Result<Self> {
        let here = Path::new("/proc").join(process::id().to_string());
        ensure!(here.exists(), "`run` needs /proc, which is not mounted");
        Ok(in_temporary_folder(|parent| Self::empty(parent)?.with_preload(&here))?)
    }

    fn empty(parent: &Path) -> io::Result<Self> {
        // The preload library takes this path off the front of resolved ones, so it must have no links in it.
        let folder = Builder::new().prefix("wavetank-").tempdir_in(parent.canonicalize()?)?;
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", r#"read -r done || command -p rm -rf -- "$0""#]).arg(folder.path());
        janitor.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own it survives a signal to ours. A system with no shell does without.
        let janitor = janitor.process_group(0).spawn().ok();
        allow(folder.path(), 0o711)?;
        let path = Builder::new().prefix("").rand_bytes(16).tempdir_in(&folder)?.keep();
        allow(&path, 0o755)?;
        let preload = path.join("wavetank-preload.so");
        Ok(Self { folder: Some(folder), path, preload, held: Vec::new(), janitor })
    }

    fn with_preload(mut self, here: &Path) -> io::Result<Self> {
        fs::write(&self.preload, LIBRARY)?;
        allow(&self.preload, 0o755)?;
        // `LD_PRELOAD` is split at these, and a folder that is mounted `noexec` can't hold a library.
        let has_separator = self.preload.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
        if has_separator || !may_execute(&self.preload) {
            let mut library = memory_file("wavetank preload")?;
            library.write_all(LIBRARY)?;
            self.preload = here.join(format!("fd/{}", library.as_raw_fd()));
            self.held.push(library);
        }
        Ok(self)
    }

    pub fn fill(&self, session: &Session) -> io::Result<()> {
        session.write(&self.path, [format!("/proc/{}/exe", process::id()).as_ref(), &std::env::current_exe()?])
    }
}

#[allow(unsafe_code, reason = "the standard library has no `access`")]
fn may_execute(path: &Path) -> bool {
    let path = CString::new(path.as_os_str().as_encoded_bytes());
    // SAFETY: it is a C string.
    path.is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0)
}

fn allow(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

impl Drop for SessionFolder {
    fn drop(&mut self) {
        self.folder = None;
        if let Some(janitor) = &mut self.janitor {
            let _ = janitor.kill();
            let _ = janitor.wait();
        }
    }
}
