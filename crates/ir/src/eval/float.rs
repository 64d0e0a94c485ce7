//! Floating-point operations under every mode.

use crate::{FloatMode, FloatOp, Type};

/// Applies `op`. `ty` is the type of its first operand.
pub fn evaluate(op: FloatOp, mode: FloatMode, ty: Type, args: [u64; 4]) -> u64 {
    unimplemented!("{op:?} under {mode:?} on {ty:?} {args:?}")
}
