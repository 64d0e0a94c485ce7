//! The mixes of types that the `_ex` routines accept, which are those of rocBLAS.

use crate::call::Call;
use crate::status::Result;
use crate::types::Type::{self, Bf16, C32, C64, F16, F32, F64};

/// The type of the vectors, of the scalar or result, and of the execution.
pub type Mix = [Type; 3];

/// Every routine takes these.
const COMMON: [Mix; 4] = [[F16, F16, F32], [Bf16, Bf16, F32], [F32; 3], [F64; 3]];
const COMPLEX: &[Mix] = &[[C32; 3], [C64; 3]];
const HALF: &[Mix] = &[[F16; 3]];
const WIDER_FACTOR: &[Mix] = &[[F16, F32, F32], [Bf16, F32, F32]];
const REAL_FACTOR: &[Mix] = &[[C32, F32, C32], [C64, F64, C64]];

pub const AXPY: &[&[Mix]] = &[COMPLEX, HALF, WIDER_FACTOR];
pub const SCAL: &[&[Mix]] = &[COMPLEX, HALF, WIDER_FACTOR, REAL_FACTOR];
pub const ROT: &[&[Mix]] = &[COMPLEX, REAL_FACTOR];
pub const DOT: &[&[Mix]] = &[COMPLEX, HALF, &[[F32, F64, F64]]];
pub const NRM2: &[&[Mix]] = &[&[[C32, F32, F32], [C64, F64, F64]]];

/// Whether the call is to an `_ex` function.
pub fn is_extension(call: &Call) -> bool {
    call.has("execution_type")
}

/// Refuses an `_ex` call unless its types are among `accepted`. `scalar` names the factor or the result.
pub fn check(call: &Call, scalar: &str, accepted: &[&[Mix]]) -> Result<()> {
    if !is_extension(call) {
        return Ok(());
    }
    let mix @ [x, other, execution] =
        [call.element_type("x"), call.element_type(scalar), call.datatype("execution_type")];
    if call.has("y") && call.element_type("y") != x {
        return Err(call.not_implemented("a y whose type is not that of x"));
    }
    if COMMON.contains(&mix) || accepted.iter().any(|mixes| mixes.contains(&mix)) {
        return Ok(());
    }
    Err(call
        .not_implemented(format_args!("x of type {x:?} with {scalar} of type {other:?}, executed in {execution:?},")))
}
