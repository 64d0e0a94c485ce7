//! The checker's share of the tool registers. First come the shadows of the guest's, then the slots through which
//! probes take their operands and give their results.

use wavetank_device::tool::ToolRegisters;
use wavetank_ir::{Reg, SCALAR_REGISTERS, VECTOR_WORDS};

use super::Files;

/// The place of the wave's workgroup among those of its thread.
pub const GROUP: usize = SCALAR_REGISTERS;
/// Whether the block is to run with shadows.
pub const VERDICT: usize = GROUP + 1;
/// The wave's outstanding loads and hazards, as a number in [`PendingStates`](crate::hazards::PendingStates).
pub const PENDING: usize = VERDICT + 1;
/// Blocks with no access that have nothing to tell the checker but a change of [`PENDING`], while the wave's registers
/// stay defined: for each of some ways a block's number, then for each the state before it, then the state after.
pub const SHORTCUTS: usize = PENDING + 1;
pub const WAYS: usize = 8;
/// Up to 16 words: the undefined bits of what a scalar load reads.
const SCALAR_RESULTS: usize = SHORTCUTS + 3 * WAYS;
pub const FIRST_SCALAR: usize = SCALAR_RESULTS + 16;
pub const SCALARS: usize = FIRST_SCALAR + 47;

/// Vector slots count from the end of the shadows. The first four are the results of other loads.
pub const FIRST_VECTOR: usize = 4;
pub const VECTORS: usize = FIRST_VECTOR + 20;
pub const WORDS: usize = VECTOR_WORDS + VECTORS * 64;

pub fn forget_shortcuts(scalars: &mut [u32]) {
    scalars[SHORTCUTS..][..WAYS].fill(0);
}

/// The number of a vector slot among the tool's vector registers.
pub fn vector(slot: usize, lanes: usize) -> usize {
    VECTOR_WORDS / lanes + slot
}

pub fn result(registers: ToolRegisters, word: usize, has_lanes: bool, lanes: usize) -> Reg {
    if has_lanes { registers.vector(vector(word, lanes), lanes) } else { registers.scalar(SCALAR_RESULTS + word) }
}

pub fn results<'a>(files: &'a mut Files, has_lanes: bool, lanes: usize) -> &'a mut [u32] {
    if has_lanes { &mut files.vectors[vector(0, lanes) * lanes..] } else { &mut files.scalars[SCALAR_RESULTS..] }
}
