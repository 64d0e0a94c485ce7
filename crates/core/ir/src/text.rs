//! The text form, for people and snapshots. A wave-shaped value is `%n`, and a lane-shaped one `%n[]`.

use std::fmt;

use crate::{Block, Exit, FloatMode, Op, Reg, Shape, Type, Value};

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reg::Scalar(number) => write!(f, "s{number}"),
            Reg::Vector(number) => write!(f, "v{number}"),
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Op::Read(reg) => write!(f, "Read {reg}"),
            Op::Write(reg) => write!(f, "Write {reg}"),
            Op::Float(op, mode) if mode == FloatMode::default() => write!(f, "Float{op:?}"),
            Op::Float(op, mode) => write!(f, "Float{op:?} {mode:?}"),
            Op::Routine(routine) => write!(f, "Routine {}", routine.name),
            Op::Load(at) => write!(f, "Load {:?} {}B {:+}", at.space, at.bytes, at.displacement),
            Op::Store(at) => write!(f, "Store {:?} {}B {:+}", at.space, at.bytes, at.displacement),
            Op::Atomic(at, atomic) => write!(f, "Atomic{atomic:?} {:?} {}B {:+}", at.space, at.bytes, at.displacement),
            op => write!(f, "{op:?}"),
        }
    }
}

impl Block {
    fn name(&self, value: Value) -> String {
        match self.constant(value) {
            Some(bits) => format!("{bits:#x}"),
            None => format!("%{}{}", value.0, if self[value].shape == Shape::Lane { "[]" } else { "" }),
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "block {:#x}, state {:#x}:", self.location.pc, self.location.state)?;
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| !matches!(node.op, Op::Const(_))) {
            write!(f, "  ")?;
            if node.ty != Type::Unit {
                write!(f, "{}: {:?} = ", self.name(Value(index as u32)), node.ty)?;
            }
            write!(f, "{}", node.op)?;
            node.args.iter().try_for_each(|&arg| write!(f, " {}", self.name(arg)))?;
            writeln!(f)?;
        }
        match &self.exit {
            Exit::Jump(next) => writeln!(f, "  jump {:#x}", next.pc),
            Exit::Branch { condition, taken, not_taken } => {
                writeln!(f, "  branch {} {:#x} {:#x}", self.name(*condition), taken.pc, not_taken.pc)
            }
            Exit::Indirect { pc, state } => writeln!(f, "  jump {}, state {}", self.name(*pc), self.name(*state)),
            Exit::Yield { event, operand, next } => {
                writeln!(f, "  yield {event:?} {}, then {:#x}", self.name(*operand), next.pc)
            }
            Exit::Service { service, immediate, next } => {
                writeln!(f, "  service {} {immediate:#x}, then {:#x}", service.name, next.pc)
            }
            Exit::End => writeln!(f, "  end"),
            Exit::Stop(reason) => writeln!(f, "  stop: {reason}"),
        }
    }
}
