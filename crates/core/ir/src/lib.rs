//! The intermediate representation: what guest instructions mean, with no trace of their opcodes.
//!
//! A [`Block`] is straight-line guest code in SSA form. Values pass from block to block only through guest
//! registers, so there are no phi nodes, and a whole kernel is simply the blocks that its entry reaches.
//! Control flow is uniform across the wave; EXEC is an ordinary register.

mod access;
mod block;
mod builder;
mod element;
pub mod eval;
mod exit;
mod known_bits;
pub mod matrix;
mod op;
mod probe;
mod register;
mod text;
mod verify;

pub use access::*;
pub use block::*;
pub use builder::{Builder, Operand, Rewriter};
pub use element::XF32_BITS;
pub use exit::*;
pub use known_bits::KnownBits;
pub use op::*;
pub use probe::*;
pub use register::*;
pub use text::{Symbols, parse};
pub use verify::verify;

/// Turns guest code into IR. Engines know the instruction set only through this.
pub trait Frontend: Send + Sync {
    /// Lifts the block at `builder.location()`. `code` holds the bytes from there to the end of their allocation,
    /// or at least [`MOST_BLOCK_BYTES`] of them.
    /// What cannot be lifted ends the block with [`Exit::Stop`], since execution may never get that far.
    fn lift(&self, code: &[u8], builder: Builder) -> Block;
}

/// The most code that a [`Frontend`] may look at for one block.
pub const MOST_BLOCK_BYTES: usize = 80 << 10;
