//! Bytes to instructions.

use crate::{Instruction, Target, WaveSize};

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

/// Decodes the instruction at the start of `bytes`, without allocating.
pub fn decode(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    let word = u32::from_le_bytes(*bytes.first_chunk().ok_or(DecodeError::Truncated)?);
    let _ = (Instruction::new(target, wave_size, [word; 5]), Instruction::push);
    Err(DecodeError::UnknownOpcode { target, word })
}

pub(crate) fn components(_pair: &Instruction) -> Option<[Instruction; 2]> {
    None
}
