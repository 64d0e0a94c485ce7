//! The interface for users' own tools.

use wavetank_ir::Space;
use wavetank_isa::Instruction;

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

/// A wave of the running dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaveId {
    /// Its workgroup's position in the grid.
    pub workgroup: [u32; 3],
    /// Its number in that workgroup.
    pub wave: u32,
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

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// It does both at once.
    Atomic,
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
