//! The GPU's clock, which stamps signals.

use wavetank_machine::clock_nanoseconds;

pub(crate) const GPU_CLOCK_HZ: u64 = 100_000_000;

pub(crate) fn gpu_clock() -> u64 {
    clock_nanoseconds() / (1_000_000_000 / GPU_CLOCK_HZ)
}
