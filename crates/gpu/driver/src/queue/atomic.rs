//! The L2 cache's atomic operations, which SDMA and PM4 packets name by the numbers of `TC_OP`.

use super::halt::Halt;
use crate::memory::{BadAddress, Guest};

const COMPARE_SWAP: u32 = 0x08;
const WIDE: u32 = 1 << 5;
const NO_RETURN: u32 = 1 << 6;

#[derive(Clone, Copy)]
pub(super) struct Atomic {
    code: u32,
    /// The new value, from the old one, the operand, the value to compare with, and the sign bit.
    result: fn(u64, u64, u64, u64) -> u64,
}

impl Atomic {
    /// `address` is the packet's.
    pub fn new(code: u32, address: u64) -> Result<Self, Halt> {
        let result: fn(u64, u64, u64, u64) -> u64 = match code & !(WIDE | NO_RETURN) {
            0x07 => |_, new, _, _| new,
            COMPARE_SWAP => |old, new, expected, _| if old == expected { new } else { old },
            0x0f => |old, operand, _, _| old.wrapping_add(operand),
            0x10 => |old, operand, _, _| old.wrapping_sub(operand),
            0x11 => |old, operand, _, sign| (old ^ sign).min(operand ^ sign) ^ sign,
            0x12 => |old, operand, _, _| old.min(operand),
            0x13 => |old, operand, _, sign| (old ^ sign).max(operand ^ sign) ^ sign,
            0x14 => |old, operand, _, _| old.max(operand),
            0x15 => |old, operand, _, _| old & operand,
            0x16 => |old, operand, _, _| old | operand,
            0x17 => |old, operand, _, _| old ^ operand,
            0x18 => |old, limit, _, _| if old >= limit { 0 } else { old + 1 },
            0x19 => |old, limit, _, _| if old == 0 || old > limit { limit } else { old - 1 },
            _ => return Err(Halt::unknown("the atomic operation", code, address)),
        };
        Ok(Self { code, result })
    }

    pub fn compares(self) -> bool {
        self.code & !(WIDE | NO_RETURN) == COMPARE_SWAP
    }

    pub fn returns(self) -> bool {
        self.code & NO_RETURN == 0
    }

    /// The bits of an operand that count.
    pub fn mask(self) -> u64 {
        if self.code & WIDE == 0 { u32::MAX.into() } else { u64::MAX }
    }

    /// Gives the old value.
    pub fn apply(self, guest: Guest, target: u64, operand: u64, expected: u64) -> Result<u64, BadAddress> {
        let mask = self.mask();
        let change = |old| (self.result)(old, operand & mask, expected & mask, mask ^ mask >> 1);
        guest.update(target, mask.count_ones() as usize / 8, change)
    }
}
