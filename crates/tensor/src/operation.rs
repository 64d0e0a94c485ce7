//! What is to be computed, and the rules that it must obey.

use std::fmt;

use crate::{Binary, Element, Error, Layout, Result, Unary};

/// A tensor's part in an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// How it lies in memory.
    pub layout: Layout,
    /// A label for each mode. Modes with one label move together.
    pub modes: Vec<i32>,
    /// Applied to each element that is read. An output has none.
    pub operator: Unary,
}

impl Operand {
    /// An operand with no operator.
    pub fn new(layout: Layout, modes: &[i32]) -> Self {
        Self { layout, modes: modes.to_vec(), operator: Unary::Identity }
    }

    /// What a step along `label` adds to the offset: 0 if it is absent, and a sum along a diagonal.
    pub(crate) fn stride(&self, label: i32) -> i64 {
        let strides = self.modes.iter().zip(self.layout.strides());
        strides.filter(|&(&mode, _)| mode == label).map(|(_, stride)| stride).sum()
    }

    pub(crate) fn has(&self, label: i32) -> bool {
        self.modes.contains(&label)
    }

    fn repeated_label(&self) -> Option<i32> {
        self.modes.iter().enumerate().find(|&(at, label)| self.modes[..at].contains(label)).map(|(_, &label)| label)
    }
}

/// How an operation joins its inputs. Each input is scaled, and is broadcast along the labels that it lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The product of two or three inputs, summed over the labels that the output lacks.
    Contraction,
    /// One input, reduced over the labels that the output lacks, and then scaled.
    Reduction(Binary),
    /// The inputs joined from left to right by these operators. With none, it is a permutation.
    Elementwise(Vec<Binary>),
}

/// `output = kind(inputs) + addend`, with labels and extents that agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub(crate) kind: Kind,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) addend: Option<Operand>,
    pub(crate) output: Operand,
    pub(crate) compute: Element,
    /// Every label once, with its extent.
    pub(crate) labels: Vec<(i32, u64)>,
}

impl Operation {
    /// Checks the labels and extents. `compute` is the least precision of the arithmetic.
    pub fn new(
        kind: Kind,
        inputs: Vec<Operand>,
        addend: Option<Operand>,
        output: Operand,
        compute: Element,
    ) -> Result<Self> {
        let mut operation = Self { kind, inputs, addend, output, compute, labels: Vec::new() };
        operation.labels = operation.find_extents()?;
        operation.check_labels()?;
        Ok(operation)
    }

    /// How the inputs are joined.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The inputs, without the addend.
    pub fn inputs(&self) -> &[Operand] {
        &self.inputs
    }

    /// All that is read: the inputs, and then the addend if there is one.
    pub fn sources(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(&self.addend)
    }

    /// What is written.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// The least precision of the arithmetic.
    pub fn compute(&self) -> Element {
        self.compute
    }

    /// The points of the index space: the product of all labels' extents.
    pub(crate) fn points(&self) -> f64 {
        self.labels.iter().map(|&(_, extent)| extent as f64).product()
    }

    /// The bytes of all tensors, each counted once.
    pub fn moved_bytes(&self) -> f64 {
        self.operands().map(|Operand { layout, .. }| layout.count() as f64 * layout.element().size() as f64).sum()
    }

    pub(crate) fn extent(&self, label: i32) -> u64 {
        self.labels.iter().find(|known| known.0 == label).map_or(1, |known| known.1)
    }

    fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.sources().chain([&self.output])
    }

    fn find_extents(&self) -> Result<Vec<(i32, u64)>> {
        let mut labels: Vec<(i32, u64)> = Vec::new();
        for Operand { layout, modes, .. } in self.operands() {
            if modes.len() != layout.extents().len() {
                let (rank, count) = (layout.extents().len(), modes.len());
                return Err(Error::Invalid(format!("a tensor of {rank} modes has {count} labels")));
            }
            for (&label, &extent) in modes.iter().zip(layout.extents()) {
                match labels.iter().find(|known| known.0 == label) {
                    None => labels.push((label, extent)),
                    Some(&(_, known)) if known == extent => {}
                    Some((_, known)) => {
                        let label = Label(label);
                        return Err(Error::Invalid(format!("mode {label} has the extents {known} and {extent}")));
                    }
                }
            }
        }
        Ok(labels)
    }

    fn check_labels(&self) -> Result<()> {
        let counts = match &self.kind {
            Kind::Contraction => 2..=3,
            Kind::Reduction(_) => 1..=1,
            Kind::Elementwise(joins) => joins.len() + 1..=joins.len() + 1,
        };
        if !counts.contains(&self.inputs.len()) {
            return Err(Error::Invalid(format!("{} cannot have {} inputs", self.kind, self.inputs.len())));
        }
        let refuse = |label, why| Err(Error::Unsupported(format!("mode {} {why}", Label(label))));
        if let Some(label) = self.output.repeated_label() {
            return refuse(label, "is repeated in the output");
        }
        let is_elementwise = matches!(self.kind, Kind::Elementwise(_));
        for operand in self.inputs.iter().filter(|_| is_elementwise).chain(&self.addend) {
            if let Some(&label) = operand.modes.iter().find(|&&label| !self.output.has(label)) {
                return refuse(label, "is in a tensor that isn't reduced, but not in the output");
            }
            if let Some(label) = operand.repeated_label() {
                return refuse(label, "is repeated in a tensor that isn't reduced");
            }
        }
        if self.output.operator != Unary::Identity {
            return Err(Error::Unsupported("an output has no operator".into()));
        }
        if self.output.layout.overlaps_itself() {
            let strides = self.output.layout.strides();
            return Err(Error::Invalid(format!("the output's strides {strides:?} put two elements in one place")));
        }
        Ok(())
    }

    /// Refuses types and operators that don't go together. Making a plan does so too.
    pub fn check_types(&self) -> Result<()> {
        use Element::*;
        let (element, compute) = (self.output.layout.element(), self.compute);
        if let Some(other) = self.sources().map(|source| source.layout.element()).find(|&other| other != element) {
            return Err(Error::Unsupported(format!("the tensors must have one type, but have {other} and {element}")));
        }
        let is_supported = match (element, compute) {
            (F16 | Bf16, F32) => true,
            (F32, F16 | Bf16) | (F64, F32) => self.kind == Kind::Contraction,
            (F16 | Bf16 | F32 | F64 | C32 | C64, _) => element == compute,
            _ => false,
        };
        if !is_supported {
            return Err(Error::Unsupported(format!("{} of {element} cannot compute in {compute}", self.kind)));
        }
        if element.is_complex() {
            let needs_real = |operator: &Unary| !matches!(operator, Unary::Identity | Unary::Conj | Unary::Neg);
            if let Some(operator) = self.sources().map(|source| source.operator).find(needs_real) {
                return Err(Error::Unsupported(format!("the operator {} needs a real type", operator.name())));
            }
            if self.kind.joins().iter().any(|join| matches!(join, Binary::Min | Binary::Max)) {
                return Err(Error::Unsupported("complex numbers have no minimum or maximum".into()));
            }
        }
        Ok(())
    }
}

impl Kind {
    fn joins(&self) -> &[Binary] {
        match self {
            Self::Contraction => &[],
            Self::Reduction(join) => std::slice::from_ref(join),
            Self::Elementwise(joins) => joins,
        }
    }
}

/// A label, as a letter if it is one.
struct Label(i32);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match u8::try_from(self.0) {
            Ok(letter) if letter.is_ascii_alphabetic() => write!(f, "{}", char::from(letter)),
            _ => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Contraction => "contraction",
            Self::Reduction(_) => "reduction",
            Self::Elementwise(joins) if joins.is_empty() => "permutation",
            Self::Elementwise(_) => "elementwise",
        })?;
        self.joins().iter().try_for_each(|join| write!(f, " {}", format!("{join:?}").to_lowercase()))
    }
}

/// Such as `abs f32[m=4:1 k=3:4]`, with each mode's label, extent and stride.
impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.operator != Unary::Identity {
            write!(f, "{} ", self.operator.name())?;
        }
        let modes = self.modes.iter().zip(self.layout.extents()).zip(self.layout.strides());
        let modes: Vec<_> =
            modes.map(|((&label, extent), stride)| format!("{}={extent}:{stride}", Label(label))).collect();
        write!(f, "{}[{}]", self.layout.element(), modes.join(" "))
    }
}

/// The whole operation on one line. Saved plan caches hold this text in their keys.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(Operand::to_string).collect();
        write!(f, "{} in {}: {}", self.kind, self.compute, inputs.join(", "))?;
        self.addend.iter().try_for_each(|addend| write!(f, " + {addend}"))?;
        write!(f, " -> {}", self.output)
    }
}
