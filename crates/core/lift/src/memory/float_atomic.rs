//! Floating-point atomics. They always round to nearest; whether they flush denormals depends on where they run.

use half::{bf16, f16};
use wavetank_ir::eval::float::exact::Format;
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

fn format_of(controls: u64) -> Format {
    if controls & control::DOUBLE == 0 { Format::SINGLE } else { Format::DOUBLE }
}

fn is_nan(format: Format, x: u64) -> bool {
    format.magnitude(x) > format.infinity()
}

/// Flushes a denormal if `controls` is not zero.
fn flushed(format: Format, x: u64, controls: u64) -> u64 {
    if controls == 0 { x } else { format.flush(x) }
}

/// Orders the numbers, with -0 below +0.
fn rank(format: Format, x: u64) -> i64 {
    let magnitude = format.magnitude(x);
    (if magnitude == x { magnitude } else { !magnitude }) as i64
}

static EXTREME: Routine = Routine { name: "atomic_float_extreme", result: Type::B64, eval: extreme };

fn extreme([old, data, controls, _]: [u64; 4]) -> u64 {
    let (format, is_number) = (format_of(controls), controls & control::NUMBER != 0);
    let input = |x| flushed(format, x, controls & control::FLUSH_INPUTS);
    if let Some(nan) = [old, data].into_iter().find(|&x| !is_number && is_nan(format, x) && x & format.quiet_bit() == 0)
    {
        return nan | format.quiet_bit();
    }
    let [old_rank, data_rank] = [old, data].map(|x| rank(format, input(x)));
    let chosen = match (is_nan(format, old), is_nan(format, data)) {
        (true, true) => old | format.quiet_bit(),
        (true, false) => data,
        (false, true) => old,
        _ if old_rank != data_rank && (data_rank > old_rank) == (controls & control::LARGER != 0) => data,
        _ => old,
    };
    // The older instructions flush only to compare.
    if is_number { input(chosen) } else { chosen }
}

/// Indexed by the [`control`] bits, since a compare-and-swap has no operand left to pass them in.
static COMPARE_SWAP: [Routine; 4] = [
    Routine { name: "atomic_swap_equal_f32", result: Type::B64, eval: |args| compare_swap(args, 0) },
    Routine { name: "atomic_swap_equal_f64", result: Type::B64, eval: |args| compare_swap(args, 1) },
    Routine { name: "atomic_swap_equal_flushed_f32", result: Type::B64, eval: |args| compare_swap(args, 2) },
    Routine { name: "atomic_swap_equal_flushed_f64", result: Type::B64, eval: |args| compare_swap(args, 3) },
];

fn compare_swap([old, new, expected, _]: [u64; 4], controls: u64) -> u64 {
    let format = format_of(controls);
    let [old, new, expected] = [old, new, expected].map(|x| flushed(format, x, controls & control::FLUSH_INPUTS));
    if old == expected && !is_nan(format, old) || format.magnitude(old | expected) == 0 { new } else { old }
}

static PACKED_ADD: Routine = Routine { name: "atomic_packed_add", result: Type::B32, eval: packed_add };

/// An f32 has over twice the precision of either format, so rounding a second time does no harm.
fn packed_add([old, data, controls, _]: [u64; 4]) -> u64 {
    let is_bfloat = controls & control::BFLOAT != 0;
    let format = if is_bfloat { Format::BFLOAT } else { Format::HALF };
    let sum_at = |shift: u32| {
        let [a, b] = [old, data].map(|x| flushed(format, x >> shift & 0xffff, controls & control::FLUSH_INPUTS));
        let sum = match is_bfloat {
            true => (bf16::from_bits(a as u16) + bf16::from_bits(b as u16)).to_bits(),
            false => (f16::from_bits(a as u16) + f16::from_bits(b as u16)).to_bits(),
        };
        flushed(format, sum.into(), controls & control::FLUSH_RESULTS) << shift
    };
    sum_at(0) | sum_at(16)
}
