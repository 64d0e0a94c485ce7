//! Atomic updates.

use wavetank_ir::{Atomic, Op, Scope, Sign, Value, operand};
use wavetank_isa::Generation;
use wavetank_lift::whole;

use super::ordering::{scope_number, sync_scope};
use super::{Lowering, Outcome};
use crate::llvm::{BFLOAT, HALF, I1, LDS, Term, Ty, word};

/// The original used one instruction, whatever memory it pointed to. Without these LLVM would often write a loop.
const AS_ONE_INSTRUCTION: &str =
    "!amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0, !amdgpu.ignore.denormal.mode !0";

pub(super) struct Update {
    /// LLVM's name for it; none for a compare-and-swap.
    operation: Option<&'static str>,
    operands: Vec<Term>,
}

impl Lowering<'_> {
    pub(super) fn atomic_update(&mut self, value: Value) -> Outcome<Update> {
        let node = &self.code[value];
        let Op::Atomic(access, atomic) = node.op else { unreachable!("it is called for atomics") };
        let (integer, data) = (Ty::int(8 * usize::from(access.bytes)), &self.code[node.args[operand::DATA]]);
        let controls = data.args.get(access.words()).and_then(|&word| self.code.constant(word)).unwrap_or(0);
        let (operation, ty) = match atomic {
            Atomic::Add => ("add", integer),
            Atomic::And => ("and", integer),
            Atomic::Or => ("or", integer),
            Atomic::Xor => ("xor", integer),
            Atomic::Swap | Atomic::CompareSwap => ("xchg", integer),
            Atomic::Min(sign) => (if sign == Sign::Signed { "min" } else { "umin" }, integer),
            Atomic::Max(sign) => (if sign == Sign::Signed { "max" } else { "umax" }, integer),
            Atomic::FloatAdd(_) => ("fadd", integer.float()),
            Atomic::Routine(routine) => match routine.name {
                "atomic_inc" => ("uinc_wrap", integer),
                "atomic_dec" => ("udec_wrap", integer),
                "atomic_csub" => ("usub_sat", integer),
                "atomic_cond_sub" => ("usub_cond", integer),
                "atomic_packed_add" => {
                    ("fadd", if controls & whole::control::BFLOAT != 0 { BFLOAT } else { HALF }.times(2))
                }
                "atomic_float_extreme" => {
                    (if controls & whole::control::LARGER != 0 { "fmax" } else { "fmin" }, integer.float())
                }
                _ => return Err("LLVM has no such atomic operation".into()),
            },
        };
        let words = self.operands(node.args[operand::DATA])?;
        let operands = words.chunks(access.words()).take(1 + usize::from(atomic == Atomic::CompareSwap));
        let operands = operands.map(|words| self.body.join(words, ty)).collect();
        Ok(Update { operation: (atomic != Atomic::CompareSwap).then_some(operation), operands })
    }

    /// Gives the old value.
    pub(super) fn atomic(&mut self, Update { operation, operands }: &Update, pointer: Term, scope: Scope) -> Term {
        let (new, scope) = (operands[0], sync_scope(if pointer.ty == LDS { Scope::Workgroup } else { scope }));
        let rest = format!("monotonic, align {}, {AS_ONE_INSTRUCTION}", new.ty.bits() / 8);
        let old = match operation {
            Some(operation) => {
                self.body.define(new.ty, format_args!("atomicrmw {operation} {pointer}, {new} {scope} {rest}"))
            }
            None => {
                let exchange = format_args!("cmpxchg {pointer}, {}, {new} {scope} monotonic {rest}", operands[1]);
                self.body.field([new.ty, I1], exchange, 0)
            }
        };
        self.body.bits_as(old, Ty::int(old.ty.bits()))
    }

    /// The same through a descriptor. `stem` starts the intrinsic's name, and `place` is its operands after the data.
    pub(super) fn buffer_atomic(&mut self, update: &Update, stem: &str, place: &[Term], scope: Scope) -> Term {
        let operation = match update.operation {
            None => "cmpswap",
            Some("xchg") => "swap",
            Some("min") => "smin",
            Some("max") => "smax",
            Some(other) => other,
        };
        let policy = match self.target.generation() {
            Generation::Gfx12 => scope_number(scope) << 3,
            _ => u32::from(self.target.is_gfx94x() && scope == Scope::System) << 4,
        };
        let operands = [&update.operands, place, &[word(policy)]].concat();
        self.body.call(operands[0].ty, &format!("{stem}.atomic.{operation}"), &operands)
    }
}
