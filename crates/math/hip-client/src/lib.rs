//! The public HIP API and hiprtc, loaded at run time: HIP 5.2 and later.
//!
//! A process that already has a HIP runtime keeps it, so its streams and allocations are valid here. Everything may be
//! used from any thread. As in HIP, work goes to the calling thread's current device.
//!
//! Device addresses are plain `u64`s. They belong to the GPU's address space, where a wrong one is a GPU fault, and
//! this crate checks none of them.
//!
//! ```no_run
//! use wavetank_hip_client::{Buffer, Device, Launch, Source, Stream};
//!
//! let text = r#"extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 7; }"#;
//! let kernel = Device::current()?.kernel(&Source::new("example 1", "fill", text))?;
//! let out = Buffer::new(256)?;
//! let arguments = &out.address().to_le_bytes();
//! kernel.launch(&Launch { grid: [1, 1, 1], block: [64, 1, 1], lds_bytes: 0, arguments }, Stream::DEFAULT)?;
//! let mut bytes = [0; 256];
//! Stream::DEFAULT.read(out.address(), &mut bytes)?;
//! # Ok::<(), wavetank_hip_client::Error>(())
//! ```

mod device;
mod kernel;
#[allow(unsafe_code, reason = "the boundary with HIP's C API")]
mod runtime;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use device::Device;
pub use kernel::{Compiled, Launch, Source};
pub use runtime::{Buffer, Direction, Event, LoadedKernel, Stream, is_device_address, runtime_version};

/// What can go wrong between here and the GPU.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No usable HIP runtime or hiprtc could be loaded.
    #[error("{0}; install ROCm's HIP runtime, or add its folder to LD_LIBRARY_PATH")]
    NoRuntime(String),
    /// A HIP function failed.
    #[error("{function} failed with {name} ({code})")]
    Call {
        /// The HIP function.
        function: &'static str,
        /// Its `hipError_t`.
        code: i32,
        /// The name of that code.
        name: String,
    },
    /// hiprtc refused a kernel.
    #[error("hiprtc cannot compile {kernel} for {target}:\n{log}")]
    Compile {
        /// The kernel's name.
        kernel: String,
        /// The target.
        target: String,
        /// What the compiler said.
        log: String,
    },
}

impl Error {
    /// Whether HIP ran out of memory.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Call { code: 2, .. })
    }
}

/// The result of a call that reaches HIP.
pub type Result<T> = std::result::Result<T, Error>;

/// Locks a mutex, even a poisoned one. A panic in a math library becomes a status, and its program goes on.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
