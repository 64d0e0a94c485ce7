//! Atomic updates, in any address space.

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Atomic, Routine, Sign, Type, Value};
use wavetank_isa::Role;

use super::float_atomic::FloatUpdate;
use crate::Context;

/// What an atomic instruction does to memory.
#[derive(Clone, Copy)]
pub(super) struct Update {
    pub(super) kind: UpdateKind,
    ty: Type,
}

#[derive(Clone, Copy)]
pub(super) enum UpdateKind {
    Integer(Atomic),
    Subtract,
    Float(FloatUpdate),
}

impl Update {
    /// From an operation and a type: `min_i32`, `pk_add_f16`.
    pub(super) fn parse(name: &str) -> Option<Update> {
        let (verb, suffix) = name.rsplit_once('_')?;
        let ty = if suffix.ends_with("64") { Type::B64 } else { Type::B32 };
        let sign = match suffix {
            "i32" | "i64" => Sign::Signed,
            "u32" | "u64" | "b32" | "b64" => Sign::Unsigned,
            _ => return Some(Update { kind: UpdateKind::Float(FloatUpdate::parse(verb, suffix)?), ty }),
        };
        let atomic = match verb {
            "sub" => return Some(Update { kind: UpdateKind::Subtract, ty }),
            "add" => Atomic::Add,
            "and" => Atomic::And,
            "or" => Atomic::Or,
            "xor" => Atomic::Xor,
            "min" => Atomic::Min(sign),
            "max" => Atomic::Max(sign),
            "swap" | "storexchg" | "write" => Atomic::Swap,
            "cmpswap" | "cmpstore" | "cmpst" => Atomic::CompareSwap,
            "sub_clamp" => Atomic::Routine(routine("csub")?),
            _ => Atomic::Routine(routine(verb)?),
        };
        Some(Update { kind: UpdateKind::Integer(atomic), ty })
    }

    pub(super) fn bytes(self) -> u8 {
        (self.ty.bits() / 8) as u8
    }

    /// The one or two values in an operand's registers.
    pub(super) fn operands(self, c: &mut Context, role: Role) -> ArrayVec<Value, 2> {
        let words = c.words(role);
        words.chunks(usize::from(self.bytes() / 4)).map(|words| c.join_words(words)).collect()
    }

    /// Updates memory, and returns the old value if the instruction asks for it.
    pub(super) fn run(self, c: &mut Context, places: &[Address], data: &[Value]) {
        let mut old = c.constant(self.ty, 0);
        for &place in places {
            let here = self.apply(c, place, data);
            old = c.or(old, here);
        }
        if c.has(Role::Dst) {
            c.result(old);
        }
    }

    /// Updates one place, and gives its old value.
    pub(super) fn apply(self, c: &mut Context, place: Address, data: &[Value]) -> Value {
        let mut data: ArrayVec<Value, 2> = data.iter().copied().collect();
        let atomic = match self.kind {
            UpdateKind::Integer(atomic) => atomic,
            UpdateKind::Subtract => {
                let zero = c.constant(self.ty, 0);
                data[0] = c.sub(zero, data[0]);
                Atomic::Add
            }
            UpdateKind::Float(update) => {
                let (atomic, controls) = update.resolve(c, self.ty, place.space);
                data.extend(controls.map(|controls| c.constant(self.ty, controls)));
                atomic
            }
        };
        let shape = c.access_shape();
        c.atomic(shape, place, atomic, &data)
    }
}

impl Context<'_> {
    /// A `B32` from one word, or a `B64` from two.
    pub(super) fn join_words(&mut self, words: &[Value]) -> Value {
        match *words {
            [low, high] => self.pack(low, high),
            _ => words[0],
        }
    }
}

fn routine(verb: &str) -> Option<&'static Routine> {
    ROUTINES.iter().find(|routine| routine.name.strip_prefix("atomic_") == Some(verb))
}

const fn updater(name: &'static str, eval: fn([u64; 4]) -> u64) -> Routine {
    Routine { name, result: Type::B64, eval }
}

/// The integer updates that the IR lacks. Each serves both widths, as its result is cut to the width of the access.
static ROUTINES: [Routine; 10] = [
    updater("atomic_inc", |[old, limit, ..]| if old >= limit { 0 } else { old + 1 }),
    updater("atomic_dec", |[old, limit, ..]| if old == 0 || old > limit { limit } else { old - 1 }),
    updater("atomic_rsub", |[old, data, ..]| data.wrapping_sub(old)),
    updater("atomic_csub", |[old, data, ..]| old.saturating_sub(data)),
    updater("atomic_cond_sub", |[old, data, ..]| old.checked_sub(data).unwrap_or(old)),
    updater("atomic_mskor", |[old, cleared, set, _]| old & !cleared | set),
    updater("atomic_wrap", |[old, step, wrap, _]| old.checked_sub(step).unwrap_or(old.wrapping_add(wrap))),
    updater("atomic_condxchg32", |[old, data, ..]| exchange_marked_words(old, data)),
    updater("atomic_ordered_add", |[old, data, ..]| add_in_turn(old, data)),
    updater("atomic_barrier_arrive", |[old, arrivals, ..]| arrive_at_barrier(old, arrivals as u32)),
];

/// Each word of `data` whose top bit is set replaces the old one, without that bit.
fn exchange_marked_words(old: u64, data: u64) -> u64 {
    const MARKS: u64 = 0x8000_0000_8000_0000;
    let replaced = ((data & MARKS) >> 31) * u64::from(u32::MAX);
    old & !replaced | data & !MARKS & replaced
}

/// The low words are turn numbers, which count modulo 4096. The high words are added if it is the caller's turn.
fn add_in_turn(old: u64, data: u64) -> u64 {
    if old as u32 != data as u32 {
        return old;
    }
    ((old >> 32) + (data >> 32)) << 32 | old.wrapping_add(1) & 0xfff
}

/// A barrier in LDS has a pending count, a phase above it, and from bit 32 the count to start the next phase with.
/// A count that goes below zero borrows from the phase.
pub(super) fn arrive_at_barrier(old: u64, arrivals: u32) -> u64 {
    const PENDING: u32 = (1 << 29) - 1;
    let mut state = (old as u32).wrapping_sub(arrivals);
    if old as u32 & PENDING < arrivals {
        state = state & !PENDING | u32::from((old >> 32) as u16);
    }
    old >> 32 << 32 | u64::from(state)
}
