//! Choosing an engine.

use std::sync::Arc;

use wavetank_interp::Interpreter;
use wavetank_ir::Frontend;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Engine;
use wavetank_profile::Profiler;
use wavetank_x86::Jit;

use crate::step::TwoSpeeds;
use crate::{Checking, DeviceError, EngineKind};

/// With no choice made, it is the JIT wherever the CPU can run that.
pub(crate) fn new(
    kind: Option<EngineKind>,
    target: Target,
    checking: Option<&Checking>,
    profiler: Option<&Profiler>,
    can_step: bool,
) -> Result<Box<dyn Engine>, DeviceError> {
    let make = |frontend: Arc<dyn Frontend>| -> Result<Box<dyn Engine>, DeviceError> {
        match (kind, Jit::new(frontend.clone())) {
            (Some(EngineKind::Interp), _) | (None | Some(EngineKind::Cuda), None) => {
                Ok(Box::new(Interpreter::new(frontend)))
            }
            (_, Some(jit)) => Ok(Box::new(jit)),
            (Some(EngineKind::Jit), None) => Err(DeviceError::NoJit),
        }
    };
    let make = |frontend: Arc<dyn Frontend>| -> Result<Box<dyn Engine>, DeviceError> {
        let full = make(frontend.clone())?;
        Ok(if can_step {
            Box::new(TwoSpeeds { full, stepping: Box::new(Interpreter::stepping(frontend)) })
        } else {
            full
        })
    };
    let lifter = match profiler {
        Some(profiler) => profiler.frontend(checking.is_some()),
        None => Arc::new(Lifter::new(target)),
    };
    match checking {
        Some(checking) => checking.checker.engine_over(target, lifter, make),
        None => make(lifter),
    }
}
