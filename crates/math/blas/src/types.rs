//! Element types, and the enumerations of the C interface.

/// The type of an element. Routines take it at run time, and pass it to their kernel's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    I64,
    /// 4 exponent bits, in the format with no negative zero or infinity.
    F8,
    /// 5 exponent bits, likewise.
    Bf8,
    /// A `rocblas_datatype` that no routine takes, or none at all.
    Other,
}

impl Type {
    /// The type that a `rocblas_datatype` stands for.
    pub fn from_datatype(code: i64) -> Type {
        match code {
            150 => Type::F16,
            151 => Type::F32,
            152 => Type::F64,
            154 => Type::C32,
            155 => Type::C64,
            160 => Type::I8,
            162 => Type::I32,
            168 => Type::Bf16,
            170 => Type::F8,
            171 => Type::Bf8,
            _ => Type::Other,
        }
    }

    /// Its name in kernel source.
    pub fn name(self) -> &'static str {
        match self {
            Type::F16 => "f16",
            Type::Bf16 => "bf16",
            Type::F32 => "float",
            Type::F64 => "double",
            Type::C32 => "c32",
            Type::C64 => "c64",
            Type::I8 => "signed char",
            Type::I32 => "int",
            Type::I64 => "long",
            Type::F8 => "f8",
            Type::Bf8 => "bf8",
            Type::Other => "void",
        }
    }

    /// The size of an element.
    pub fn bytes(self) -> i64 {
        match self {
            Type::Other => 0,
            Type::I8 | Type::F8 | Type::Bf8 => 1,
            Type::F16 | Type::Bf16 => 2,
            Type::F32 | Type::I32 => 4,
            Type::F64 | Type::C32 | Type::I64 => 8,
            Type::C64 => 16,
        }
    }

    /// The type of its real part.
    pub fn real(self) -> Type {
        match self {
            Type::C32 => Type::F32,
            Type::C64 => Type::F64,
            other => other,
        }
    }

    pub fn is_complex(self) -> bool {
        self.real() != self
    }
}

/// `rocblas_operation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    None,
    Transpose,
    ConjugateTranspose,
}

/// `rocblas_fill`: the triangle of a matrix that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fill {
    Upper,
    Lower,
}

/// `rocblas_diagonal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diagonal {
    NonUnit,
    Unit,
}

/// `rocblas_side`: where the special matrix stands in a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Left,
    Right,
}
