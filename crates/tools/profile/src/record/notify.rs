//! Calling an observer.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::stretch::{Registers, Stretch};
use crate::{InstructionEvent, MemoryEvent, Observer};

/// A panic must not unwind into generated code, so it is kept until the dispatch has ended.
#[derive(Default)]
pub struct Notifier {
    pub observer: Option<Arc<dyn Observer>>,
    pub panic: Option<Box<dyn Any + Send>>,
}

impl Notifier {
    pub fn call(&mut self, call: impl FnOnce(&dyn Observer)) {
        let Some(observer) = &self.observer else { return };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| call(&**observer))) {
            *self = Notifier { observer: None, panic: Some(panic) };
        }
    }

    #[inline(never)]
    pub fn announce(&mut self, stretch: &Stretch, registers: Registers<'_>) {
        let wave = registers.tag().id;
        self.call(|observer| {
            for step in &stretch.steps {
                let exec = step.exec.map_or(0, |mask| registers.mask(stretch.masks[mask]));
                observer.instruction(&InstructionEvent { wave, pc: step.pc, instruction: &step.instruction, exec });
            }
            for site in &stretch.sites {
                let (lanes @ 1.., _) = registers.reach(stretch, site) else { continue };
                let mut room = [0; 64];
                let addresses = registers.active_addresses(stretch, site, lanes, &mut room);
                let (pc, kind, space, bytes) = (site.pc, site.kind, site.access.space, site.access.bytes.into());
                observer.memory_access(&MemoryEvent { wave, pc, kind, space, bytes, lanes, addresses });
            }
        });
    }
}
