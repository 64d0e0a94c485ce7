//! Runs the `rocblas-test` of ROCm 6.4 or 7.2, unmodified, on our `librocblas`, and counts each family's cases.
//!
//! The cases are records of the program's own data file, given back to it through its `--data` flag.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::rocblas::{PASSED, SKIPPED, STARTED, cases_marked, sample};

/// The arguments of `cargo xtask our-rocblas`.
#[derive(clap::Args)]
pub struct Args {
    /// Families such as gemm, dot_ex or set_get_vector, each with its batched forms [default: all]
    families: Vec<String>,
    /// The GPU to emulate. Debian's rocBLAS 4 has no kernels for gfx942 or gfx1201, and its 5 none for gfx950, so there
    /// it can't be doing the work
    #[arg(long)]
    gpu: String,
    /// The major release of rocBLAS, which also chooses the paths below: 4 for ROCm 6.4, and 5 for ROCm 7.2
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(4..=5))]
    release: u8,
    /// The most cases of each family that compute something. A fifth as many empty or invalid ones are added, and all
    /// of its bad_arg cases except under --check
    #[arg(long, default_value_t = 100)]
    each: usize,
    /// The most rows or columns of a matrix. A vector of level 1 may be 400 times as long
    #[arg(long, default_value_t = 300)]
    largest: i64,
    /// Runs gemm_ex3's cases on a GPU that rocBLAS refuses them on. Only on one that the program has code for, such as
    /// gfx90a, can it check the cases that round to 8 bits
    #[arg(long)]
    fp8_anywhere: bool,
    /// Picks another sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Our library
    #[arg(long, default_value = "target/release/librocblas.so")]
    #[arg(default_value_if("release", "5", "target/release/librocblas5.so"))]
    library: PathBuf,
    /// AMD's library, for the private C++ symbols that the program imports
    #[arg(long, default_value = "/usr/lib/x86_64-linux-gnu/librocblas.so.4")]
    #[arg(default_value_if("release", "5", "/usr/lib/x86_64-linux-gnu/librocblas.so.5"))]
    amd_library: PathBuf,
    /// The `rocblas-test` program
    #[arg(long, default_value = "/usr/libexec/rocm/librocblas4-tests/rocblas-test")]
    #[arg(default_value_if("release", "5", "/usr/libexec/rocm/librocblas5-tests/rocblas-test"))]
    program: PathBuf,
    /// Its data file
    #[arg(long, default_value = "/usr/share/librocblas4-tests/data/rocblas_gtest.data")]
    #[arg(default_value_if("release", "5", "/usr/share/librocblas5-tests/data/rocblas_gtest.data"))]
    data: PathBuf,
    /// Where the program's output goes. The chosen cases go beside it, with the extension .data
    #[arg(long, default_value = "target/our-rocblas.log")]
    log: PathBuf,
    /// The emulator [default: a release build of this workspace]
    #[arg(long)]
    wavetank: Option<PathBuf>,
    /// Further flags for `wavetank run`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// The size of a record, and the offsets of the fields that we read. Two matter only for release 4's `gemm_ex3`.
const RECORD: usize = 576;
const CATEGORY: usize = 128;
const SIZES: [usize; 3] = [344, 352, 360];
const LDA: usize = 384;
const BATCH_COUNT: usize = 432;
const TYPES: [usize; 3] = [472, 476, 484];
const GPU_PATTERN: usize = 508;
const DEVICES: usize = 548;

/// Bits of the field `api`: the case calls the `_64` function, or a private one.
const WIDE: u8 = 1;
const PRIVATE: u8 = 4;

impl Args {
    /// The offset of the field `api`.
    fn api(&self) -> usize {
        if self.release == 4 { 512 } else { 516 }
    }
}

const LEVEL_1: &str = "asum axpy copy dot dotc iamax iamin nrm2 rot rotg rotm rotmg scal swap set_get_vector";
/// Families that have no `_64` functions.
const NARROW: &str = "trtri trsm_ex syrk_ex geam_ex gemm_ex3 gemm_ex_get_solutions";
/// Tests of AMD's private code, of the format of its logs, or of several GPUs. They run only when named.
const LEFT_OUT: &str = "check_numerics_matrix check_numerics_vector complex_operators f8_operators half_operators \
    helper_utilities logging multiheaded ostream_threadsafety trsm_internal_interfaces tmpv";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Computes,
    Degenerate,
    BadArguments,
}

#[derive(Default)]
struct Counts {
    passed: usize,
    bad_arguments: usize,
    skipped: usize,
    failed: usize,
}

