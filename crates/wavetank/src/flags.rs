//! The flags that every subcommand that runs kernels shares.

use std::cell::OnceCell;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Error, Result};
use wavetank_device::{
    CheckOptions, EXIT_FOUND, EXIT_UNABLE, EngineKind, Kind, Options, Report, Sarif, Site, Suppression, Trace,
    output_is_incomplete,
};

use crate::capturing::CaptureFlags;
use crate::findings;
use crate::outputs::{self, Kind as Output};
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
    /// Checks these flags' outputs together with the command's own, and against its inputs.
    pub fn check_outputs(&self, own: &[(Output, &Path)], inputs: &[&Path]) -> Result<()> {
        let flags = [
            (Output::Report, &self.report),
            (Output::Profile, &self.profile),
            (Output::Trace, &self.trace),
            (Output::Sarif, &self.sarif),
        ];
        let flags = flags.into_iter().filter_map(|(kind, path)| Some((kind, path.as_deref()?)));
        let inputs: Vec<&Path> = self.suppress.iter().map(PathBuf::as_path).chain(inputs.iter().copied()).collect();
        outputs::check(&flags.chain(own.iter().copied()).collect::<Vec<_>>(), &inputs)
    }

    /// Turns the flags into device options, and begins their files. `subject` holds the kernels, unless a program does.
    pub fn start(&self, subject: Option<&Path>) -> Result<Options> {
        let check = self.check_options()?;
        let Self { engine, threads, timeout, shuffle, poison, debug, .. } = *self;
        let mut options = Options { engine, threads, timeout, check, shuffle, poison, debug, ..Options::default() };
        let gathering = self.profile.as_deref().map(Gathering::begin).transpose()?;
        let profile = gathering.map(|gathering| self.gathering.get_or_init(|| gathering).options());
        options.profile = profile;
        options.check_engine()?;
        options.trace = begin("trace", &self.trace, Trace::begin)?;
        options.capture = self.capturing.start()?;
        if let Some(check) = &mut options.check {
            check.sarif = begin("SARIF file", &self.sarif, |path| Sarif::begin(path, subject))?;
        }
        options.report = begin("report", &self.report, Report::begin)?;
        options.progress = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb");
        Ok(options)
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
        // Random, since commands in different containers can have the same process number.
        let command = RandomState::new().hash_one(()) as u32;
        let options = CheckOptions {
            kinds,
            same_value_races: has(SAME_VALUE_RACE),
            suppressions,
            command,
            ..CheckOptions::default()
        };
        Ok((!self.check.is_empty()).then_some(options))
    }

    /// Writes the profile, and sums up and saves the findings. `own` gives the exit status where there are none, though
    /// an output that is incomplete never ends in success.
    pub fn conclude(&self, options: &Options, sites: &[Site], own: impl FnOnce() -> ExitCode) -> ExitCode {
        let mut results: Vec<Result<()>> = self.gathering.get().map(Gathering::finish).into_iter().collect();
        self.capturing.conclude();
        if let Some(check) = options.check.as_ref().filter(|_| !self.check.is_empty()) {
            if let Some(path) = options.report.as_ref().filter(|_| !sites.is_empty()) {
                let settled = Report::settle_findings(path, check.command, sites);
                results.push(settled.with_context(|| format!("cannot add to the report {}", path.display())));
            }
            if let Some(sarif) = &check.sarif {
                let settled = sarif.settle(check.command, sites);
                results
                    .push(settled.with_context(|| format!("cannot write the SARIF file {}", sarif.path().display())));
            }
        }
        if !sites.is_empty() {
            _ = io::stderr().write_all(findings::summary(sites).as_bytes());
        }
        let errors = results.iter().filter_map(|result| result.as_ref().err()).map(crate::complain).count();
        match if sites.is_empty() { own() } else { EXIT_FOUND.into() } {
            ExitCode::SUCCESS if errors != 0 || output_is_incomplete() => EXIT_UNABLE.into(),
            status => status,
        }
    }
}

fn begin<T>(what: &str, path: &Option<PathBuf>, begin: impl FnOnce(&Path) -> io::Result<T>) -> Result<Option<T>> {
    path.as_deref().map(|it| begin(it).with_context(|| format!("cannot write the {what} {}", it.display()))).transpose()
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
