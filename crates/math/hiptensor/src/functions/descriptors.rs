//! Descriptors of tensors and operations.

use std::sync::LazyLock;

use wavetank_tensor::{Kind, Layout, Operand, Operation};

use super::attributes::Attributes;
use super::handle::Handle;
use super::switch;
use crate::boundary::{Array, New, needed};
use crate::codes::{binary, compute_type, data_type, unary};
use crate::status::{Result, Status};

static IS_COLUMN_MAJOR: LazyLock<bool> = LazyLock::new(|| switch("HIPTENSOR_DEFAULT_STRIDES_COL_MAJOR") != Some(false));

const IDENTITY: i32 = 1;

pub struct Descriptor {
    pub operation: Operation,
    pub attributes: Attributes,
}

type Tensor<'a> = Option<&'a Layout>;
type Modes = Array<i32>;
/// A tensor's letter in the header, and the three arguments that describe it.
type Described<'a> = (char, Tensor<'a>, Modes, i32);

fn operand((letter, tensor, modes, operator): Described) -> Result<Operand> {
    let layout = needed(tensor, format_args!("desc{letter}"))?.clone();
    let modes = needed(modes.get(layout.extents().len()), format_args!("mode{letter}"))?;
    Ok(Operand { layout, modes, operator: unary(operator)? })
}

fn describe(
    kind: Kind,
    inputs: &[Described],
    addend: Option<Described>,
    (letter, tensor, modes): (char, Tensor, Modes),
    compute: i32,
) -> Result<Descriptor> {
    let inputs: Vec<_> = inputs.iter().copied().map(operand).collect::<Result<_>>()?;
    let addend = addend.map(operand).transpose()?;
    let output = operand((letter, tensor, modes, IDENTITY))?;
    if let (Kind::Reduction(_), Some(addend)) = (&kind, &addend) {
        check_reduction(&inputs[0], addend, &output)?;
    }
    let operation = Operation::new(kind, inputs, addend, output, compute_type(compute)?)?;
    // The interface reports the other operations' types when they are executed.
    if *operation.kind() == Kind::Contraction {
        operation.check_types()?;
    }
    Ok(Descriptor { attributes: Attributes::new(&operation), operation })
}

/// hipTensor's own rules for a reduction, which are stricter than ours.
fn check_reduction(input: &Operand, addend: &Operand, output: &Operand) -> Result<()> {
    if (&addend.layout, &addend.modes) != (&output.layout, &output.modes) {
        return Err(Status::NotSupported.because(format!("C is {addend}, but must be like D, which is {output}")));
    }
    if !output.modes.iter().all(|mode| input.modes.contains(mode)) {
        return Err(Status::NotSupported.because(format!("D is {output}, with a mode that A lacks: {input}")));
    }
    Ok(())
}

fn layout(count: usize, lens: Array<i64>, strides: Array<i64>, code: i32) -> Result<Layout> {
    let element = data_type(code)?;
    Layout::check_rank(count)?;
    let lens = lens.get(count).filter(|_| !lens.is_null() || strides.is_null());
    let lens = lens.ok_or_else(|| Status::InvalidValue.because("lens is null"))?;
    let extents = lens.iter().map(|&length| u64::try_from(length).ok()).collect::<Option<Vec<_>>>();
    let extents =
        extents.ok_or_else(|| Status::InvalidValue.because(format!("lens has a negative extent: {lens:?}")))?;
    Ok(match strides.get(count) {
        Some(strides) => Layout::strided(element, &extents, &strides),
        None if *IS_COLUMN_MAJOR => Layout::column_major(element, &extents),
        None => Layout::row_major(element, &extents),
    }?)
}

entries! {
    fn hiptensorCreateTensorDescriptor(
        handle: Option<&Handle>, desc: New<Layout>, numModes: u32, lens: Array<i64>, strides: Array<i64>,
        dataType: i32, alignmentRequirement: u32,
    ) {
        needed(handle, "handle")?;
        desc.make("desc", || layout(numModes as usize, lens, strides, dataType))
    }

    fn hiptensorDestroyTensorDescriptor(desc: Option<Box<Layout>>) {
        drop(desc);
        Ok(())
    }

    fn hiptensorCreateContraction(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descB: Tensor, modeB: Modes, opB: i32,
        descC: Tensor, modeC: Modes, opC: i32,
        descD: Tensor, modeD: Modes, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        let inputs = [('A', descA, modeA, opA), ('B', descB, modeB, opB)];
        let addend = descC.map(|_| ('C', descC, modeC, opC));
        desc.make("desc", || describe(Kind::Contraction, &inputs, addend, ('D', descD, modeD), descCompute))
    }

    fn hiptensorCreateContractionTrinary(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descB: Tensor, modeB: Modes, opB: i32,
        descC: Tensor, modeC: Modes, opC: i32,
        descD: Tensor, modeD: Modes, opD: i32,
        descE: Tensor, modeE: Modes, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        let inputs = [('A', descA, modeA, opA), ('B', descB, modeB, opB), ('C', descC, modeC, opC)];
        let addend = descD.map(|_| ('D', descD, modeD, opD));
        desc.make("desc", || describe(Kind::Contraction, &inputs, addend, ('E', descE, modeE), descCompute))
    }

    fn hiptensorCreatePermutation(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descB: Tensor, modeB: Modes, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        let inputs = [('A', descA, modeA, opA)];
        desc.make("desc", || describe(Kind::Elementwise(Vec::new()), &inputs, None, ('B', descB, modeB), descCompute))
    }

    fn hiptensorCreateElementwiseBinary(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descC: Tensor, modeC: Modes, opC: i32,
        descD: Tensor, modeD: Modes, opAC: i32, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        desc.make("desc", || {
            let inputs = [('A', descA, modeA, opA), ('C', descC, modeC, opC)];
            describe(Kind::Elementwise(vec![binary(opAC)?]), &inputs, None, ('D', descD, modeD), descCompute)
        })
    }

    fn hiptensorCreateElementwiseTrinary(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descB: Tensor, modeB: Modes, opB: i32,
        descC: Tensor, modeC: Modes, opC: i32,
        descD: Tensor, modeD: Modes, opAB: i32, opABC: i32, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        desc.make("desc", || {
            let inputs = [('A', descA, modeA, opA), ('B', descB, modeB, opB), ('C', descC, modeC, opC)];
            let kind = Kind::Elementwise(vec![binary(opAB)?, binary(opABC)?]);
            describe(kind, &inputs, None, ('D', descD, modeD), descCompute)
        })
    }

    fn hiptensorCreateReduction(
        handle: Option<&Handle>, desc: New<Descriptor>,
        descA: Tensor, modeA: Modes, opA: i32,
        descC: Tensor, modeC: Modes, opC: i32,
        descD: Tensor, modeD: Modes, opReduce: i32, descCompute: i32,
    ) {
        needed(handle, "handle")?;
        desc.make("desc", || {
            let (inputs, addend) = ([('A', descA, modeA, opA)], ('C', descC, modeC, opC));
            describe(Kind::Reduction(binary(opReduce)?), &inputs, Some(addend), ('D', descD, modeD), descCompute)
        })
    }

    fn hiptensorDestroyOperationDescriptor(desc: Option<Box<Descriptor>>) {
        drop(desc);
        Ok(())
    }
}
