//! The control and status registers.

use super::pmp::Pmp;
use super::{Board, Hart, MACHINE, SUPERVISOR, Trap, USER};
use crate::isa::{Instruction, Op};

// The fields of `mstatus`. A mode's enable bit is `1 << mode`, and its saved copy is four bits higher.
pub const SPP: u64 = 1 << 8;
pub const MPP: u64 = 3 << 11;
const FS: u64 = 3 << 13;
pub const MPRV: u64 = 1 << 17;
pub const SUM: u64 = 1 << 18;
pub const MXR: u64 = 1 << 19;
pub const TVM: u64 = 1 << 20;
pub const TW: u64 = 1 << 21;
pub const TSR: u64 = 1 << 22;
const UXL: u64 = 2 << 32;
const SXL: u64 = 2 << 34;
const SSTATUS: u64 = 0x22 | SPP | FS | SUM | MXR;
const MSTATUS: u64 = 0x88 | SSTATUS | MPP | MPRV | TVM | TW | TSR;

/// 64 bits, with A, C, D, F, I, M, S and U.
const MISA: u64 = 2 << 62 | 0x14_112d;
const SUPERVISOR_INTERRUPTS: u64 = 0x222;
pub const SV39: u64 = 8;

/// The registers of which the machine and the supervisor each have their own.
#[derive(Default)]
pub struct Level {
    pub vector: u64,
    pub epc: u64,
    pub cause: u64,
    pub value: u64,
    scratch: u64,
    lent_counters: u64,
    environment: u64,
}

#[derive(Default)]
pub struct Registers {
    pub status: u64,
    pub enabled: u64,
    /// The interrupts that software has raised.
    raised: u64,
    pub delegated_exceptions: u64,
    pub delegated_interrupts: u64,
    /// By mode.
    pub levels: [Level; 4],
    pub satp: u64,
    pub pmp: Pmp,
    pub flags: u8,
    pub rounding: u8,
    stopped_counters: u64,
    /// By a counter's number: what is added to the hart's own count, or its value while it is stopped.
    counter_offsets: [u64; 3],
}

impl Registers {
    /// Linux lets a program use floats and counters.
    pub fn at_reset(is_bare_metal: bool) -> Self {
        let mut registers = Self::default();
        if !is_bare_metal {
            registers.status = FS;
            registers.levels.iter_mut().for_each(|level| level.lent_counters = 7);
        }
        registers
    }

    pub fn check_floats(&self) -> Result<(), Trap> {
        if self.status & FS == 0 { Err(Trap::illegal("`mstatus.FS` has floating point switched off")) } else { Ok(()) }
    }

    pub fn mark_floats(&mut self) {
        self.status |= FS;
    }
}

impl Hart {
    /// Gives the register's old value.
    #[inline(never)]
    pub(super) fn access_csr(&mut self, board: &mut Board, it: &Instruction, operand: u64) -> Result<u64, Trap> {
        let number = it.imm as usize;
        let may_count = |mode: u64| self.csr.levels[mode as usize].lent_counters >> (number % 32) & 1 != 0;
        let is_allowed = match number {
            0x001..=0x003 => self.csr.check_floats().map(|()| true)?,
            0x180 => self.may(SUPERVISOR, TVM),
            0xc00..0xc20 => self.mode == MACHINE || may_count(MACHINE) && (self.mode != USER || may_count(SUPERVISOR)),
            _ => self.mode >= number as u64 >> 8 & 3,
        };
        let old = self.read_csr(board, number).ok_or(Trap::illegal("the hart has no such register"))?;
        let new = match it.op {
            _ if !is_allowed => return Err(Trap::PRIVILEGED),
            Op::Csrrw | Op::Csrrwi => operand,
            _ if it.rs1 == 0 => return Ok(old),
            Op::Csrrs | Op::Csrrsi => old | operand,
            _ => old & !operand,
        };
        if number >= 0xc00 {
            return Err(Trap::illegal("the register is read-only"));
        }
        self.write_csr(number, new);
        self.undisturbed_until = 0;
        Ok(old)
    }

    pub(super) fn pending(&self, board: &mut Board) -> u64 {
        self.csr.raised | board.clint.pending(self.id, self.cycle)
    }

    /// The hart's own part of counter 0 or 2, some instructions of one cycle from now.
    fn count(&self, index: usize, later: u64) -> u64 {
        let own = if index == 0 { self.cycle } else { self.retired };
        if self.csr.stopped_counters >> index & 1 == 0 { own + later } else { 0 }
    }

