//! The command's side of `--profile`: the log that all processes write to, and the page that is made from it.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result};
use wavetank_device::{Profile, ProfileOptions};
use wavetank_files::in_temporary_folder;
use wavetank_object::demangle;

use crate::outputs;

/// A profile that is being gathered.
pub struct Gathering {
    page: PathBuf,
    /// It has no name, so it goes away however the command ends.
    log: File,
}

impl Gathering {
    pub fn begin(page: &Path) -> Result<Self> {
        let log = in_temporary_folder(|folder| tempfile::tempfile_in(folder))?;
        Ok(Self { page: page.into(), log })
    }

    /// Child processes reach the log through this one.
    pub fn options(&self) -> ProfileOptions {
        let log = format!("/proc/{}/fd/{}", process::id(), self.log.as_raw_fd());
        ProfileOptions { log: Some(log.into()), observer: None }
    }

    /// Prints the summary and writes the page.
    pub fn finish(&self) -> Result<()> {
        let profile = Profile::read(BufReader::new(&self.log), demangle).context("cannot read the profile's log")?;
        _ = io::stderr().write_all(profile.summary().as_bytes());
        outputs::save_all([(&*self.page, [profile.page().as_bytes()])].into_iter())?;
        _ = writeln!(io::stderr(), "The profile is in {}", self.page.display());
        Ok(())
    }
}
