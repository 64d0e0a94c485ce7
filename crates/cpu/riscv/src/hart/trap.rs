//! Exceptions and interrupts, and the instructions that raise them, return from them or wait for them.

use std::fmt;

use super::csr::{MPP, MPRV, SPP, TSR, TVM, TW};
use super::{Board, Hart, MACHINE, SUPERVISOR};
use crate::isa::Op;

const INTERRUPT: u64 = 1 << 63;
/// External, software and timer interrupts, first the machine's.
const PRIORITIES: [u64; 6] = [11, 3, 7, 9, 1, 5];
/// A working chain has an interrupt and an exception for each of two modes at most.
const LONGEST_STREAK: u32 = 8;

/// With its number in `mcause`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    FetchFault = 1,
    Illegal = 2,
    Breakpoint = 3,
    MisalignedLoad = 4,
    LoadFault = 5,
    MisalignedStore = 6,
    StoreFault = 7,
    /// The caller's mode is added.
    Call = 8,
    FetchPageFault = 12,
    LoadPageFault = 13,
    StorePageFault = 15,
    /// `value` has its number.
    Interrupt,
}

#[derive(Clone, Copy)]
pub struct Trap {
    pub cause: Cause,
    /// For `mtval`.
    pub value: u64,
    pub reason: &'static str,
}

impl Trap {
    pub const PRIVILEGED: Self = Self::illegal("the hart's mode doesn't allow it");

    pub fn is_for_privilege(self) -> bool {
        self.reason == Self::PRIVILEGED.reason
    }

    pub const fn illegal(reason: &'static str) -> Self {
        Self { cause: Cause::Illegal, value: 0, reason }
    }
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cause, value, reason } = *self;
        let access = match cause {
            Cause::Illegal => return write!(f, "illegal instruction {value:#x}: {reason}"),
            Cause::Breakpoint | Cause::Call => return f.write_str(reason),
            Cause::Interrupt => return write!(f, "{reason} {value}"),
            Cause::FetchFault | Cause::FetchPageFault => "fetch from",
            Cause::MisalignedLoad | Cause::LoadFault | Cause::LoadPageFault => "load from",
            Cause::MisalignedStore | Cause::StoreFault | Cause::StorePageFault => "store to",
        };
        write!(f, "memory fault: {access} {value:#x}: {reason}")
    }
}

/// A trap, and where it came.
#[derive(Clone, Copy)]
pub struct Trapped {
    pub trap: Trap,
    /// The instruction to blame: for one that can't be fetched, that which led there.
    pub pc: u64,
    /// Its bits, if the hart can still fetch them.
    pub word: Option<u32>,
    retired: u64,
}

impl Hart {
    /// Whether the mode is at least that one, and that bit of `mstatus` doesn't hold the supervisor back.
    pub(super) fn may(&self, least: u64, trap_bit: u64) -> bool {
        self.mode == MACHINE || self.mode >= least && self.csr.status & trap_bit == 0
    }

    #[inline(never)]
    pub(super) fn execute_system(&mut self, op: Op) -> Result<Option<u64>, Trap> {
        self.undisturbed_until = 0;
        match op {
            Op::Ecall => return Err(Trap { cause: Cause::Call, value: 0, reason: "environment call" }),
            Op::Ebreak => return Err(Trap { cause: Cause::Breakpoint, value: self.pc, reason: "breakpoint or trap" }),
            Op::Unimp => return Err(Trap::illegal("these are zeros, or code that was meant never to run")),
            Op::Mret if self.mode == MACHINE => return Ok(Some(self.leave(MACHINE, MPP))),
            Op::Sret if self.may(SUPERVISOR, TSR) => return Ok(Some(self.leave(SUPERVISOR, SPP))),
            Op::Wfi if self.may(SUPERVISOR, TW) => self.is_asleep = true,
            Op::SfenceVma if self.may(SUPERVISOR, TVM) => self.tlb.flush(),
            _ => return Err(Trap::PRIVILEGED),
        }
        Ok(None)
    }

