//! DS.

use super::{Decoded, Decoder, require};
use crate::opcode::Table;
use crate::shape::Flag;
use crate::{Generation, Role};

impl Decoder {
    pub(super) fn lds(&mut self) -> Decoded {
        let gds_bit = if self.generation == Generation::Gfx9 { 16 } else { 17 };
        self.select(Table::Ds, self.bits(gds_bit + 1, 8), 2)?;
        let has_offset = self.has(Flag::Offset) || self.has(Flag::Offset01) || self.has(Flag::Swizzle);
        let (gds, offset) = (self.bit(gds_bit), self.bits_if_used(has_offset, 0, 16)?);
        let target_has_gds = self.generation < Generation::Gfx12 && !self.instruction.target.has_unified_vgprs();
        require(if self.has(Flag::GdsOnly) { gds } else { !gds || self.has(Flag::Gds) && target_has_gds })?;
        let modifiers = &mut self.instruction.modifiers;
        (modifiers.gds, modifiers.offset) = (gds, offset as i32);
        if self.shape.has(Flag::Offset01) {
            [modifiers.offset0, modifiers.offset1] = (offset as u16).to_le_bytes();
        }
        let agpr = self.gfx90a_bit(25)?;
        self.unused(!agpr || self.shape.slots.iter().any(|slot| slot.role != Role::Addr))?;
        let mut fields = self.bits(32, 32).to_le_bytes();
        for &slot in self.shape.slots {
            let field = match slot.role {
                Role::Addr => 0,
                Role::Data if self.has(Flag::DataInAddr) => 0,
                Role::Data => 1,
                Role::Data1 => 2,
                _ => 3,
            };
            self.push_vector(slot, std::mem::take(&mut fields[field]).into(), agpr && slot.role != Role::Addr)?;
        }
        self.unused(fields == [0; 4])
    }
}
