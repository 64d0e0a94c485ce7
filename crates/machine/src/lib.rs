//! What the device and its engines share: waves, checked guest memory, and the interface between the two.

mod code_cache;
mod engine;
mod keeper;
mod memory;
mod wave;

pub use code_cache::*;
pub use engine::*;
pub use keeper::*;
pub use memory::*;
pub use wave::*;

/// Nanoseconds on the host's raw monotonic clock, which guest code and the driver's time stamps both follow.
#[allow(unsafe_code, reason = "std gives no absolute clock, and the runtimes compare ours with their own")]
pub fn clock_nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
