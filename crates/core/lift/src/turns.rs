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

use wavetank_ir::{Builder, Event, Exit, Location, Pace, Reg, Sign, scalar};
use wavetank_isa::{Class, Counter, Encoding, Instruction, Property};

// What is known since the last barrier, as bits of a location's state.
/// Enough time has passed since the wave's last turn that the others may be ahead of it.
const IS_LATE: u64 = 1 << 34;
const HAS_READ_LDS: u64 = 1 << 35;
const HAS_READ_GLOBAL: u64 = 1 << 36;
/// The wave has looped or computed at length since it last read global memory, so its next such read is late. A wait
/// doesn't set this, because every kernel starts with one.
const WAS_BUSY: u64 = 1 << 37;
/// The unit of [`TURNS`], a two-bit count of the turns since the last branch.
const ONE_TURN: u64 = 1 << 38;
const TURNS: u64 = 3 * ONE_TURN;
const ALL: u64 = IS_LATE | HAS_READ_LDS | HAS_READ_GLOBAL | WAS_BUSY | TURNS;

/// Without this limit a pipelined GEMM, which waits and stores every few instructions, would do little but switch.
const MOST_TURNS_IN_A_ROW: u64 = 2;
/// The cost of a wait for memory, where any other instruction costs 1. A wave is late once it has spent this much.
const WAIT_CYCLES: u32 = 48;
/// The run of instructions without an access that makes a wave busy. Working out addresses takes fewer.
const LONG_COMPUTATION: u32 = 192;

/// What an instruction means for the order of waves.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    Waits,
    ReadsLds,
    /// A global, buffer or flat load.
    ReadsGlobal,
    /// A scalar load. It mostly fetches arguments, so it doesn't count as the wave's first read of its data.
    ReadsScalar,
    Writes,
}

impl Effect {
    fn of(instruction: &Instruction) -> Effect {
        let awaits = |counter| instruction.count_left(counter).is_some();
        match instruction.class() {
            Class::Wait if [Counter::Load, Counter::Ds, Counter::Km, Counter::Sample].into_iter().any(awaits) => {
                Effect::Waits
            }
            _ if !instruction.is_access() || instruction.encoding == Encoding::Scratch => Effect::None,
            _ if !instruction.has(Property::Load) || instruction.loads_to_lds() => Effect::Writes,
            Class::Lds => Effect::ReadsLds,
            Class::ScalarMemory => Effect::ReadsScalar,
            _ => Effect::ReadsGlobal,
        }
    }
}

/// The state after a long computation: the wave's next load is late, whatever it has read before.
fn after_computing(state: u64) -> u64 {
    state & !(HAS_READ_LDS | HAS_READ_GLOBAL) | IS_LATE | WAS_BUSY
}

/// Follows the instructions of one block.
pub(crate) struct Turns {
    start: u64,
    cycles: u32,
    /// The instructions since the block's last access, or since its start.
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
        // A GEMM computes at length between its loads, so this counts only before a wave's first read.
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
            Exit::Branch { taken, not_taken, .. } => {
                branch(taken);
                branch(not_taken);
            }
            // A precise wave's blocks are cut short, and then end in a jump that is no branch.
            Exit::Jump(next) if next.pace() == Pace::Full || next.pc <= pc => branch(next),
            _ => {}
        }
        self.advance_clock(b);
    }

    pub(crate) fn advance_clock(&mut self, b: &mut Builder) {
        if let cycles @ 1.. = std::mem::take(&mut self.cycles) {
            let before = b.read(Reg::Scalar(scalar::CLOCK));
            let now = b.add(before, u64::from(cycles));
            b.write(Reg::Scalar(scalar::CLOCK), now);
        }
    }
}
