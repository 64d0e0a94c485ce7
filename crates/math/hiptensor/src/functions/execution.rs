//! The six functions that run a plan.

use wavetank_tensor::hip::Stream;
use wavetank_tensor::{Binding, Bindings, Kind, Operand, Workspace};

use super::handle::Handle;
use super::plans::Plan;
use crate::boundary::{Address, Array, needed};
use crate::codes::scalar;
use crate::logger::{Level, log, wants};
use crate::status::{Result, Status};

type Scalar = Array<u8>;

/// The arguments of one of those functions.
struct Call<'a> {
    /// The kind of operation that the function runs, whatever its operators.
    runs: fn(&Kind) -> bool,
    /// Each input with its letter in the header, and its scalar if it has one.
    inputs: &'a [(char, Address, Option<Scalar>)],
    addend: Option<(char, Address, Scalar)>,
    output: (char, Address),
    workspace: Option<(Address, u64)>,
    stream: Stream,
}

const CONTRACTION: fn(&Kind) -> bool = |kind| matches!(kind, Kind::Contraction);
const ELEMENTWISE: fn(&Kind) -> bool = |kind| matches!(kind, Kind::Elementwise(_));
const REDUCTION: fn(&Kind) -> bool = |kind| matches!(kind, Kind::Reduction(_));

impl Call<'_> {
    fn run(self, handle: Option<&Handle>, plan: Option<&Plan>) -> Result<()> {
        let (handle, plan) = (needed(handle, "handle")?, needed(plan, "plan")?);
        let operation = &plan.operation;
        if !(self.runs)(operation.kind()) || operation.inputs().len() != self.inputs.len() {
            return Err(Status::InvalidValue.because(format!("the plan is for another function: {operation}")));
        }
        let bindings = self.bindings(plan)?;
        handle.context.check_current()?;
        let Some(plan) = &plan.plan else { return Ok(operation.check_types()?) };
        if !wants(Level::Performance) {
            return Ok(plan.execute(&bindings, self.stream).map(drop)?);
        }
        if let (candidate, Some(milliseconds)) = plan.execute_timed(&bindings, self.stream)? {
            let per_second = |amount: f64| amount * 1e3 / f64::from(milliseconds).max(1e-6);
            log(Level::Performance, || {
                let (id, flops, bytes) = (candidate.id(), operation.flops(candidate), operation.moved_bytes());
                let (tera, giga) = (per_second(flops) / 1e12, per_second(bytes) / 1e9);
                format!(
                    "KernelId: {id} KernelName: {candidate}, {milliseconds:.3} ms, {tera:.3} TFlops/s, {giga:.3} GB/s"
                )
            });
        }
        Ok(())
    }

    fn bindings(&self, plan: &Plan) -> Result<Bindings> {
        let Plan { operation, scalar_type, .. } = plan;
        let is_contraction = CONTRACTION(operation.kind());
        let for_null = if is_contraction { Status::InvalidValue } else { Status::NotInitialized };
        let scale = |letter: char, pointer: Scalar| match pointer.get(scalar_type.size()) {
            Some(bytes) => Ok(scalar(*scalar_type, &bytes)),
            None => Err(for_null.because(format!("the scalar of {letter} is null"))),
        };
        let address = |letter: char, Address(address), Operand { layout, .. }: &Operand| {
            let alignment = layout.element().real().size() as u64;
            if address == 0 && layout.count() > 0 {
                Err(for_null.because(format!("{letter} is null")))
            } else if address % alignment != 0 {
                Err(Status::InvalidValue.because(format!("{letter} is {address:#x}, not a multiple of {alignment}")))
            } else {
                Ok(address)
            }
        };

        let mut sources = Vec::new();
        for (&(letter, pointer, factor), operand) in self.inputs.iter().zip(operation.inputs()) {
            let scale = factor.map_or(Ok([1.0, 0.0]), |factor| scale(letter, factor))?;
            sources.push(Binding { address: address(letter, pointer, operand)?, scale });
        }
        if let Some(((letter, pointer, beta), operand)) = self.addend.zip(operation.sources().nth(sources.len())) {
            // A contraction that adds nothing needs neither beta nor the tensor.
            let adds_nothing = is_contraction && pointer.0 == 0 && (beta.is_null() || scale(letter, beta)? == [0.0; 2]);
            sources.push(match adds_nothing {
                true => Binding { address: 0, scale: [0.0; 2] },
                false => Binding { scale: scale(letter, beta)?, address: address(letter, pointer, operand)? },
            });
        }
        let workspace = self.workspace.filter(|(pointer, _)| pointer.0 != 0);
        Ok(Bindings {
            sources,
            output: address(self.output.0, self.output.1, operation.output())?,
            workspace: workspace.map(|(Address(address), bytes)| Workspace { address, bytes }).unwrap_or_default(),
        })
    }
}

entries! {
    fn hiptensorContract(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, B: Address, beta: Scalar, C: Address,
        D: Address, workspace: Address, workspaceSize: u64, stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha)), ('B', B, None)];
        let (addend, workspace) = (Some(('C', C, beta)), Some((workspace, workspaceSize)));
        Call { runs: CONTRACTION, inputs, addend, output: ('D', D), workspace, stream }.run(handle, plan)
    }

    fn hiptensorContractTrinary(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, B: Address, C: Address, beta: Scalar,
        D: Address, E: Address, workspace: Address, workspaceSize: u64, stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha)), ('B', B, None), ('C', C, None)];
        let (addend, workspace) = (Some(('D', D, beta)), Some((workspace, workspaceSize)));
        Call { runs: CONTRACTION, inputs, addend, output: ('E', E), workspace, stream }.run(handle, plan)
    }

    fn hiptensorPermute(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, B: Address, stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha))];
        Call { runs: ELEMENTWISE, inputs, addend: None, output: ('B', B), workspace: None, stream }.run(handle, plan)
    }

    fn hiptensorElementwiseBinaryExecute(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, gamma: Scalar, C: Address, D: Address,
        stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha)), ('C', C, Some(gamma))];
        Call { runs: ELEMENTWISE, inputs, addend: None, output: ('D', D), workspace: None, stream }.run(handle, plan)
    }

    fn hiptensorElementwiseTrinaryExecute(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, beta: Scalar, B: Address,
        gamma: Scalar, C: Address, D: Address, stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha)), ('B', B, Some(beta)), ('C', C, Some(gamma))];
        Call { runs: ELEMENTWISE, inputs, addend: None, output: ('D', D), workspace: None, stream }.run(handle, plan)
    }

    fn hiptensorReduce(
        handle: Option<&Handle>, plan: Option<&Plan>, alpha: Scalar, A: Address, beta: Scalar, C: Address, D: Address,
        workspace: Address, workspaceSize: u64, stream: Stream,
    ) {
        let inputs = &[('A', A, Some(alpha))];
        let (addend, workspace) = (Some(('C', C, beta)), Some((workspace, workspaceSize)));
        Call { runs: REDUCTION, inputs, addend, output: ('D', D), workspace, stream }.run(handle, plan)
    }
}
