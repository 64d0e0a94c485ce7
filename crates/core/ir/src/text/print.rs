//! Blocks to text. Results are numbered in order, and constants are written where they are used.

use std::fmt::{self, Write};

use super::Syntax;
use crate::{Block, Location, Node, Op, Reg, Type, Value};

#[derive(Default)]
pub struct Printer {
    /// The present line, with a space before each word.
    line: String,
    /// How each node so far is written as an operand.
    names: Vec<String>,
    /// The block's [`Location::state`], once its own location has been written.
    state: u64,
}

impl Printer {
    pub fn word(&mut self, word: impl fmt::Display) {
        _ = write!(self.line, " {word}");
    }

    pub fn value(&mut self, value: Value) {
        self.word(self.names.get(value.index()).map_or("%?", String::as_str).to_owned());
    }

    pub fn location(&mut self, Location { pc, state }: Location) {
        self.word(if state == self.state { format!("{pc:#x}") } else { format!("{pc:#x}/{state:#x}") });
    }

    fn node(&mut self, node: &Node, name: &str) {
        if node.ty == Type::Unit {
            node.shape.print(self);
        } else {
            self.word(format_args!("{name}: {:?}", node.shape));
            node.ty.print(self);
            self.word("=");
        }
        node.op.print(self);
        for &arg in &node.args {
            self.value(arg);
        }
        if node.origin != 0 {
            self.word(format_args!("@{}", node.origin));
        }
    }

    pub(super) fn unless_default<T: Syntax + Default + PartialEq>(&mut self, item: T) {
        if item != T::default() {
            item.print(self);
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut printer, mut results) = (Printer::default(), 0);
        printer.location(self.location);
        printer.state = self.location.state;
        for instruction in &self.instructions {
            printer.word(instruction.bytes);
        }
        writeln!(f, "block{}", std::mem::take(&mut printer.line))?;
        for node in &self.nodes {
            let name = match (node.op, node.ty) {
                (Op::Const(bits), Type::Bool) => (bits != 0).to_string(),
                (Op::Const(bits), Type::B32) => format!("{bits:#x}"),
                (Op::Const(bits), _) => format!("{bits:#x}L"),
                _ => format!("%{results}"),
            };
            if !matches!(node.op, Op::Const(_)) {
                results += usize::from(node.ty != Type::Unit);
                printer.node(node, &name);
                writeln!(f, " {}", std::mem::take(&mut printer.line))?;
            }
            printer.names.push(name);
        }
        self.exit.print(&mut printer);
        writeln!(f, " {}", printer.line)
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reg::Scalar(number) => write!(f, "s{number}"),
            Reg::Vector(number) => write!(f, "v{number}"),
        }
    }
}
