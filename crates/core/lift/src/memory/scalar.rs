//! SMEM: one access for the whole wave, whatever EXEC holds.

use wavetank_ir::{Address, Reg, Routine, Sign, Type, Value, scalar};
use wavetank_isa::{Generation, Role};

use super::descriptor::Descriptor;
use super::{Locate, Places, common, only};
use crate::{Context, Semantic, semantic};

/// `operation` is what follows `s_`.
pub(super) fn lookup(operation: &str) -> Option<Semantic> {
    let (operation, locate): (&str, Locate) = match operation.split_once('_') {
        Some(("buffer", rest)) => (rest, in_buffer),
        Some(("scratch", rest)) => (rest, |c, bytes| behind_pointer(c, bytes, 64)),
        _ => (operation, |c, bytes| behind_pointer(c, bytes, c.offset_scale(bytes))),
    };
    match operation {
        "memtime" => semantic(|c| {
            let cycles = c.clock();
            c.result(cycles);
        }),
        "memrealtime" => semantic(|c| {
            let ticks = c.real_time();
            c.result(ticks);
        }),
        "get_waveid_in_workgroup" => semantic(|c| {
            let wave = c.read(Reg::Scalar(scalar::WAVE_IN_GROUP));
            c.result(wave);
        }),
        _ if let Some(update) = operation.strip_prefix("atomic_") => common(&with_type_suffix(update), locate),
        _ => common(operation, locate),
    }
}

/// Scalar atomics kept their old names: `smin_x2` is the vector instructions' `atomic_min_i64`.
fn with_type_suffix(update: &str) -> String {
    let (verb, bits) = update.strip_suffix("_x2").map_or((update, 32), |verb| (verb, 64));
    match verb {
        "smin" | "smax" => format!("atomic_{}_i{bits}", &verb[1..]),
        "umin" | "umax" => format!("atomic_{}_u{bits}", &verb[1..]),
        _ => format!("atomic_{verb}_u{bits}"),
    }
}

/// The low address bits that an access ignores.
fn ignored_bits(bytes: u8) -> u64 {
    u64::from(bytes.min(4)) - 1
}

fn behind_pointer(c: &mut Context, bytes: u8, scale: u64) -> Places {
    let (pointer, register) = (c.raw(Role::Saddr), c.word_or_zero(Role::Soffset));
    let offset = c.mul_wide(Sign::Unsigned, register, scale);
    only(aligned_sum(c, pointer, offset, bytes))
}

fn in_buffer(c: &mut Context, bytes: u8) -> Places {
    if c.modifiers().offset < 0 {
        c.illegal("a buffer's offset cannot be negative");
    }
    let (descriptor, register) = (Descriptor::read(c, Role::Saddr), c.word_or_zero(Role::Soffset));
    let (base, offset) = (descriptor.base(c), c.widen(Sign::Unsigned, register));
    let (base, zero) = (c.and(base, !ignored_bits(bytes)), c.u64(0));
    let from_start = aligned_sum(c, zero, offset, bytes);
    let start = c.add(from_start.base, from_start.displacement as u64);
    let size = descriptor.scalar_size(c);
    let room = c.remaining(size, start);
    only(Address { base: c.add(base, from_start.base), room: c.saturated_word(room), ..from_start })
}

/// Adds two `B64` and the immediate offset. gfx12 aligns each of them, and earlier generations their sum.
fn aligned_sum(c: &mut Context, base: Value, offset: Value, bytes: u8) -> Address {
    let (ignored, immediate) = (ignored_bits(bytes), c.modifiers().offset);
    let offset = match c.generation() {
        Generation::Gfx12 => c.and(offset, !ignored),
        _ => c.add(offset, immediate as u64 & ignored),
    };
    let sum = c.add(base, offset);
    let (always, aligned, zero) = (c.bool(true), c.and(sum, !ignored), c.u32(0));
    c.global_address(always, aligned, zero).displaced(immediate & !(ignored as i32))
}

static TEN_NANOSECONDS: Routine = Routine { name: "ten_nanoseconds", result: Type::B64, eval: |[time, ..]| time / 10 };

impl Context<'_> {
    /// The 100 MHz counter, as a `B64`.
    pub(crate) fn real_time(&mut self) -> Value {
        let nanoseconds = self.clock();
        self.routine(&TEN_NANOSECONDS, &[nanoseconds])
    }
}
