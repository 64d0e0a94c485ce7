//! The flags that every subcommand that runs kernels shares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use wavetank_device::{EngineKind, Options, Report};

/// The engine flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Engine flags")]
pub struct EngineFlags {
    /// What executes the kernels [default: jit, or interp on a CPU without AVX2]
    #[arg(long, value_name = "jit|interp")]
    engine: Option<EngineKind>,
    /// Worker threads [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<NonZeroUsize>,
    /// Write each dispatch's kernel, instruction count and time to a JSON file
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// End a dispatch that runs longer than this, and list where its waves stand
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl EngineFlags {
    /// Turns the flags into device options, and begins the report if one is asked for.
    pub fn start(&self) -> Result<Options> {
        let report = self
            .report
            .as_deref()
            .map(|path| Report::begin(path).with_context(|| format!("cannot write the report {}", path.display())));
        Ok(Options { engine: self.engine, threads: self.threads, timeout: self.timeout, report: report.transpose()? })
    }
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    const MOST: usize = 1024;
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST);
    count.ok_or_else(|| format!("give a whole number from 1 to {MOST}"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a positive number of seconds, such as 10 or 0.5")
}
