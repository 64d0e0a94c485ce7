//! VOPD and VOPD3: two operations in one instruction.

use super::operands::FIRST_VGPR;
use super::{Decoded, Decoder, Reject, require};
use crate::opcode::Table;
use crate::shape::{Flag, Trait};
use crate::{Family, Instruction, Opcode, Role, Value, ValueType, sgpr};

/// Where one half of a pair keeps its fields.
struct Half {
    /// The flag of the rows that can take this place.
    flag: Flag,
    number: u32,
    destination: u32,
    /// The codes of up to three sources.
    sources: [u32; 3],
    neg: u32,
}

/// Splits a pair. Its halves were checked when it was decoded.
pub(crate) fn components(pair: &Instruction) -> Option<[Instruction; 2]> {
    if pair.opcode != Opcode::DUAL {
        return None;
    }
    let [mut x, mut y] = Decoder::new(pair.target, pair.wave_size, pair.words).halves().ok()?;
    (x.size, y.size) = (pair.size, pair.size);
    Some([x, y])
}

impl Decoder {
    pub(super) fn dual(&mut self) -> Decoded {
        self.set_length(2);
        let [x, y] = self.halves()?;
        self.instruction.size = x.size.max(y.size);
        Ok(())
    }

    fn is_vopd3(&self) -> bool {
        self.bits(26, 6) == 0x33
    }

    fn halves(&self) -> Decoded<[Instruction; 2]> {
        let bits = |start, width| self.bits(start, width);
        let [x, y] = if !self.is_vopd3() {
            // The two results go to registers of different parity, so Y's lowest bit isn't stored.
            let y_destination = bits(49, 7) << 1 | !bits(56, 8) & 1;
            let sources = |start| [bits(start, 9), bits(start + 9, 8), 0];
            [
                Half { flag: Flag::X, number: bits(22, 4), destination: bits(56, 8), sources: sources(0), neg: 0 },
                Half { flag: Flag::Y, number: bits(17, 5), destination: y_destination, sources: sources(32), neg: 0 },
            ]
        } else if self.family() == Family::Gfx1250 {
            let sources = |first, rest| [bits(first, 9), bits(rest, 8), bits(rest + 8, 8)];
            let (x, y) = (sources(0, 48), sources(32, 72));
            [
                Half { flag: Flag::X3, number: bits(18, 6), destination: bits(64, 8), sources: x, neg: bits(41, 3) },
                Half { flag: Flag::Y3, number: bits(12, 6), destination: bits(88, 8), sources: y, neg: bits(44, 3) },
            ]
        } else {
            return Err(Reject::Opcode);
        };
        Ok([self.half(x)?, self.half(y)?])
    }

    fn half(&self, half: Half) -> Decoded<Instruction> {
        let Instruction { target, wave_size, words, .. } = self.instruction;
        let vopd3 = self.is_vopd3();
        let mut decoder = Decoder { is_strict: self.is_strict, ..Decoder::new(target, wave_size, words) };
        decoder.select(Table::Vopd, half.number, if vopd3 { 3 } else { 2 })?;
        if !decoder.has(half.flag) {
            return Err(Reject::Opcode);
        }
        // Each field is cleared as it is used; what is left is unused.
        let Half { mut sources, mut neg, .. } = half;
        let mut next_field = 0;
        for &slot in decoder.shape.slots {
            if slot.role == Role::Dst {
                decoder.push_vector(slot, half.destination, false)?;
            } else if slot.is(Trait::Tied) {
                decoder.push_tied(slot)?;
            } else if slot.is(Trait::K) {
                decoder.push_constant(slot)?;
            } else if slot.ty == ValueType::LaneMask && !vopd3 {
                decoder.push(slot, Value::Sgpr(sgpr::VCC_LO)).implicit = true;
            } else {
                let field = std::mem::take(&mut sources[next_field]);
                let is_code = next_field == 0 || slot.ty == ValueType::LaneMask;
                let operand = decoder.push_source(slot, if is_code { field } else { FIRST_VGPR + field }, false)?;
                if slot.is(Trait::Mod) {
                    operand.neg = neg >> next_field & 1 == 1;
                    neg &= !(1 << next_field);
                }
                next_field += 1;
            }
        }
        if decoder.has(Flag::Bitop3) {
            decoder.instruction.modifiers.bitop3 = std::mem::take(&mut sources[2]) as u8;
        }
        self.unused(sources == [0; 3] && neg == 0)?;
        require(neg & ((1 << next_field) - 1) == 0 && decoder.instruction.size <= 12)?;
        Ok(decoder.instruction)
    }
}
