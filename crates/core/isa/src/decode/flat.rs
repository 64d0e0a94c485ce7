//! FLAT, GLOBAL and SCRATCH.

use super::{Decoded, Decoder, Reject, require, sign_extend};
use crate::opcode::Table;
use crate::shape::Flag;
use crate::{Cache, Family, Generation, Role};

/// `saddr` is off on gfx9; on gfx10, a scratch access has neither address.
const NO_ADDRESS: u32 = 0x7f;

impl Decoder {
    pub(super) fn flat(&mut self) -> Decoded {
        let wide = self.generation == Generation::Gfx12;
        let segment = match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => self.bits(14, 2),
            Generation::Gfx11 => self.bits(16, 2),
            Generation::Gfx12 => self.bits(24, 2),
        };
        let table = *[Table::Flat, Table::Scratch, Table::Global].get(segment as usize).ok_or(Reject::Opcode)?;
        if wide {
            self.select(table, self.bits(14, 8), 3)?;
        } else {
            self.select(table, self.bits(18, 7), 2)?;
        }
        self.flat_modifiers(table)?;
        let (saddr, has_vaddr) = self.flat_addresses(table)?;
        let has_result = self.returns_value()? && !self.instruction.modifiers.lds;
        let agpr = self.data_in_agprs(55);
        self.unused(!(agpr && self.instruction.modifiers.lds))?;
        // The f64 atomics gained `sc1` on gfx942, but not together with a result in AGPRs.
        let vgprs_only = self.has(Flag::NoAgprResult) || self.has(Flag::NoScc) && self.instruction.modifiers.cache.scc;
        require(!(agpr && has_result && vgprs_only && self.instruction.target.is_gfx94x()))?;
        let [vaddr, vdata, vdst] = if wide { [64, 55, 32] } else { [32, 40, 56] }.map(|start| self.bits(start, 8));
        for &slot in self.shape.slots {
            match (slot.role, saddr) {
                (Role::Dst, _) if has_result => _ = self.push_vector(slot, vdst, agpr)?,
                (Role::Data, _) => _ = self.push_vector(slot, vdata, agpr)?,
                // With a scalar base, the vector address is a 32-bit offset.
                (Role::Addr, Some(_)) if has_vaddr => {
                    self.push_vector(slot.with_dwords(1), vaddr, false)?.ty = crate::ValueType::B32;
                }
                (Role::Addr, None) if has_vaddr => _ = self.push_vector(slot, vaddr, false)?,
                (Role::Saddr, Some(code)) => _ = self.push_sgpr(slot, code)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn flat_modifiers(&mut self, table: Table) -> Decoded {
        let (cache, offset_start, offset_width) = match self.generation {
            Generation::Gfx9 => (Cache { scc: self.gfx90a_bit(25)?, ..self.cache_bits(16, 17, None) }, 0, 13),
            Generation::Gfx10 => (self.cache_bits(16, 17, Some(12)), 0, 12),
            Generation::Gfx11 => (self.cache_bits(14, 15, Some(13)), 0, 13),
            Generation::Gfx12 => (self.wide_cache_policy(), 72, 24),
        };
        self.instruction.modifiers.cache = cache;
        self.instruction.modifiers.scale_offset = self.generation == Generation::Gfx12 && self.bit(48);
        if self.has(Flag::Offset) {
            let offset = self.bits(offset_start, offset_width);
            let unsigned = table == Table::Flat && self.generation < Generation::Gfx12;
            self.instruction.modifiers.offset =
                if unsigned { offset as i32 } else { sign_extend(offset, offset_width) };
        }
        let has_lds_bit = self.generation <= Generation::Gfx10 && !self.instruction.target.is_gfx94x();
        self.instruction.modifiers.lds = self.has(Flag::ToLds) || has_lds_bit && self.bits_if(Flag::Lds, 13, 1)? == 1;
        Ok(())
    }

    /// The code of `saddr` unless it is off, and whether `vaddr` is used.
    fn flat_addresses(&self, table: Table) -> Decoded<(Option<u32>, bool)> {
        let code = self.bits(if self.generation == Generation::Gfx12 { 0 } else { 48 }, 7);
        let off = match (self.generation, table) {
            (Generation::Gfx9, Table::Flat) => 0,
            (Generation::Gfx9, _) => NO_ADDRESS,
            _ => self.null_code(),
        };
        let has_saddr = self.shape.slot(Role::Saddr).is_some();
        self.unused(code == off || has_saddr)?;
        let saddr = (code != off && has_saddr).then_some(code);
        let vaddr_enable = match self.family() {
            Family::Gfx942 | Family::Gfx950 => Some(self.bit(13)),
            Family::Gfx110x | Family::Gfx115x => Some(self.bit(55)),
            Family::Gfx120x | Family::Gfx1250 => Some(self.bit(49)),
            _ => None,
        };
        let unused_bit = self.generation <= Generation::Gfx10 && !self.instruction.target.has_unified_vgprs();
        self.unused(!(unused_bit && self.bit(55)))?;
        match (table, vaddr_enable) {
            (Table::Scratch, Some(enabled)) => Ok((saddr, enabled)),
            (Table::Scratch, None) if code == NO_ADDRESS && self.generation == Generation::Gfx10 => Ok((None, false)),
            (Table::Scratch, None) => Ok((saddr, saddr.is_none())),
            // Earlier CDNA has the `lds` bit there, so code that sets it means something else.
            _ if self.generation == Generation::Gfx9 => require(vaddr_enable != Some(true)).map(|()| (saddr, true)),
            _ => self.unused(vaddr_enable != Some(true)).map(|()| (saddr, true)),
        }
    }
}
