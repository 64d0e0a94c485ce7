//! Floating-point atomics. They always round to nearest; whether they flush denormals depends on where they run.

use half::{bf16, f16};
use wavetank_ir::{Atomic, FloatMode, Rounding, Routine, Space, Type};
use wavetank_isa::{Encoding, Generation};

use crate::Context;

/// Bits of the constant that a routine gets after its operand.
pub mod control {
    pub const DOUBLE: u64 = 1;
    pub const FLUSH_INPUTS: u64 = 2;
    pub const FLUSH_RESULTS: u64 = 4;
    pub const LARGER: u64 = 8;
    /// IEEE 754-2019's `minimumNumber` and `maximumNumber`.
    pub const NUMBER: u64 = 16;
    pub const BFLOAT: u64 = 32;
}

/// A floating-point update. The numbers are [`control`] bits.
#[derive(Clone, Copy)]
pub(super) enum FloatUpdate {
    Add,
    PackedAdd(u64),
    Extreme(u64),
    CompareSwap,
}

impl FloatUpdate {
    pub(super) fn parse(verb: &str, suffix: &str) -> Option<FloatUpdate> {
        Some(match (verb, suffix) {
            ("pk_add", "f16") => FloatUpdate::PackedAdd(0),
            ("pk_add", "bf16") => FloatUpdate::PackedAdd(control::BFLOAT),
            ("add", "f32" | "f64") => FloatUpdate::Add,
            ("min", "f32" | "f64") => FloatUpdate::Extreme(0),
            ("max", "f32" | "f64") => FloatUpdate::Extreme(control::LARGER),
            ("min_num", "f32" | "f64") => FloatUpdate::Extreme(control::NUMBER),
            ("max_num", "f32" | "f64") => FloatUpdate::Extreme(control::NUMBER | control::LARGER),
            ("cmpswap" | "cmpstore" | "cmpst", "f32" | "f64") => FloatUpdate::CompareSwap,
            _ => return None,
        })
    }

    /// The IR's operation, and the constant that it takes as a last operand, if any.
    pub(super) fn resolve(self, c: &Context, ty: Type, space: Space) -> (Atomic, Option<u64>) {
        let mode = self.denormal_mode(c, ty, space);
        let bit = |set: bool, bit: u64| if set { bit } else { 0 };
        let inputs = bit(ty == Type::B64, control::DOUBLE) | bit(mode.flush_inputs, control::FLUSH_INPUTS);
        let results = bit(mode.flush_results, control::FLUSH_RESULTS);
        match self {
            FloatUpdate::Add => (Atomic::FloatAdd(FloatMode { rounding: Rounding::NearestEven, ..mode }), None),
            FloatUpdate::PackedAdd(kind) => (Atomic::Routine(&PACKED_ADD), Some(kind | inputs | results)),
            FloatUpdate::Extreme(kind) => (Atomic::Routine(&EXTREME), Some(kind | inputs)),
            FloatUpdate::CompareSwap => (Atomic::Routine(&COMPARE_SWAP[inputs as usize]), None),
        }
    }

    fn denormal_mode(self, c: &Context, ty: Type, space: Space) -> FloatMode {
        let is_single = ty == Type::B32 && !matches!(self, FloatUpdate::PackedAdd(_));
        let (from_mode, kept) = (if is_single { c.single_mode() } else { c.double_mode() }, FloatMode::default());
        let generation = c.generation();
        match self {
            FloatUpdate::Add if !is_single => kept,
            _ if generation == Generation::Gfx12 && c.instruction.encoding != Encoding::Ds => kept,
            _ if space == Space::Lds => from_mode,
            FloatUpdate::Add if generation == Generation::Gfx9 && !c.target().is_gfx94x() => {
                FloatMode { flush_inputs: true, flush_results: true, ..kept }
            }
            FloatUpdate::Extreme(_) | FloatUpdate::CompareSwap if generation != Generation::Gfx9 => from_mode,
            _ => kept,
        }
    }
}

/// The fields of a binary float.
#[derive(Clone, Copy)]
struct Layout {
    bits: u32,
    fraction_bits: u32,
}

