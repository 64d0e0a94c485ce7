//! Where a kernel's tensors and scalars are.

use crate::Element;

/// The place of a tensor in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The address of the element at offset 0.
    Direct(u64),
    /// One pointer for each batch.
    Array {
        /// The device address of the array of pointers.
        pointers: u64,
        /// The elements to add to each of them.
        offset: i64,
    },
}

/// A factor such as alpha.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// Its type in device memory. A value has one too, so that one kernel serves both forms.
    pub element: Element,
    /// The real and imaginary parts, unless it is in device memory.
    pub value: [f64; 2],
    /// Its device address, or 0 for a value.
    pub address: u64,
    /// Whether to use its complex conjugate.
    pub conjugate: bool,
}

impl Scalar {
    /// A value with no imaginary part.
    pub fn real(element: Element, value: f64) -> Self {
        Self::complex(element, value, 0.0)
    }

    /// A value.
    pub fn complex(element: Element, real: f64, imaginary: f64) -> Self {
        Self { element, value: [real, imaginary], address: 0, conjugate: false }
    }

    /// A number that the kernel reads from device memory.
    pub fn device(element: Element, address: u64) -> Self {
        Self { element, value: [0.0; 2], address, conjugate: false }
    }
}
