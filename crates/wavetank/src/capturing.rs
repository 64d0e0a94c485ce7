//! `--capture` and the flags that choose what it saves.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use wavetank_capture::EXTENSION;
use wavetank_device::{CaptureOptions, captured_bytes};

/// The flags.
#[derive(clap::Args)]
pub struct CaptureFlags {
    /// Save dispatches there, one file each, for `wavetank replay`
    #[arg(long, value_name = "FOLDER")]
    capture: Option<PathBuf>,
    /// Capture only this kernel; * stands for anything [default: all but the runtime's own]
    #[arg(long, value_name = "NAME", requires = "capture")]
    capture_kernel: Vec<String>,
    /// Which dispatches of those kernels, counting from 0 in each process, as in 0,7,20-29,500- [default: 0-99]
    #[arg(long, value_name = "LIST", requires = "capture", value_delimiter = ',', value_parser = range)]
    capture_dispatch: Vec<RangeInclusive<u64>>,
    /// Save all of the GPU's memory, and not only what pointers lead to
    #[arg(long, requires = "capture")]
    capture_all_memory: bool,
    /// Stop when this command's captures take this much, as in 500M or 20G
    #[arg(long, value_name = "SIZE", requires = "capture", default_value = "4G", value_parser = size)]
    capture_limit: u64,
    /// How many captures the folder held at the start.
    #[arg(skip)]
    earlier: Cell<usize>,
}

impl CaptureFlags {
    /// Makes the folder, and finds out whether it can be written.
    pub fn start(&self) -> Result<Option<CaptureOptions>> {
        let Some(folder) = &self.capture else { return Ok(None) };
        let prepare = || -> io::Result<PathBuf> {
            fs::create_dir_all(folder)?;
            tempfile::tempfile_in(folder)?;
            self.earlier.set(captures_in(folder)?.len());
            std::path::absolute(folder)
        };
        Ok(Some(CaptureOptions {
            folder: prepare().with_context(|| format!("cannot write captures to {}", folder.display()))?,
            kernels: self.capture_kernel.clone(),
            dispatches: self.capture_dispatch.clone(),
            all_memory: self.capture_all_memory,
            limit: captured_bytes(folder).0.saturating_add(self.capture_limit),
        }))
    }

    /// Says how many captures have been made.
    pub fn conclude(&self) {
        let Some(folder) = &self.capture else { return };
        match captures_in(folder).map_or(0, |all| all.len().saturating_sub(self.earlier.get())) {
            0 => eprintln!("warning: no dispatch was captured; --report lists the kernels that ran"),
            1 => eprintln!("captured 1 dispatch in {}", folder.display()),
            count => eprintln!("captured {count} dispatches in {}", folder.display()),
        }
    }
}

/// The captures in a folder, in the order of their dispatch numbers.
pub fn captures_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    let number = |path: &Path| path.file_name()?.to_str()?.split('-').next()?.parse::<u64>().ok();
    paths.sort_by_cached_key(|path| (number(path), path.with_extension("")));
    Ok(paths)
}

fn range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.is_empty() { Ok(u64::MAX) } else { last.trim().parse() };
    let range = first.trim().parse().ok().zip(last.ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("give numbers and ranges, as in 0,7,20-29,500-")
}

fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit);
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.ok_or("give a whole number of bytes, or of K, M, G or T, as in 500M")
}
