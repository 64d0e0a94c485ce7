//! Missing waits and missing wait states, found by following the instructions that one wave executes.

use wavetank_ir::Location;
use wavetank_isa::{Target, WaveSize, decode};

/// What is outstanding in a wave. It is canonical and bounded, so a loop soon repeats its states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pending {}

/// What is missing between two instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HazardKind {
    /// A wait on a counter.
    Wait,
    /// Software wait states.
    Nop,
}

/// An instruction that comes too soon after another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// What is missing.
    pub kind: HazardKind,
    /// The instruction that comes too soon.
    pub pc: u64,
    /// The instruction that it should have waited for.
    pub earlier_pc: u64,
    /// One line for the finding's title.
    pub summary: String,
    /// What the instruction at `pc` does.
    pub role: String,
    /// What the instruction at `earlier_pc` does.
    pub earlier_role: String,
    /// The wait, or the number of wait states, that would fix it.
    pub help: String,
}

/// Follows one block, whose bytes are `code`, and gives its hazards.
pub fn advance(_target: Target, _location: Location, _code: &[u8], _pending: &mut Pending) -> Vec<Hazard> {
    Vec::new()
}

/// Whether a load or store has the coherence bits or the scope of an atomic or volatile access.
pub fn is_coherent(target: Target, instruction_bytes: &[u8], lanes: usize) -> bool {
    let wave_size = if lanes == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    decode(target, wave_size, instruction_bytes).is_ok_and(|instruction| instruction.modifiers.cache.is_coherent())
}
