//! MUBUF, MTBUF, and gfx12's VBUFFER, which holds both.

use super::{Decoded, Decoder, require};
use crate::opcode::Table;
use crate::shape::Flag;
use crate::{Cache, Generation, Property, Role};

/// The register fields.
struct Fields {
    vdata: u32,
    vaddr: u32,
    srsrc: u32,
    soffset: u32,
}

impl Decoder {
    pub(super) fn buffer(&mut self, table: Table) -> Decoded {
        let typed = table == Table::Mtbuf;
        let number = match (self.generation, typed) {
            (Generation::Gfx9, false) => self.bits(18, 7),
            (_, false) => self.bits(18, 8),
            (Generation::Gfx10, true) => self.bits(16, 3) | self.bits(53, 1) << 3,
            (_, true) => self.bits(15, 4),
        };
        self.select(table, number, 2)?;
        let unified = self.instruction.target.has_unified_vgprs();
        let mut modifiers = self.instruction.modifiers;
        let [offen, idxen, tfe] = if self.generation == Generation::Gfx11 { [54, 55, 53] } else { [12, 13, 55] };
        modifiers.cache = match (self.generation, typed) {
            (Generation::Gfx9, false) => Cache { scc: self.gfx90a_bit(15)?, ..self.cache_bits(14, 17, None) },
            (Generation::Gfx9, true) => Cache { scc: self.gfx90a_bit(53)?, ..self.cache_bits(14, 54, None) },
            (Generation::Gfx10, _) => self.cache_bits(14, 54, Some(15)),
            _ => self.cache_bits(14, 12, Some(13)),
        };
        let is_atomic = self.instruction.has(Property::Atomic);
        require(!(self.generation == Generation::Gfx10 && modifiers.cache.dlc && is_atomic))?;
        (modifiers.offen, modifiers.idxen) = (self.bit(offen), self.bit(idxen));
        modifiers.tfe = !unified && self.bit(tfe);
        if typed {
            modifiers.format = self.bits(19, 7) as u8;
        } else if self.generation != Generation::Gfx11 {
            modifiers.lds = self.bit(16);
        }
        if !self.shape.slots.is_empty() {
            modifiers.offset = self.bits(0, 12) as i32;
        } else {
            // Cache control ignores the policy bits that it doesn't have. Compilers do set them, on gfx90a's `buffer_wbl2`.
            modifiers.cache =
                if self.has(Flag::Cache) { Cache { slc: false, ..modifiers.cache } } else { Cache::default() };
        }
        self.instruction.modifiers = modifiers;
        let (vaddr, vdata) = (self.bits(32, 8), self.bits(40, 8));
        self.buffer_operands(Fields { vdata, vaddr, srsrc: self.bits(48, 5) * 4, soffset: self.bits(56, 8) })
    }

    pub(super) fn wide_buffer(&mut self) -> Decoded {
        let typed = self.bit(21);
        self.select(if typed { Table::Mtbuf } else { Table::Mubuf }, self.bits(14, 7), 3)?;
        require(!self.bit(95))?;
        let mut modifiers = crate::Modifiers { cache: self.wide_cache_policy(), ..self.instruction.modifiers };
        (modifiers.offen, modifiers.idxen, modifiers.tfe) = (self.bit(62), self.bit(63), self.bit(22));
        modifiers.offset = self.bits(72, 24) as i32;
        modifiers.format = if typed { self.bits(55, 7) as u8 } else { 0 };
        self.instruction.modifiers = modifiers;
        let (vaddr, vdata) = (self.bits(64, 8), self.bits(32, 8));
        self.buffer_operands(Fields { vdata, vaddr, srsrc: self.bits(41, 9), soffset: self.bits(0, 7) })
    }

    fn buffer_operands(&mut self, fields: Fields) -> Decoded {
        let crate::Modifiers { offen, idxen, lds, tfe, .. } = self.instruction.modifiers;
        let address_dwords = u8::from(offen) + u8::from(idxen);
        require(if self.has(Flag::ToLds) { lds } else { !lds || self.has(Flag::Lds) })?;
        require(!tfe || self.has(Flag::Tfe) && !lds)?;
        self.unused(address_dwords == 0 || self.shape.slot(Role::Addr).is_some())?;
        let (has_result, atomic) = (self.returns_value()? && !lds, self.instruction.has(Property::Atomic));
        let agpr = self.data_in_agprs(55);
        self.unused(!agpr || !lds && !self.shape.slots.is_empty())?;
        for &slot in self.shape.slots {
            match slot.role {
                Role::Dst if !has_result => {}
                Role::Dst | Role::Data => {
                    let operand =
                        self.push_vector(slot.with_dwords(slot.dwords + u8::from(tfe)), fields.vdata, agpr)?;
                    operand.implicit = atomic && slot.role == Role::Dst;
                }
                Role::Addr if address_dwords == 0 => {}
                Role::Addr => _ = self.push_vector(slot.with_dwords(address_dwords), fields.vaddr, false)?,
                Role::Srsrc => _ = self.push_sgpr(slot, fields.srsrc)?,
                _ => _ = self.push_source(slot, fields.soffset, false)?,
            }
        }
        require(self.instruction.size == self.base_dwords * 4)
    }
}
