//! Writing results.

use std::ops::Range;

use wavetank_ir::{File, Reg, Sign, Type, Value, scalar};
use wavetank_isa::{Encoding, Generation, Property, Role, Sdwa, SdwaUnused};

use super::sources::sdwa_field;
use super::{Context, Place};

const TRAP_TEMPORARIES: Range<u16> = scalar::TTMP..scalar::M0;

/// A write that waits for the end of the instruction.
pub(super) struct Write {
    place: Place,
    /// The lanes of a vector register that change.
    lanes: Value,
    /// The bits that keep their value. They are 0 in `value`, and a write that keeps some is to active lanes only.
    kept: u32,
    value: Value,
}

impl Write {
    fn is_to(&self, scalars: Range<u16>) -> bool {
        matches!(self.place, Place::Fixed(Reg::Scalar(number)) if scalars.contains(&number))
    }
}

impl Context<'_> {
    /// Writes the destination, scalar or vector: a `B64` to two registers, or a `B32` to one.
    /// A 16-bit destination takes the value's low half, and ignores the rest.
    pub(crate) fn result(&mut self, value: Value) {
        let destination = self.operand(Role::Dst);
        if self.ty(value) == Type::B64 {
            let words = [self.low(value), self.high(value)];
            self.result_words(&words);
        } else if let Some(sdwa) = self.modifiers().sdwa {
            let value = if destination.is_16_bit() { self.and(value, 0xffff) } else { value };
            self.sdwa_result(sdwa, value);
        } else if !destination.is_16_bit() {
            self.result_words(&[value]);
        } else if self.clears_high_half() {
            let value = self.and(value, 0xffff);
            self.result_words(&[value]);
        } else {
            self.result_field(value, if destination.op_sel { 16 } else { 0 }, 16);
        }
    }

    /// Writes the first source to the destination.
    pub(crate) fn copy(&mut self) {
        let value = self.source(0);
        self.result(value);
    }

    /// Writes the low and high result of a packed operation: two words of a pair, or the low halves of two `B32`.
    pub(crate) fn packed_result(&mut self, [low, high]: [Value; 2]) {
        if self.operand(Role::Dst).dwords == 2 {
            return self.result_words(&[low, high]);
        }
        let word = self.join_halves(low, high);
        self.result(word);
    }

    /// Writes whole registers, from the destination's first on.
    pub(crate) fn result_words(&mut self, words: &[Value]) {
        let destination = self.operand(Role::Dst);
        for (word, &value) in words.iter().enumerate() {
            if let Some(place) = self.place(&destination, word as u8) {
                self.set(place, value);
            }
        }
    }

    /// Writes the value's low `width` bits at bit `offset` of the destination, and keeps the others.
    pub(crate) fn result_field(&mut self, value: Value, offset: u32, width: u32) {
        if let Some(place) = self.place(&self.operand(Role::Dst), 0) {
            self.set_field(place, value, offset, width);
        }
    }

    /// Writes a comparison's `Bool`: to SCC, to the mask destination, and for `v_cmpx` to EXEC.
    pub(crate) fn compare_result(&mut self, truth: Value) {
        if self.is_scalar() {
            return self.set_scc(truth);
        }
        if self.has(Role::Sdst) {
            self.mask_result(truth);
        }
        if self.instruction.has(Property::WritesExec) {
            let bits = self.ballot_of_written(truth);
            self.set_scalars(scalar::EXEC, bits);
        }
    }

    /// Writes a `Bool`, such as a carry, to the mask destination. Inactive lanes get 0.
    pub(crate) fn mask_result(&mut self, truth: Value) {
        if let Some(first) = self.scalar_number(&self.operand(Role::Sdst)) {
            let bits = self.ballot_of_written(truth);
            self.set_scalars(first, bits);
        }
    }

    /// Writes a wave-shaped `Bool` to SCC.
    pub(crate) fn set_scc(&mut self, truth: Value) {
        let word = self.bool_to_word(truth);
        self.set_scalars(scalar::SCC, word);
    }

    /// Writes a `B32` to one scalar register, or a `B64` to two.
    pub(crate) fn set_scalars(&mut self, first: u16, value: Value) {
        if self.ty(value) == Type::B32 {
            return self.set(Place::Fixed(Reg::Scalar(first)), value);
        }
        let (low, high) = (self.low(value), self.high(value));
        self.set_scalars(first, low);
        self.set_scalars(first + 1, high);
    }

    /// Writes a register; a vector register in the lanes that EXEC and DPP leave on.
    pub(crate) fn set(&mut self, place: Place, value: Value) {
        let is_scalar = matches!(place, Place::Fixed(Reg::Scalar(_)) | Place::Indexed(File::Scalar, _));
        let lanes = if is_scalar { self.bool(true) } else { self.written_lanes() };
        self.set_where(lanes, place, value);
    }

    /// Writes a vector register in the given lanes, whatever EXEC says.
    pub(crate) fn set_where(&mut self, lanes: Value, place: Place, value: Value) {
        self.writes.push(Write { place, lanes, kept: 0, value });
    }

    /// Writes the value's low `width` bits at bit `offset` of a vector register, and keeps the others.
    pub(crate) fn set_field(&mut self, place: Place, value: Value, offset: u32, width: u32) {
        let (value, lanes) = (self.placed(value, offset, width), self.written_lanes());
        self.writes.push(Write { place, lanes, kept: !(u32::MAX >> (32 - width) << offset), value });
    }

    /// A word from the low halves of two others.
    pub(crate) fn join_halves(&mut self, low: Value, high: Value) -> Value {
        let (low, high) = (self.placed(low, 0, 16), self.placed(high, 16, 16));
        self.or(low, high)
    }

    /// The low `width` bits of a word, moved up to bit `offset`, among zeros.
    pub(crate) fn placed(&mut self, value: Value, offset: u32, width: u32) -> Value {
        let value = if offset + width < 32 { self.field(Sign::Unsigned, value, 0, width) } else { value };
        self.shl(value, u64::from(offset))
    }

    pub(super) fn commit_writes(&mut self) {
        // Only a trap handler may write its temporaries. An attempt to do so leaves SCC alone too.
        if self.writes.iter().any(|write| write.is_to(TRAP_TEMPORARIES)) {
            self.writes.retain(|write| !write.is_to(TRAP_TEMPORARIES) && !write.is_to(scalar::SCC..scalar::SCC + 1));
        }
        for index in 0..self.writes.len() {
            let Write { place, lanes, kept, mut value } = self.writes[index];
            if kept != 0 {
                let old = self.read_place(place);
                let rest = self.and(old, u64::from(kept));
                value = self.or(rest, value);
            }
            match place {
                Place::Fixed(Reg::Vector(number)) => self.write_where(lanes, number, value),
                Place::Fixed(reg) => self.write(reg, value),
                Place::Indexed(file, number) => {
                    let old = self.read_indexed(file, number);
                    let merged = self.select(lanes, value, old);
                    self.write_indexed(file, number, merged);
                }
            }
        }
    }

    fn written_lanes(&mut self) -> Value {
        match self.modifiers().dpp {
            Some(dpp) => self.dpp_written_lanes(dpp),
            None => self.exec(),
        }
    }

    fn ballot_of_written(&mut self, truth: Value) -> Value {
        let lanes = self.written_lanes();
        let truth = self.and(lanes, truth);
        self.ballot(truth)
    }

    fn sdwa_result(&mut self, sdwa: Sdwa, value: Value) {
        let (offset, width) = sdwa_field(sdwa.dst_sel);
        let word = match sdwa.dst_unused {
            SdwaUnused::Preserve => return self.result_field(value, offset, width),
            SdwaUnused::Pad => self.placed(value, offset, width),
            SdwaUnused::SignExtend => {
                let extended = self.field(Sign::Signed, value, 0, width);
                self.shl(extended, u64::from(offset))
            }
        };
        self.result_words(&[word]);
    }

    /// gfx9 keeps gfx8's rule for the opcodes that it inherited, but for the accumulating ones.
    fn clears_high_half(&self) -> bool {
        self.generation() == Generation::Gfx9
            && match self.instruction.opcode.encoding() {
                Encoding::Vop1 | Encoding::Vop2 => !self.has(Role::Src2),
                _ => self.instruction.has(Property::ClearsHighHalf),
            }
    }
}
