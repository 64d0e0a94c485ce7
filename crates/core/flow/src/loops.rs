//! Gives a loop one way out.
//!
//! A compiler that wants structured code does this itself, but to values and not registers. Each exit then has its own
//! copy of all that is live, and a GEMM's accumulators no longer fit.
//!
//! ```text
//! before:  a: branch x, b    b: branch y, a
//! after:   a: way = 0; branch out, b    b: way = 1; branch out, a    out: branch way == 0, x, y
//! ```

use std::collections::BTreeSet;

use wavetank_ir::{Builder, Exit, Node, Op, Reg, SCALAR_REGISTERS, Shape, TOOL_SCALARS, Type};

use crate::{BasicBlock, FlowGraph};

impl FlowGraph {
    /// Does that for the loops that carry at least `least_live` registers. The new blocks have no instructions.
    pub fn funnel_loop_exits(&mut self, least_live: usize) {
        // No tool runs here, so a tool's registers are free to say which way was taken.
        for way in (SCALAR_REGISTERS..SCALAR_REGISTERS + TOOL_SCALARS).map(|number| Reg::Scalar(number as u16)) {
            let predecessors = self.predecessors();
            let mut headers =
                (0..self.blocks.len()).rev().filter(|&block| self.blocks[block].live_in.iter().count() >= least_live);
            let Some(exits) = headers.find_map(|header| self.scattered_exits(header, &predecessors)) else { return };
            self.funnel(&exits, way);
            self.put_in_order();
            self.remove_dead_writes();
        }
    }

    /// The edges that leave the loop at `header`, each as a block and a position among its successors, if it is a
    /// loop and they lead to several places.
    fn scattered_exits(&self, header: usize, predecessors: &[Vec<usize>]) -> Option<Vec<(usize, usize)>> {
        let mut pending: Vec<usize> = predecessors[header].iter().copied().filter(|&from| from >= header).collect();
        pending.first()?;
        let mut body = BTreeSet::from([header]);
        while let Some(block) = pending.pop() {
            // Otherwise the cycle has another way in.
            (block >= header).then_some(())?;
            pending.extend(if body.insert(block) { &predecessors[block][..] } else { &[] });
        }
        let edges =
            body.iter().flat_map(|&block| (0..self.blocks[block].successors.len()).map(move |edge| (block, edge)));
        let exits: Vec<_> =
            edges.filter(|&(block, edge)| !body.contains(&self.blocks[block].successors[edge])).collect();
        let targets = BTreeSet::from_iter(exits.iter().map(|&(block, edge)| self.blocks[block].successors[edge]));
        let are_branches = exits.iter().all(|&(block, _)| matches!(self.blocks[block].code.exit, Exit::Branch { .. }));
        (targets.len() > 1 && are_branches).then_some(exits)
    }

    fn funnel(&mut self, exits: &[(usize, usize)], way: Reg) {
        let (first_test, mut targets) = (self.blocks.len(), vec![]);
        for (number, &(block, edge)) in (0..).zip(exits) {
            let BasicBlock { code, successors, .. } = &mut self.blocks[block];
            targets.push(std::mem::replace(&mut successors[edge], first_test));
            let origin = code.instructions.len().saturating_sub(1) as u32;
            let node =
                Node { op: Op::Const(number), args: Default::default(), ty: Type::B32, shape: Shape::Wave, origin };
            let args = [code.push(node.clone())].into_iter().collect();
            code.push(Node { op: Op::Write(way), args, ty: Type::Unit, ..node });
        }
        for number in 0..targets.len() - 1 {
            let otherwise = if number + 2 == targets.len() { targets[number + 1] } else { first_test + number + 1 };
            let location = self.blocks[targets[number]].code.location;
            let mut builder = Builder::new(location);
            let taken = builder.read(way);
            let condition = builder.equal(taken, number as u64);
            let code = builder.finish(Exit::Branch { condition, taken: location, not_taken: location });
            self.blocks.push(BasicBlock::new(code, vec![targets[number], otherwise]));
        }
    }
}
