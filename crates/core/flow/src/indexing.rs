//! Replaces register indexing with a choice among the registers that the index can name.
//!
//! ```text
//! before:  x = ReadIndexed (i & 1) + 4
//! after:   x = select(n == 5, v5, select(n == 4, v4, v0))
//! ```

use wavetank_ir::{Block, Builder, File, Node, Op, Reg, Rewriter, scalar};

use crate::FlowGraph;

impl FlowGraph {
    /// Removes every `ReadIndexed` and `WriteIndexed`, for a back end whose registers have no addresses.
    /// As on hardware, an index reaches only the `vector_registers` that the kernel declares.
    pub fn expand_indexing(&mut self, vector_registers: u16) {
        let is_indexed = |node: &Node| matches!(node.op, Op::ReadIndexed(_) | Op::WriteIndexed(_));
        let mut changed = false;
        for block in self.blocks.iter_mut().filter(|block| block.code.nodes.iter().any(is_indexed)) {
            block.code = expand(&block.code, vector_registers);
            changed = true;
        }
        if changed {
            self.remove_dead_writes();
        }
    }
}

fn expand(old: &Block, vector_registers: u16) -> Block {
    let mut rewriter = Rewriter::new(old, Builder::new(old.location));
    while let Some((value, node)) = rewriter.next_node() {
        let (Op::ReadIndexed(file) | Op::WriteIndexed(file)) = node.op else { continue };
        let (register, count): (fn(u16) -> Reg, _) =
            if file == File::Scalar { (Reg::Scalar, scalar::TTMP) } else { (Reg::Vector, vector_registers) };
        let (args, b) = (rewriter.args(value), &mut rewriter.b);
        let (index, mut result) = (b.known(args[0]), b.read(register(0)));
        for number in index.least..(index.most + 1).min(count.into()) {
            let reg = register(number as u16);
            let (is_named, present) = (b.equal(args[0], number), b.read(reg));
            if let Some(&new) = args.get(1) {
                let merged = b.select(is_named, new, present);
                b.write(reg, merged);
            } else {
                result = b.select(is_named, present, result);
            }
        }
        rewriter.replace(value, result);
    }
    let exit = rewriter.exit();
    rewriter.b.finish_unfolded(exit)
}
