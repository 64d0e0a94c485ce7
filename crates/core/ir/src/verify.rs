//! The typing rules, and a check of a block against them.

use crate::{Block, Exit, File, FloatOp, Node, Op, Reg, Shape, Space, Type, Value, operand};

/// The type of an operation's result. A constant has no rule.
pub(crate) fn result_type(block: &Block, op: Op, args: &[Value]) -> Type {
    use FloatOp::*;
    match op {
        Op::Equal | Op::Less(_) | Op::Mask | Op::Float(Compare(_), _) => Type::Bool,
        Op::LaneId | Op::Low | Op::High | Op::Word(_) | Op::Float(ToInt(_) | DoubleToSingle, _) => Type::B32,
        Op::Read(_) | Op::ReadIndexed(_) | Op::Table(_) => Type::B32,
        Op::Readable(_) | Op::Writable(_) => Type::B64,
        Op::Pack | Op::Clock | Op::Float(IntToDouble(_) | SingleToDouble, _) => Type::B64,
        Op::Ballot => ballot_type(block),
        Op::Select => block[args[1]].ty,
        Op::Routine(routine) => routine.result,
        Op::Intrinsic(intrinsic) => intrinsic.result,
        Op::Words => Type::Words(args.len() as u8),
        Op::Load(access) | Op::Atomic(access, _) => Type::Words(access.words() as u8),
        _ if op.has_effect() => Type::Unit,
        _ => block[args[0]].ty,
    }
}

/// The shape of an operation that has the same one whatever its operands' are.
pub(crate) fn fixed_shape(op: Op) -> Option<Shape> {
    match op {
        Op::Const(_) | Op::Ballot | Op::ReadLane => Some(Shape::Wave),
        Op::LaneId | Op::Table(_) | Op::Mask | Op::Shuffle | Op::Permute | Op::Scatter => Some(Shape::Lane),
        Op::Read(reg) | Op::Write(reg) => fixed_shape(Op::ReadIndexed(reg.file())),
        Op::ReadIndexed(file) | Op::WriteIndexed(file) => {
            Some(if file == File::Scalar { Shape::Wave } else { Shape::Lane })
        }
        _ => None,
    }
}

fn ballot_type(block: &Block) -> Type {
    if block.location.lanes() == 64 { Type::B64 } else { Type::B32 }
}

/// Checks that operands come before their users, and have the types and shapes that their operations take.
pub fn verify(block: &Block) -> Result<(), String> {
    for (value, node) in block.values() {
        if node.args.iter().any(|&arg| arg >= value) {
            return Err(format!("{node:?} is malformed: it comes before one of its operands"));
        }
        node_fits(block, node).map_err(|problem| format!("{node:?} is malformed: {problem}"))?;
    }
    exit_fits(block)
}

pub(crate) fn node_fits(block: &Block, node: &Node) -> Result<(), String> {
    let problem = match node.op {
        _ if !types_fit(block, node) => "the operands don't fit",
        _ if !shapes_fit(block, node) || fixed_shape(node.op).is_some_and(|shape| shape != node.shape) => {
            "a shape is wrong"
        }
        Op::Const(bits) if bits <= node.ty.ones() => return Ok(()),
        Op::Const(_) => "the constant is too wide",
        op if node.ty != result_type(block, op, &node.args) => "the result's type is wrong",
        _ => return Ok(()),
    };
    Err(problem.into())
}

pub(crate) fn exit_fits(block: &Block) -> Result<(), String> {
    let wanted = if matches!(block.exit, Exit::Branch { .. }) { Type::Bool } else { Type::B64 };
    let fits = block.exit.values().all(|value| (block[value].ty, block[value].shape) == (wanted, Shape::Wave));
    if fits { Ok(()) } else { Err(format!("the exit needs a wave-shaped {wanted:?}")) }
}

