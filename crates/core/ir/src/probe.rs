//! Probes: how a tool watches a wave. A tool keeps its values in registers of its own, which follow the guest's in
//! both files, and hands them to host code there. So engines need to know nothing about any tool.

use std::fmt::Debug;
use std::sync::Arc;

use crate::{Reg, SCALAR_REGISTERS, VECTOR_WORDS};

/// A tool's scalar registers, from [`SCALAR_REGISTERS`] on: one for each of the guest's, and some more.
pub const TOOL_SCALARS: usize = SCALAR_REGISTERS + 32 + SPARE_TOOL_SCALARS;
/// The words of a tool's vector registers, from [`VECTOR_WORDS`] on.
pub const TOOL_VECTOR_WORDS: usize = VECTOR_WORDS + 1024;
/// A tool that rewrites another's blocks leaves the last of the tool scalars to it.
pub const SPARE_TOOL_SCALARS: usize = 32;
/// It also leaves it the last of the vector words.
pub const SPARE_TOOL_VECTOR_WORDS: usize = 256;

/// Host code that runs once for the wave, after all earlier effects and before all later ones.
pub trait Probe: Debug + Send + Sync {
    /// Runs with the tool's registers.
    fn run(&self, scalars: &mut [u32; TOOL_SCALARS], vectors: &mut [u32; TOOL_VECTOR_WORDS]);
}

/// A probe, with the tool registers that it takes and gives.
#[derive(Clone, Debug)]
pub struct ProbeCall {
    pub probe: Arc<dyn Probe>,
    pub reads: Vec<Reg>,
    /// Those that it may change.
    pub writes: Vec<Reg>,
}
