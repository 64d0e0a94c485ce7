//! Naming the cause when Linux kills a program for want of memory. Most emulated GPUs have more than their host.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use wavetank_device::{Gpu, say};

/// `earlier_kills` is what [`kills`] gave before the program started.
pub fn explain(status: ExitStatus, earlier_kills: Option<u64>, gpu: &Gpu) {
    // A shell or a launcher passes the signal on as a status.
    let was_killed = status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL);
    if was_killed && kills() > earlier_kills {
        say(format_args!(
            "error: the program was killed, and Linux has run out of memory meanwhile\n  \
                 = note: the GPU's {} MiB are host memory, taken when first touched\n  \
                 = help: use a smaller problem, or a --gpu file with less `memory_mib`, so that allocations fail",
            gpu.memory_mib
        ));
    }
}

/// How many processes Linux has killed for want of memory.
pub fn kills() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
