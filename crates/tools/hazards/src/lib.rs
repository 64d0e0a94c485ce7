//! Missing waits and missing wait states, found by following the instructions that one wave executes.
//!
//! [`advance`] is a pure function of a block and of what was [`Pending`] before it, so its answers can be memoised.
//! It sees no addresses and no EXEC mask. Where a rule would need them, it stays silent.

mod allotment;
mod counters;
mod loads;
mod matrix;
mod step;
mod wait_states;

use wavetank_ir::Location;
use wavetank_isa::{Target, WaveSize, decode};

use self::allotment::Allotment;
use self::step::Step;

/// What is outstanding in a wave. It is canonical and bounded, so a loop soon repeats its states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pending {
    allotment: Allotment,
    loads: loads::InFlight,
    recent: wait_states::Recent,
}

impl Pending {
    /// A wave at a kernel's start, with the registers that `COMPUTE_PGM_RSRC1`, `2` and `3` give it. The default has
    /// every register.
    pub fn at_entry(target: Target, wave_size: WaveSize, rsrc: [u32; 3]) -> Pending {
        Pending { allotment: Allotment::new(target, wave_size, rsrc), ..Pending::default() }
    }
}

/// What is missing between two instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HazardKind {
    /// A wait on a counter.
    Wait,
    /// Software wait states.
    Nop,
    /// Registers in the descriptor. There is no earlier instruction: `earlier_pc` is `pc`, and `earlier_role` is empty.
    Register,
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

/// Follows one block, whose bytes are `code`, and gives its hazards. It stops at bytes that are no instruction.
pub fn advance(target: Target, location: Location, mut code: &[u8], pending: &mut Pending) -> Vec<Hazard> {
    let (mut pc, mut mode) = (location.pc, location.mode());
    let wave_size = if location.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let mut hazards = Vec::new();
    while let Ok(instruction) = decode(target, wave_size, code) {
        let step = Step::new(&instruction, pc, mode);
        if !step.is_skipped {
            pending.allotment.advance(&step, &mut hazards);
            pending.loads.advance(&step, &mut hazards);
        }
        pending.recent.advance(&step, &mut hazards);
        mode = wavetank_lift::mode_after(&instruction, mode);
        pc = pc.wrapping_add(instruction.size.into());
        code = &code[usize::from(instruction.size)..];
    }
    hazards
}
