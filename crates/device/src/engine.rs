//! Choosing an engine.

use std::sync::Arc;

use wavetank_interp::Interpreter;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Engine;

use crate::{DeviceError, EngineKind};

pub(crate) fn new(kind: Option<EngineKind>, target: Target) -> Result<Box<dyn Engine>, DeviceError> {
    let lifter = Arc::new(Lifter::new(target));
    match kind {
        Some(EngineKind::Jit) => Err(DeviceError::NoJit),
        _ => Ok(Box::new(Interpreter::new(lifter))),
    }
}