    /// Returns from a trap. `previous` is the field with the mode to go back to.
    fn leave(&mut self, mode: u64, previous: u64) -> u64 {
        let (status, enable) = (self.csr.status, 1 << mode);
        self.mode = (status & previous) >> previous.trailing_zeros();
        let cleared = previous | enable | if self.mode == MACHINE { 0 } else { MPRV };
        self.csr.status = status & !cleared | status >> 4 & enable | enable << 4;
        self.reservation = None;
        self.csr.levels[mode as usize].epc
    }

    fn enter(&mut self, cause: u64, value: u64, delegated: u64) {
        let is_delegated = self.mode != MACHINE && delegated >> (cause % 64) & 1 != 0;
        let (mode, previous) = if is_delegated { (SUPERVISOR, SPP) } else { (MACHINE, MPP) };
        let (status, enable) = (self.csr.status, 1 << mode);
        let saved = self.mode << previous.trailing_zeros() | (status & enable) << 4;
        self.csr.status = status & !(previous | enable | enable << 4) | saved;
        let level = &mut self.csr.levels[mode as usize];
        (level.epc, level.cause, level.value) = (self.pc, cause, value);
        let is_vectored = cause & INTERRUPT != 0 && level.vector & 1 != 0;
        self.pc = (level.vector & !3).wrapping_add(if is_vectored { cause % 64 * 4 } else { 0 });
        (self.mode, self.reservation, self.cycle) = (mode, None, self.cycle + 1);
    }

    /// The trap starts a new streak if an instruction has retired since the last began.
    fn join_streak(&mut self, trap: Trap, pc: u64, word: Option<u32>) -> &mut (Trapped, u32) {
        self.streak.take_if(|(first, _)| first.retired != self.retired);
        self.streak.get_or_insert((Trapped { trap, pc, word, retired: self.retired }, 0))
    }

    /// Wakes for any interrupt that is enabled, and takes the first that the mode lets in.
    pub(super) fn take_interrupt(&mut self, board: &mut Board) {
        let (pending, delegated) = (self.pending(board) & self.csr.enabled, self.csr.delegated_interrupts);
        if pending == 0 {
            return;
        }
        self.is_asleep = false;
        let lets_in = |mode: u64| self.mode < mode || self.mode == mode && self.csr.status >> mode & 1 != 0;
        let by_mode = [(MACHINE, pending & !delegated), (SUPERVISOR, pending & delegated)];
        let mut open = by_mode.into_iter().filter(|&(mode, _)| lets_in(mode));
        if let Some(number) = open.find_map(|(_, bits)| PRIORITIES.into_iter().find(|it| bits >> it & 1 != 0)) {
            let trap = Trap { cause: Cause::Interrupt, value: number, reason: "interrupt" };
            self.join_streak(trap, self.pc, None);
            self.enter(INTERRUPT | number, 0, delegated);
        }
    }

    /// Gives the trap back if it is the host's, or the first of a streak if no handler gets to run.
    pub(super) fn take_exception(&mut self, board: &mut Board, mut trap: Trap) -> Result<(), Trapped> {
        let is_unreached = matches!(trap.cause, Cause::FetchFault | Cause::FetchPageFault) && trap.value == self.pc;
        let pc = if is_unreached { self.came_from } else { self.pc };
        // That may have changed what its own address means.
        let word = if is_unreached { None } else { self.fetch(board, pc).ok() };
        if trap.cause == Cause::Illegal {
            trap.value = word.unwrap_or(0).into();
        }
        let (first, count) = self.join_streak(trap, pc, word);
        *count += 1;
        if board.tohost.is_none() || *count > LONGEST_STREAK {
            return Err(*first);
        }
        let caller = if trap.cause == Cause::Call { self.mode } else { 0 };
        self.enter(trap.cause as u64 + caller, trap.value, self.csr.delegated_exceptions);
        Ok(())
    }
}
