//! The engine that runs kernels on an NVIDIA GPU, through the CUDA driver.
//!
//! Unlike the CPU engines it takes a dispatch as a whole. It has guest memory to itself meanwhile, so one dispatch runs
//! at a time, and everything else that reaches guest memory through [`wavetank_machine::Memory`] finds it current.

mod card;
mod driver;
mod engine;
mod grid;
mod host;
mod kernel;
mod paging;
mod resident;
mod start_block;
mod variants;
mod wave;
mod windows;

pub use driver::Driver;
pub use engine::{Cuda, SingleWaves, ptx_of};

const PAGE: u64 = 4096;

/// Why the engine, or one kernel, cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The driver's library isn't installed.
    #[error(
        "--engine cuda needs NVIDIA's driver, and libcuda.so.1 is not installed; install it, or leave --engine out"
    )]
    NoDriver,
    /// The driver has no GPU that will do.
    #[error("--engine cuda found no NVIDIA GPU to use: {0}; leave --engine out to run on the CPU")]
    NoGpu(String),
    /// A call of the driver failed.
    #[error("{call} failed: {text}")]
    Driver {
        /// The call's name.
        call: &'static str,
        /// The driver's words.
        text: String,
    },
    /// The kernel cannot be translated, or doesn't fit the card.
    #[error("{0}")]
    Unfit(String),
}
