//! The types of tensors' elements.

use std::fmt;

/// The type of an element. It prints as its name in generated source, which is also its name on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A complex number of two `f32`.
    C32,
    /// A complex number of two `f64`.
    C64,
    /// A signed byte.
    I8,
    /// A signed 32-bit integer.
    I32,
    /// OCP E4M3.
    Fp8,
    /// OCP E5M2.
    Bf8,
    /// E4M3 with no infinity and no negative zero, as on gfx942.
    Fp8Fnuz,
    /// E5M2 with no infinity and no negative zero, as on gfx942.
    Bf8Fnuz,
}

use Element::*;

impl Element {
    /// Every type.
    pub const ALL: [Self; 12] = [F16, Bf16, F32, F64, C32, C64, I8, I32, Fp8, Bf8, Fp8Fnuz, Bf8Fnuz];

    /// `f16`, `c32`, `fp8fnuz` and so on.
    pub fn name(self) -> &'static str {
        ["f16", "bf16", "f32", "f64", "c32", "c64", "i8", "i32", "fp8", "bf8", "fp8fnuz", "bf8fnuz"][self as usize]
    }

    /// The inverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.name() == name)
    }

    /// The size in bytes.
    pub fn size(self) -> usize {
        match self {
            I8 | Fp8 | Bf8 | Fp8Fnuz | Bf8Fnuz => 1,
            F16 | Bf16 => 2,
            F32 | I32 => 4,
            F64 | C32 => 8,
            C64 => 16,
        }
    }

    /// Whether it is `c32` or `c64`.
    pub fn is_complex(self) -> bool {
        matches!(self, C32 | C64)
    }

    /// Whether it is `i8` or `i32`.
    pub fn is_integer(self) -> bool {
        matches!(self, I8 | I32)
    }

    /// Whether it is one of the four 8-bit floats.
    pub fn is_float8(self) -> bool {
        matches!(self, Fp8 | Bf8 | Fp8Fnuz | Bf8Fnuz)
    }

    /// The type of a complex number's parts. Any other type gives itself.
    pub fn real(self) -> Self {
        match self {
            C32 => F32,
            C64 => F64,
            other => other,
        }
    }

    /// The narrowest type with arithmetic that holds every value of this one: `f32`, `f64`, `c32`, `c64` or `i32`.
    pub fn arithmetic(self) -> Self {
        match self {
            F64 | C32 | C64 => self,
            I8 | I32 => I32,
            _ => F32,
        }
    }

    /// The arithmetic type for an operation on both.
    pub fn common(self, other: Self) -> Self {
        let is_double = self.real() == F64 || other.real() == F64;
        match (self.is_complex() || other.is_complex(), is_double) {
            (true, true) => C64,
            (true, false) => C32,
            (false, true) => F64,
            (false, false) if self.is_integer() && other.is_integer() => I32,
            (false, false) => F32,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
