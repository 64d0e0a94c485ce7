//! Operand codes to values.

use super::{Decoded, Decoder, Reject, require};
use crate::shape::{Slot, Trait};
use crate::{Family, Generation, InlineFloat, Operand, Role, Special, Value, ValueType, WaveSize, sgpr};

/// A 9-bit source code from this value up names a vector register.
pub(super) const FIRST_VGPR: u32 = 256;
pub(super) const LITERAL: u32 = 255;
const LITERAL_64: u32 = 254;

impl Decoder {
    /// The code of `null`, which changed places with M0 on gfx11.
    pub(super) fn null_code(&self) -> u32 {
        if self.generation >= Generation::Gfx11 { 124 } else { 125 }
    }

    fn dwords(&self, slot: Slot) -> u8 {
        if slot.ty == ValueType::LaneMask && self.instruction.wave_size == WaveSize::Wave64 { 2 } else { slot.dwords }
    }

    pub(super) fn push(&mut self, slot: Slot, value: Value) -> &mut Operand {
        let dwords = self.dwords(slot);
        self.instruction.push(Operand::new(slot.role, value, slot.ty, dwords))
    }

    /// Adds vector register `index`, or the accumulation register.
    pub(super) fn push_vector(&mut self, slot: Slot, index: u32, agpr: bool) -> Decoded<&mut Operand> {
        // With gfx1250's banks, a run of registers may pass v255.
        require(index + u32::from(slot.dwords) <= 256 || self.family() == Family::Gfx1250)?;
        Ok(self.push(slot, if agpr { Value::Agpr(index as u8) } else { Value::Vgpr(index as u8) }))
    }

    /// Adds a scalar register: a constant is refused.
    pub(super) fn push_sgpr(&mut self, slot: Slot, code: u32) -> Decoded<&mut Operand> {
        let value = self.scalar_register(code, self.dwords(slot)).ok_or(Reject::Field)?;
        Ok(self.push(slot, value))
    }

    /// Adds whatever a 9-bit source code names.
    pub(super) fn push_source(&mut self, slot: Slot, code: u32, agpr: bool) -> Decoded<&mut Operand> {
        if code >= FIRST_VGPR {
            require(!slot.is(Trait::S) && slot.ty != ValueType::LaneMask)?;
            return self.push_vector(slot, code - FIRST_VGPR, agpr || slot.is(Trait::A));
        }
        let value = self.scalar_source(code, self.dwords(slot)).ok_or(Reject::Field)?;
        let inline = matches!(value, Value::InlineInt(_) | Value::InlineFloat(_));
        let status = matches!(value, Value::Special(_) | Value::Sgpr(sgpr::NULL));
        if slot.is(Trait::V) || slot.is(Trait::A) || slot.is(Trait::Av) {
            require(status)?;
        } else if slot.is(Trait::Vi) || slot.is(Trait::Acc) {
            require(inline || status)?;
        }
        require(match value {
            Value::InlineFloat(_) => !slot.is(Trait::Noinline),
            Value::Literal(_) => !slot.is(Trait::Noliteral),
            Value::Literal64(_) => matches!(slot.ty, ValueType::B64 | ValueType::I64 | ValueType::F64),
            _ => true,
        })?;
        Ok(self.push(slot, value))
    }

    /// Adds the constant that a row always has.
    pub(super) fn push_constant(&mut self, slot: Slot) -> Decoded<&mut Operand> {
        let value = self.literal(slot.dwords).ok_or(Reject::Field)?;
        Ok(self.push(slot, value))
    }

    /// Adds an operand that the encoding implies: VCC for a lane mask, else the destination's old value.
    pub(super) fn push_tied(&mut self, slot: Slot) -> Decoded {
        if slot.ty == ValueType::LaneMask {
            self.push(slot, Value::Sgpr(sgpr::VCC_LO)).implicit = true;
        } else {
            let destination = *self.instruction.operand(Role::Dst).ok_or(Reject::Field)?;
            self.instruction.push(Operand { role: slot.role, implicit: true, ..destination });
        }
        Ok(())
    }

    /// All operands share one literal, so they must agree on its width. DPP's dword takes its place.
    fn literal(&mut self, dwords: u8) -> Option<Value> {
        let (base, end) = (self.base_dwords, self.base_dwords + dwords);
        if ![base * 4, end * 4].contains(&self.instruction.size) || self.instruction.modifiers.dpp.is_some() {
            return None;
        }
        let value = match *self.instruction.words.get(usize::from(base)..usize::from(end))? {
            [low, high] => Value::Literal64(u64::from(low) | u64::from(high) << 32),
            [word] => Value::Literal(word),
            _ => return None,
        };
        self.instruction.size = end * 4;
        Some(value)
    }

    fn scalar_source(&mut self, code: u32, dwords: u8) -> Option<Value> {
        let gfx1250 = self.family() == Family::Gfx1250;
        let special = match code {
            0..=127 => return self.scalar_register(code, dwords),
            128..=192 => return Some(Value::InlineInt((code - 128) as i8)),
            193..=208 => return Some(Value::InlineInt(-((code - 192) as i8))),
            240..=248 => return Some(Value::InlineFloat(InlineFloat::ALL[code as usize - 240])),
            // Only short encodings have a literal on gfx9, and a scaled product never has one.
            LITERAL if self.base_dwords > if self.generation == Generation::Gfx9 { 1 } else { 2 } => return None,
            LITERAL => return self.literal(1),
            LITERAL_64 if gfx1250 => return self.literal(2).filter(|_| dwords == 2),
            254 if dwords == 1 => Special::LdsDirect,
            230 if gfx1250 => Special::FlatScratchBaseLo,
            231 if gfx1250 && dwords == 1 => Special::FlatScratchBaseHi,
            235 => Special::SharedBase,
            236 => Special::SharedLimit,
            237 => Special::PrivateBase,
            238 => Special::PrivateLimit,
            239 => Special::PopsExitingWaveId,
            251 => Special::Vccz,
            252 => Special::Execz,
            253 => Special::Scc,
            _ => return None,
        };
        (dwords <= 2).then_some(Value::Special(special))
    }

    /// A run of registers that isn't aligned starts at the aligned register below, as in LLVM.
    fn scalar_register(&self, code: u32, dwords: u8) -> Option<Value> {
        let gfx9 = self.generation == Generation::Gfx9;
        let code = u8::try_from(code).ok()?;
        let aligned = code & !(dwords.next_power_of_two().min(4) - 1);
        let is_whole = dwords == 1 || dwords == 2 && code == aligned;
        match code {
            102 | 103 if gfx9 => is_whole.then_some(Value::FlatScratch(code - 102)),
            104 | 105 if gfx9 => is_whole.then_some(Value::XnackMask(code - 104)),
            0..=105 => (aligned + dwords <= sgpr::VCC_LO).then_some(Value::Sgpr(aligned)),
            108..=123 => (aligned + dwords <= sgpr::M0 && dwords != 3).then_some(Value::Sgpr(aligned)),
            106 | 107 | 126 | 127 => is_whole.then_some(Value::Sgpr(code)),
            _ if u32::from(code) == self.null_code() => (!gfx9).then_some(Value::Sgpr(sgpr::NULL)),
            124 | 125 => (dwords == 1).then_some(Value::Sgpr(sgpr::M0)),
            _ => None,
        }
    }
}
