//! Runs a sample of AMD's `rocblas-test`, unmodified, that is spread over all of its routines.
//!
//! The program's data file holds over a million cases and takes a minute to read. So we give it an excerpt, through its own
//! `--data` flag, have it list that, and run the cases whose sizes suit a CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The arguments of `cargo xtask rocblas`.
#[derive(clap::Args)]
pub struct Args {
    /// The `rocblas-test` program
    program: PathBuf,
    /// Its `rocblas_gtest.data`
    data: PathBuf,
    /// The GPU to emulate
    #[arg(long)]
    gpu: String,
    /// The most cases of each routine
    #[arg(long, default_value_t = 20)]
    each: usize,
    /// Only routines whose name contains this
    #[arg(long, default_value = "")]
    routine: String,
    /// Picks another sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where the test program's output goes
    #[arg(long, default_value = "target/rocblas-test.log")]
    log: PathBuf,
    /// The executable to test [default: a release build of this workspace]
    #[arg(long)]
    wavetank: Option<PathBuf>,
    /// Further flags for `wavetank run`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// The data file's header is one record's layout between these two marks.
const MARKS: [&[u8; 8]; 2] = [b"rocBLAS\0", b"ROCblas\0"];
/// A record starts with its routine, name and category, each in this many bytes.
const TEXT_FIELD: usize = 64;
/// Most records are too large, or empty problems, so the excerpt holds this many for each case wanted.
const CANDIDATES: usize = 16;

/// What GoogleTest writes before the name of a case.
pub const STARTED: &str = "[ RUN      ] ";
pub const PASSED: &str = "[       OK ] ";
pub const SKIPPED: &str = "[  SKIPPED ] ";

pub fn main(args: Args) -> Result<()> {
    let wavetank = args.wavetank.clone().map_or_else(crate::build_wavetank, Ok)?;
    let folder = tempfile::tempdir()?;
    let (data, filter) = (folder.path().join("excerpt.data"), folder.path().join("filter"));
    fs::write(&data, excerpt(&args).with_context(|| format!("cannot read {}", args.data.display()))?)?;
    let test_program = || {
        let mut command = Command::new(&wavetank);
        command.args(["run", "--gpu", &args.gpu]).args(&args.flags).arg("--");
        command.arg(&args.program).arg("--data").arg(&data).env("GTEST_LISTENER", "PASS_LINE_IN_LOG");
        command
    };
    let listing = test_program().arg("--gtest_list_tests").output().context("cannot start wavetank")?;
    ensure!(listing.status.success(), "cannot list the tests: {}", String::from_utf8_lossy(&listing.stderr));
    let routines = choose(&String::from_utf8_lossy(&listing.stdout), args.each);
    let mut waiting: BTreeSet<&str> = routines.values().flatten().map(String::as_str).collect();
    ensure!(!waiting.is_empty(), "no case matches");
    println!("{} cases of {} routines", waiting.len(), routines.len());

    let log = File::create(&args.log).with_context(|| format!("cannot write {}", args.log.display()))?;
    let start = Instant::now();
    // A crash fails one case; a new process takes the rest.
    loop {
        fs::write(&filter, format!("--gtest_filter={}\n", Vec::from_iter(waiting.iter().copied()).join(":")))?;
        let mut command = test_program();
        // The names don't fit in one argument; but with no filter among its arguments, rocBLAS 6 sets its own.
        command.args(["--gtest_color=no", "--gtest_filter=*"]).arg(format!("--gtest_flagfile={}", filter.display()));
        let status = command.stdout(log.try_clone()?).stderr(log.try_clone()?).status()?;
        let (started, before) = (cases_marked(&args.log, STARTED)?, waiting.len());
        waiting.retain(|name| !started.contains(*name));
        if waiting.is_empty() {
            break;
        }
        ensure!(waiting.len() < before, "the program ran no case ({status}); see {}", args.log.display());
        println!("the program ended early ({status}); {} cases are left", waiting.len());
    }

    let (passed, skipped) = (cases_marked(&args.log, PASSED)?, cases_marked(&args.log, SKIPPED)?);
    let failed: Vec<_> =
        routines.values().flatten().filter(|name| !passed.contains(*name) && !skipped.contains(*name)).collect();
    for name in &failed {
        println!("FAIL {name}");
    }
    let skipped = routines.values().flatten().filter(|name| skipped.contains(*name)).count();
    let seconds = start.elapsed().as_secs_f64();
    println!("{} passed, {} failed, {skipped} skipped in {seconds:.0} s", passed.len(), failed.len());
    ensure!(failed.is_empty(), "see {}", args.log.display());
    Ok(())
}

/// Records by group, and within a group by rank.
pub type Sample<K> = BTreeMap<K, BTreeMap<u64, Vec<u8>>>;

/// Gives a data file's header, which an excerpt must start with too, and a pseudo-random sample of its records.
/// `classify` gets each record with its rank, and names its group and how many of the lowest ranks that keeps.
pub fn sample<K: Ord>(
    path: &Path,
    seed: u64,
    classify: impl Fn(&mut [u8], u64) -> Result<Option<(K, usize)>>,
) -> Result<(Vec<u8>, Sample<K>)> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let start = file.fill_buf()?;
    let end = start.windows(8).position(|mark| mark == MARKS[1]);
    let end = end.filter(|end| start.starts_with(MARKS[0]) && *end > 8 + 3 * TEXT_FIELD);
    let end = end.context("it isn't rocBLAS's test data")?;
    let (mut header, mut record) = (vec![0; end + 8], vec![0; end - 8]);
    file.read_exact(&mut header)?;
    let (mut groups, mut rank) = (Sample::new(), seed);
    while !file.fill_buf()?.is_empty() {
        file.read_exact(&mut record)?;
        rank = rank.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let Some((group, most)) = classify(&mut record, rank)? else { continue };
        let kept = groups.entry(group).or_default();
        kept.insert(rank, record.clone());
        if kept.len() > most {
            kept.pop_last();
        }
    }
    Ok((header, groups))
}

