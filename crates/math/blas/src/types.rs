//! Element types, and what a routine does to a matrix before it uses it.

use wavetank_kernels::Element;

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

/// The types that the generator knows too, each with its `rocblas_datatype` and its name in our kernels' source.
const TYPES: [(Type, Element, i64, &str); 10] = [
    (Type::F16, Element::F16, 150, "f16"),
    (Type::F32, Element::F32, 151, "float"),
    (Type::F64, Element::F64, 152, "double"),
    (Type::C32, Element::C32, 154, "c32"),
    (Type::C64, Element::C64, 155, "c64"),
    (Type::I8, Element::I8, 160, "signed char"),
    (Type::I32, Element::I32, 162, "int"),
    (Type::Bf16, Element::Bf16, 168, "bf16"),
    (Type::F8, Element::Fp8Fnuz, 170, "f8"),
    (Type::Bf8, Element::Bf8Fnuz, 171, "bf8"),
];

impl Type {
    /// The type that a `rocblas_datatype` stands for.
    pub fn from_datatype(code: i64) -> Type {
        TYPES.iter().find(|&&(_, _, known, _)| known == code).map_or(Type::Other, |&(ty, ..)| ty)
    }

    /// Its name in kernel source.
    pub fn name(self) -> &'static str {
        let listed = TYPES.iter().find(|(ty, ..)| *ty == self).map(|&(.., name)| name);
        listed.unwrap_or(if self == Type::I64 { "long" } else { "void" })
    }

    /// The generator's name for it.
    pub fn element(self) -> Element {
        TYPES.iter().find(|(ty, ..)| *ty == self).expect("handlers refuse matrices of other types").1
    }

    /// The size of an element.
    pub fn bytes(self) -> i64 {
        match self {
            Type::Other => 0,
            Type::I64 => 8,
            _ => self.element().size() as i64,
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
