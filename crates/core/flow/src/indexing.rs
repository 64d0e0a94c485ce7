//! Replaces register indexing with a choice among the registers that the index can name.
//!
//! ```text
//! before:  x = ReadIndexed (i & 1) + 4
//! after:   x = select(n == 5, v5, select(n == 4, v4, v0))
//! ```

use wavetank_ir::{Block, File, KnownBits, Node, Op, Reg, Shape, Type, Value, scalar};

use crate::Kernel;

impl Kernel {
    /// Removes every `ReadIndexed` and `WriteIndexed`, for a back end whose registers have no addresses.
    /// As on hardware, an index reaches only the `vector_registers` that the kernel declares.
    pub fn expand_indexing(&mut self, vector_registers: u16) {
        let is_indexed = |node: &Node| matches!(node.op, Op::ReadIndexed(_) | Op::WriteIndexed(_));
        let mut changed = false;
        for block in self.blocks.iter_mut().filter(|block| block.code.nodes.iter().any(is_indexed)) {
            expand(&mut block.code, vector_registers);
            changed = true;
        }
        if changed {
            self.remove_dead_writes();
        }
    }
}

fn expand(block: &mut Block, vector_registers: u16) {
    let mut known = vec![];
    for node in &block.nodes {
        known.push(KnownBits::of(block, node, &known));
    }
    let mut renamed: Vec<Value> = vec![];
    for mut node in std::mem::take(&mut block.nodes) {
        let index = node.args.first().map(|arg| known[arg.index()]);
        node.args.iter_mut().for_each(|arg| *arg = renamed[arg.index()]);
        let (Op::ReadIndexed(file) | Op::WriteIndexed(file), Some(index)) = (node.op, index) else {
            renamed.push(block.push(node));
            continue;
        };
        let (register, count): (fn(u16) -> Reg, _) =
            if file == File::Scalar { (Reg::Scalar, scalar::TTMP) } else { (Reg::Vector, vector_registers) };
        let mut push = |op, args: &[Value], ty, shape| {
            block.push(Node { op, args: args.iter().copied().collect(), ty, shape, origin: node.origin })
        };
        let mut result = push(Op::Read(register(0)), &[], Type::B32, node.shape);
        for number in index.least..(index.most + 1).min(count.into()) {
            let (reg, constant) = (register(number as u16), push(Op::Const(number), &[], Type::B32, Shape::Wave));
            let is_named = push(Op::Equal, &[node.args[0], constant], Type::Bool, Shape::Wave);
            let old = push(Op::Read(reg), &[], Type::B32, node.shape);
            if let Some(&new) = node.args.get(1) {
                let merged = push(Op::Select, &[is_named, new, old], Type::B32, node.shape);
                push(Op::Write(reg), &[merged], Type::Unit, node.shape);
            } else {
                result = push(Op::Select, &[is_named, old, result], Type::B32, node.shape);
            }
        }
        renamed.push(result);
    }
    block.exit.values_mut().into_iter().flatten().for_each(|value| *value = renamed[value.index()]);
}
