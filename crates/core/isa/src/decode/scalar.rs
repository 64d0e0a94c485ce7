//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Decoded, Decoder};
use crate::Role;
use crate::opcode::Table;
use crate::shape::Trait;

impl Decoder {
    pub(super) fn scalar(&mut self) -> Decoded {
        let (table, number) = match self.bits(23, 7) {
            0x7d => (Table::Sop1, self.bits(8, 8)),
            0x7e => (Table::Sopc, self.bits(16, 7)),
            0x7f => (Table::Sopp, self.bits(16, 7)),
            number @ 0x60.. => (Table::Sopk, number - 0x60),
            number => (Table::Sop2, number),
        };
        self.select(table, number, 1)?;
        self.instruction.modifiers.simm16 = match (table, self.shape.immediate) {
            (Table::Sopp, None) => return self.unused(self.bits(0, 16) == 0),
            (_, None) => 0,
            (Table::Sop1, _) => self.bits(0, 8),
            (Table::Sopc, _) => self.bits(8, 8),
            _ => self.bits(0, 16),
        } as u16;
        for &slot in self.shape.slots {
            match slot.role {
                _ if slot.is(Trait::Tied) => self.push_tied(slot)?,
                _ if slot.is(Trait::K) => _ = self.push_constant(slot)?,
                Role::Src0 if table != Table::Sopk => _ = self.push_source(slot, self.bits(0, 8), false)?,
                Role::Dst | Role::Src0 => _ = self.push_sgpr(slot, self.bits(16, 7))?,
                _ => _ = self.push_source(slot, self.bits(8, 8), false)?,
            }
        }
        Ok(())
    }
}
