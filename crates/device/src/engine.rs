//! Choosing an engine.

use std::sync::Arc;

use wavetank_interp::Interpreter;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Engine;
use wavetank_x86::Jit;

use crate::{DeviceError, EngineKind};

/// With no choice made, it is the JIT wherever the CPU can run that.
pub(crate) fn new(kind: Option<EngineKind>, target: Target) -> Result<Box<dyn Engine>, DeviceError> {
    let lifter = Arc::new(Lifter::new(target));
    match (kind, Jit::new(lifter.clone())) {
        (Some(EngineKind::Interp), _) | (None, None) => Ok(Box::new(Interpreter::new(lifter))),
        (_, Some(jit)) => Ok(Box::new(jit)),
        (Some(EngineKind::Jit), None) => Err(DeviceError::NoJit),
    }
}
