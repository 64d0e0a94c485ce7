//! Where a wave lets the others of its workgroup catch up.
//!
//! On hardware they leave a barrier together, so an early access of one comes before a clearly later access of
//! another, and shipped libraries lean on that. Switching waves at every access would be slow. So a wave keeps a rough
//! clock, and offers to switch only before a store or a first load that comes late:
//!
//! ```text
//! s_barrier                  the clock starts from 0
//! ds_load_b32 v1, v0         early
//! s_waitcnt lgkmcnt(0)       time passes
//! v_sqrt_f32 v1, v1
//!                            Event::Turn: waves whose clocks are behind run first
//! ds_store_b32 v0, v1
//! ```

use wavetank_ir::{Builder, Event, Exit, Location, Reg, Sign, scalar};
use wavetank_isa::{Class, Counter, Encoding, Instruction, Property};

// What is known since the last barrier, as bits of a location's state.
/// Time has passed since the last turn.
const IS_LATE: u64 = 1 << 34;
const HAS_READ_LDS: u64 = 1 << 35;
const HAS_READ_GLOBAL: u64 = 1 << 36;
/// It has gone round a loop or computed at length, and has not read global memory since. A mere wait won't do, as every
/// kernel starts with one.
const WAS_BUSY: u64 = 1 << 37;
/// Counts the turns since the last branch.
const ONE_TURN: u64 = 1 << 38;
const TURNS: u64 = 3 * ONE_TURN;
const ALL: u64 = IS_LATE | HAS_READ_LDS | HAS_READ_GLOBAL | WAS_BUSY | TURNS;

/// A pipelined GEMM has a wait and a store every few instructions, and would spend its time switching.
const MOST_TURNS_IN_A_ROW: u64 = 2;
/// What a wait for memory counts as, in instructions. So many instructions with no wait make a wave late too.
const WAIT_CYCLES: u32 = 48;
/// So many instructions before its first access make a wave busy. Kernels work out their addresses in fewer.
const LONG_COMPUTATION: u32 = 192;

/// What an instruction means for the order of waves.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    Waits,
    ReadsLds,
    /// Or through a flat address.
    ReadsGlobal,
    /// Mostly the kernel's arguments, so it is no sign that the wave has begun to read its data.
    ReadsScalar,
    Writes,
}

impl Effect {
    fn of(instruction: &Instruction) -> Effect {
        let awaits = |counter| instruction.count_left(counter).is_some();
        match instruction.class() {
            Class::Wait if [Counter::Load, Counter::Ds, Counter::Km].into_iter().any(awaits) => Effect::Waits,
            _ if !instruction.is_access() || instruction.encoding == Encoding::Scratch => Effect::None,
            _ if !instruction.has(Property::Load) || instruction.loads_to_lds() => Effect::Writes,
            Class::Lds => Effect::ReadsLds,
            Class::ScalarMemory => Effect::ReadsScalar,
            _ => Effect::ReadsGlobal,
        }
    }
}

/// The wave's next load is late, whatever it has read before.
fn after_computing(state: u64) -> u64 {
    state & !(HAS_READ_LDS | HAS_READ_GLOBAL) | IS_LATE | WAS_BUSY
}

/// Follows the instructions of one block.
pub(crate) struct Turns {
    start: u64,
    cycles: u32,
    /// The instructions since its last access, if it has one.
    computed: u32,
    has_access: bool,
}

impl Turns {
    pub(crate) fn new(start: u64) -> Turns {
        Turns { start, cycles: 0, computed: 0, has_access: false }
    }

    /// Gives the turn that must come before an instruction. If there is none, it notes the instruction in `location`.
    pub(crate) fn before(&mut self, b: &mut Builder, next: &Instruction, location: &mut Location) -> Option<Exit> {
        let (effect, state) = (Effect::of(next), &mut location.state);
        let is_first_lds_read = *state & (IS_LATE | HAS_READ_LDS) == IS_LATE;
        let was_busy = *state & WAS_BUSY != 0;
        let is_due = match effect {
            Effect::None | Effect::Waits => false,
            Effect::Writes => *state & IS_LATE != 0,
            Effect::ReadsLds => is_first_lds_read,
            Effect::ReadsGlobal | Effect::ReadsScalar => was_busy,
        };
        *state = match effect {
            Effect::ReadsLds => *state | HAS_READ_LDS,
            Effect::ReadsScalar if !was_busy => *state,
            Effect::ReadsGlobal | Effect::ReadsScalar => *state & !WAS_BUSY | HAS_READ_GLOBAL,
            _ => *state,
        };
        if is_due && *state & TURNS < MOST_TURNS_IN_A_ROW * ONE_TURN {
            let next = Location { state: (*state & !IS_LATE) + ONE_TURN, ..*location };
            self.advance_clock(b);
            let now = b.read(Reg::Scalar(scalar::CLOCK));
            return Some(Exit::Yield { event: Event::Turn, operand: b.widen(Sign::Unsigned, now), next });
        }
        self.cycles += if effect == Effect::Waits { WAIT_CYCLES } else { 1 };
        if self.cycles >= WAIT_CYCLES {
            *state |= IS_LATE;
        }
        let is_access = !matches!(effect, Effect::None | Effect::Waits);
        (self.computed, self.has_access) = (if is_access { 0 } else { self.computed + 1 }, self.has_access | is_access);
        // Between the loads of a GEMM that is normal, so there it doesn't count.
        if self.computed == LONG_COMPUTATION && *state & (HAS_READ_LDS | HAS_READ_GLOBAL) == 0 {
            *state = after_computing(*state);
        }
        None
    }

    /// The block ends with the instruction at `pc`.
    pub(crate) fn end(mut self, b: &mut Builder, exit: &mut Exit, pc: u64) {
        let (start, only_computes) = (self.start, !self.has_access);
        let branch = |to: &mut Location| {
            to.state &= !TURNS;
            if to.pc == start && only_computes {
                to.state = after_computing(to.state);
            }
            if to.pc <= pc {
                to.state |= IS_LATE | if to.state & HAS_READ_GLOBAL == 0 { WAS_BUSY } else { 0 };
            }
        };
        match exit {
            Exit::Yield { event: Event::Barrier | Event::BarrierWait, next, .. } => {
                next.state &= !ALL;
                let zero = b.u32(0);
                return b.write(Reg::Scalar(scalar::CLOCK), zero);
            }
            Exit::Yield { event: Event::Sleep, next, .. } => {
                next.state |= IS_LATE;
                self.cycles += WAIT_CYCLES;
            }
            Exit::Branch { taken, not_taken, .. } => [taken, not_taken].into_iter().for_each(branch),
            // A block of one instruction also ends in a jump, to the next.
            Exit::Jump(next) if !b.is_single_step() || next.pc <= pc => branch(next),
            _ => {}
        }
        self.advance_clock(b);
    }

    fn advance_clock(&mut self, b: &mut Builder) {
        if let cycles @ 1.. = std::mem::take(&mut self.cycles) {
            let before = b.read(Reg::Scalar(scalar::CLOCK));
            let now = b.add(before, u64::from(cycles));
            b.write(Reg::Scalar(scalar::CLOCK), now);
        }
    }
}
