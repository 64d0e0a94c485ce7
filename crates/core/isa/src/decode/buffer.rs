//! MUBUF, MTBUF, and gfx12's VBUFFER, which holds both.

use super::{Decoder, Step, require};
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
    pub(super) fn buffer(&mut self, table: Table) -> Step {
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
        let cache = Cache { glc: self.bit(14), ..Cache::default() };
        let [offen, idxen, tfe] = if self.generation == Generation::Gfx11 { [54, 55, 53] } else { [12, 13, 55] };
        modifiers.cache = match (self.generation, typed) {
            (Generation::Gfx9, false) => Cache { slc: self.bit(17), scc: self.gfx90a_bit(15)?, ..cache },
            (Generation::Gfx9, true) => Cache { slc: self.bit(54), scc: self.gfx90a_bit(53)?, ..cache },
            (Generation::Gfx10, _) => Cache { slc: self.bit(54), dlc: self.bit(15), ..cache },
            _ => Cache { slc: self.bit(12), dlc: self.bit(13), ..cache },
        };
        require(
            !(self.generation == Generation::Gfx10 && modifiers.cache.dlc && self.instruction.has(Property::Atomic)),
        )?;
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

    pub(super) fn wide_buffer(&mut self) -> Step {
        let typed = self.bit(21);
        self.select(if typed { Table::Mtbuf } else { Table::Mubuf }, self.bits(14, 7), 3)?;
        require(!self.bit(95))?;
        self.wide_cache_policy();
        let mut modifiers = self.instruction.modifiers;
        (modifiers.offen, modifiers.idxen, modifiers.tfe) = (self.bit(62), self.bit(63), self.bit(22));
        modifiers.offset = self.bits(72, 24) as i32;
        modifiers.format = if typed { self.bits(55, 7) as u8 } else { 0 };
        self.instruction.modifiers = modifiers;
        let (vaddr, vdata) = (self.bits(64, 8), self.bits(32, 8));
        self.buffer_operands(Fields { vdata, vaddr, srsrc: self.bits(41, 9), soffset: self.bits(0, 7) })
    }

    fn buffer_operands(&mut self, fields: Fields) -> Step {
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
