//! Memory accesses.

use crate::{FloatMode, Routine, Sign, Value};

/// Where flat addresses mean LDS: the 4 GiB from here. The driver tells the runtime the same.
pub const LDS_APERTURE: u64 = 1 << 48;
/// Where flat addresses mean scratch.
pub const SCRATCH_APERTURE: u64 = 2 << 48;

/// An address space. A flat access is lifted as one masked access to each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The address is `base + offset + displacement`, with the offset unsigned. Outside the mappings it faults.
    Global,
    /// The address is `offset + displacement` modulo 2^32. Past the segment, words load as 0 and stores are dropped.
    Lds,
    /// The lane's private bytes, addressed like LDS. Past the segment it faults.
    Scratch,
}

/// Among whom a global access is coherent, from the fewest up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// Nothing is asked for. The compute unit's own cache may serve it.
    #[default]
    Wave,
    /// A compute unit, or RDNA's pair of them. On a GPU of several dies, a store gets as far as its die's L2 cache.
    Workgroup,
    /// Only gfx12 can name it.
    ShaderEngine,
    /// The whole GPU, with all its dies.
    Device,
    /// The host and other GPUs too.
    System,
}

/// What a global access promises. None acquires or releases: waits and cache controls do that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Ordering {
    /// Nothing marks it. An atomic load or store looks the same where its scope needs no bits.
    #[default]
    Plain,
    /// Coherent and non-temporal, as gfx9's `glc slc`. Compilers never emit it for an atomic, but data can pass by it.
    Streaming,
    /// It has the bits of an atomic or volatile access.
    Relaxed,
}

/// The constant part of an access. No alignment is needed, except by atomics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2 or a multiple of 4: at most 16 in a lane, or 64 in a wave-shaped load. Short loads zero-extend.
    pub bytes: u8,
    pub displacement: i32,
    pub scope: Scope,
    pub ordering: Ordering,
}

impl Access {
    /// Whether it asks to bypass the caches that its scope doesn't share.
    pub fn is_coherent(self) -> bool {
        self.ordering != Ordering::Plain
    }

    /// How many words hold its data.
    #[inline]
    pub fn words(self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }
}

/// The positions of a memory operation's operands; [`Address`] describes them.
pub mod operand {
    pub const MASK: usize = 0;
    pub const BASE: usize = 1;
    pub const OFFSET: usize = 2;
    pub const ROOM: usize = 3;
    pub const STEP: usize = 4;
    /// `Words`: what a store writes, or an atomic's one or two operands, one after the other.
    pub const DATA: usize = 5;
}

/// Where an access goes. Start from [`Builder::global`](crate::Builder::global) or its neighbours.
/// Engines are fastest when wave-shaped parts stay in `base`, and constants in `displacement`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub space: Space,
    /// `Bool`: the lanes that take part.
    pub mask: Value,
    /// `B64`; 0 outside the global space.
    pub base: Value,
    /// `B32`.
    pub offset: Value,
    pub displacement: i32,
    /// `B32`: a buffer's range check, as the bytes that the lane may touch from its address on. Each word (or the
    /// whole of a short access or an atomic) that does not fit loads as 0 and is not stored. Usually all ones.
    pub room: Value,
    /// Wave-shaped `B32`: the distance between the words of one lane. 4, except in a swizzled buffer,
    /// where an unaligned access also carries on in the lane's next word.
    pub step: Value,
    pub scope: Scope,
    pub ordering: Ordering,
}

/// What an atomic operation stores, given the old value and its operands. It is 4 or 8 bytes wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    And,
    Or,
    Xor,
    Swap,
    Min(Sign),
    Max(Sign),
    /// The first operand, if the old value equals the second.
    CompareSwap,
    FloatAdd(FloatMode),
    /// Called with the old value and the operands.
    Routine(&'static Routine),
}
