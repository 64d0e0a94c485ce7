//! A contraction of three inputs as two of two, with the intermediate in the workspace.

use wavetank_kernels::Kernel;

use super::{Binding, Bindings, Candidate, Method};
use crate::{Kind, Layout, Operand, Operation, Result, Target, Workspace};

const ALIGNMENT: u64 = 256;

pub(super) struct Stages<'a> {
    whole: &'a Operation,
    /// The inputs in the order of their use.
    order: [usize; 3],
    first: Operation,
    second: Operation,
}

impl Operation {
    /// The three choices of the first pair, by their arithmetic. One whose intermediate cannot exist is left out.
    pub(super) fn pairings(&self, target: &Target) -> Result<Vec<Candidate>> {
        let mut possible: Vec<Stages> = [2, 1, 0].into_iter().flat_map(|last| self.stages(last)).collect();
        if possible.is_empty() {
            possible.push(self.stages(2)?);
        }
        possible.sort_by(|one, other| one.points().total_cmp(&other.points()));
        let mut candidates = Vec::new();
        for stages in possible {
            let method = Method::Trinary { last: stages.order[2] };
            let [first, second] = stages.choices(target, true)?;
            let splits = Candidate::with_and_without_split(method, first.workspace.max(second.workspace));
            let intermediate = stages.intermediate_bytes();
            candidates.extend(splits.map(|it| Candidate { workspace: it.workspace + intermediate, ..it }));
        }
        Ok(candidates)
    }

    pub(super) fn stages(&self, last: usize) -> Result<Stages<'_>> {
        let order = [[1, 2, 0], [0, 2, 1], [0, 1, 2]][last];
        let [a, b, c] = order.map(|index| self.inputs[index].clone());
        let is_kept = |label| (a.has(label) || b.has(label)) && (c.has(label) || self.output.has(label));
        let (modes, extents): (Vec<i32>, Vec<u64>) =
            self.labels.iter().filter(|known| is_kept(known.0)).copied().unzip();
        // The intermediate has the type of the sums, so it is neither rounded nor in danger of overflow.
        let compute = self.compute.arithmetic();
        let intermediate = Operand::new(Layout::column_major(compute, &extents)?, &modes);
        let first = Self::new(Kind::Contraction, vec![a, b], None, intermediate.clone(), self.compute)?;
        let (addend, output) = (self.addend.clone(), self.output.clone());
        let second = Self::new(Kind::Contraction, vec![intermediate, c], addend, output, compute)?;
        Ok(Stages { whole: self, order, first, second })
    }
}

impl Stages<'_> {
    pub fn points(&self) -> f64 {
        self.first.points() + self.second.points()
    }

    pub fn kernels(&self, target: &Target, split: bool, bindings: &Bindings) -> Result<Vec<Kernel>> {
        let (intermediate, size) = (bindings.workspace.address, self.intermediate_bytes());
        let workspace = Workspace { address: intermediate + size, bytes: bindings.workspace.bytes - size };
        let scale = self.whole.product_binding(bindings).scale;
        let [mut a, b, c] = self.order.map(|index| Binding::at(bindings.sources[index].address));
        if scale == [0.0; 2] {
            a.scale = scale;
        }
        let first = Bindings { sources: vec![a, b], output: intermediate, workspace };
        let sources = [&[Binding { address: intermediate, scale }, c], &bindings.sources[3..]].concat();
        let second = Bindings { sources, output: bindings.output, workspace };

        let choices = self.choices(target, split)?;
        let mut kernels = self.first.kernels(target, choices[0], &first)?;
        kernels.extend(self.second.kernels(target, choices[1], &second)?);
        Ok(kernels)
    }

    fn intermediate_bytes(&self) -> u64 {
        let layout = &self.first.output.layout;
        (layout.count() * layout.element().size() as u64).next_multiple_of(ALIGNMENT)
    }

    /// The best candidate of each stage.
    fn choices(&self, target: &Target, may_split: bool) -> Result<[Candidate; 2]> {
        let best = |stage: &Operation| -> Result<Candidate> {
            let mut candidates = stage.candidates_of_any_types(target)?.into_iter();
            Ok(candidates.find(|candidate| may_split || !candidate.split).expect("each method also comes unsplit"))
        };
        Ok([best(&self.first)?, best(&self.second)?])
    }
}
