//! A hart: its registers, and the loop that runs its instructions.

mod csr;
mod floating;
mod integer;
mod mmu;
mod pmp;
mod trap;

use wavetank_events::NEVER;

use self::csr::Registers;
use self::mmu::{Access, Tlb};
pub use self::trap::{Cause, Trap, Trapped};
use crate::clint::{Clint, TIMER_INTERRUPT};
use crate::code::Step;
use crate::isa::{Op, decode};
use crate::memory::{Memory, offset};

const USER: u64 = 0;
const SUPERVISOR: u64 = 1;
const MACHINE: u64 = 3;
const RA: u8 = 1;
pub const SP: usize = 2;
pub const A0: usize = 10;
const DEEPEST_CALL: usize = 1 << 16;

/// What the harts share.
pub struct Board {
    pub memory: Memory,
    pub clint: Clint,
    /// A bare-metal program has one. Without, there are no devices, and the host takes all traps.
    pub tohost: Option<u64>,
    /// When the host will look at `tohost`.
    pub host_due: u64,
    /// How long after the store that a hart has just made there.
    pub host_delay: Option<u64>,
}

#[derive(Default)]
pub struct Hart {
    pub id: usize,
    pub pc: u64,
    pub x: [u64; 32],
    f: [u64; 32],
    mode: u64,
    csr: Registers,
    tlb: Tlb,
    /// The address of the last `lr`.
    pub reservation: Option<u64>,
    pub cycle: u64,
    pub retired: u64,
    pub is_asleep: bool,
    /// The cycle up to which no interrupt can come. An instruction that may bring one, or changes what addresses mean,
    /// clears it.
    undisturbed_until: u64,
    /// The instruction that led to `pc`.
    came_from: u64,
    /// Each call's stack pointer and address.
    calls: Vec<(u64, u64)>,
    /// The first of the traps that were taken with no instruction between, and their number.
    streak: Option<(Trapped, u32)>,
}

impl Hart {
    pub fn new(id: usize, pc: u64, is_bare_metal: bool) -> Self {
        let mut hart = Self { id, pc, came_from: pc, csr: Registers::at_reset(is_bare_metal), ..Self::default() };
        hart.mode = if is_bare_metal { MACHINE } else { USER };
        hart.x[A0] = id as u64;
        hart
    }

    /// Runs up to a cycle, or until others must act. Gives the cycle at which to go on, or a trap that it can't take.
    pub fn run(&mut self, board: &mut Board, steps: &mut Vec<Step>, until: u64) -> Result<u64, Trapped> {
        loop {
            board.host_due = board.host_delay.take().map_or(NEVER, |delay| self.cycle + delay).min(board.host_due);
            let alarm = board.clint.alarm(self.id, self.cycle);
            self.take_interrupt(board);
            if self.is_asleep {
                return Ok(if self.csr.enabled & TIMER_INTERRUPT == 0 { NEVER } else { alarm });
            }
            if self.cycle >= until.min(board.host_due) || board.clint.has_changed {
                return Ok(self.cycle);
            }
            self.tlb.keep_only(self.context());
            self.undisturbed_until = until.min(board.host_due).min(alarm);
            if let Err(trap) = self.run_undisturbed(board, steps) {
                self.take_exception(board, trap)?;
            }
        }
    }

    /// Within a block, `pc` and the counts stay as they were at its start.
    #[inline(never)]
    fn run_undisturbed(&mut self, board: &mut Board, steps: &mut Vec<Step>) -> Result<(), Trap> {
        while self.cycle < self.undisturbed_until {
            let frame = self.tlb.find(Access::Fetch, self.pc, 1);
            let known = frame.and_then(|frame| board.memory.blocks.find(frame, offset(self.pc)));
            let first = known.map_or_else(|| self.fetch_block(board, steps), Ok)?;
            let mut rest = &steps[first..];
            let (step, exit) = loop {
                let step = rest.split_off_first().expect("a block has an end");
                match self.execute(board, step) {
                    Ok(None) => {}
                    exit => break (step, exit),
                }
            };
            let pc = self.pc.wrapping_add(step.bytes.into());
            (self.cycle, self.retired) = (self.cycle + u64::from(step.cycles), self.retired + u64::from(step.count));
            (self.came_from, self.pc) = (pc, exit.inspect_err(|_| self.pc = pc)?.unwrap_or(pc));
            self.cycle += u64::from(step.it.cycles);
            self.retired += u64::from(step.it.op != Op::End);
        }
        Ok(())
    }

    /// An instruction that spans two pages, or lies in one that PMP divides, makes a block that serves only once.
    #[cold]
    fn fetch_block(&mut self, board: &mut Board, steps: &mut Vec<Step>) -> Result<usize, Trap> {
        let (word, at, memory) = (self.fetch(board, self.pc)?, offset(self.pc), &mut board.memory);
        let kept = self.tlb.find(Access::Fetch, self.pc, 1).and_then(|frame| {
            memory.blocks.find(frame, at).or_else(|| memory.blocks.decode(steps, frame, &memory.frames[frame], at))
        });
        let block = kept.or_else(|| Some(memory.blocks.add(steps, &[decode(word)?])));
        block.ok_or(Trap::illegal("RV64GC has no such instruction"))
    }

    /// Keeps a call for messages. Those at or below its stack pointer have returned.
    fn note_call(&mut self, pc: u64) {
        while self.calls.pop_if(|(stack, _)| *stack <= self.x[SP]).is_some() {}
        if self.calls.len() < DEEPEST_CALL {
            self.calls.push((self.x[SP], pc));
        }
    }

    /// The calls that it seems to be in, from the innermost.
    pub fn callers(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().rev().filter(|(stack, _)| *stack >= self.x[SP]).map(|&(_, pc)| pc)
    }

    pub fn fetch(&mut self, board: &mut Board, address: u64) -> Result<u32, Trap> {
        let low = self.read(board, address, 2, Access::Fetch)?;
        let high = if low & 3 == 3 { self.read(board, address.wrapping_add(2), 2, Access::Fetch)? } else { 0 };
        Ok((low | high << 16) as u32)
    }

    /// Goes on after an `ecall` that the host has served.
    pub fn return_from_call(&mut self, result: u64) {
        self.x[A0] = result;
        (self.came_from, self.pc, self.cycle, self.retired) = (self.pc, self.pc + 4, self.cycle + 1, self.retired + 1);
        self.tlb.flush();
    }
}
