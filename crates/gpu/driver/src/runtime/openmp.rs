//! An OpenMP runtime that finds the GPU unfit runs its target regions on the host, and says nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetank_device::say;

use crate::host::loaded::loaded_files;
use crate::process::Process;

/// The parts of GCC's and LLVM's runtimes that open the GPU.
const LIBRARIES: [&str; 2] = ["/libgomp-plugin-gcn.", "/libomptarget."];

static IS_OFFLOADING: AtomicBool = AtomicBool::new(false);

/// Called when the process takes a GPU. The libraries may be gone by the time that it exits.
pub(crate) fn note_runtime() {
    let is_offloader = |path: &str| LIBRARIES.iter().any(|name| path.contains(name));
    IS_OFFLOADING.store(loaded_files().iter().any(|file| is_offloader(&file.path.to_string_lossy())), Relaxed);
}

/// Called as the process exits.
pub(crate) fn warn_of_host_fallback(process: &Process) {
    if !IS_OFFLOADING.swap(false, Relaxed) || process.queues.were_used() {
        return;
    }
    let gpu = &process.session.gpu;
    let unified = match () {
        () if process.space.is_unified() => "HSA_XNACK=1 is set, so code built with `xnack-` can't run".into(),
        () if gpu.has_xnack() => {
            "`requires unified_shared_memory` and code built with `xnack+` need HSA_XNACK=1".into()
        }
        () => format!("`requires unified_shared_memory` can't be met, as {}", gpu.lack_of_xnack()),
    };
    say(format_args!(
        "warning: OpenMP has not used the GPU, so any target regions RAN ON THE HOST, unchecked\n  \
         = note: {unified}\n  \
         = help: check that the program was built for {}; OMP_TARGET_OFFLOAD=MANDATORY makes this an error",
        gpu.target
    ));
}
