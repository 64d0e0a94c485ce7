//! VOP3P: packed, dot and matrix instructions.

use super::operands::FIRST_VGPR;
use super::{Decoded, Decoder, require};
use crate::opcode::Table;
use crate::shape::{Flag, Slot, Trait};
use crate::{Class, Family, Generation, Property, Role, ValueType};

/// The opcodes of the prefixes that load scales for the product after them.
const MFMA_SCALE: u32 = 0x2c;
const WMMA_SCALE: u32 = 0x35;
const WMMA_SCALE_16: u32 = 0x3a;
const INLINE_ZERO: u32 = 128;
/// fp4, the last of the `f8f6f4` formats.
const LAST_FORMAT: u8 = 4;

impl Decoder {
    pub(super) fn packed(&mut self) -> Decoded {
        // `start` is where the operation proper begins: after the prefix, if there is one.
        let start = match self.scaled_number() {
            Some(number) => self.select(Table::Scaled, number, 4).map(|()| 64)?,
            None => self.select(Table::Vop3p, self.packed_number(0), 2).map(|()| 0)?,
        };
        let first_source = if start == 0 { self.long_first_source()? } else { self.bits(start + 32, 9) };
        self.unused(self.shape.slot(Role::Dst).is_some() || self.bits(0, 8) == 0)?;
        if self.has(Flag::Cbsz) {
            self.mfma_modifiers(start)?;
        } else {
            self.packed_modifiers(start)?;
        }
        let accumulates_in_agprs = self.family() == Family::Gfx908 || self.bit(start + 15);
        for &slot in self.shape.slots {
            match (slot.role, slot.source_index()) {
                (Role::Scale0, _) => _ = self.push_source(slot, self.bits(32, 9), false)?,
                (Role::Scale1, _) => _ = self.push_source(slot, self.bits(41, 9), false)?,
                (_, None) => {
                    let agpr = slot.is(Trait::A) || slot.is(Trait::Acc) && accumulates_in_agprs;
                    self.push_vector(slot, self.bits(start, 8), agpr)?;
                }
                (_, Some(index)) => {
                    let code = if index == 0 { first_source } else { self.bits(start + 32 + 9 * index, 9) };
                    let agpr = slot.is(Trait::Av) && self.bit(start + 59 + index)
                        || slot.is(Trait::Acc) && accumulates_in_agprs;
                    self.push_packed_source(slot, index, code, agpr)?;
                }
            }
        }
        Ok(())
    }

    fn packed_number(&self, start: u32) -> u32 {
        self.bits(start + 16, if self.generation == Generation::Gfx9 { 7 } else { 8 })
    }

    /// The number in the `scaled` table, if this is a scale prefix with a product that takes it.
    fn scaled_number(&self) -> Option<u32> {
        let number = match (self.family(), self.packed_number(0)) {
            (Family::Gfx950, MFMA_SCALE) if self.bits(87, 9) == self.bits(23, 9) && self.bit(75) => 0,
            (Family::Gfx1250, WMMA_SCALE) if self.bits(88, 8) == self.bits(24, 8) => 0,
            (Family::Gfx1250, WMMA_SCALE_16) if self.bits(88, 8) == self.bits(24, 8) => 0x100,
            _ => return None,
        } + self.packed_number(64);
        self.find(Table::Scaled, number).map(|_| number)
    }

    fn push_packed_source(&mut self, mut slot: Slot, index: u32, code: u32, agpr: bool) -> Decoded {
        let modifiers = &self.instruction.modifiers;
        if self.has(Flag::Formats) && index < 2 {
            let bits_per_element = match modifiers.matrix.format[index as usize] {
                2 | 3 => 6,
                4 => 4,
                _ => 8,
            };
            slot = slot.with_dwords(slot.dwords * bits_per_element / 8);
        }
        let [op_sel, op_sel_hi, neg, neg_hi] =
            [modifiers.op_sel, modifiers.op_sel_hi, modifiers.neg, modifiers.neg_hi].map(|bits| bits >> index & 1 == 1);
        let (mixed, selects) = (self.instruction.has(Property::Mix), self.has(Flag::OpSelHi));
        let operand = self.push_source(slot, code, agpr)?;
        (operand.op_sel, operand.neg) = (op_sel, neg);
        if mixed {
            (operand.abs, operand.op_sel_hi) = (neg_hi, op_sel_hi);
            if !op_sel_hi {
                (operand.ty, operand.op_sel) = (ValueType::F32, false);
            }
        } else {
            (operand.neg_hi, operand.op_sel_hi) = (neg_hi, op_sel_hi || !selects);
        }
        Ok(())
    }

