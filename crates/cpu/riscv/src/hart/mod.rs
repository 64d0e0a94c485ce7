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
use crate::isa::decode;
use crate::memory::{Memory, PAGE, offset};

const USER: u64 = 0;
const SUPERVISOR: u64 = 1;
const MACHINE: u64 = 3;

pub const RA: usize = 1;
pub const SP: usize = 2;
pub const A0: usize = 10;

/// What the harts share.
pub struct Board {
    pub memory: Memory,
    pub clint: Clint,
    /// A bare-metal program has one. Without, there are no devices, and the host takes all traps.
    pub tohost: Option<u64>,
    /// When the host will look at `tohost`.
    pub host_due: u64,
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
    /// The instruction that led to `pc`, if that has just come to a page.
    came_from: u64,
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
    pub fn run(&mut self, board: &mut Board, until: u64) -> Result<u64, Trapped> {
        loop {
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
            if let Err(trap) = self.run_undisturbed(board) {
                self.take_exception(board, trap)?;
            }
        }
    }

    fn run_undisturbed(&mut self, board: &mut Board) -> Result<(), Trap> {
        while self.cycle < self.undisturbed_until {
            let code = self.code_at_pc(board)?;
            loop {
                let pc = self.pc;
                let it = board.memory.code[code][offset(pc) / 2];
                self.pc = self.execute(board, it, pc)?;
                self.cycle += u64::from(it.cycles);
                self.retired += 1;
                if self.pc ^ pc >= PAGE || self.cycle >= self.undisturbed_until {
                    self.came_from = pc;
                    break;
                }
            }
        }
        Ok(())
    }

    /// The index of its page's decoded instructions.
    #[inline(always)]
    fn code_at_pc(&mut self, board: &mut Board) -> Result<usize, Trap> {
        if self.tlb.find(Access::Fetch, self.pc, 2).is_none() {
            self.read(board, self.pc, 2, Access::Fetch)?;
        }
        let Some(frame) = self.tlb.find(Access::Fetch, self.pc, 2) else {
            // PMP divides the page, so each instruction is fetched by itself.
            self.undisturbed_until = 0;
            return Ok(0);
        };
        Ok(board.memory.code_in(frame))
    }

    /// Executes the instruction at `pc` from its bits, and keeps it for the next time unless it spans two pages.
    #[cold]
    #[inline(never)]
    fn decode_and_execute(&mut self, board: &mut Board) -> Result<u64, Trap> {
        let it = decode(self.fetch(board, self.pc)?).ok_or(Trap::illegal("RV64GC has no such instruction"))?;
        if let Some(frame) = self.tlb.find(Access::Fetch, self.pc, it.size.into()) {
            let code = board.memory.code_in(frame);
            board.memory.code[code][offset(self.pc) / 2] = it;
        }
        let next = self.execute(board, it, self.pc)?;
        self.cycle += u64::from(it.cycles);
        Ok(next)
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
