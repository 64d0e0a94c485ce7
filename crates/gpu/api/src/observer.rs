//! Users' own tools in Rust. An observer is a plugin that watches every instruction.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use wavetank_device::tool::Accessed;
use wavetank_machine::lock;
use wavetank_plugin::{Dispatch, Watch, Wave};
use wavetank_plugin_host::{Described, Listener};

use crate::{AccessKind, Instruction, Space, WaveId};

/// A tool that watches kernels run. Every method does nothing by default.
///
/// Each wave's events come in program order, after the instruction has run, so one that faults has none. Waves run
/// on several threads, which call at the same time. A panic in a method ends the launch with that panic.
pub trait Observer: Send + Sync {
    /// A dispatch is about to start.
    fn dispatch(&self, _event: &DispatchEvent<'_>) {}
    /// A wave has run an instruction.
    fn instruction(&self, _event: &InstructionEvent<'_>) {}
    /// That instruction has accessed memory. One with several addresses or spaces has an event for each.
    fn memory_access(&self, _event: &MemoryEvent<'_>) {}
    /// The dispatch has ended, well or not, and none of its events will follow.
    fn dispatch_end(&self, _event: &DispatchEvent<'_>) {}
}

/// A dispatch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DispatchEvent<'a> {
    /// The kernel's mangled name.
    pub kernel: &'a str,
    /// The address of its first instruction.
    pub entry: u64,
    /// The number of workgroups.
    pub grid: [u32; 3],
    /// The work-items in each.
    pub block: [u32; 3],
}

/// One instruction of one wave.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct InstructionEvent<'a> {
    /// Who ran it.
    pub wave: WaveId,
    /// Its address.
    pub pc: u64,
    /// The instruction, which displays as assembly.
    pub instruction: &'a Instruction,
    /// EXEC as the instruction found it.
    pub exec: u64,
}

/// One access of one wave, in which at least one lane takes part.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryEvent<'a> {
    /// Who made it.
    pub wave: WaveId,
    /// The instruction's address.
    pub pc: u64,
    /// What it does.
    pub kind: AccessKind,
    /// Global addresses are host addresses. The others count from the start of the segment.
    pub space: Space,
    /// The bytes at each address.
    pub bytes: u32,
    /// The lanes that take part, a bit each. Those that a buffer's range check shuts out don't. An access for the
    /// whole wave has only bit 0.
    pub lanes: u64,
    /// Their addresses, in the order of the lanes.
    pub addresses: &'a [u64],
}

pub(crate) struct Observing {
    observer: Arc<dyn Observer>,
    /// The observer hears no more of a dispatch after a panic, which is kept until that has ended.
    has_panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Observing {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { observer, has_panicked: AtomicBool::new(false), panic: Mutex::default() }
    }

    pub fn resume_panic(&self) {
        self.has_panicked.store(false, Relaxed);
        let panic = lock(&self.panic).take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    fn call(&self, call: impl FnOnce(&dyn Observer)) {
        if !self.has_panicked.load(Relaxed)
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| call(&*self.observer)))
        {
            self.has_panicked.store(true, Relaxed);
            lock(&self.panic).get_or_insert(panic);
        }
    }
}

fn dispatch_event<'a>(dispatch: &'a Dispatch) -> DispatchEvent<'a> {
    DispatchEvent {
        kernel: dispatch.kernel.as_str(),
        entry: dispatch.entry,
        grid: dispatch.grid,
        block: dispatch.block,
    }
}

impl Listener for Observing {
    fn select(&self, _: &Described) -> Watch {
        Watch::INSTRUCTION | Watch::ACCESSES
    }

    fn dispatch_begin(&self, dispatch: &Dispatch) {
        self.call(|observer| observer.dispatch(&dispatch_event(dispatch)));
    }

    fn dispatch_end(&self, dispatch: &Dispatch) {
        self.call(|observer| observer.dispatch_end(&dispatch_event(dispatch)));
    }

    fn instruction(&self, &Wave { workgroup, index, exec, .. }: &Wave, described: &Described) {
        let (wave, pc) = (WaveId { workgroup, wave: index }, described.pc);
        self.call(|observer| {
            observer.instruction(&InstructionEvent { wave, pc, instruction: &described.decoded, exec })
        });
    }

    fn access(&self, &Wave { workgroup, index, .. }: &Wave, described: &Described, access: &Accessed) {
        let (wave, pc, lanes) = (WaveId { workgroup, wave: index }, described.pc, access.lanes.unwrap_or(1));
        let Accessed { kind, space, bytes, addresses, .. } = *access;
        self.call(|observer| observer.memory_access(&MemoryEvent { wave, pc, kind, space, bytes, lanes, addresses }));
    }
}
