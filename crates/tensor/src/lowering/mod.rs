//! From an operation on labelled tensors to the generators' problems, and so to kernels.

mod contraction;
mod trinary;

use std::fmt;

use wavetank_kernels::elementwise::Elementwise;
use wavetank_kernels::gemm::Tile;
use wavetank_kernels::reduction::Reduction;
use wavetank_kernels::{Kernel, Scalar, Tensor, Term, View};

use crate::{Binary, Element, Error, Kind, Operand, Operation, Result, Target, Workspace};

/// What one execution gives a tensor that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binding {
    /// The device address of the element whose indices are all 0.
    pub address: u64,
    /// Its factor's real and imaginary parts. Where that makes a term 0, the term's tensors aren't read.
    pub scale: [f64; 2],
}

impl Binding {
    /// A tensor with the factor 1.
    pub fn at(address: u64) -> Self {
        Self { address, scale: [1.0, 0.0] }
    }

    fn scalar(self, compute: Element) -> Scalar {
        Scalar::complex(compute.arithmetic(), self.scale[0], self.scale[1])
    }
}

/// The memory of one execution.
#[derive(Clone, Debug, PartialEq)]
pub struct Bindings {
    /// One for each of [`Operation::sources`]. Only a source with the output's own layout may overlap the output,
    /// and only if it isn't reduced.
    pub sources: Vec<Binding>,
    /// The device address of the output.
    pub output: u64,
    /// Scratch space.
    pub workspace: Workspace,
}

/// One way to compute an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    method: Method,
    /// Whether the summed range is split among workgroups.
    split: bool,
    workspace: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Elementwise {
        use_lds: bool,
    },
    Reduction,
    Gemm(Tile),
    /// Two contractions, of which the second takes the input with this index.
    Trinary {
        last: usize,
    },
}

impl Candidate {
    /// A number that names it among the operation's candidates, in every release: saved plan caches hold it.
    pub fn id(self) -> u64 {
        let (method, detail) = match self.method {
            Method::Elementwise { use_lds } => (1, use_lds.into()),
            Method::Reduction => (2, 0),
            Method::Gemm(tile) => (3, u64::from(tile.m) * 10_000 + u64::from(tile.n)),
            Method::Trinary { last } => (4, last as u64),
        };
        (detail * 10 + u64::from(self.split)) * 10 + method
    }

    /// The bytes of workspace that it needs.
    pub fn workspace(self) -> u64 {
        self.workspace
    }

    /// `method` with the split that takes `workspace`, if that is any, and then without.
    fn with_and_without_split(method: Method, workspace: u64) -> impl Iterator<Item = Self> {
        let split = (workspace > 0).then_some(Self { method, split: true, workspace });
        split.into_iter().chain([Self { method, split: false, workspace: 0 }])
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.method {
            Method::Elementwise { use_lds: false } => f.write_str("elementwise"),
            Method::Elementwise { use_lds: true } => f.write_str("transpose"),
            Method::Reduction => f.write_str("reduction"),
            Method::Gemm(tile) => write!(f, "gemm_{}x{}", tile.m, tile.n),
            Method::Trinary { last } => write!(f, "trinary_{}_first", ["bc", "ac", "ab"][last]),
        }?;
        f.write_str(if self.split { "_split" } else { "" })
    }
}

impl Operation {
    /// The ways to compute this on `target`, the most promising first. There is at least one.
    pub fn candidates(&self, target: &Target) -> Result<Vec<Candidate>> {
        self.check_types()?;
        self.candidates_of_any_types(target)
    }

    /// The kernels of one of the [`candidates`](Self::candidates), to be launched in order.
    pub fn kernels(&self, target: &Target, candidate: Candidate, bindings: &Bindings) -> Result<Vec<Kernel>> {
        let (wanted, given) = (self.sources().count(), bindings.sources.len());
        if wanted != given {
            return Err(Error::Invalid(format!("the operation reads {wanted} tensors, but {given} are given")));
        }
        if bindings.workspace.bytes < candidate.workspace {
            return Err(Error::Workspace { needed: candidate.workspace, given: bindings.workspace.bytes });
        }
        // A larger workspace must not change the order of sums.
        let workspace = Workspace { bytes: candidate.workspace, ..bindings.workspace };
        let bindings = &Bindings { workspace, ..bindings.clone() };
        Ok(match candidate.method {
            Method::Elementwise { use_lds } => self.elementwise(bindings, use_lds)?.generate()?.into_iter().collect(),
            Method::Reduction => self.reduction(bindings)?.generate(target)?,
            Method::Gemm(tile) => self.gemm(bindings, Some(tile))?.generate(target)?,
            Method::Trinary { last } => self.stages(last)?.kernels(target, candidate.split, bindings)?,
        })
    }

    /// Refuses a source that overlaps the output, unless each element is read only to make the one in its place.
    pub(crate) fn check_aliases(&self, bindings: &Bindings) -> Result<()> {
        let (output, labels) = (&self.output, &self.labels);
        for (index, (source, binding)) in self.sources().zip(&bindings.sources).enumerate() {
            let is_used = binding.scale != [0.0; 2];
            let is_summed = index < self.inputs.len() && self.points() > output.layout.count() as f64;
            let moves_along = labels.iter().all(|&(label, _)| source.stride(label) == output.stride(label));
            let is_same_size = source.layout.element().size() == output.layout.element().size();
            let is_in_place = binding.address == bindings.output && is_same_size && moves_along && !is_summed;
            let places = ((binding.address, &source.layout), (bindings.output, &output.layout));
            if is_used && !is_in_place && crate::overlap::share_memory(places.0, places.1) {
                return Err(Error::Invalid(format!("the output would overwrite {source} before all of it is read")));
            }
        }
        Ok(())
    }

