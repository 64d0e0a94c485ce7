//! SMEM.

use super::{Decoded, Decoder, require, sign_extend};
use crate::opcode::Table;
use crate::shape::Flag;
use crate::{Cache, Generation, Property, Role};

impl Decoder {
    pub(super) fn scalar_memory(&mut self) -> Decoded {
        let number = if self.generation == Generation::Gfx12 { self.bits(13, 6) } else { self.bits(18, 8) };
        self.select(Table::Smem, number, 2)?;
        if self.has(Flag::Cache) {
            self.scalar_cache_policy();
        } else if self.generation == Generation::Gfx11 {
            self.unused(self.bits(13, 2) == 0)?;
        }
        self.unused(self.generation != Generation::Gfx9 || !self.bit(17) || self.shape.slot(Role::Soffset).is_some())?;
        if self.shape.immediate.is_some() || self.has(Flag::Prefetch) {
            self.unused(self.generation != Generation::Gfx12 || self.bits(11, 2) == 0)?;
            self.instruction.modifiers.simm16 = self.bits(6, 7) as u16;
        }
        let returns = self.returns_value()?;
        for &slot in self.shape.slots {
            match slot.role {
                Role::Dst if !returns => {}
                Role::Dst | Role::Data => {
                    let implicit = slot.role == Role::Dst && self.instruction.has(Property::Atomic);
                    self.push_sgpr(slot, self.bits(6, 7))?.implicit = implicit;
                }
                Role::Saddr => _ = self.push_sgpr(slot, self.bits(0, 6) * 2)?,
                _ => {
                    let (register, offset) = self.scalar_offsets();
                    let has_descriptor = self.shape.slot(Role::Saddr).is_some_and(|base| base.dwords == 4);
                    require(offset >= 0 || !has_descriptor || self.generation != Generation::Gfx12)?;
                    self.instruction.modifiers.offset = offset;
                    if let Some(code) = register {
                        self.push_sgpr(slot, code)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn scalar_cache_policy(&mut self) {
        let none = Cache::default();
        self.instruction.modifiers.cache = match self.generation {
            Generation::Gfx9 => Cache { glc: self.bit(16), ..none },
            Generation::Gfx10 => Cache { glc: self.bit(16), dlc: self.bit(14), ..none },
            Generation::Gfx11 => Cache { glc: self.bit(14), dlc: self.bit(13), ..none },
            Generation::Gfx12 => {
                self.instruction.modifiers.scale_offset = self.bit(56);
                Cache { nv: self.bit(20), scope: self.bits(21, 2) as u8, th: self.bits(23, 2) as u8, ..none }
            }
        };
    }

    /// The code of the offset register, if there is one, and the immediate offset.
    fn scalar_offsets(&self) -> (Option<u32>, i32) {
        let width = if self.generation == Generation::Gfx12 { 24 } else { 21 };
        let (register, offset) = (self.bits(57, 7), sign_extend(self.bits(32, width), width));
        if self.generation != Generation::Gfx9 {
            return ((register != self.null_code()).then_some(register), offset);
        }
        match (self.bit(17), self.bit(14)) {
            (true, has_register) => (has_register.then_some(register), offset),
            (false, true) => (Some(register), 0),
            (false, false) => (Some(self.bits(32, 7)), 0),
        }
    }
}
