//! VOP1, VOP2, VOPC and VOP3.

use super::lane_select::Extension;
use super::operands::FIRST_VGPR;
use super::{Decoded, Decoder, require};
use crate::opcode::Table;
use crate::shape::{Flag, NO_BIT, Slot, Trait};
use crate::{Generation, Operand, OutputModifier, Role, Value, ValueType, sgpr};

impl OutputModifier {
    pub(super) fn from_field(field: u32) -> OutputModifier {
        [OutputModifier::None, OutputModifier::Mul2, OutputModifier::Mul4, OutputModifier::Div2][field as usize]
    }
}

impl Decoder {
    pub(super) fn short_vector(&mut self) -> Decoded {
        let (table, number) = match self.bits(25, 6) {
            0x3f => (Table::Vop1, self.bits(9, 8)),
            0x3e => (Table::Vopc, self.bits(17, 8)),
            number => (Table::Vop2, number),
        };
        self.select(table, number, 1)?;
        if self.shape.slots.is_empty() {
            self.unused(if table == Table::Vop1 { self.bits(17, 8) } else { self.bits(0, 25) } == 0)?;
        }
        let has_dpp = self.has(Flag::Dpp) && (table != Table::Vopc || self.generation >= Generation::Gfx11);
        let has_sdwa = self.has(Flag::Sdwa) && self.generation <= Generation::Gfx10;
        let (source, modifier_bits) = match self.extension(self.bits(0, 9)) {
            Some(Extension::Sdwa) if has_sdwa => return self.sdwa(table),
            Some(Extension::Dpp16) if has_dpp => (self.dpp16()?, self.bits(52, 4)),
            Some(Extension::Dpp8 { fetch_inactive }) if has_dpp => (self.dpp8(fetch_inactive)?, 0),
            _ => (self.bits(0, 9), 0),
        };
        let mut unused_modifier_bits = modifier_bits;
        for &slot in self.shape.slots {
            if slot.is(Trait::Tied) {
                self.push_tied(slot)?;
            } else if slot.is(Trait::K) {
                self.push_constant(slot)?;
            } else if slot.ty == ValueType::LaneMask {
                self.push(slot, Value::Sgpr(sgpr::VCC_LO));
            } else if slot.role == Role::Dst && slot.is(Trait::S) {
                self.push_sgpr(slot, self.bits(17, 8))?;
            } else if slot.role == Role::Dst {
                self.push_short(slot, FIRST_VGPR + self.bits(17, 8))?;
            } else {
                let (code, shift) =
                    if slot.role == Role::Src0 { (source, 0) } else { (FIRST_VGPR + self.bits(9, 8), 2) };
                let operand = self.push_short(slot, code)?;
                if slot.is(Trait::Mod) {
                    operand.neg = modifier_bits >> shift & 1 == 1;
                    operand.abs = modifier_bits >> shift & 2 == 2;
                    unused_modifier_bits &= !(3 << shift);
                }
            }
        }
        let second_source = if self.encoded_sources() & 2 == 0 { 0b1100 } else { 0 };
        require(unused_modifier_bits & !second_source == 0)?;
        self.unused(unused_modifier_bits == 0)
    }

    /// A bit for each of sources 0 to 2 that the row has.
    pub(super) fn encoded_sources(&self) -> u32 {
        self.shape.slots.iter().filter_map(|slot| slot.source_index()).fold(0, |mask, index| mask | 1 << index) & 7
    }

    /// In a short form, the top bit of a 16-bit operand's register number picks the half.
    fn push_short(&mut self, slot: Slot, code: u32) -> Decoded<&mut Operand> {
        if !self.names_half(slot) {
            return self.push_source(slot, code, false);
        }
        let high = code >= FIRST_VGPR + 128;
        let operand = self.push_source(slot, if high { code - 128 } else { code }, false)?;
        narrow(operand);
        operand.op_sel = high;
        Ok(operand)
    }

    pub(super) fn names_half(&self, slot: Slot) -> bool {
        slot.is(Trait::Half) && self.generation >= Generation::Gfx11
    }

