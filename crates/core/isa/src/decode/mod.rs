//! Bytes to instructions.

mod buffer;
mod dual;
mod flat;
mod graphics;
pub(crate) mod image;
mod lane_select;
mod lds;
mod operands;
mod packed;
mod scalar;
mod scalar_memory;
mod vector;

pub(crate) use dual::components;

use crate::opcode::Table;
use crate::shape::{Flag, Shape};
use crate::{Cache, Family, Generation, Instruction, LONGEST_INSTRUCTION, Opcode, Property, Role, Target, WaveSize};

/// Why bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end inside the instruction.
    #[error("the code ends in the middle of an instruction")]
    Truncated,
    /// The target has no such opcode.
    #[error("{word:#010x} is not a {target} instruction")]
    UnknownOpcode {
        /// The target that was asked for.
        target: Target,
        /// The first dword.
        word: u32,
    },
    /// The opcode exists, but a field has a reserved value.
    #[error("{mnemonic} has a reserved value in an operand or modifier")]
    InvalidField {
        /// The opcode's mnemonic.
        mnemonic: &'static str,
    },
}

/// Decodes the instruction at the start of `bytes`, without allocating. As on hardware, the fields that it doesn't use
/// may hold anything.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    decode_with(target, wave_size, bytes, false)
}

/// As [`decode`], but like LLVM it refuses stray bits in those fields, which no assembly text could give back.
pub fn decode_strictly(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    decode_with(target, wave_size, bytes, true)
}

fn decode_with(target: Target, wave_size: WaveSize, bytes: &[u8], is_strict: bool) -> Result<Instruction, DecodeError> {
    let mut words = [0; LONGEST_INSTRUCTION / 4];
    for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u32::from_le_bytes(*chunk);
    }
    let mut decoder = Decoder { is_strict, ..Decoder::new(target, wave_size, words) };
    // Missing bytes read as zero, so the length is checked once, here.
    let outcome = decoder.any_encoding();
    let mut instruction = decoder.instruction;
    let size = usize::from(instruction.size);
    match outcome {
        _ if bytes.len() < size => Err(DecodeError::Truncated),
        Err(Reject::Opcode) => Err(DecodeError::UnknownOpcode { target, word: words[0] }),
        Err(Reject::Field) => Err(DecodeError::InvalidField { mnemonic: instruction.mnemonic() }),
        Ok(()) => {
            instruction.words[size / 4..].fill(0);
            Ok(instruction)
        }
    }
}

enum Reject {
    Opcode,
    Field,
}

type Decoded<T = ()> = Result<T, Reject>;

fn require(condition: bool) -> Decoded {
    if condition { Ok(()) } else { Err(Reject::Field) }
}

fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}

/// An instruction being filled in. Each encoding adds its methods in its own module.
struct Decoder {
    instruction: Instruction,
    shape: &'static Shape,
    generation: Generation,
    /// The dwords before any literal.
    base_dwords: u8,
    is_strict: bool,
}

impl Decoder {
    fn new(target: Target, wave_size: WaveSize, words: [u32; LONGEST_INSTRUCTION / 4]) -> Decoder {
        let instruction = Instruction::new(target, wave_size, words);
        let (shape, generation) = (Opcode::DUAL.shape(), target.generation());
        Decoder { instruction, shape, generation, base_dwords: 1, is_strict: false }
    }

    fn any_encoding(&mut self) -> Decoded {
        use Generation::*;
        match (self.bits(26, 6), self.generation) {
            (0x00..=0x1f, _) => self.short_vector(),
            (0x20..=0x2f, _) => self.scalar(),
            (0x30, Gfx9) | (0x3d, Gfx10 | Gfx11 | Gfx12) => self.scalar_memory(),
            (0x31, Gfx9) | (0x3e, Gfx10 | Gfx11 | Gfx12) => self.export(),
            (0x31, Gfx12) => self.wide_buffer(),
            (0x32, Gfx10) | (0x35, Gfx9) => self.short_interpolation(),
            (0x32, Gfx11 | Gfx12) => self.dual(),
            (0x33, Gfx10 | Gfx11 | Gfx12) => match self.bits(24, 2) {
                0 => self.packed(),
                1 => self.interpolation(),
                2 => self.lds_direct(),
                _ => self.dual(),
            },
            (0x34, Gfx9) if self.bits(23, 3) == 7 => self.packed(),
            (0x34, Gfx9) | (0x35, _) => self.long_vector(),
            (0x34, Gfx12) => self.image(Table::Image),
            (0x36, _) => self.lds(),
            (0x37, Gfx9 | Gfx10 | Gfx11) | (0x3b, Gfx12) => self.flat(),
            (0x38, Gfx9 | Gfx10 | Gfx11) => self.buffer(Table::Mubuf),
            (0x39, Gfx12) => self.image(Table::Sample),
            (0x3a, Gfx9 | Gfx10 | Gfx11) => self.buffer(Table::Mtbuf),
            (0x3c, Gfx9 | Gfx10 | Gfx11) => self.image(Table::Image),
            _ => Err(Reject::Opcode),
        }
    }

