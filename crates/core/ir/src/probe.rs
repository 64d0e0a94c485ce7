//! Probes: how a tool watches a wave. A tool keeps its values in registers of its own, which follow the guest's in
//! both files, and hands them to host code there. So engines need to know nothing about any tool.

use std::any::Any;
use std::sync::Arc;

use crate::{Reg, SCALAR_REGISTERS, VECTOR_WORDS};

/// The scalar registers that tools share out, from [`SCALAR_REGISTERS`] on: one for each of the guest's, and more.
pub const TOOL_SCALARS: usize = SCALAR_REGISTERS + 256;
/// The same for the words of vector registers, from [`VECTOR_WORDS`] on.
pub const TOOL_VECTOR_WORDS: usize = VECTOR_WORDS + 5888;

/// Host code that runs once for the wave, after all earlier effects and before all later ones.
#[derive(Clone, Debug)]
pub struct ProbeCall {
    /// The code, in the form that the engines call. With any other value, the probe only orders effects.
    pub probe: Arc<dyn Any + Send + Sync>,
    pub reads: Vec<Reg>,
    /// The registers that it may change.
    pub writes: Vec<Reg>,
}
