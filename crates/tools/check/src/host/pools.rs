//! The blocks of HIP's stream-ordered pools and of the program's own, and memory whose blocks nobody has announced.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use wavetank_device::tool::{Allocation, Life, Stream, Toolbox};
use wavetank_device::{Running, say};
use wavetank_machine::{PAGEABLE, lock};

use super::allocations::is_device_only;
use crate::{Checker, Kind};

/// Switch off the pools that hide bounds: PyTorch's under both of its names, JAX's and libomptarget's.
#[cfg(feature = "cli")]
pub const VARIABLES: &[(&str, &str)] = &[
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    ("PYTORCH_NO_HIP_MEMORY_CACHING", "1"),
    ("XLA_PYTHON_CLIENT_ALLOCATOR", "platform"),
    ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
];

/// The hidden arguments that follow the explicit ones, from code object version 5 on.
const HIDDEN_WORDS: usize = 32;

impl Checker {
    pub(super) fn carve(&self, stream: Option<Stream>, mut block: Allocation, toolbox: &Toolbox) {
        if !self.wait_for_gpu(toolbox) {
            // Work that has yet to run may use the blocks that were here, which have therefore not been freed.
            toolbox.allocations().read_parts(|parts| {
                let is_in_use = |old: &&Allocation| old.life == Life::Live && old.range.end > block.range.start;
                let old = parts.overlapping(&block.range).map(|(_, old)| old).filter(is_in_use);
                for old in Vec::from_iter(old.filter(|old| !old.range.is_empty())) {
                    block.range = block.range.start.min(old.range.start)..block.range.end.max(old.range.end);
                    block.pool = block.pool.start.min(block.range.start)..block.pool.end.max(block.range.end);
                    block.is_device_memory = false;
                }
            });
        }
        // The program's own allocator may have cleared its pool.
        if let Some(stream) = stream {
            lock(&self.host.streams).follow_free(stream, |start| block.pool.contains(&start));
            self.shadow.reset(block.range.clone(), is_device_only(&block));
        }
        toolbox.allocations().add_part(block);
    }

    pub(super) fn take_back(&self, start: u64, is_annotated: bool, toolbox: &Toolbox) {
        let allocations = toolbox.allocations();
        if let Some(block) =
            allocations.read_parts(|parts| parts.get(&start).filter(|it| it.range.start == start).cloned())
            && self.wait_for_gpu(toolbox)
        {
            allocations.free_parts(&(start..start + 1));
            if is_annotated {
                self.shadow.reset(block.range.clone(), is_device_only(&block));
            }
        }
    }

    /// Says once that a kernel has been given memory whose blocks are unknown.
    pub(super) fn note_unknown_bounds(&self, running: &Running, arguments: &[u64]) {
        static HAS_CUPY: LazyLock<bool> = LazyLock::new(|| {
            std::fs::read("/proc/self/maps")
                .is_ok_and(|maps| String::from_utf8_lossy(&maps).contains("/cupy/cuda/memory."))
        });
        if !self.wants(Kind::OutOfBounds) || self.host.has_noted_bounds.load(Relaxed) {
            return;
        }
        let note = match unknown_argument(running, arguments) {
            _ if *HAS_CUPY => "CuPy's pool hides the bounds of its arrays, unless the program calls \
                               `cupy.cuda.set_allocator(None)`"
                .into(),
            Some(address) => format!(
                "{} is given memory at {address:#x} whose bounds are unknown, so overruns there go unseen\n  \
                 = help: an allocator can announce its blocks with wavetank/annotate.h",
                running.kernel_in_words()
            ),
            None => return,
        };
        if !self.host.has_noted_bounds.swap(true, Relaxed) {
            say(format_args!("note: {note}"));
        }
    }
}

/// An argument that points to a GPU's own memory or to pageable memory, but to no allocation and no variable.
fn unknown_argument(running: &Running, arguments: &[u64]) -> Option<u64> {
    // The runtime leaves old bytes in those of its own that the kernel doesn't use.
    let (explicit, _) = arguments.split_last_chunk::<HIDDEN_WORDS>().unwrap_or((arguments, &[0; _]));
    let device = &running.device;
    let memory = device.memory().pin();
    // An integer beside stale padding can look like a pointer, but seldom like an aligned one.
    let is_on_gpu = |&word: &u64| {
        memory.reach(word).is_some_and(|it| matches!(&*it.label, "device memory" | "mapped memory" | PAGEABLE))
    };
    let pointers: Vec<_> = explicit.iter().copied().filter(|word| word.is_multiple_of(16)).filter(is_on_gpu).collect();
    drop(memory);
    let is_known = |address| device.toolbox().allocations().innermost(address).is_some();
    pointers.into_iter().find(|&address| !is_known(address) && device.image_around(address).is_none())
}
