//! The operations. [`crate::eval`] defines the pure ones bit for bit.

use std::hash::{Hash, Hasher};

use crate::{Access, Atomic, File, Reg};

/// How a value is stored. Operations say whether the bits are integers or floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// No value: the operation is only an effect.
    Unit,
    Bool,
    /// An integer or an f32. Narrower data sits in one of these.
    B32,
    /// An integer or an f64.
    B64,
    /// Several words, on their way from or to memory.
    Words(u8),
}

impl Type {
    /// The largest value of a `Bool`, `B32` or `B64`.
    #[inline]
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The width of a `Bool`, `B32` or `B64`.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::B32 => 32,
            _ => 64,
        }
    }
}

/// How many of a value there are. A lane-shaped `Bool` is a mask: one bit a lane.
/// A pure operation is lane-shaped if any operand is; its wave-shaped operands are then the same in all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Shape {
    Wave,
    Lane,
}

/// Whether an integer operation reads its operands as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Unsigned,
    Signed,
}

/// A direction of rounding, in the order of MODE's encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    #[default]
    NearestEven,
    Up,
    Down,
    Zero,
}

/// The controls of one floating-point operation. The default is IEEE 754's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    pub rounding: Rounding,
    /// Denormal f32 and f64 operands count as zeros of their sign.
    pub flush_inputs: bool,
    /// An f32 or f64 result that, rounded with an unbounded exponent, lies below the least normal is a signed zero.
    pub flush_results: bool,
}

/// The outcomes for which a float comparison is true, as a set of bits.
pub mod relation {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
}

/// An operation on f32 (`B32` operands) or f64 (`B64` operands), correctly rounded.
/// A NaN result is quiet; its sign and payload are unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Mul,
    Div,
    Sqrt,
    /// `a * b + c`, rounded once.
    Fma,
    /// `(a * b + c) * 2^n`, rounded once, for a signed `B32` n. Fast only where n is 0.
    FmaScaled,
    /// IEEE 754-2019 minimumNumber: -0 is below +0, and a NaN of either kind loses to a number.
    Min,
    /// IEEE 754-2019 maximumNumber.
    Max,
    /// To an integral value.
    Round(Rounding),
    /// True if the operands stand in one of a set of [`relation`]s.
    Compare(u8),
    /// A 32-bit integer to f32.
    IntToSingle(Sign),
    /// A 32-bit integer to f64.
    IntToDouble(Sign),
    /// To a 32-bit integer: toward zero, saturating, and 0 for NaN.
    ToInt(Sign),
    SingleToDouble,
    DoubleToSingle,
    /// The f16 in the operand's low half. The mode's flushing never applies to an f16.
    HalfToSingle,
    /// An f16 in the low half, with zeros above.
    SingleToHalf,
}

/// A rare pure operation given as host code. Engines call it lane by lane, so it is slow.
#[derive(Debug)]
pub struct Routine {
    /// Unique among routines.
    pub name: &'static str,
    pub result: Type,
    /// Takes up to four operands, zero-extended.
    pub eval: fn([u64; 4]) -> u64,
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Routine {}

impl Hash for Routine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// An operation that another GPU does in one step, and that has no meaning here. It is pure, and each lane's result
/// depends on that lane alone. Only code that is lifted for that GPU has any: nothing can evaluate one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic {
    pub name: &'static str,
    pub result: Type,
}

