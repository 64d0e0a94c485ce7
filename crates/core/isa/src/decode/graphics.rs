//! Export and interpolation. The printer reads their attributes and targets from the encoding.

use super::{Decoded, Decoder, require};
use crate::opcode::Table;
use crate::shape::{Slot, Trait};
use crate::{Generation, Role};

impl Decoder {
    pub(super) fn export(&mut self) -> Decoded {
        self.select(Table::Export, 0, 2)?;
        let compressed = self.generation < Generation::Gfx11 && self.bit(10);
        for (index, role) in (0..).zip([Role::Src0, Role::Src1, Role::Src2, Role::Src3]) {
            if self.bit(index) {
                let field = if compressed { index / 2 } else { index };
                self.push_vector(Slot::words(role, 1), self.bits(32 + 8 * field, 8), false)?;
            }
        }
        Ok(())
    }

    pub(super) fn short_interpolation(&mut self) -> Decoded {
        self.select(Table::Vintrp, self.bits(16, 2), 1)?;
        for &slot in self.shape.slots {
            self.push_vector(slot, self.bits(if slot.role == Role::Dst { 18 } else { 0 }, 8), false)?;
        }
        Ok(())
    }

    pub(super) fn interpolation(&mut self) -> Decoded {
        let width = if self.generation == Generation::Gfx12 { 5 } else { 7 };
        self.select(Table::Vinterp, self.bits(16, width), 2)?;
        let op_sel = if self.shape.op_sel.is_empty() { 0 } else { self.bits(11, 4) };
        let neg = self.bits(61, 3);
        self.instruction.modifiers.op_sel = op_sel as u8;
        self.instruction.modifiers.clamp = self.bit(15);
        for &slot in self.shape.slots {
            let index = slot.source_index();
            require(index.is_none_or(|index| self.bit(40 + 9 * index)))?;
            let operand = self.push_vector(slot, self.bits(index.map_or(0, |index| 32 + 9 * index), 8), false)?;
            operand.op_sel = slot.is(Trait::Half) && op_sel >> index.unwrap_or(3) & 1 == 1;
            operand.neg = neg >> index.unwrap_or(3) & 1 == 1;
        }
        Ok(())
    }

    pub(super) fn lds_direct(&mut self) -> Decoded {
        self.select(Table::LdsDirect, self.bits(20, 3), 1)?;
        require(self.generation == Generation::Gfx12 || !self.bit(23))?;
        for &slot in self.shape.slots {
            self.push_vector(slot, self.bits(0, 8), false)?;
        }
        Ok(())
    }
}
