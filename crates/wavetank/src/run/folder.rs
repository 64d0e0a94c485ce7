//! The session's temporary folder, which goes away however the command ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use wavetank_driver::Session;

pub struct SessionFolder {
    folder: Option<TempDir>,
    /// A shell that removes the folder if its input ends without a line, which happens when this process is killed.
    janitor: Option<Child>,
}

impl SessionFolder {
    pub fn new(session: &Session, driver: &Path) -> io::Result<Self> {
        // The preload library takes this path off the front of resolved ones, so it must have no links in it.
        let folder = tempfile::Builder::new().prefix("wavetank-").tempdir_in(std::env::temp_dir().canonicalize()?)?;
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", r#"read -r done || command -p rm -rf -- "$0""#]).arg(folder.path());
        janitor.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own it survives a signal to ours. A system with no shell does without.
        let janitor = janitor.process_group(0).spawn().ok();
        let this = Self { folder: Some(folder), janitor };
        session.write(this.path(), driver)?;
        Ok(this)
    }

    pub fn path(&self) -> &Path {
        self.folder.as_ref().expect("it is there until the drop").path()
    }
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