/// An operation. Integer arithmetic wraps, and takes `B32` or `B64` unless said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    /// The lane's number.
    LaneId,

    Add,
    Sub,
    Mul,
    /// The high word of the product of two `B32`.
    MulHigh(Sign),
    Min(Sign),
    Max(Sign),
    /// Also on `Bool`, like `Or`, `Xor` and `Not`.
    And,
    Or,
    Xor,
    Not,
    /// The count is a `B32`, taken modulo the width.
    Shl,
    Shr(Sign),
    /// Of a `B32`, like the next three. The counts of zeros give 32 for 0.
    PopCount,
    LeadingZeros,
    TrailingZeros,
    BitReverse,
    Equal,
    Less(Sign),
    /// Condition, value if true, value if false.
    Select,
    /// A `B64` from its low and high words.
    Pack,
    Low,
    High,

    /// Flips the sign bit of an f32 or f64, and nothing else.
    FloatNeg,
    /// Clears it.
    FloatAbs,
    Float(FloatOp, FloatMode),
    Routine(&'static Routine),
    Intrinsic(&'static Intrinsic),

    /// A mask as a scalar: `B32` in a wave32, `B64` in a wave64.
    Ballot,
    /// The inverse of `Ballot`.
    Mask,
    /// Value, lane: one lane's `B32`, wave-shaped. Lane numbers are taken modulo the wave size, here and below.
    ReadLane,
    /// Value, source lane: each lane fetches the `B32` of the lane that it names.
    Shuffle,
    /// Value, destination lane, mask: each lane in the mask sends its `B32`. The highest sender wins; the rest get 0.
    Scatter,

    /// A register's value at this point.
    Read(Reg),
    /// Writes all lanes.
    Write(Reg),
    /// Reads the register that a wave-shaped `B32` names. Past the end of the file, register 0 stands in.
    ReadIndexed(File),
    /// Number, value. Past the end of the file, nothing is written.
    WriteIndexed(File),

    /// Operands as in [`crate::operand`]. Gives `Words`, which are 0 in the lanes outside the mask.
    Load(Access),
    Store(Access),
    /// Gives the old value as `Words`. Lanes take their turns in order.
    Atomic(Access, Atomic),
    /// `Words` from `B32`s.
    Words,
    /// One `B32` of a `Load` or an `Atomic`.
    Word(u8),
    /// Orders this wave's earlier accesses before its later ones, for every observer.
    Fence,

    /// The product `Block::matrices[n]`, which reads and writes guest registers itself.
    Matrix(u32),
    /// The call `Block::probes[n]`. With an operand, a wave-shaped `Bool`, it is made only if that is true.
    Probe(u32),
    /// Nanoseconds on the host's monotonic clock, as a `B64`.
    Clock,

    // Only an engine adds the rest, for its own use.
    /// Tests a wave-shaped `Bool` on which the rest of the block relies. If it is false, the wave starts again in a
    /// block that assumes less, so no effect but a load may come earlier.
    Guard,
    /// A guard that so many bytes can be read from a wave-shaped global address. It gives that address.
    Readable(u32),
    /// The same, for bytes that can be written.
    Writable(u32),
    /// Takes a wave-shaped `B32` off the count of instructions: the block has so many that the wave jumps over.
    Skipped,
    /// A constant `B32` in each lane, by its number among the engine's tables.
    Table(u32),
    /// A `Shuffle` by a table, in which no word leaves its slice of lanes.
    Permute,
    /// The sum of the products of two words' four bytes, each word with its sign.
    DotBytes(Sign, Sign),
    /// The same for their two signed halves.
    DotHalves,
}

impl Op {
    /// Whether a lane's result depends only on that lane's operands, so that [`crate::eval::evaluate`] defines it.
    #[inline]
    pub fn is_elementwise(self) -> bool {
        use Op::*;
        let crosses_lanes = matches!(self, LaneId | Table(_) | Ballot | Mask | ReadLane | Shuffle | Permute | Scatter);
        let has_no_formula = matches!(self, Read(_) | ReadIndexed(_) | Words | Word(_) | Intrinsic(_));
        !(self.has_effect() || crosses_lanes || has_no_formula)
    }

    /// Whether it must run even if its result is unused. A load may fault, so it counts.
    #[inline]
    pub fn has_effect(self) -> bool {
        use Op::*;
        matches!(self, Write(_) | WriteIndexed(_) | Load(_) | Store(_) | Atomic(..) | Fence)
            || matches!(self, Matrix(_) | Probe(_) | Clock | Skipped)
            || self.is_guard()
    }

    /// Whether a wave may leave the block here.
    #[inline]
    pub fn is_guard(self) -> bool {
        matches!(self, Op::Guard | Op::Readable(_) | Op::Writable(_))
    }

    /// The memory access that it makes, if any.
    #[inline]
    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => Some(access),
            _ => None,
        }
    }
}
