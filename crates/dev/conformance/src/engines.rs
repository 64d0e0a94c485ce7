//! The engines under test.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use wavetank_api::setup::{EngineKind, Engines};
use wavetank_device::{Device, Gpu};
use wavetank_ir::Frontend;
use wavetank_isa::Target;
use wavetank_machine::Backend;

pub const KINDS: [EngineKind; 2] = [EngineKind::Interp, EngineKind::Jit];

/// `None` if this host cannot run it, or if it is not one that runs a wave at a time.
pub fn engine(kind: EngineKind, frontend: Arc<dyn Frontend>) -> Option<Box<dyn Backend>> {
    match kind {
        EngineKind::Interp => Some(Box::new(wavetank_interp::Interpreter::new(frontend))),
        EngineKind::Jit => Some(Box::new(wavetank_x86::Jit::new(frontend)?)),
        EngineKind::Cuda => None,
    }
}

/// Those that this host can run, the interpreter first.
pub fn available(target: Target) -> Vec<EngineKind> {
    KINDS.into_iter().filter(|&kind| engine(kind, Arc::new(wavetank_lift::Lifter::new(target))).is_some()).collect()
}

/// A device with one thread, since tests run side by side. Its time limit only ends a kernel that hangs.
pub fn device(target: Target, kind: EngineKind) -> Result<Device> {
    let timeout = Some(Duration::from_secs(60));
    let options = Engines { engine: Some(kind), threads: Some(NonZeroUsize::MIN), timeout, ..Engines::default() };
    options.plain_device(Gpu::for_target(target))
}
