//! Operations on [`Tensor`]s, in einsum notation. Each queues its work on the default stream, and gives a new tensor.

use wavetank_hip_client::{Buffer, Stream};
use wavetank_kernels::Notation;

use crate::{
    Binary, Binding, Bindings, Context, Error, Kind, Layout, Number, Operand, Operation, Plan, Preference, Result,
    Tensor, Unary, Workspace,
};

/// `scale * operator(tensor)`, as an input. A reference to a tensor converts to one.
#[derive(Clone, Debug)]
pub struct Term<T> {
    tensor: Tensor<T>,
    operator: Unary,
    scale: [f64; 2],
}

impl<T: Number> From<&Tensor<T>> for Term<T> {
    fn from(tensor: &Tensor<T>) -> Self {
        tensor.map(Unary::Identity)
    }
}

impl<T: Number> Tensor<T> {
    /// This tensor as an input whose elements go through `operator` as they are read.
    pub fn map(&self, operator: Unary) -> Term<T> {
        Term { tensor: self.clone(), operator, scale: [1.0, 0.0] }
    }
}

impl<T> Term<T> {
    /// The same, times a real number.
    pub fn scaled(self, factor: f64) -> Self {
        Self { scale: self.scale.map(|part| part * factor), ..self }
    }
}

/// A term with a label for each mode.
type Labelled<T> = (Term<T>, Vec<i32>);

impl Context {
    /// The product of any number of inputs, summed over the labels that the output lacks, as `numpy.einsum` gives it.
    /// A mode of extent 1 is broadcast.
    pub fn einsum<T: Number>(
        &self,
        notation: &str,
        inputs: impl IntoIterator<Item: Into<Term<T>>>,
    ) -> Result<Tensor<T>> {
        let (mut inputs, output) = label(notation, inputs.into_iter().map(Into::into).collect())?;
        // A plan takes up to three inputs. Until then, the pair with the smallest result goes first.
        while inputs.len() > 3 {
            let pairs = (1..inputs.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
            let size = |pair: &[usize; 2]| {
                let extents = kept_labels(&inputs, *pair, &output).into_iter().map(|label| extent(&inputs, label));
                extents.fold(1, u64::saturating_mul)
            };
            let [first, second] = pairs.min_by_key(size).unwrap_or([0, 1]);
            let kept = kept_labels(&inputs, [first, second], &output);
            let pair = [inputs.remove(second), inputs.remove(first)];
            inputs.push(((&self.evaluate(Kind::Contraction, &pair, &kept)?).into(), kept));
        }
        self.evaluate(
            if inputs.len() == 1 { Kind::Reduction(Binary::Add) } else { Kind::Contraction },
            &inputs,
            &output,
        )
    }

    /// One input, reduced by `operator` over the labels that the output lacks. Its scale applies to the result.
    pub fn reduce<T: Number>(&self, notation: &str, input: impl Into<Term<T>>, operator: Binary) -> Result<Tensor<T>> {
        let (inputs, output) = label(notation, vec![input.into()])?;
        self.evaluate(Kind::Reduction(operator), &inputs, &output)
    }

    /// The inputs joined from left to right by `operators`, of which there is one fewer.
    pub fn elementwise<T: Number>(
        &self,
        notation: &str,
        inputs: impl IntoIterator<Item: Into<Term<T>>>,
        operators: &[Binary],
    ) -> Result<Tensor<T>> {
        let (inputs, output) = label(notation, inputs.into_iter().map(Into::into).collect())?;
        self.evaluate(Kind::Elementwise(operators.to_vec()), &inputs, &output)
    }

    fn evaluate<T: Number>(&self, kind: Kind, inputs: &[Labelled<T>], labels: &[i32]) -> Result<Tensor<T>> {
        let mut operands = Vec::new();
        for (Term { tensor, operator, .. }, labels) in inputs {
            if tensor.context.device() != self.device() {
                return Err(Error::OtherDevice(tensor.context.device()));
            }
            operands.push(Operand { operator: *operator, ..Operand::new(tensor.layout.clone(), labels) });
        }
        let shape: Vec<u64> = labels.iter().map(|&label| extent(inputs, label)).collect();
        let output = Operand::new(Layout::row_major(T::ELEMENT, &shape)?, labels);
        let operation = Operation::new(kind, operands, None, output, T::ELEMENT.arithmetic())?;
        let plan = Plan::new(self, &operation, Preference::default())?;

        let result = Tensor::unwritten(self, &shape)?;
        // Freeing device memory waits for the device, so the kernels finish before any of theirs goes.
        let scratch = Buffer::new(plan.workspace() as usize)?;
        let workspace = Workspace { address: scratch.address(), bytes: plan.workspace() };
        let sources = inputs.iter().map(|(term, _)| Binding { address: term.tensor.address(), scale: term.scale });
        plan.execute(&Bindings { sources: sources.collect(), output: result.address(), workspace }, Stream::DEFAULT)?;
        Ok(result)
    }
}

/// Gives each input its labels, stretches its modes of extent 1 to the others' extent, and gives the output's labels.
fn label<T: Number>(notation: &str, terms: Vec<Term<T>>) -> Result<(Vec<Labelled<T>>, Vec<i32>)> {
    let ranks: Vec<usize> = terms.iter().map(|term| term.tensor.shape().len()).collect();
    let Notation { inputs, output } = Notation::parse(notation, &ranks)?;
    let inputs: Vec<Labelled<T>> = terms.into_iter().zip(inputs).collect();
    let stretched = inputs.iter().map(|(term, labels)| {
        let modes = labels.iter().zip(term.tensor.shape());
        let shape: Vec<u64> = modes.map(|(&label, &own)| if own == 1 { extent(&inputs, label) } else { own }).collect();
        let tensor = term.tensor.strided(0, &shape, term.tensor.layout.strides())?;
        Ok((Term { tensor, ..*term }, labels.clone()))
    });
    Ok((stretched.collect::<Result<_>>()?, output))
}

/// The first extent other than 1 that an input gives `label`.
fn extent<T: Number>(inputs: &[Labelled<T>], label: i32) -> u64 {
    let mut modes = inputs.iter().flat_map(|(term, labels)| labels.iter().zip(term.tensor.shape()));
    modes.find(|&(&other, &extent)| other == label && extent != 1).map_or(1, |(_, &extent)| extent)
}

/// The labels of a pair of inputs that the other inputs or the output have.
fn kept_labels<T>(inputs: &[Labelled<T>], pair: [usize; 2], output: &[i32]) -> Vec<i32> {
    let others = || inputs.iter().enumerate().filter(|(index, _)| !pair.contains(index)).map(|(_, input)| &input.1);
    let mut labels = pair.map(|index| &inputs[index].1[..]).concat();
    labels.retain(|label| output.contains(label) || others().any(|other| other.contains(label)));
    labels.sort_unstable();
    labels.dedup();
    labels
}
