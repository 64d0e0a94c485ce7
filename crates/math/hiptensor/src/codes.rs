//! The C interface's enumerators for types and operators. They arrive as integers, since C may pass any value.

use wavetank_tensor::Element::{self, *};
use wavetank_tensor::{Binary, Unary};

use crate::status::{Failure, Result, Status};

/// Each type with its `hiptensorDataType_t` and its `hiptensorComputeDescriptor_t`.
const TYPES: [(Element, i32, i32); 6] =
    [(F32, 0, 4), (F64, 1, 16), (F16, 2, 1), (C32, 4, 2048), (C64, 5, 4096), (Bf16, 14, 1024)];

const BINARY: [(i32, Binary); 4] = [(3, Binary::Add), (5, Binary::Mul), (6, Binary::Max), (7, Binary::Min)];

const UNARY: [(i32, Unary); 24] = {
    use Unary::*;
    [
        (1, Identity),
        (2, Sqrt),
        (8, Relu),
        (9, Conj),
        (10, Rcp),
        (11, Sigmoid),
        (12, Tanh),
        (22, Exp),
        (23, Log),
        (24, Abs),
        (25, Neg),
        (26, Sin),
        (27, Cos),
        (28, Tan),
        (29, Sinh),
        (30, Cosh),
        (31, Asin),
        (32, Acos),
        (33, Atan),
        (34, Asinh),
        (35, Acosh),
        (36, Atanh),
        (37, Ceil),
        (38, Floor),
    ]
};

pub fn data_type(code: i32) -> Result<Element> {
    let refusal = || format!("data type {code} is none of R_16F, R_16BF, R_32F, R_64F, C_32F and C_64F");
    TYPES.iter().find(|row| row.1 == code).map(|row| row.0).ok_or_else(|| Status::InvalidValue.because(refusal()))
}

pub fn data_type_code(element: Element) -> i32 {
    TYPES.iter().find(|row| row.0 == element).map_or(-1, |row| row.1)
}

pub fn compute_type(code: i32) -> Result<Element> {
    let refusal = || format!("compute descriptor {code} is none of 16F, 16BF, 32F, 64F, C32F and C64F");
    TYPES.iter().find(|row| row.2 == code).map(|row| row.0).ok_or_else(|| Status::NotSupported.because(refusal()))
}

pub fn unary(code: i32) -> Result<Unary> {
    UNARY.iter().find(|row| row.0 == code).map(|row| row.1).ok_or_else(|| wrong_operator(code, "unary"))
}

pub fn binary(code: i32) -> Result<Binary> {
    BINARY.iter().find(|row| row.0 == code).map(|row| row.1).ok_or_else(|| wrong_operator(code, "binary"))
}

fn wrong_operator(code: i32, kind: &str) -> Failure {
    Status::NotSupported.because(format!("{code} is not a {kind} operator"))
}

/// `code`, if it is one of the enumeration's `values`.
pub fn one_of(values: &[i32], enumeration: &str, code: i32) -> Result<i32> {
    match values.contains(&code) {
        true => Ok(code),
        false => Err(Status::InvalidValue.because(format!("{code} is not a {enumeration}"))),
    }
}

/// The real and imaginary parts of a number of type `element`.
pub fn scalar(element: Element, bytes: &[u8]) -> [f64; 2] {
    let mut parts = bytes.chunks_exact(element.real().size()).map(|part| match *part {
        [low, high] if element == F16 => half::f16::from_le_bytes([low, high]).to_f64(),
        [low, high] => half::bf16::from_le_bytes([low, high]).to_f64(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => part.try_into().map_or(f64::NAN, f64::from_le_bytes),
    });
    [(); 2].map(|()| parts.next().unwrap_or(0.0))
}