    /// Bindings for questions that no address affects.
    pub fn placeholders(&self, workspace: u64) -> Bindings {
        let sources = self.sources().map(|_| Binding::at(0)).collect();
        Bindings { sources, output: 0, workspace: Workspace { address: 0, bytes: workspace } }
    }

    /// The arithmetic operations that `candidate` needs, without those of unary operators.
    pub fn flops(&self, candidate: Candidate) -> f64 {
        let points = match candidate.method {
            Method::Trinary { last } => self.stages(last).map_or(0.0, |stages| stages.points()),
            _ => self.points(),
        };
        let per_point = match &self.kind {
            Kind::Contraction if self.compute.is_complex() => 8,
            Kind::Contraction => 2,
            Kind::Reduction(_) => 1,
            Kind::Elementwise(joins) => 2 * joins.len() + 1,
        };
        points * per_point as f64
    }

    fn candidates_of_any_types(&self, target: &Target) -> Result<Vec<Candidate>> {
        let bindings = &self.placeholders(0);
        if self.kind == Kind::Contraction {
            return if self.inputs.len() == 3 { self.pairings(target) } else { self.tilings(target, bindings) };
        }
        if !self.reduced_labels().is_empty() {
            return self.reductions(target, bindings);
        }
        let transposes = self.elementwise(bindings, true)?.transposes();
        let methods = [true, false][usize::from(!transposes)..].iter().map(|&use_lds| Method::Elementwise { use_lds });
        Ok(methods.flat_map(|method| Candidate::with_and_without_split(method, 0)).collect())
    }

    fn reductions(&self, target: &Target, bindings: &Bindings) -> Result<Vec<Candidate>> {
        let workspace = self.reduction(bindings)?.workspace_wanted(target)?;
        Ok(Candidate::with_and_without_split(Method::Reduction, workspace).collect())
    }

    fn reduced_labels(&self) -> Vec<i32> {
        self.labels.iter().map(|&(label, _)| label).filter(|&label| !self.output.has(label)).collect()
    }

    /// `operand` with one dimension for each of `labels`.
    fn view(&self, operand: &Operand, labels: &[i32]) -> Result<View> {
        let (lengths, strides): (Vec<_>, Vec<_>) =
            labels.iter().map(|&label| (self.extent(label), operand.stride(label))).unzip();
        Ok(View::strided(&lengths, &strides)?)
    }

    fn tensor(&self, operand: &Operand, address: u64, labels: &[i32]) -> Result<Tensor> {
        Ok(Tensor { element: operand.layout.element(), address, view: self.view(operand, labels)? })
    }

    fn term(&self, operand: &Operand, binding: Binding, labels: &[i32]) -> Result<Term> {
        let tensor = self.tensor(operand, binding.address, labels)?;
        Ok(Term { tensor, operator: operand.operator, scale: binding.scalar(self.compute) })
    }

    /// The first input with the factors of all inputs.
    fn product_binding(&self, bindings: &Bindings) -> Binding {
        let scales = bindings.sources[1..self.inputs.len()].iter().map(|source| source.scale);
        let times = |[a, b]: [f64; 2], [c, d]: [f64; 2]| [a * c - b * d, a * d + b * c];
        let scale = scales.filter(|&scale| scale != [1.0, 0.0]).fold(bindings.sources[0].scale, times);
        Binding { scale, ..bindings.sources[0] }
    }

    fn elementwise(&self, bindings: &Bindings, use_lds: bool) -> Result<Elementwise> {
        let labels = &self.output.modes;
        let terms = self.sources().zip(&bindings.sources).map(|(source, &binding)| self.term(source, binding, labels));
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        let joins = if let Kind::Elementwise(joins) = &self.kind { &joins[..] } else { &[] };
        Ok(Elementwise {
            first: terms.remove(0),
            rest: joins.iter().copied().chain([Binary::Add]).zip(terms).collect(),
            output: self.tensor(&self.output, bindings.output, labels)?,
            compute: self.compute,
            use_lds,
        })
    }

    /// A reduction, or a contraction of two inputs.
    fn reduction(&self, bindings: &Bindings) -> Result<Reduction> {
        let kept = &self.output.modes;
        let all = &[&kept[..], &self.reduced_labels()].concat();
        let weight = self.inputs.get(1).map(|input| self.term(input, Binding::at(bindings.sources[1].address), all));
        let addend = self.addend.as_ref().map(|addend| self.term(addend, bindings.sources[self.inputs.len()], kept));
        Ok(Reduction {
            input: self.term(&self.inputs[0], self.product_binding(bindings), all)?,
            weight: weight.transpose()?,
            addend: addend.transpose()?,
            output: self.tensor(&self.output, bindings.output, kept)?,
            operator: if let Kind::Reduction(operator) = self.kind { operator } else { Binary::Add },
            compute: self.compute,
            workspace: bindings.workspace,
        })
    }
}
