//! Naming the cause when Linux kills a program for want of memory. Most emulated GPUs have more than their host.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use wavetank_device::{Gpu, say};

/// How many processes it had killed at the start.
pub struct OomKiller(Option<u64>);

impl OomKiller {
    pub fn watch() -> Self {
        Self(kills())
    }

    pub fn explain(self, status: ExitStatus, gpu: &Gpu) {
        // A shell or a launcher passes the signal on as a status.
        let was_killed = status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL);
        if was_killed && kills() > self.0 {
            say(format_args!(
                "error: the program was killed, and Linux has run out of memory meanwhile\n  \
                 = note: the GPU's {} MiB are host memory, taken when first touched\n  \
                 = help: use a smaller problem, or a --gpu file with less `memory_mib`, so that allocations fail",
                gpu.memory_mib
            ));
        }
    }
}

fn kills() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
