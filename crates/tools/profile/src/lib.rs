//! The profiler: counts what kernels do, and models what that would cost on the real GPU.
//!
//! `record` adds one probe to the end of each block. It counts the block, its active lanes and its bytes exactly, and
//! hands a sample of the addresses to the `model`s. [`Profiler`] turns a dispatch's counts into [`Counters`], and
//! into lines of a [`log`] from which [`Profile`] makes the page. The same probes serve an [`Observer`].

mod counters;
mod dispatch;
mod hardware;
pub mod log;
mod measure;
mod model;
mod observer;
mod occupancy;
mod page;
mod profile;
mod record;
mod summary;
mod units;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use counters::{Counters, Estimate, Flops, Sampling, Traffic};
pub use dispatch::{DispatchInfo, ProfiledDispatch, Profiler};
pub use hardware::{Hardware, Peaks};
pub use measure::Measured;
pub use observer::{AccessKind, DispatchEvent, InstructionEvent, MemoryEvent, Observer, WaveId};
pub use occupancy::{Limit, Occupancy, Resource, Usage};
pub use profile::Profile;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
