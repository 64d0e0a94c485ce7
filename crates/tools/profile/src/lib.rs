//! The profiler: counts what kernels do, and models what that would cost on the real GPU.
//!
//! `record` adds one probe to the end of each block. It counts the block, its active lanes and its bytes exactly, and
//! hands a sample of the addresses to the `model`s. [`Profiler`] turns a dispatch's counts into [`Counters`], and
//! into lines of a `log` from which [`Profile`] makes the page.

mod counters;
mod dispatch;
#[cfg(feature = "cli")]
mod flags;
mod hardware;
mod log;
mod measure;
mod model;
mod occupancy;
mod page;
mod profile;
mod record;
mod summary;
mod units;
mod work;

pub use counters::{Counters, Estimate, Flops, Sampling, Traffic};
pub use dispatch::Profiler;
#[cfg(feature = "cli")]
pub use flags::Flags;
use hardware::{Hardware, Peaks};
pub use occupancy::{Limit, Occupancy, Resource, Usage};
pub use profile::Profile;
use wavetank_device::tool::AccessKind;
