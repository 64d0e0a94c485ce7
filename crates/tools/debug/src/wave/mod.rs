//! One wave that isn't running: its registers, the memory that it reaches, and its stack of calls.

mod frames;
pub mod memory;
mod place;
pub mod registers;
mod unwind;

use wavetank_device::Running;
use wavetank_isa::{Instruction, LONGEST_INSTRUCTION, WaveSize, decode};
use wavetank_machine::Wave;
use wavetank_object::Kernel;

pub use self::frames::Frame;
pub use self::memory::Space;
pub use self::place::{Change, Home, OPTIMISED_AWAY, Place};
pub use self::unwind::{Register, is_call, is_return};
use crate::code::Code;

/// No pin may be held while it is used.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub running: &'a Running,
    pub code: &'a Code,
    pub wave: &'a Wave,
    /// Its workgroup's.
    pub lds: &'a [u8],
}

impl<'a> View<'a> {
    /// The address of its next instruction.
    pub fn pc(&self) -> u64 {
        self.wave.location.pc
    }

    pub fn kernel(&self) -> Option<&'a Kernel> {
        self.code.kernel(self.running)
    }

    pub fn instruction(&self, pc: u64) -> Option<Instruction> {
        let wave_size = if self.wave.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let device = &self.running.device;
        decode(device.gpu().target, wave_size, &device.memory().pin().code(pc, LONGEST_INSTRUCTION)?).ok()
    }

    /// Where the stack is reached through a buffer descriptor, its pointers count the bytes of all lanes.
    pub fn stack_scale(&self) -> u32 {
        let has_descriptor = self.kernel().is_some_and(|kernel| kernel.descriptor.properties & 1 != 0);
        if has_descriptor { self.wave.lanes() as u32 } else { 1 }
    }

    pub fn is_active(&self, lane: usize) -> bool {
        self.wave.exec() >> lane & 1 != 0
    }
}