/// A data file with some pseudo-randomly chosen records of each routine.
fn excerpt(args: &Args) -> Result<Vec<u8>> {
    let (mut data, routines) = sample(&args.data, args.seed, |record, _| {
        let text = |field: usize| std::ffi::CStr::from_bytes_until_nul(&record[field * TEXT_FIELD..]);
        let routine = text(0)?.to_str()?;
        // One `get_solutions` case launches every kernel that fits its types, so it runs only when asked for.
        let wanted =
            if args.routine.is_empty() { !routine.ends_with("get_solutions") } else { routine.contains(&args.routine) };
        let is_candidate = wanted && matches!(text(2)?.to_bytes(), b"quick" | b"pre_checkin");
        Ok(is_candidate.then(|| (routine.to_owned(), args.each * CANDIDATES)))
    })?;
    data.extend(routines.values().flat_map(BTreeMap::values).flatten());
    Ok(data)
}

/// Up to `each` cases of each routine (a GoogleTest suite) in the program's listing.
fn choose(listing: &str, each: usize) -> BTreeMap<String, Vec<String>> {
    let mut routines: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut suite = "";
    for line in listing.lines() {
        let (name, parameters) = line.split_once('#').unwrap_or((line, ""));
        if !line.starts_with("  ") {
            suite = name.trim();
        } else if !name.contains("known_bug")
            && is_modest(parameters, if name.contains("blas1/") { 100_000 } else { 300 })
        {
            let cases = routines.entry(suite.to_owned()).or_default();
            cases.extend((cases.len() < each).then(|| format!("{suite}{}", name.trim())));
        }
    }
    routines
}

/// Whether a case, listed as `{ M: 3, N: 4, ... }`, has sizes from 3 to `largest`. GoogleTest cuts long
/// lists short, so their last values go unchecked.
fn is_modest(parameters: &str, largest: i64) -> bool {
    let mut numbers = parameters.split(',').filter_map(|pair| {
        let (key, value) = pair.split_once(": ")?;
        Some((key.trim(), value.trim().parse::<i64>().ok()?))
    });
    let fits = |(key, value): (&str, i64)| match key {
        "M" | "N" | "K" => (3..=largest).contains(&value),
        "lda" | "ldb" | "ldc" | "ldd" => (3..=4 * largest).contains(&value),
        "batch_count" => (1..=10).contains(&value),
        _ => true,
    };
    parameters.contains(" N: ") && numbers.all(fits)
}

/// The names that follow `mark` in the log.
pub fn cases_marked(log: &Path, mark: &str) -> Result<BTreeSet<String>> {
    let log = fs::read(log)?;
    let log = String::from_utf8_lossy(&log);
    Ok(log.lines().filter_map(|line| line.split_once(mark)?.1.split(' ').next()).map(str::to_owned).collect())
}
