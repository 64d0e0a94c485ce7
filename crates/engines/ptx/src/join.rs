//! Joins each block to the one before it, if that is its only way in and leads nowhere else. A barrier between the two
//! becomes a node. So a product after a barrier is in one block with the loads of its factors.

use std::sync::Arc;

use wavetank_flow::{BasicBlock, FlowGraph};
use wavetank_ir::{Block, Builder, Event, Exit, Node, Op, ProbeCall, Rewriter, Shape, Type};

/// The code of the probe that stands for a workgroup's barrier.
struct Barrier;

pub(crate) fn is_barrier(block: &Block, node: &Node) -> bool {
    matches!(node.op, Op::Probe(number) if block.probes[number as usize].probe.is::<Barrier>())
}

/// The kernel must have been [admitted](crate::admit) for a grid.
pub(crate) fn kernel(kernel: &mut FlowGraph) {
    let (predecessors, mut heads) = (kernel.predecessors(), vec![0]);
    for (number, predecessors) in predecessors.iter().enumerate().skip(1) {
        let (earlier, later) = kernel.blocks.split_at_mut(number);
        let head = &mut earlier[heads[heads.len() - 1]];
        if predecessors.len() == 1 && head.successors == [number] && can_join(&head.code, &later[0].code) {
            append(head, &later[0]);
        } else {
            heads.push(number);
        }
    }
    for (&head, &next) in heads.iter().zip(heads[1..].iter().chain([&kernel.blocks.len()])) {
        let code = &mut kernel.blocks[head].code;
        if next > head + 1 {
            let mut rewriter = Rewriter::new(code, Builder::new(code.location));
            let exit = rewriter.exit();
            *code = rewriter.b.finish_unfolded(exit);
        }
    }
    kernel.keep(&heads);
    kernel.remove_dead_writes();
}

/// A block with no instructions is the start, or stands for code that is not mapped.
fn can_join(first: &Block, second: &Block) -> bool {
    let goes_on = matches!(
        first.exit,
        Exit::Jump(_) | Exit::Yield { event: Event::Barrier | Event::BarrierSignal | Event::BarrierWait, .. }
    );
    goes_on && !first.instructions.is_empty() && !second.instructions.is_empty()
}

fn append(head: &mut BasicBlock, tail: &BasicBlock) {
    let (first, second) = (&mut head.code, &tail.code);
    if let Exit::Yield { event: Event::Barrier | Event::BarrierWait, .. } = first.exit {
        let (op, origin) = (Op::Probe(first.probes.len() as u32), first.instructions.len() as u32 - 1);
        first.probes.push(ProbeCall { probe: Arc::new(Barrier), reads: vec![], writes: vec![] });
        first.push(Node { op, args: Default::default(), ty: Type::Unit, shape: Shape::Wave, origin });
    }
    let values = first.nodes.len() as u32;
    for mut node in second.nodes.iter().cloned() {
        node.origin += first.instructions.len() as u32;
        node.args.iter_mut().for_each(|arg| arg.0 += values);
        match &mut node.op {
            Op::Matrix(number) => *number += first.matrices.len() as u32,
            Op::Probe(number) => *number += first.probes.len() as u32,
            _ => {}
        }
        first.push(node);
    }
    first.instructions.extend(&second.instructions);
    first.matrices.extend_from_slice(&second.matrices);
    first.probes.extend_from_slice(&second.probes);
    first.exit = second.exit.clone();
    first.exit.values_mut().into_iter().flatten().for_each(|value| value.0 += values);
    head.successors.clone_from(&tail.successors);
}
