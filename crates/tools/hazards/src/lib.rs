//! Missing waits, missing wait states and registers beyond the descriptor, found by following a wave's instructions.
//!
//! [`advance`] is a pure function of a block and of what was [`Pending`] before it, so its answers can be memoised.
//! It sees no addresses and no EXEC mask. Where a rule would need them, it stays silent.

mod allotment;
mod counters;
mod forwarding;
mod loads;
mod matrix;
mod rules;
mod scalar_reads;
mod span;
mod step;
mod wait_states;

use wavetank_ir::Location;
use wavetank_isa::{Class, Family, Generation, Instruction, Property, Target, WaveSize, decode};
use wavetank_lift::{BANKS_SHIFT, GPR_INDEXING, VECTOR_SKIP};

use self::allotment::Allotment;
use self::step::{Conditions, Step};

/// What is outstanding in a wave. It is canonical and bounded, so a loop soon repeats its states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pending {
    conditions: Conditions,
    allotment: Allotment,
    loads: loads::InFlight,
    recent: wait_states::Recent,
    windows: rules::Windows,
    scalar_reads: scalar_reads::ScalarReads,
    vector_writes: forwarding::VectorWrites,
}

/// Rules that are off unless asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Precautions that LLVM takes, and that shipped code does without.
    pub pedantic: bool,
    /// A memory instruction may be replayed after a page fault.
    pub xnack: bool,
    /// Reads of LDS while all that the wave ever put there is outstanding, for a caller that knows no addresses.
    pub lds: bool,
}

/// What is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HazardKind {
    /// A wait on a counter.
    Wait,
    /// Software wait states.
    Nop,
    /// Registers in the descriptor. There is no earlier instruction: `earlier_pc` is `pc`, and `earlier_role` is empty.
    Register,
}

impl HazardKind {
    /// Its name as a kind of finding.
    pub fn name(self) -> &'static str {
        ["missing-wait", "missing-nop", "register-overrun"][self as usize]
    }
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

impl Pending {
    /// A wave at a kernel's start, with the registers that `COMPUTE_PGM_RSRC1`, `2` and `3` give it. The default has
    /// every register.
    pub fn at_entry(target: Target, wave_size: WaveSize, rsrc: [u32; 3]) -> Pending {
        Pending { allotment: Allotment::new(target, wave_size, rsrc), ..Pending::default() }
    }

    /// The same wave, under more rules.
    pub fn with(mut self, options: Options) -> Pending {
        self.conditions.options = options;
        self
    }

    /// The same wave after a call of code that was not followed, which is taken to have left nothing outstanding.
    pub fn after_unknown_code(&self) -> Pending {
        let loads = self.loads.after_unknown_code();
        Pending { conditions: self.conditions, allotment: self.allotment, loads, ..Pending::default() }
    }

    /// Follows one instruction, which runs with that MODE, and adds its hazards.
    pub fn step(&mut self, instruction: &Instruction, pc: u64, mode: u32, hazards: &mut Vec<Hazard>) {
        let step = &Step::new(instruction, pc, mode, self.conditions);
        if !step.is_skipped {
            self.allotment.advance(step, hazards);
            self.loads.advance(step, hazards);
        }
        self.windows.advance(step, hazards);
        match step.family().generation() {
            Generation::Gfx9 => self.recent.advance(step, hazards),
            Generation::Gfx11 if instruction.wave_size == WaveSize::Wave64 => {
                self.scalar_reads.advance(step, hazards);
                self.vector_writes.advance(step, hazards);
            }
            _ if step.family() == Family::Gfx120x => self.scalar_reads.advance(step, hazards),
            _ => {}
        }
        self.conditions.advance(step);
    }

    /// Adds what is outstanding on another path to the same place, and says whether that changed anything. Joins soon
    /// stop changing a state, and keep at most one entry for a rule and a run of registers.
    pub fn join(&mut self, other: &Pending) -> bool {
        if self == other {
            return false;
        }
        let before = self.clone();
        self.conditions.join(other.conditions);
        self.allotment.join(other.allotment);
        self.loads.join(&other.loads);
        self.recent.join(&other.recent);
        self.windows.join(&other.windows);
        self.scalar_reads.join(&other.scalar_reads);
        self.vector_writes.join(&other.vector_writes);
        *self != before
    }
}

/// Follows one block, whose bytes are `code`, and gives its hazards. It stops at bytes that are no instruction.
pub fn advance(target: Target, location: Location, mut code: &[u8], pending: &mut Pending) -> Vec<Hazard> {
    let (mut pc, mut mode) = (location.pc, location.mode());
    let wave_size = if location.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let mut hazards = Vec::new();
    while let Ok(instruction) = decode(target, wave_size, code) {
        pending.step(&instruction, pc, mode, &mut hazards);
        mode = mode_after(&instruction, mode);
        pc = pc.wrapping_add(instruction.size.into());
        code = &code[usize::from(instruction.size)..];
    }
    hazards
}

/// MODE after an instruction, as far as the rules care: register banks and indexing, and VSKIP.
pub fn mode_after(instruction: &Instruction, mode: u32) -> u32 {
    const BANKS: u32 = 0xff << BANKS_SHIFT;
    let kept = if instruction.target.family() == Family::Gfx1250 { BANKS } else { GPR_INDEXING | VECTOR_SKIP };
    wavetank_lift::mode_after(instruction, mode) & kept
}

/// A bit for each scalar register that an instruction may write.
pub fn scalars_written(instruction: &Instruction) -> u128 {
    if instruction.has(Property::IndexedResult) && instruction.class() == Class::ScalarAlu {
        return u128::MAX;
    }
    Step::new(instruction, 0, 0, Conditions::default()).scalars_written()
}

/// Adds `others` to `entries`. Of those with the same `key`, the one that sorts first stays: the youngest.
fn merge<T: Copy + Ord, K: Ord>(entries: &mut Vec<T>, others: &[T], key: impl Fn(&T) -> K) {
    entries.extend_from_slice(others);
    entries.sort_unstable_by_key(|entry| (key(entry), *entry));
    entries.dedup_by_key(|entry| key(entry));
    entries.sort_unstable();
}