    fn mfma_modifiers(&mut self, start: u32) -> Decoded {
        let cbsz = self.bits(start + 8, 3) as u8;
        let blgp = self.bits_if(Flag::Blgp, start + 61, 3)? as u8;
        let abid = self.bits(start + 11, 4) as u8;
        if self.has(Flag::Formats) {
            require(abid == u8::from(start != 0))?;
            self.instruction.modifiers.matrix.format = [cbsz, blgp];
        } else {
            let matrix = &mut self.instruction.modifiers.matrix;
            (matrix.cbsz, matrix.abid, matrix.blgp) = (cbsz, abid, blgp);
        }
        if start != 0 {
            let byte = |index: u32| (self.bits(11 + index, 1) | self.bits(59 + index, 1) << 1) as u8;
            self.instruction.modifiers.matrix.scale_select = [byte(0), byte(1)];
        }
        Ok(())
    }

    fn packed_modifiers(&mut self, start: u32) -> Decoded {
        let shape = self.shape;
        let mask = |wanted: fn(Slot) -> bool| {
            let indices = shape.slots.iter().filter(|&&slot| wanted(slot)).filter_map(|slot| slot.source_index());
            indices.fold(0, |mask, index| mask | 1 << index)
        };
        let mut modifiers = self.instruction.modifiers;
        let mut op_sel = self.bits(start + 11, 3) as u8;
        let op_sel_hi = (self.bits(start + 59, 2) | self.bits(start + 14, 1) << 2) as u8;
        // RDNA 3 and 4 are known to run dot and matrix products with bits that no assembler sets.
        let is_measured = matches!(self.family(), Family::Gfx110x | Family::Gfx115x | Family::Gfx120x);
        let is_product = is_measured && self.instruction.class() == Class::Matrix;
        let is_narrow_dot = is_measured && self.instruction.has(Property::Dot) && !self.has(Flag::OpSelHi);
        modifiers.clamp = 1
            == match is_product {
                true => self.bits_if_used(self.has(Flag::Clamp), start + 15, 1)?,
                false => self.bits_if(Flag::Clamp, start + 15, 1)?,
            };
        if self.has(Flag::ScaleControls) {
            let matrix = &mut modifiers.matrix;
            matrix.scale_select = [self.bits(11, 1) as u8, self.bits(59, 1) as u8];
            matrix.scale_format = [self.bits(61, 2) as u8, self.bits(8, 2) as u8];
            matrix.reuse = [self.bit(13), self.bit(14)];
            require(!(self.bit(10) || self.bit(12) || self.bit(15) || self.bit(60) || self.bit(63)))?;
            // The prefix has no third source. The manual and LLVM 22 put v0 in the field, and later LLVM an inline 0.
            require(matches!(self.bits(50, 9), FIRST_VGPR | INLINE_ZERO))?;
            if start == 0 {
                self.instruction.modifiers = modifiers;
                return Ok(());
            }
        } else if self.has(Flag::Reuse) {
            modifiers.matrix.reuse = [self.bit(13), self.bit(14)];
            op_sel &= 3;
        }
        if self.has(Flag::Formats) {
            require(op_sel.max(op_sel_hi) <= LAST_FORMAT)?;
            modifiers.matrix.format = [op_sel, op_sel_hi];
        } else if self.has(Flag::OpSelHi) || self.instruction.has(Property::Mix) {
            let sources = mask(|_| true);
            self.unused(op_sel & !sources == 0)?;
            (modifiers.op_sel, modifiers.op_sel_hi) = (op_sel & sources, op_sel_hi & sources);
        } else {
            // gfx12 wants ones in the bits of `op_sel_hi` that have no use, except in integer dot products.
            let is_integer_dot = self.has(Flag::Clamp) && mask(|slot| slot.is(Trait::V)) == 0;
            let reused = u8::from(start == 0 && self.has(Flag::Reuse)) << 2;
            self.unused(self.generation != Generation::Gfx12 || is_integer_dot || op_sel_hi | reused == 7)?;
            let has_stray_bits = op_sel >> shape.index_key != 0;
            if is_product || is_narrow_dot { self.unused(!has_stray_bits) } else { require(!has_stray_bits) }?;
            modifiers.matrix.index_key = op_sel & !(!0 << shape.index_key);
            if is_narrow_dot {
                modifiers.other_halves = [op_sel & 3, !op_sel_hi & 3];
            }
        }
        let (neg, neg_hi, sources) = (self.bits(start + 61, 3), self.bits(start + 8, 3), self.encoded_sources());
        let of_tied_addend =
            if self.instruction.has(Property::Sparse) && is_product && !self.is_strict { 4 } else { 0 };
        let mask = |wanted| mask(wanted) | of_tied_addend;
        self.unused((neg | neg_hi) & !sources == 0)?;
        (modifiers.neg, modifiers.neg_hi) = ((neg & sources) as u8, (neg_hi & sources) as u8);
        require(modifiers.neg & !mask(|slot| slot.is(Trait::Lo) || slot.is(Trait::Mod)) == 0)?;
        require(modifiers.neg_hi & !mask(|slot| slot.is(Trait::Hi) || slot.is(Trait::Mod)) == 0)?;
        self.instruction.modifiers = modifiers;
        Ok(())
    }
}
