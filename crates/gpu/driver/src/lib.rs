//! A stand-in for Linux's amdgpu and KFD drivers, so that the real HIP, HSA and OpenCL runtimes work unchanged.
//!
//! `wavetank run` writes a [`Session`] to a folder and preloads `wavetank_preload::LIBRARY`. When a process opens a
//! GPU, that library calls [`attach`], and from then on forwards the process's calls to the driver.
//!
//! The interfaces are those of the kernel's `kfd_ioctl.h` and `amdgpu_drm.h`. Only x86-64 Linux has been provided for.

mod check;
mod drm;
mod entry;
mod events;
mod host;
mod kfd;
mod memory;
mod node;
mod process;
mod queue;
mod runtime;
mod session;
mod verdict;
mod waiting;

use wavetank_device::{say, say_once};

pub use entry::attach;
pub use host::os::memory_file;
pub use node::MOST_GPUS;
pub use session::Session;
pub use verdict::status_after_failure;

/// Why a request failed, as its caller's `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Errno(libc::c_int);

impl Errno {
    const INVALID: Self = Self(libc::EINVAL);
    const NO_MEMORY: Self = Self(libc::ENOMEM);
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

type Result<T> = std::result::Result<T, Errno>;

/// A panic in the driver ends the process, so no lock is ever seen poisoned.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Refuses a request for something that isn't implemented. Runtimes try again and again, so each thing is named once.
fn refuse(what: impl std::fmt::Display) -> Errno {
    say_once(format!("wavetank: {what} is not implemented"));
    Errno::INVALID
}
