//! The command's side of `--profile`: the log that all processes write to, and the page that is made from it.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result};
use wavetank_device::{Profile, ProfileOptions};
use wavetank_object::demangle;

/// A profile that is being gathered.
pub struct Gathering {
    page: PathBuf,
    /// It has no name, so it goes away however the command ends.
    log: File,
}

impl Gathering {
    /// Finds out now whether the page can be written, and leaves an old one as it is.
    pub fn begin(page: &Path) -> Result<Self> {
        let existed = page.symlink_metadata().is_ok();
        File::options().append(true).create(true).open(page).with_context(|| cannot_write(page))?;
        if !existed {
            fs::remove_file(page).with_context(|| cannot_write(page))?;
        }
        let log = tempfile::tempfile().with_context(|| {
            format!("cannot make a file in {}; set TMPDIR to a place that you can write", env::temp_dir().display())
        })?;
        Ok(Self { page: page.into(), log })
    }

    /// Child processes reach the log through this one.
    pub fn options(&self) -> ProfileOptions {
        let log = format!("/proc/{}/fd/{}", process::id(), self.log.as_raw_fd());
        ProfileOptions { log: Some(log.into()), observer: None }
    }

    /// Writes the page and prints the summary. A page that can't be written is named, and changes nothing else.
    pub fn finish(&self) {
        let text = match Profile::read(BufReader::new(&self.log), demangle) {
            Ok(profile) => match fs::write(&self.page, profile.page()) {
                Ok(()) => format!("{}The profile is in {}\n", profile.summary(), self.page.display()),
                Err(error) => format!("{}error: {}: {error}\n", profile.summary(), cannot_write(&self.page)),
            },
            Err(error) => format!("error: cannot read the profile's log: {error}\n"),
        };
        _ = io::stderr().write_all(text.as_bytes());
    }
}

fn cannot_write(page: &Path) -> String {
    format!("cannot write the profile {}", page.display())
}
