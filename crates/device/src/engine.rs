//! Choosing an engine.

use wavetank_isa::Target;
use wavetank_machine::Engine;

use crate::{DeviceError, EngineKind};

pub(crate) fn new(_kind: Option<EngineKind>, _target: Target) -> Result<Box<dyn Engine>, DeviceError> {
    Err(DeviceError::NoJit)
}