    pub(super) fn long_vector(&mut self) -> Decoded {
        self.select(Table::Vop3, self.bits(16, 10), 2)?;
        let first_source = self.long_first_source()?;

        let has_carry_out = matches!(self.shape.slots, [_, Slot { role: Role::Sdst, .. }, ..]);
        let (mut abs, op_sel) = if has_carry_out { (0, 0) } else { (self.bits(8, 3), self.bits(11, 4)) };
        let mut neg = self.bits(61, 3);
        if self.has(Flag::Bitop3) {
            self.instruction.modifiers.bitop3 = (neg | abs << 3 | self.bits(59, 2) << 6) as u8;
            (abs, neg) = (0, 0);
        } else {
            self.instruction.modifiers.omod =
                OutputModifier::from_field(self.bits_if_used(self.has(Flag::Omod), 59, 2)?);
            self.unused((abs | neg) & !self.encoded_sources() == 0)?;
            (abs, neg) = (abs & self.encoded_sources(), neg & self.encoded_sources());
        }
        self.instruction.modifiers.clamp = self.bits_if(Flag::Clamp, 15, 1)? == 1;
        self.instruction.modifiers.neg = neg as u8;
        let op_sel = self.long_op_sel(op_sel)?;
        self.unused(!self.shape.slots.is_empty() || self.bits(0, 8) == 0)?;
        require(!self.has(Flag::Attr) || self.has(Flag::High) || !self.bit(40))?;

        let mut takes_modifiers = 0;
        for &slot in self.shape.slots {
            if slot.is(Trait::Tied) {
                self.push_tied(slot)?;
                continue;
            }
            let (names_half, index) = (self.names_half(slot), slot.source_index());
            let operand = match index {
                Some(0) => self.push_source(slot, first_source, false)?,
                Some(index) => self.push_source(slot, self.bits(32 + 9 * index, 9), false)?,
                None if slot.role == Role::Sdst && has_carry_out => self.push_sgpr(slot, self.bits(8, 7))?,
                None if slot.role == Role::Sdst || slot.is(Trait::S) => self.push_sgpr(slot, self.bits(0, 8))?,
                None => self.push_vector(slot, self.bits(0, 8), false)?,
            };
            if names_half {
                narrow(operand);
            }
            operand.op_sel = operand.is_16_bit() && op_sel >> index.unwrap_or(3) & 1 == 1;
            if let Some(index) = index.filter(|_| slot.is(Trait::Mod)) {
                operand.abs = abs >> index & 1 == 1;
                operand.neg = neg >> index & 1 == 1;
                takes_modifiers |= 1 << index;
            }
        }
        require((abs | neg) & !takes_modifiers == 0)
    }

    /// The code of a long form's first source, which DPP moves to a third dword.
    pub(super) fn long_first_source(&mut self) -> Decoded<u32> {
        let has_dpp = self.has(Flag::E64Dpp) && self.generation >= Generation::Gfx11;
        match self.extension(self.bits(32, 9)) {
            Some(Extension::Dpp16) if has_dpp => self.dpp16(),
            Some(Extension::Dpp8 { fetch_inactive }) if has_dpp => self.dpp8(fetch_inactive),
            _ => Ok(self.bits(32, 9)),
        }
    }

    /// Hands the `op_sel` field to whatever the row keeps there, and returns the bits that pick halves.
    fn long_op_sel(&mut self, field: u32) -> Decoded<u32> {
        let shape = self.shape;
        let mut selecting = shape.op_sel.iter().filter(|&&bit| bit != NO_BIT).fold(0, |mask, bit| mask | 1 << bit);
        for &slot in shape.slots.iter().filter(|&&slot| self.names_half(slot) && !slot.is(Trait::Tied)) {
            selecting |= 1 << slot.source_index().unwrap_or(3);
        }
        let modifiers = &mut self.instruction.modifiers;
        let mut byte_bits = 0;
        for (index, &bit) in shape.byte_sel.iter().enumerate() {
            modifiers.byte_sel |= (field as u8 >> bit & 1) << index;
            byte_bits |= 1 << bit;
        }
        if shape.has(Flag::ScaleSel) {
            modifiers.scale_sel = field as u8;
        }
        if shape.has(Flag::Permlane) || shape.has(Flag::SwapControls) {
            (modifiers.fetch_inactive, modifiers.bound_ctrl) = (field & 1 == 1, field & 2 == 2);
            selecting = 3;
        }
        let halves = field & selecting & !byte_bits;
        modifiers.op_sel = halves as u8;
        let stray = if shape.has(Flag::ScaleSel) { 0 } else { field & !(selecting | byte_bits) };
        // The bit of a narrow operand may well choose a half, though LLVM doesn't know of it.
        let narrow = shape.slots.iter().filter(|slot| slot.ty.is_16_bit() || slot.is(Trait::Half));
        require(narrow.fold(0, |mask, slot| mask | 1 << slot.source_index().unwrap_or(3)) & stray == 0)?;
        self.unused(stray == 0).map(|()| halves)
    }
}

/// LLVM's default gfx12 syntax gives some register halves a 32-bit type.
fn narrow(operand: &mut Operand) {
    if !operand.is_16_bit() {
        operand.ty = ValueType::B16;
    }
}