impl Layout {
    fn of(controls: u64) -> Layout {
        match controls & control::DOUBLE {
            0 => Layout { bits: 32, fraction_bits: 23 },
            _ => Layout { bits: 64, fraction_bits: 52 },
        }
    }

    fn magnitude(self, x: u64) -> u64 {
        x & u64::MAX >> (65 - self.bits)
    }

    fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    fn is_nan(self, x: u64) -> bool {
        self.magnitude(x) > self.magnitude(u64::MAX << self.fraction_bits)
    }

    fn is_signalling(self, x: u64) -> bool {
        self.is_nan(x) && x & self.quiet_bit() == 0
    }

    fn flushed(self, x: u64, flush: bool) -> u64 {
        if flush && self.magnitude(x) >> self.fraction_bits == 0 { x ^ self.magnitude(x) } else { x }
    }

    /// Orders the numbers, with -0 below +0.
    fn rank(self, x: u64) -> i64 {
        let magnitude = self.magnitude(x);
        (if magnitude == x { magnitude } else { !magnitude }) as i64
    }
}

static EXTREME: Routine = Routine { name: "atomic_float_extreme", result: Type::B64, eval: extreme };

fn extreme([old, data, controls, _]: [u64; 4]) -> u64 {
    let (layout, is_number) = (Layout::of(controls), controls & control::NUMBER != 0);
    let flushed = |x| layout.flushed(x, controls & control::FLUSH_INPUTS != 0);
    if let Some(nan) = [old, data].into_iter().find(|&x| !is_number && layout.is_signalling(x)) {
        return nan | layout.quiet_bit();
    }
    let [old_rank, data_rank] = [old, data].map(|x| layout.rank(flushed(x)));
    let chosen = match (layout.is_nan(old), layout.is_nan(data)) {
        (true, true) => old | layout.quiet_bit(),
        (true, false) => data,
        (false, true) => old,
        _ if old_rank != data_rank && (data_rank > old_rank) == (controls & control::LARGER != 0) => data,
        _ => old,
    };
    // The older instructions flush only to compare.
    if is_number { flushed(chosen) } else { chosen }
}

/// By controls, for which the two operands leave no room.
static COMPARE_SWAP: [Routine; 4] = [
    Routine { name: "atomic_swap_equal_f32", result: Type::B64, eval: |args| compare_swap(args, 0) },
    Routine { name: "atomic_swap_equal_f64", result: Type::B64, eval: |args| compare_swap(args, 1) },
    Routine { name: "atomic_swap_equal_flushed_f32", result: Type::B64, eval: |args| compare_swap(args, 2) },
    Routine { name: "atomic_swap_equal_flushed_f64", result: Type::B64, eval: |args| compare_swap(args, 3) },
];

fn compare_swap([old, new, expected, _]: [u64; 4], controls: u64) -> u64 {
    let layout = Layout::of(controls);
    let [old, new, expected] = [old, new, expected].map(|x| layout.flushed(x, controls & control::FLUSH_INPUTS != 0));
    if old == expected && !layout.is_nan(old) || layout.magnitude(old | expected) == 0 { new } else { old }
}

static PACKED_ADD: Routine = Routine { name: "atomic_packed_add", result: Type::B32, eval: packed_add };

/// An f32 has over twice the precision of either format, so rounding a second time does no harm.
fn packed_add([old, data, controls, _]: [u64; 4]) -> u64 {
    let is_bfloat = controls & control::BFLOAT != 0;
    let layout = Layout { bits: 16, fraction_bits: if is_bfloat { 7 } else { 10 } };
    let sum_at = |shift: u32| {
        let [a, b] = [old, data].map(|x| layout.flushed(x >> shift & 0xffff, controls & control::FLUSH_INPUTS != 0));
        let sum = match is_bfloat {
            true => (bf16::from_bits(a as u16) + bf16::from_bits(b as u16)).to_bits(),
            false => (f16::from_bits(a as u16) + f16::from_bits(b as u16)).to_bits(),
        };
        layout.flushed(sum.into(), controls & control::FLUSH_RESULTS != 0) << shift
    };
    sum_at(0) | sum_at(16)
}