    /// Finds the row, and sets the length without literal.
    fn select(&mut self, table: Table, number: u32, dwords: u8) -> Decoded {
        self.set_length(dwords);
        self.instruction.opcode = self.find(table, number).ok_or(Reject::Opcode)?;
        self.instruction.encoding = table.encoding();
        self.shape = self.instruction.opcode.shape();
        Ok(())
    }

    fn find(&self, table: Table, number: u32) -> Option<Opcode> {
        Opcode::find(self.instruction.target, self.instruction.wave_size, table, number)
    }

    fn set_length(&mut self, dwords: u8) {
        self.base_dwords = dwords;
        self.instruction.size = dwords * 4;
    }

    fn bits(&self, start: u32, width: u32) -> u32 {
        self.instruction.bits(start, width)
    }

    fn bit(&self, position: u32) -> bool {
        self.instruction.bit(position)
    }

    fn has(&self, flag: Flag) -> bool {
        self.shape.has(flag)
    }

    /// Notes whether the fields that the instruction doesn't use hold what an assembler would put there.
    fn unused(&self, are_clear: bool) -> Decoded {
        require(are_clear || !self.is_strict)
    }

    /// A field that is unused, and reads as zero, unless `is_used`.
    fn bits_if_used(&self, is_used: bool, start: u32, width: u32) -> Decoded<u32> {
        let value = self.bits(start, width);
        if is_used { Ok(value) } else { self.unused(value == 0).map(|()| 0) }
    }

    /// A field that must be zero unless the row has `flag`.
    fn bits_if(&self, flag: Flag, start: u32, width: u32) -> Decoded<u32> {
        let value = self.bits(start, width);
        require(value == 0 || self.has(flag)).map(|()| value)
    }

    fn family(&self) -> Family {
        self.instruction.target.family()
    }

    /// Whether a memory instruction's data is in AGPRs. Only gfx90a and its successors have the bit.
    fn data_in_agprs(&self, position: u32) -> bool {
        self.instruction.target.has_unified_vgprs() && self.bit(position)
    }

    /// A bit that gfx90a added, and that older gfx9 processors reserve.
    fn gfx90a_bit(&self, position: u32) -> Decoded<bool> {
        let set = self.generation == Generation::Gfx9 && self.bit(position);
        require(!set || self.instruction.target.has_unified_vgprs()).map(|()| set)
    }

    /// The cache policy before gfx12, from the positions of its bits.
    fn cache_bits(&self, glc: u32, slc: u32, dlc: Option<u32>) -> Cache {
        Cache { glc: self.bit(glc), slc: self.bit(slc), dlc: dlc.is_some_and(|dlc| self.bit(dlc)), ..Cache::default() }
    }

    /// gfx12's cache policy, which all vector memory encodings keep in one place.
    fn wide_cache_policy(&self) -> Cache {
        let (nv, scope, th) = (self.bit(7), self.bits(50, 2) as u8, self.bits(52, 3) as u8);
        Cache { nv, scope, th, ..Cache::default() }
    }

    /// Whether the row's `dst` is present: always, but for an atomic that doesn't ask for the old value.
    fn returns_value(&self) -> Decoded<bool> {
        let cache = self.instruction.modifiers.cache;
        let returns = !self.instruction.has(Property::Atomic) || cache.glc || cache.th & 1 == 1;
        require(!(cache.scc && self.has(Flag::NoScc) && self.family() == Family::Gfx90a))?;
        let exists = if returns {
            !self.instruction.has(Property::Atomic) || self.shape.slot(Role::Dst).is_some()
        } else {
            !self.has(Flag::MustReturn)
        };
        require(exists).map(|()| returns)
    }
}