pub fn main(args: Args) -> Result<()> {
    let wavetank = args.wavetank.clone().map_or_else(crate::build_wavetank, Ok)?;
    let library = args.library.canonicalize().with_context(|| format!("cannot find {}", args.library.display()))?;
    let data = args.log.with_extension("data");
    let excerpt = excerpt(&args).with_context(|| format!("cannot read {}", args.data.display()))?;
    fs::write(&data, excerpt).with_context(|| format!("cannot write {}", data.display()))?;
    let log = File::create(&args.log).with_context(|| format!("cannot write {}", args.log.display()))?;

    let start = Instant::now();
    let mut command = Command::new(wavetank);
    command.args(["run", "--gpu", &args.gpu]).args(&args.flags).arg("--");
    command.args(["sh", "-c", r#"export LD_PRELOAD="$LD_PRELOAD:$1:$2"; shift 2; exec "$@""#, "-"]);
    command.args([&library, &args.amd_library, &args.program]).arg("--data").arg(&data);
    command.args(["--gtest_color=no", "--gtest_filter=-*known_bug*"]).env("GTEST_LISTENER", "PASS_LINE_IN_LOG");
    command.env("WAVETANK_ROCBLAS_FP8", if args.fp8_anywhere { "1" } else { "0" });
    let status = command.stdout(log.try_clone()?).stderr(log).status().context("cannot start wavetank")?;

    let families = count(&args.log)?;
    println!("{:24} passed  bad_arg  skipped  failed", "family");
    for (family, Counts { passed, bad_arguments, skipped, failed }) in &families {
        println!("{family:24} {passed:6} {bad_arguments:8} {skipped:8} {failed:7}");
    }
    let passed: usize = families.values().map(|counts| counts.passed + counts.bad_arguments).sum();
    let failed: usize = families.values().map(|counts| counts.failed).sum();
    println!("{passed} passed, {failed} failed in {:.0} s", start.elapsed().as_secs_f64());
    ensure!(status.success() && failed == 0 && passed > 0, "rocblas-test: {status}; see {}", args.log.display());
    Ok(())
}

/// A data file with a pseudo-random choice of each family's records.
fn excerpt(args: &Args) -> Result<Vec<u8>> {
    let (mut data, chosen) = sample(&args.data, args.seed, |record, rank| {
        ensure!(record.len() == RECORD, "it isn't the test data of ROCm 6.4 or 7.2");
        let family = family_of(text(record, 0));
        let wanted = if args.families.is_empty() { !lists(LEFT_OUT, &family) } else { args.families.contains(&family) };
        let Some(kind) = wanted.then(|| kind_of(record, &family, args)).flatten() else { return Ok(None) };
        let most = match kind {
            Kind::Computes => args.each,
            Kind::Degenerate => args.each / 5,
            Kind::BadArguments => usize::MAX,
        };
        // The file has few small cases of the `_64` functions, so a third of ours are switched to them.
        let widen = kind != Kind::BadArguments && (rank >> 20) % 3 == 0 && !lists(NARROW, &family);
        record[args.api()] |= if widen { WIDE } else { 0 };
        if args.fp8_anywhere && family == "gemm_ex3" {
            record[GPU_PATTERN..][..4].fill(0);
        }
        Ok(Some(((family, kind), most)))
    })?;
    ensure!(!chosen.is_empty(), "it has no case of {:?}", args.families);
    // A family with too few cases runs some at both widths.
    for ((family, kind), kept) in &chosen {
        let has_twins = *kind == Kind::Computes && !lists(NARROW, family);
        for record in kept.values().take(if has_twins { args.each - kept.len() } else { 0 }) {
            let api = data.len() + args.api();
            data.extend(record);
            data[api] ^= WIDE;
        }
    }
    data.extend(chosen.values().flat_map(BTreeMap::values).flatten());
    Ok(data)
}

/// What a record tests, unless it is too large or not for us.
fn kind_of(record: &[u8], family: &str, args: &Args) -> Option<Kind> {
    let number = |offset: usize| i64::from_le_bytes(std::array::from_fn(|byte| record[offset + byte]));
    if record[args.api()] & PRIVATE != 0 || record[DEVICES] > 1 {
        return None;
    }
    let is_forced_fp8 = family == "gemm_ex3" && args.fp8_anywhere;
    if text(record, 0).ends_with("_bad_arg") {
        // These compute on matrices that they never wrote, which the checker rightly reports.
        let is_checked = args.flags.iter().any(|flag| flag.starts_with("--check"));
        return (!is_forced_fp8 && !is_checked).then_some(Kind::BadArguments);
    }
    // Wherever it has to round, the program's reference runs a kernel, which Debian doesn't build for gfx942.
    let is_fp8 = TYPES.map(|offset| matches!(record[offset], 170 | 171));
    if family == "gemm_ex3" && !is_forced_fp8 && is_fp8 != [true, true, false] {
        return None;
    }
    let is_level_1 = lists(LEVEL_1, family.trim_end_matches("_ex").trim_end_matches("_async"));
    let largest = if is_level_1 { 400 * args.largest } else { args.largest.max(128) };
    let ([m, n, k], lda, batch_count) = (SIZES.map(number), number(LDA), number(BATCH_COUNT));
    let is_modest = m.max(n).max(k) <= largest && lda <= 4 * largest && batch_count <= 10;
    let computes = m.min(n).min(k) > 0 && batch_count > 0 && (lda == 0 || lda >= m.min(n).min(k));
    let kind = if computes { Kind::Computes } else { Kind::Degenerate };
    (is_modest && matches!(text(record, CATEGORY), "quick" | "pre_checkin" | "nightly")).then_some(kind)
}

/// What became of the cases that GoogleTest started.
fn count(log: &Path) -> Result<BTreeMap<String, Counts>> {
    let (passed, skipped) = (cases_marked(log, PASSED)?, cases_marked(log, SKIPPED)?);
    let mut families: BTreeMap<String, Counts> = BTreeMap::new();
    for name in cases_marked(log, STARTED)?.iter().filter(|name| name.starts_with("_/")) {
        let counts = families.entry(family_of(name[2..].split('.').next().unwrap_or_default())).or_default();
        match passed.contains(name) {
            true if name.contains("bad_arg") => counts.bad_arguments += 1,
            true => counts.passed += 1,
            false if skipped.contains(name) => counts.skipped += 1,
            false => counts.failed += 1,
        }
    }
    Ok(families)
}

fn family_of(routine: &str) -> String {
    routine.trim_end_matches("_bad_arg").replace("_strided", "").replace("_batched", "")
}

fn lists(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

fn text(record: &[u8], offset: usize) -> &str {
    std::ffi::CStr::from_bytes_until_nul(&record[offset..]).ok().and_then(|text| text.to_str().ok()).unwrap_or_default()
}