fn types_fit(block: &Block, node: &Node) -> bool {
    use FloatOp as F;
    use Type::*;
    let mut types = [Unit; 6];
    for (ty, &arg) in types.iter_mut().zip(&node.args) {
        *ty = block[arg].ty;
    }
    let types = &types[..node.args.len()];
    let number = if types.first() == Some(&B64) { B64 } else { B32 };
    let numbers = |count: usize| *types == [number; 3][..count];
    let exists = |reg| match reg {
        Reg::Scalar(number) => usize::from(number) < Reg::SCALARS,
        Reg::Vector(number) => {
            usize::from(number) < (crate::VECTOR_WORDS + crate::TOOL_VECTOR_WORDS) / block.location.lanes()
        }
    };
    match node.op {
        Op::Const(_) | Op::LaneId | Op::Table(_) | Op::Fence | Op::Clock => types.is_empty(),
        Op::Matrix(number) => block
            .matrices
            .get(number as usize)
            .is_some_and(|matrix| matrix.reads().chain(matrix.writes()).all(|number| exists(Reg::Vector(number)))),
        Op::Probe(number) => block.probes.get(number as usize).is_some_and(|call| {
            let has_condition = types == [Bool] && node.shape == Shape::Wave;
            (types.is_empty() || has_condition) && call.reads.iter().chain(&call.writes).all(|&reg| exists(reg))
        }),
        Op::Read(reg) => types.is_empty() && exists(reg),
        Op::Write(reg) => types == [B32] && exists(reg),
        Op::Add | Op::Sub | Op::Mul | Op::Min(_) | Op::Max(_) | Op::Equal | Op::Less(_) => numbers(2),
        Op::And | Op::Or | Op::Xor => numbers(2) || types == [Bool, Bool],
        Op::Not => numbers(1) || types == [Bool],
        Op::Shl | Op::Shr(_) => types == [number, B32],
        Op::PopCount | Op::LeadingZeros | Op::TrailingZeros | Op::BitReverse | Op::ReadIndexed(_) => types == [B32],
        Op::Skipped => types == [B32] && node.shape == Shape::Wave,
        Op::MulHigh(_) | Op::Pack | Op::ReadLane | Op::Shuffle | Op::WriteIndexed(_) => types == [B32, B32],
        Op::Permute | Op::DotBytes(..) | Op::DotHalves => types == [B32, B32],
        Op::Readable(_) | Op::Writable(_) => types == [B64] && node.shape == Shape::Wave,
        Op::Select => types == [Bool, B32, B32] || types == [Bool, B64, B64],
        Op::Low | Op::High | Op::Float(F::DoubleToSingle, _) => types == [B64],
        Op::FloatNeg | Op::FloatAbs | Op::Float(F::Sqrt | F::Round(_) | F::ToInt(_), _) => numbers(1),
        Op::Float(F::Add | F::Mul | F::Div | F::Min | F::Max | F::Compare(_), _) => numbers(2),
        Op::Float(F::Fma, _) => numbers(3),
        Op::Float(F::FmaScaled, _) => types == [number, number, number, B32],
        Op::Float(..) => types == [B32],
        Op::Routine(_) | Op::Intrinsic(_) => {
            (1..=4).contains(&types.len()) && types.iter().all(|ty| matches!(ty, Bool | B32 | B64))
        }
        Op::Ballot | Op::Guard => types == [Bool],
        Op::Mask => types == [ballot_type(block)],
        Op::Scatter => types == [B32, B32, Bool],
        Op::Words => (1..=4).contains(&types.len()) && types.iter().all(|&ty| ty == B32),
        Op::Word(word) => matches!(types[..], [Words(count)] if word < count),
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
            let (words, most) = (access.words() as u8, if node.shape == Shape::Wave { 64 } else { 16 });
            let data_fits = match (node.op, types.get(operand::DATA)) {
                (Op::Load(_), None) => true,
                (Op::Store(_), Some(&Words(count))) => count == words,
                (Op::Atomic(..), Some(&Words(count))) => count == words || count == 2 * words,
                _ => false,
            };
            let size_fits =
                matches!(access.bytes, 1 | 2) || access.bytes % 4 == 0 && (4..=most).contains(&access.bytes);
            types.starts_with(&[Bool, B64, B32, B32, B32]) && data_fits && size_fits
        }
    }
}

fn shapes_fit(block: &Block, node: &Node) -> bool {
    let uniform = |position: usize| block[node.args[position]].shape == Shape::Wave;
    match node.op {
        Op::Ballot => true,
        Op::ReadLane => uniform(1),
        Op::Mask | Op::Guard | Op::ReadIndexed(_) | Op::WriteIndexed(File::Vector) => uniform(0),
        op if op.access().is_some() && node.shape == Shape::Lane => uniform(operand::STEP),
        op if op.access().is_some_and(|access| access.space == Space::Scratch) => false,
        _ => node.shape == Shape::Lane || (0..node.args.len()).all(uniform),
    }
}
