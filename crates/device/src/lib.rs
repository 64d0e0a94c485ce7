//! An emulated AMD GPU.

mod dispatch;
mod gpu;
mod options;
mod report;

pub use dispatch::{ComputeRegisters, Dispatch, KernelCall, Program};
pub use gpu::{Gpu, GpuError};
pub use options::{EngineKind, Options};
pub use report::Report;
