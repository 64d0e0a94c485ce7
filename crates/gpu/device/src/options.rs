//! How a device runs its kernels: the engine flags of the command line.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CaptureOptions, CheckOptions, ProfileOptions};

/// The settings of a [`Device`](crate::Device). They serialise, so that `wavetank run` can pass them to its children.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// The engine; by default the JIT where this CPU can run it, else the interpreter.
    pub engine: Option<EngineKind>,
    /// The number of worker threads; by default one for each core that the creating thread may use.
    pub threads: Option<NonZeroUsize>,
    /// The longest that one dispatch may run.
    pub timeout: Option<Duration>,
    /// A report to add each dispatch to. [`Report::begin`](crate::Report::begin) must have made it.
    pub report: Option<PathBuf>,
    /// What to check, if anything.
    pub check: Option<CheckOptions>,
    /// The seed of a random order of workgroups and waves. It makes one thread the default, so that runs repeat.
    pub shuffle: Option<u64>,
    /// Whether fresh registers, LDS, scratch and device memory hold junk.
    pub poison: bool,
    /// How to profile, if at all.
    pub profile: Option<ProfileOptions>,
    /// A timeline to add each dispatch and copy to. [`Trace::begin`](crate::Trace::begin) must have made it.
    pub trace: Option<PathBuf>,
    /// Whether long dispatches show a bar on standard error, where that is a terminal.
    #[serde(default)]
    pub progress: bool,
    /// Which dispatches to save, if any.
    #[serde(default)]
    pub capture: Option<CaptureOptions>,
    /// Whether a [`Stepper`](crate::Stepper) can be attached. Dispatches then run on one thread.
    #[serde(default)]
    pub debug: bool,
}

/// What executes the instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    /// Translation to x86-64.
    Jit,
    /// The interpreter, which runs on any host.
    Interp,
    /// Translation to PTX, for an NVIDIA GPU. A kernel that cannot be translated runs on the default engine.
    Cuda,
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jit => "jit",
            Self::Interp => "interp",
            Self::Cuda => "cuda",
        })
    }
}

impl FromStr for EngineKind {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "jit" => Ok(Self::Jit),
            "interp" => Ok(Self::Interp),
            "cuda" => Ok(Self::Cuda),
            _ => Err("the engines are `jit`, `interp` and `cuda`"),
        }
    }
}
