//! Guest registers, numbered alike on every generation.

/// Scalar register slots in a wave.
pub const SCALAR_REGISTERS: usize = 160;
/// Words in a wave's vector file: 1024 registers of 32 lanes, or 512 of 64. Register `r` starts at `r * lanes`.
pub const VECTOR_WORDS: usize = 32 * 1024;
/// The vector register that holds `a0`, on targets with accumulation registers.
pub const FIRST_ACCUMULATOR: u16 = 256;

/// A 32-bit guest register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Reg {
    /// One word a wave: `s0` to `s105`, then the slots in [`scalar`].
    Scalar(u16),
    /// One word a lane.
    Vector(u16),
}

impl Reg {
    /// How many values [`Reg::index`] takes.
    pub const COUNT: usize = Self::SCALARS + (VECTOR_WORDS + crate::TOOL_VECTOR_WORDS) / 32;
    /// How many of them are scalar, a tool's included.
    pub const SCALARS: usize = SCALAR_REGISTERS + crate::TOOL_SCALARS;

    /// A dense number over both files.
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Reg::Scalar(number) => usize::from(number),
            Reg::Vector(number) => Self::SCALARS + usize::from(number),
        }
    }

    /// The file that holds this register.
    #[inline]
    pub fn file(self) -> File {
        match self {
            Reg::Scalar(_) => File::Scalar,
            Reg::Vector(_) => File::Vector,
        }
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    Scalar,
    Vector,
}

/// Scalar slots beyond the general registers. A 64-bit one takes its slot and the next, low half first.
pub mod scalar {
    pub const VCC: u16 = 106;
    /// `ttmp0`; there are 16.
    pub const TTMP: u16 = 108;
    pub const M0: u16 = 124;
    pub const EXEC: u16 = 126;
    /// Holds 0 or 1.
    pub const SCC: u16 = 128;
    /// The device's answer to the last [`Event`](crate::Event) that has one.
    pub const REPLY: u16 = 129;
    /// Only what the guest reads back: scratch accesses use the wave's own segment whatever this holds.
    pub const FLAT_SCRATCH: u16 = 130;
    pub const XNACK_MASK: u16 = 132;
    /// Set by the device: the wave's number within its workgroup.
    pub const WAVE_IN_GROUP: u16 = 134;
    /// Set by the device: where the workgroup is said to run, in the fields of [`unit`](super::unit).
    pub const COMPUTE_UNIT: u16 = 135;
    /// Set by the device: the size of the workgroup's LDS segment.
    pub const LDS_BYTES: u16 = 136;
    /// Set by the device: the IB_STS2 hardware register, which places the workgroup in its cluster.
    pub const IB_STS2: u16 = 137;
    /// Roughly how many cycles the wave has run since its last barrier, if it takes turns.
    pub const CLOCK: u16 = 138;
    /// The exception flags that arithmetic may have set since they were last written.
    pub const UNKNOWN_FLAGS: u16 = 139;
    /// Slots from here up are the lifter's. The first four are hardware registers that only store what they are given.
    pub const FIRST_SPARE: u16 = 140;
}

/// The fields of [`scalar::COMPUTE_UNIT`], each as its lowest bit and its width.
pub mod unit {
    pub const DIE: (u32, u32) = (0, 3);
    /// The compute unit within its shader array; from gfx10, the pair of them.
    pub const IN_ARRAY: (u32, u32) = (3, 4);
    pub const ARRAY: (u32, u32) = (7, 1);
    pub const SHADER_ENGINE: (u32, u32) = (8, 3);
}
