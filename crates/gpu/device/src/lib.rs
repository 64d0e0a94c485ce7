//! An emulated AMD GPU: it starts waves as hardware does, schedules them on host threads, and explains their faults.
//!
//! A driver makes a [`Device`] and passes it [`Dispatch`]es. With no runtime at hand, [`Module`] and [`Buffer`] load
//! code and data, and fill in what a runtime would.

mod buffer;
mod capture;
mod check;
mod code_map;
mod device;
mod diagnostic;
mod dispatch;
mod engine;
mod failure;
mod gpu;
mod grid;
mod launch;
mod loader_list;
mod loan;
mod nvidia;
mod options;
mod output;
mod placement;
mod plan;
mod profile;
mod progress;
mod report;
mod schedule;
mod services;
mod shared_list;
mod step;
mod trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::{Buffer, Contents};
pub use capture::{CaptureOptions, Difference, Recorder, Replay, ReplayError, captured_bytes};
pub use check::{Access, CheckOptions, Checking, Heap, Order, Sarif, Site, Suppression, read_log};
pub use device::{Device, DeviceError};
pub use dispatch::{ComputeRegisters, Dispatch, KernelCall, Program};
pub use failure::{Failure, FailureKind, Stats};
pub use gpu::{Gpu, GpuError};
pub use launch::{Launch, Module};
pub use loan::Loan;
pub use nvidia::NvidiaWaves;
pub use options::{EngineKind, Options};
pub use output::{EXIT_FOUND, EXIT_UNABLE, output_is_incomplete, say, say_once};
pub use profile::ProfileOptions;
pub use report::Report;
pub use schedule::{Cancel, POISON};
pub use step::{Paused, Point, Stepper};
pub use trace::{Span, Trace};
pub use wavetank_check::{Clock, Kind};
pub use wavetank_interp::Store;
pub use wavetank_ir::{LDS_APERTURE, SCRATCH_APERTURE, Space};
pub use wavetank_machine::Mapping;
pub use wavetank_profile::{
    AccessKind, Counters, DispatchEvent, Estimate, Flops, InstructionEvent, Limit, MemoryEvent, Observer, Occupancy,
    Profile, Resource, Sampling, Traffic, Usage, WaveId,
};

/// Locks a mutex. None here guards data that a panic could leave half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
