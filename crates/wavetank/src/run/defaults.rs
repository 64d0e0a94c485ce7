//! The variables that a program gets unless the user has set them.
//!
//! An autotuner here would time the emulator. That is slow, says nothing about a GPU, and misleads a real one that
//! later reads the stored times. So tuning is switched off where it can be, and what it stores is kept apart.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use wavetank_disk_cache::Cache;

use super::folder::may_fill;

#[derive(Clone, Copy)]
enum Value {
    Text(&'static str),
    /// A flag and its value, which join the user's other flags.
    Flag(&'static str, &'static str),
    /// A folder that lasts from one run to the next, as it also holds compiled code.
    KeptFolder(&'static str),
    /// A file or folder that goes when the run ends.
    Scratch(&'static str),
}

const TUNING: &[(&str, Value)] = &[
    ("XLA_FLAGS", Value::Flag("--xla_gpu_autotune_level", "0")),
    // A script may replace XLA_FLAGS, and this cache holds both the times and the programs that they shaped.
    ("JAX_ENABLE_COMPILATION_CACHE", Value::Text("false")),
    ("MIOPEN_FIND_MODE", Value::Text("FAST")),
    ("MIOPEN_USER_DB_PATH", Value::Scratch("miopen")),
    ("MIGRAPHX_SKIP_BENCHMARKING", Value::Text("1")),
    ("PYTORCH_TUNABLEOP_TUNING", Value::Text("0")),
    ("PYTORCH_TUNABLEOP_FILENAME", Value::Scratch("tunableop.csv")),
    ("TORCHINDUCTOR_CACHE_DIR", Value::KeptFolder("inductor")),
    ("TRITON_CACHE_DIR", Value::KeptFolder("triton")),
];

/// The variables to set, among those above and those that the tools want.
pub fn variables(
    of_tools: impl Iterator<Item = (&'static str, &'static str)>,
    scratch: &Path,
) -> impl Iterator<Item = (&'static str, OsString)> {
    let all = TUNING.iter().copied().chain(of_tools.map(|(name, text)| (name, Value::Text(text))));
    all.filter_map(|(name, value)| Some((name, value.beside(env::var_os(name), scratch)?)))
}

impl Value {
    /// What the variable becomes, unless the user's setting stands.
    fn beside(self, given: Option<OsString>, scratch: &Path) -> Option<OsString> {
        match (self, given) {
            (Self::Flag(flag, value), given) => with_flag(given.unwrap_or_default(), flag, value),
            (_, Some(_)) => None,
            (Self::Text(text), None) => Some(text.into()),
            (Self::Scratch(name), None) => Some(scratch.join(name).into()),
            (Self::KeptFolder(name), None) => {
                let kept = Cache::for_user(name).folder().filter(|folder| may_fill(folder)).map(Path::to_owned);
                Some(kept.unwrap_or_else(|| scratch.join(name)).into())
            }
        }
    }
}

fn with_flag(mut flags: OsString, flag: &str, value: &str) -> Option<OsString> {
    let words = Vec::from_iter(flags.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    // XLA takes anything else for the name of a file of flags.
    let is_list = words.first().is_none_or(|word| word.starts_with(b"-"));
    if !is_list || words.iter().any(|word| word.split(|byte| *byte == b'=').next() == Some(flag.as_bytes())) {
        return None;
    }
    let space = if words.is_empty() { "" } else { " " };
    flags.push(format!("{space}{flag}={value}"));
    Some(flags)
}
