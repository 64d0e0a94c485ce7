//! Operators that generators fuse into their kernels.

use crate::{Element, Error, Result, Writer};

/// A function of one element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are the functions of these names")]
pub enum Unary {
    #[default]
    Identity,
    Conj,
    Neg,
    Abs,
    Relu,
    Rcp,
    Sqrt,
    Ceil,
    Floor,
    Sigmoid,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Tanh,
    Asin,
    Acos,
    Atan,
    Asinh,
    Acosh,
    Atanh,
}

use Unary::*;

impl Unary {
    /// Every operator.
    pub const ALL: [Self; 24] = [
        Identity, Conj, Neg, Abs, Relu, Rcp, Sqrt, Ceil, Floor, Sigmoid, Exp, Log, Sin, Cos, Tan, Sinh, Cosh, Tanh,
        Asin, Acos, Atan, Asinh, Acosh, Atanh,
    ];

    /// `relu`, `sqrt` and so on.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether it calls ROCm's device library, which hiprtc links and a plain `clang -nogpulib` doesn't.
    pub fn needs_device_library(self) -> bool {
        self as u8 >= Sigmoid as u8
    }

    /// The source for this function of `value`, which has the arithmetic type `element`, as has the result.
    pub fn apply(self, writer: &mut Writer, element: Element, value: &str) -> Result<String> {
        let suffix = if element == Element::F32 { "f" } else { "" };
        Ok(match self {
            Identity => value.to_owned(),
            Conj => format!("conj({value})"),
            Neg => format!("(-({value}))"),
            Abs => format!("to<{element}>(abs({value}))"),
            Rcp if !element.is_integer() => format!("(to<{element}>(1) / ({value}))"),
            Relu if !element.is_complex() => format!("max({value}, {element}(0))"),
            _ if element.is_complex() || element.is_integer() => {
                return Err(Error::Unsupported(format!("the operator {} isn't defined for {element}", self.name())));
            }
            Sqrt | Ceil | Floor => format!("__builtin_{}{suffix}({value})", self.name()),
            Sigmoid => format!("(1 / (1 + {}))", Exp.apply(writer, element, &format!("-({value})"))?),
            _ => {
                let function = format!("__ocml_{}_{element}", self.name());
                writer.define(&format!("extern \"C\" __attribute__((device)) {element} {function}({element});\n"));
                format!("{function}({value})")
            }
        })
    }
}

/// A function of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are the functions of these names")]
pub enum Binary {
    Add,
    Mul,
    Min,
    Max,
}

impl Binary {
    /// The source for this function of two values of the arithmetic type `element`.
    pub fn apply(self, element: Element, left: &str, right: &str) -> Result<String> {
        Ok(match self {
            Self::Add => format!("({left} + {right})"),
            Self::Mul => format!("(({left}) * ({right}))"),
            _ if element.is_complex() => {
                return Err(Error::Unsupported(format!("{element} has no minimum or maximum")));
            }
            Self::Min => format!("min({left}, {right})"),
            Self::Max => format!("max({left}, {right})"),
        })
    }

    /// The source for the value of type `element` that changes nothing.
    pub fn identity(self, element: Element) -> String {
        let value = match (self, element.is_integer()) {
            (Self::Add, _) => "0",
            (Self::Mul, _) => "1",
            (Self::Min, true) => "2147483647",
            (Self::Max, true) => "-2147483647 - 1",
            (Self::Min, false) => "__builtin_inff()",
            (Self::Max, false) => "-__builtin_inff()",
        };
        format!("to<{element}>({value})")
    }
}
