//! The tool registers through which probes take their operands. They follow the shadows of the guest's registers.
//! A lane-shaped access uses vector ones, and a wave-shaped access scalar ones, up to [`MASK`]; the rest are scalar.

use wavetank_device::tool::ToolRegisters;
use wavetank_ir::{Reg, SCALAR_REGISTERS, Shape, VECTOR_WORDS};

/// Two words, before the displacement.
pub const ADDRESS: usize = 0;
pub const ROOM: usize = 2;
/// Up to four words.
pub const DATA: usize = 3;
/// The undefined bits of each word of data, on the way in or out.
pub const SHADOW: usize = 7;
/// Two words: the lanes that take part.
pub const MASK: usize = 24;
/// Two words: the lanes whose address, or whether they take part, is undefined.
pub const UNDEFINED: usize = 26;
pub const STEP: usize = 28;
/// The place of the wave's workgroup among those of its thread.
pub const GROUP: usize = 29;

/// The checker's share of the tool registers.
pub const SCALARS: usize = SCALAR_REGISTERS + GROUP + 1;
pub const WORDS: usize = VECTOR_WORDS + (SHADOW + 4) * 64;

/// The register of a slot.
pub fn register(registers: ToolRegisters, slot: usize, shape: Shape, lanes: usize) -> Reg {
    if shape == Shape::Wave {
        registers.scalar(scalar(slot))
    } else {
        registers.vector(VECTOR_WORDS / lanes + slot, lanes)
    }
}

/// A slot's position among the tool's scalars.
pub fn scalar(slot: usize) -> usize {
    SCALAR_REGISTERS + slot
}

/// Two scalar slots as one number.
pub fn pair(scalars: &[u32], slot: usize) -> u64 {
    u64::from(scalars[scalar(slot)]) | u64::from(scalars[scalar(slot + 1)]) << 32
}
