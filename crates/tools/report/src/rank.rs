//! Which process of a job that spans hosts this one is.

use std::sync::LazyLock;
use std::{env, fmt, fs};

use serde::{Deserialize, Serialize};

/// Those of Open MPI, PMIx, MPICH, torchrun and Slurm. A launcher may run inside Slurm's task, so Slurm's is last.
const VARIABLES: [&str; 5] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"];

/// A process that a launcher has numbered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    /// Its number.
    pub rank: u32,
    /// The name of its machine.
    pub host: String,
}

impl Rank {
    /// That of this process, if it has one.
    pub fn own() -> Option<&'static Rank> {
        static OWN: LazyLock<Option<Rank>> = LazyLock::new(|| {
            let rank = VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok())?;
            Some(Rank { rank, host: fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into() })
        });
        OWN.as_ref()
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "rank {} on {}", self.rank, self.host)
    }
}
