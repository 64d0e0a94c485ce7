//! The arguments of one call, found by the names that the table gives them.

use std::fmt;

use wavetank_kernels::gemm::Triangle;

use crate::call::Call;
use crate::operands::Array;
use crate::status::{Result, Status};
use crate::types::{Operation, Type};

/// One exported function.
pub struct Entry {
    pub name: &'static str,
    pub form: &'static Form,
    /// The table's `T` and `U`.
    pub types: [Type; 2],
    /// Whether it is a `_64` function.
    pub wide: bool,
}

/// What the functions of a row of the table share, if they batch alike.
pub struct Form {
    pub handler: Handler,
    pub batching: Batching,
    /// Whether these are `rocblas_internal_` functions. rocBLAS checks none of their arguments, and rocSOLVER ignores
    /// their statuses.
    pub is_internal: bool,
    pub parameters: &'static [Parameter],
}

/// The Rust function behind a row.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Isn't called during a size query.
    Routine(fn(&Call) -> Result<()>),
    RoutineWithWorkspace(fn(&Call) -> Result<()>),
    Setting(fn(&Call) -> Result<()>),
    WithoutHandle(fn(&Arguments) -> Result<()>),
}

/// How a function finds the problems of its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    Plain,
    Pointers,
    Strided,
}

/// One parameter. Numbers are the positions of others.
pub struct Parameter {
    pub name: &'static str,
    pub element: Element,
    pub offset: Option<u8>,
    pub step: Option<u8>,
    pub stride: Option<u8>,
}

/// Where the type of a pointer's elements comes from.
#[derive(Clone, Copy)]
pub enum Element {
    Untyped,
    First,
    Second,
    Real,
    Float,
    Index,
    Given(u8),
}

/// The arguments after the handle, each widened to 64 bits.
///
/// Asking for a name that the row lacks is a bug in the handler, and panics.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub entry: &'static Entry,
    pub words: &'a [i64],
}

impl Arguments<'_> {
    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// The table's `T`.
    pub fn ty(&self) -> Type {
        self.entry.types[0]
    }

    pub fn batching(&self) -> Batching {
        self.entry.form.batching
    }

    pub fn is_internal(&self) -> bool {
        self.entry.form.is_internal
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// An integer, or the number of an enumerator.
    pub fn int(&self, name: &str) -> i64 {
        self.parameter(name).1
    }

    /// A pointer's address.
    pub fn address(&self, name: &str) -> u64 {
        self.int(name) as u64
    }

    /// 1 in the plain form.
    pub fn batch_count(&self) -> i64 {
        if self.batching() == Batching::Plain { 1 } else { self.int("batch_count") }
    }

    pub fn datatype(&self, name: &str) -> Type {
        Type::from_datatype(self.int(name))
    }

    pub fn operation(&self, name: &str) -> Result<Operation> {
        self.enumerator(name, 111, &[Operation::None, Operation::Transpose, Operation::ConjugateTranspose])
    }

    pub fn fill(&self, name: &str) -> Result<Triangle> {
        self.enumerator(name, 121, &[Triangle::Upper, Triangle::Lower])
    }

    pub fn has_unit_diagonal(&self) -> Result<bool> {
        self.enumerator("diag", 131, &[false, true])
    }

    /// Whether the special matrix stands on the right of the product.
    pub fn is_on_the_right(&self) -> Result<bool> {
        self.enumerator("side", 141, &[false, true])
    }

    /// A vector or matrix. Its step is 1 if it has none.
    pub fn array(&self, name: &str) -> Array {
        let (parameter, address) = self.parameter(name);
        let word = |position: u8| self.words[usize::from(position)];
        Array {
            address: address as u64,
            ty: self.element_type(name),
            offset: parameter.offset.map_or(0, word),
            step: parameter.step.map_or(1, word),
            stride: parameter.stride.map_or(0, word),
            indirect: self.batching() == Batching::Pointers,
        }
    }

    /// The distance between the values that a scalar has for the problems of the batch.
    pub fn stride(&self, name: &str) -> i64 {
        self.parameter(name).0.stride.map_or(0, |position| self.words[usize::from(position)])
    }

    /// The type that a pointer points to.
    pub fn element_type(&self, name: &str) -> Type {
        match self.parameter(name).0.element {
            Element::Untyped => Type::Other,
            Element::First => self.ty(),
            Element::Second => self.entry.types[1],
            Element::Real => self.ty().real(),
            Element::Float => Type::F32,
            Element::Index if self.entry.wide => Type::I64,
            Element::Index => Type::I32,
            Element::Given(position) => Type::from_datatype(self.words[usize::from(position)]),
        }
    }

    /// The status for what this library doesn't do, after a line that names it.
    pub fn not_implemented(&self, what: impl fmt::Display) -> Status {
        Status::NotImplemented.because(format_args!("{}: {what} is not implemented", self.name()))
    }

    fn enumerator<T: Copy>(&self, name: &str, first: i64, values: &[T]) -> Result<T> {
        values.get((self.int(name) - first) as usize).copied().ok_or(Status::InvalidValue)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.entry.form.parameters.iter().position(|parameter| parameter.name == name)
    }

    fn parameter(&self, name: &str) -> (&'static Parameter, i64) {
        let position = self.position(name).unwrap_or_else(|| panic!("{} has no parameter {name}", self.name()));
        (&self.entry.form.parameters[position], self.words[position])
    }
}

impl fmt::Display for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())?;
        self.entry.form.parameters.iter().zip(self.words).try_for_each(|(parameter, word)| match parameter.element {
            Element::Untyped => write!(f, " {}={word}", parameter.name),
            _ => write!(f, " {}={word:#x}", parameter.name),
        })
    }
}