    fn read_csr(&self, board: &mut Board, number: usize) -> Option<u64> {
        let (csr, level) = (&self.csr, &self.csr.levels[number >> 8 & 3]);
        let dirty = u64::from(csr.status & FS == FS) << 63;
        Some(match number {
            0x001 => csr.flags.into(),
            0x002 => csr.rounding.into(),
            0x003 => (csr.rounding << 5 | csr.flags).into(),
            0x100 => csr.status & SSTATUS | UXL | dirty,
            0x300 => csr.status | UXL | SXL | dirty,
            0x104 => csr.enabled & csr.delegated_interrupts,
            0x304 => csr.enabled,
            0x144 => self.pending(board) & csr.delegated_interrupts,
            0x344 => self.pending(board),
            0x105 | 0x305 => level.vector,
            0x106 | 0x306 => level.lent_counters,
            0x10a | 0x30a => level.environment,
            0x140 | 0x340 => level.scratch,
            0x141 | 0x341 => level.epc,
            0x142 | 0x342 => level.cause,
            0x143 | 0x343 => level.value,
            0x180 => csr.satp,
            0x301 => MISA,
            0x302 => csr.delegated_exceptions,
            0x303 => csr.delegated_interrupts,
            0x320 => csr.stopped_counters,
            0x3a0..0x3b0 if number.is_multiple_of(2) => csr.pmp.configuration((number - 0x3a0) / 2),
            0x3b0..0x3f0 => csr.pmp.address(number - 0x3b0),
            0xb00 | 0xb02 | 0xc00 | 0xc02 => csr.counter_offsets[number % 4].wrapping_add(self.count(number % 4, 0)),
            0xc01 => board.clint.time(self.cycle),
            0xf14 => self.id as u64,
            // There are no event counters or debug triggers, and no vendor.
            0x323..0x340 | 0x7a0..=0x7a3 | 0xb03..0xb20 | 0xc03..0xc20 | 0xf11..=0xf15 => 0,
            _ => return None,
        })
    }

    fn write_csr(&mut self, number: usize, new: u64) {
        let merge = |register: &mut u64, mask: u64| *register = *register & !mask | new & mask;
        let (csr, counts) = (&mut self.csr, [0, 2]);
        let level = &mut csr.levels[number >> 8 & 3];
        match number {
            0x001 => csr.flags = new as u8 & 31,
            0x002 => csr.rounding = new as u8 & 7,
            0x003 => (csr.rounding, csr.flags) = (new as u8 >> 5, new as u8 & 31),
            0x100 => merge(&mut csr.status, SSTATUS),
            // There is no mode 2.
            0x300 => merge(&mut csr.status, if new & MPP == 2 << 11 { MSTATUS & !MPP } else { MSTATUS }),
            0x104 => merge(&mut csr.enabled, csr.delegated_interrupts),
            0x304 => csr.enabled = new & 0xaaa,
            0x144 => merge(&mut csr.raised, csr.delegated_interrupts & 2),
            0x344 => csr.raised = new & SUPERVISOR_INTERRUPTS,
            0x105 | 0x305 => level.vector = new & !2,
            0x106 | 0x306 => level.lent_counters = new & 0xffff_ffff,
            0x10a | 0x30a => level.environment = new & 1,
            0x140 | 0x340 => level.scratch = new,
            0x141 | 0x341 => level.epc = new & !1,
            0x142 | 0x342 => level.cause = new,
            0x143 | 0x343 => level.value = new,
            0x180 if [0, SV39].contains(&(new >> 60)) => csr.satp = new,
            0x302 => csr.delegated_exceptions = new & 0xb3ff,
            0x303 => csr.delegated_interrupts = new & SUPERVISOR_INTERRUPTS,
            0x320 => {
                let values = counts.map(|index| self.csr.counter_offsets[index].wrapping_add(self.count(index, 1)));
                self.csr.stopped_counters = new & 5;
                counts.into_iter().zip(values).for_each(|(index, value)| self.write_csr(0xb00 + index, value));
            }
            0x3a0..0x3b0 => csr.pmp.configure((number - 0x3a0) / 2, new),
            0x3b0..0x3f0 => csr.pmp.set_address(number - 0x3b0, new),
            // The next instruction reads what was written.
            0xb00 | 0xb02 => self.csr.counter_offsets[number % 4] = new.wrapping_sub(self.count(number % 4, 1)),
            _ => {}
        }
        match number {
            0x001..=0x003 => self.csr.mark_floats(),
            0x180 | 0x3a0..0x3f0 => self.tlb.flush(),
            _ => {}
        }
    }
}
