//! Vectors, matrices and scalars, as handlers see them and as kernels receive them (`common.hip` has the other side).
#![allow(unsafe_code, reason = "it uses the caller's host pointers")]

use crate::host;
use crate::types::Type;

/// A vector or a column-major matrix in device memory, for each problem of a batch. Distances count elements.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    /// Of the first problem's elements or, if `indirect`, of a pointer for each problem.
    pub address: u64,
    pub ty: Type,
    /// From a problem's address to its first element.
    pub offset: i64,
    /// The increment or leading dimension.
    pub step: i64,
    /// From one problem to the next, unless `indirect`.
    pub stride: i64,
    pub indirect: bool,
}

impl Array {
    /// An array that this library lays out itself, in the workspace.
    pub fn strided(address: u64, ty: Type, step: i64, stride: i64) -> Array {
        Array { address, ty, offset: 0, step, stride, indirect: false }
    }

    pub fn is_null(&self) -> bool {
        self.address == 0
    }

    /// The same, starting `elements` later.
    pub fn advanced(self, elements: i64) -> Array {
        Array { offset: self.offset.wrapping_add(elements), ..self }
    }

    /// A vector of `length` elements, starting at its first one: with a negative increment that is the last in memory.
    pub fn vector(self, length: i64) -> Array {
        if self.step < 0 { self.advanced(self.step.wrapping_mul(1 - length)) } else { self }
    }
}

/// A factor such as alpha, which kernels read from device memory or receive by value.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    /// Where the caller has it, on the host or on the device.
    pub address: u64,
    pub ty: Type,
    /// Its bytes, if the host knows them. A null pointer gives zero.
    bits: Option<[u8; 16]>,
    /// From one problem's value to the next one's, on the device. Only the kernels of levels 1 and 2 follow it.
    pub stride: i64,
}

impl Scalar {
    /// The scalar at a caller's pointer.
    pub fn at(address: u64, ty: Type, on_device: bool) -> Scalar {
        let mut bits = [0; 16];
        if address != 0 && !on_device {
            // SAFETY: in host pointer mode, a scalar argument points to one value of its type.
            unsafe { host::read(address, &mut bits[..ty.bytes() as usize]) };
        }
        Scalar { address, ty, bits: (address == 0 || !on_device).then_some(bits), stride: 0 }
    }

    /// A small whole number.
    pub fn constant(ty: Type, value: i8) -> Scalar {
        let bits = match ty.real() {
            Type::F16 => half::f16::from(value).to_bits().into(),
            Type::Bf16 => half::bf16::from(value).to_bits().into(),
            Type::F32 => f32::from(value).to_bits().into(),
            Type::F64 => f64::from(value).to_bits().into(),
            _ => u128::from(i64::from(value) as u64),
        };
        Scalar { address: 0, ty, bits: Some(bits.to_le_bytes()), stride: 0 }
    }

    /// The same scalar, now that the host has its bytes.
    pub fn with_bytes(self, bytes: [u8; 16]) -> Scalar {
        Scalar { bits: Some(bytes), ..self }
    }

    /// On the device, each problem has a value of its own. As in rocBLAS, one on the host serves them all.
    pub fn with_stride(self, stride: i64) -> Scalar {
        Scalar { stride: if self.bits.is_some() { 0 } else { stride }, ..self }
    }

    /// Whether the caller passed a null pointer.
    pub fn is_null(&self) -> bool {
        self.address == 0
    }

    /// Its real and imaginary parts, unless it is on the device.
    pub fn known(&self) -> Option<[f64; 2]> {
        let bits = u128::from_le_bytes(self.bits?);
        let part = |bits: u128| match self.ty.real() {
            Type::F16 => half::f16::from_bits(bits as u16).into(),
            Type::Bf16 => half::bf16::from_bits(bits as u16).into(),
            Type::F32 => f32::from_bits(bits as u32).into(),
            Type::F64 => f64::from_bits(bits as u64),
            _ => f64::from(bits as i32),
        };
        Some([part(bits), if self.ty.is_complex() { part(bits >> (4 * self.ty.bytes())) } else { 0.0 }])
    }

    /// Whether the host knows it to be 0.
    pub fn is_zero(&self) -> bool {
        self.known() == Some([0.0, 0.0])
    }

    /// Whether the host knows it not to be 0.
    pub fn is_nonzero(&self) -> bool {
        self.known().is_some() && !self.is_zero()
    }

    /// Whether the host knows it to be 1.
    pub fn is_one(&self) -> bool {
        self.known() == Some([1.0, 0.0])
    }
}

/// What can be passed to a kernel. Every argument is a whole number of 64-bit words, so there is no padding.
pub trait Argument {
    fn append_to(&self, words: &mut Vec<u64>);
}

/// A `long`.
impl Argument for i64 {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.push(*self as u64);
    }
}

/// A pointer.
impl Argument for u64 {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.push(*self);
    }
}

/// A `long` too.
impl Argument for bool {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.push(u64::from(*self));
    }
}

impl Argument for Array {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.extend([self.address, self.offset as u64, self.step as u64, self.stride as u64, self.indirect.into()]);
    }
}

impl Argument for Scalar {
    fn append_to(&self, words: &mut Vec<u64>) {
        let bits = u128::from_le_bytes(self.bits.unwrap_or_default());
        let address = if self.bits.is_some() { 0 } else { self.address };
        words.extend([address, self.stride as u64, bits as u64, (bits >> 64) as u64]);
    }
}
