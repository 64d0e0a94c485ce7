//! The flags that every subcommand that runs kernels shares.

use std::cell::OnceCell;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Error, Result, bail};
use wavetank_device::{CheckOptions, EngineKind, Kind, Options, Report, Site, Suppression, Trace};

use crate::capturing::CaptureFlags;
use crate::findings;
use crate::profile::Gathering;

/// Not a kind of its own: it widens the two kinds of race.
const SAME_VALUE_RACE: &str = "same-value-race";

/// The engine flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Engine flags")]
pub struct EngineFlags {
    /// What executes the kernels [default: jit, or interp on a CPU without AVX2]
    #[arg(long, value_name = "jit|interp|cuda")]
    engine: Option<EngineKind>,
    /// Worker threads [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<NonZeroUsize>,
    /// Write each dispatch's kernel, instruction count and time to a JSON file
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Write a page with each kernel's hot lines, memory behaviour and estimated time on the GPU
    #[arg(long, value_name = "FILE.html")]
    profile: Option<PathBuf>,
    #[arg(skip)]
    gathering: OnceCell<Gathering>,
    /// Write a timeline of dispatches and copies that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
    /// End a dispatch that runs longer than this, and list where its waves stand
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Look for memory errors, races, missing waits and deadlocks; exit with 66 if there are any [default: all kinds]
    #[arg(long, value_name = "KIND", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(default_missing_value = "all", value_parser = kind)]
    check: Vec<String>,
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE", requires = "check")]
    suppress: Vec<PathBuf>,
    /// Write the findings as SARIF, for annotations in CI
    #[arg(long, value_name = "FILE", requires = "check")]
    sarif: Option<PathBuf>,
    /// Run workgroups and waves in a random order that the seed repeats
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Fill fresh registers, LDS, scratch and device memory with NaNs
    #[arg(long)]
    poison: bool,
    /// Stop at the first instruction and take commands from stdin; for launch and replay
    #[arg(long, conflicts_with = "profile")]
    debug: bool,
    #[command(flatten)]
    capturing: CaptureFlags,
}

impl EngineFlags {
    /// Turns the flags into device options, and begins the report if one is asked for.
    pub fn start(&self) -> Result<Options> {
        let check = self.check_options()?;
        self.check_outputs()?;
        let Self { engine, threads, timeout, shuffle, poison, debug, .. } = *self;
        let mut options = Options { engine, threads, timeout, check, shuffle, poison, debug, ..Options::default() };
        let gathering = self.profile.as_deref().map(Gathering::begin).transpose()?;
        let profile = gathering.map(|gathering| self.gathering.get_or_init(|| gathering).options());
        options.profile = profile;
        options.check_engine()?;
        let trace = self
            .trace
            .as_deref()
            .map(|path| Trace::begin(path).with_context(|| format!("cannot write the trace {}", path.display())));
        let trace = trace.transpose()?;
        let capture = self.capturing.start()?;
        if let Some(path) = &self.sarif {
            findings::write_sarif(path, &[])?;
        }
        let report = self
            .report
            .as_deref()
            .map(|path| Report::begin(path).with_context(|| format!("cannot write the report {}", path.display())));
        Ok(Options {
            report: report.transpose()?,
            trace,
            progress: io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb"),
            capture,
            ..options
        })
    }

    fn check_outputs(&self) -> Result<()> {
        let outputs = [&self.report, &self.profile, &self.trace, &self.sarif].into_iter().flatten();
        let paths: Vec<PathBuf> = outputs.filter_map(|path| std::path::absolute(path).ok()).collect();
        let repeated =
            paths.iter().enumerate().find(|&(index, path)| paths[..index].contains(path) && !path.starts_with("/dev"));
        repeated.map_or(Ok(()), |(_, path)| bail!("two flags write to {}; give each its own file", path.display()))
    }

    /// Whether `--debug` was given.
    pub fn debugs(&self) -> bool {
        self.debug
    }

    fn check_options(&self) -> Result<Option<CheckOptions>> {
        let mut suppressions = Vec::new();
        for path in &self.suppress {
            let text = fs::read(path).with_context(|| format!("cannot read the suppressions {}", path.display()))?;
            let rules = Suppression::parse_all(&String::from_utf8_lossy(&text)).map_err(Error::msg);
            suppressions.extend(rules.with_context(|| path.display().to_string())?);
        }
        let has = |name: &str| self.check.iter().any(|kind| kind == name);
        let is_race = |kind| matches!(kind, Kind::LdsRace | Kind::GlobalRace);
        let has_race = Kind::NAMED.iter().any(|&(kind, name)| is_race(kind) && has(name));
        let implies_races = has(SAME_VALUE_RACE) && !has_race;
        let wanted =
            Kind::NAMED.iter().filter(|&&(kind, name)| has("all") || has(name) || implies_races && is_race(kind));
        let kinds = wanted.map(|&(_, name)| name.to_owned()).collect();
        let options =
            CheckOptions { kinds, same_value_races: has(SAME_VALUE_RACE), suppressions, ..CheckOptions::default() };
        Ok((!self.check.is_empty()).then_some(options))
    }

    /// Writes the profile, sums up the findings and saves them. If there are any findings, that decides the exit status.
    pub fn conclude(&self, options: &Options, sites: &[Site]) -> Option<ExitCode> {
        self.gathering.get().into_iter().for_each(Gathering::finish);
        self.capturing.conclude();
        (!sites.is_empty()).then(|| findings::conclude(sites, options.report.as_deref(), self.sarif.as_deref()))
    }
}

fn kind(text: &str) -> Result<String, String> {
    let names: Vec<&str> = Kind::NAMED.iter().map(|&(_, name)| name).chain([SAME_VALUE_RACE, "all"]).collect();
    names.contains(&text).then(|| text.to_owned()).ok_or_else(|| format!("the kinds are {}", names.join(", ")))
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
