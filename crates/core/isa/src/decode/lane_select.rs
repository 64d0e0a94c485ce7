//! The extra dword of SDWA and DPP.

use super::operands::{FIRST_VGPR, LITERAL};
use super::{Decoded, Decoder, Reject, require};
use crate::opcode::Table;
use crate::shape::{Flag, Trait};
use crate::{Dpp, DppControl, Generation, OutputModifier, Role, Sdwa, SdwaSelect, SdwaUnused, Value, ValueType, sgpr};

/// What a special first source announces.
pub(super) enum Extension {
    Sdwa,
    Dpp16,
    Dpp8 { fetch_inactive: bool },
}

impl Decoder {
    pub(super) fn extension(&self, code: u32) -> Option<Extension> {
        match code {
            0xf9 => Some(Extension::Sdwa),
            0xfa => Some(Extension::Dpp16),
            0xe9 | 0xea if self.generation >= Generation::Gfx10 && !self.has(Flag::NoDpp8) => {
                Some(Extension::Dpp8 { fetch_inactive: code == 0xea })
            }
            _ => None,
        }
    }

    /// Adds a dword to the instruction, and returns where it starts.
    fn extend(&mut self) -> u32 {
        let start = u32::from(self.base_dwords) * 32;
        self.set_length(self.base_dwords + 1);
        start
    }

    /// Reads the DPP16 dword, and returns the first source's code.
    pub(super) fn dpp16(&mut self) -> Decoded<u32> {
        let start = self.extend();
        let gfx9 = self.generation == Generation::Gfx9;
        let field = self.bits(start + 8, 9);
        let amount = field as u8 & 0xf;
        let control = match field {
            0x000..=0x0ff => DppControl::QuadPerm(field as u8),
            0x101..=0x10f => DppControl::RowShiftLeft(amount),
            0x111..=0x11f => DppControl::RowShiftRight(amount),
            0x121..=0x12f => DppControl::RowRotateRight(amount),
            0x130 if gfx9 => DppControl::WaveShiftLeft,
            0x134 if gfx9 => DppControl::WaveRotateLeft,
            0x138 if gfx9 => DppControl::WaveShiftRight,
            0x13c if gfx9 => DppControl::WaveRotateRight,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 if gfx9 => DppControl::RowBroadcast15,
            0x143 if gfx9 => DppControl::RowBroadcast31,
            0x150..=0x15f if !gfx9 || self.instruction.target.has_unified_vgprs() => DppControl::RowShare(amount),
            0x160..=0x16f if !gfx9 => DppControl::RowXorMask(amount),
            _ => return Err(Reject::Field),
        };
        self.instruction.modifiers.dpp = Some(Dpp {
            control,
            row_mask: self.bits(start + 28, 4) as u8,
            bank_mask: self.bits(start + 24, 4) as u8,
            bound_ctrl: self.bit(start + 19),
            fetch_inactive: !gfx9 && self.bit(start + 18),
        });
        Ok(FIRST_VGPR + self.bits(start, 8))
    }

    /// Reads the DPP8 dword, and returns the first source's code.
    pub(super) fn dpp8(&mut self, fetch_inactive: bool) -> Decoded<u32> {
        let start = self.extend();
        let control = DppControl::Lanes8(self.bits(start + 8, 24));
        self.instruction.modifiers.dpp =
            Some(Dpp { control, row_mask: 0xf, bank_mask: 0xf, bound_ctrl: false, fetch_inactive });
        Ok(FIRST_VGPR + self.bits(start, 8))
    }

    pub(super) fn sdwa(&mut self, table: Table) -> Decoded {
        self.extend();
        let mut sdwa =
            Sdwa { dst_sel: SdwaSelect::Dword, dst_unused: SdwaUnused::Pad, src_sel: [SdwaSelect::Dword; 2] };
        for &slot in self.shape.slots {
            match (slot.role, slot.source_index()) {
                (Role::Sdst, _) if table == Table::Vopc && self.bit(47) => {
                    _ = self.push_sgpr(slot, self.bits(40, 7))?
                }
                _ if slot.ty == ValueType::LaneMask => _ = self.push(slot, Value::Sgpr(sgpr::VCC_LO)),
                _ if slot.is(Trait::Tied) => self.push_tied(slot)?,
                (_, None) => {
                    self.push_vector(slot, self.bits(17, 8), false)?;
                    self.sdwa_result(&mut sdwa)?;
                }
                (_, Some(index)) => {
                    let controls = self.bits(48 + 8 * index, 8);
                    let number = if index == 0 { self.bits(32, 8) } else { self.bits(9, 8) };
                    let code = if controls & 0x80 == 0 { FIRST_VGPR + number } else { number };
                    let absent_modifiers = match slot.ty {
                        ValueType::PackedF16 => 0x38,
                        _ if slot.is(Trait::Mod) => 0x08,
                        _ => 0x30,
                    };
                    require(code != LITERAL && controls & absent_modifiers == 0)?;
                    sdwa.src_sel[index as usize] = select(controls & 7)?;
                    let operand = self.push_source(slot, code, false)?;
                    (operand.sext, operand.neg, operand.abs) =
                        (controls & 0x08 != 0, controls & 0x10 != 0, controls & 0x20 != 0);
                }
            }
        }
        self.unused(table != Table::Vop1 || self.bits(56, 8) & !0x40 == 0)?;
        require(table != Table::Vopc || !self.bit(47) || self.shape.slot(Role::Sdst).is_some())?;
        self.instruction.modifiers.sdwa = Some(sdwa);
        Ok(())
    }

    fn sdwa_result(&mut self, sdwa: &mut Sdwa) -> Decoded {
        if self.has(Flag::NoDstSel) {
            require(select(self.bits(40, 3))? == SdwaSelect::Dword && self.bits(43, 2) == 0)?;
        }
        sdwa.dst_sel = select(self.bits(40, 3))?;
        let choices = [SdwaUnused::Pad, SdwaUnused::SignExtend, SdwaUnused::Preserve];
        sdwa.dst_unused = *choices.get(self.bits(43, 2) as usize).ok_or(Reject::Field)?;
        let omod = self.bits_if(Flag::Omod, 46, 2)?;
        require(omod == 0 || !self.has(Flag::NoSdwaOmod))?;
        self.instruction.modifiers.omod = OutputModifier::from_field(omod);
        self.instruction.modifiers.clamp = self.bit(45);
        Ok(())
    }
}

fn select(field: u32) -> Decoded<SdwaSelect> {
    match field as u8 {
        byte @ 0..=3 => Ok(SdwaSelect::Byte(byte)),
        word @ 4..=5 => Ok(SdwaSelect::Word(word - 4)),
        6 => Ok(SdwaSelect::Dword),
        _ => Err(Reject::Field),
    }
}
