//! Gathers a kernel's blocks, with its start in front.

use std::sync::Arc;

use wavetank_flow::{BasicBlock, FlowGraph, Program, Refusal};
use wavetank_ir::{Block, Builder, Exit, Frontend, Location, Node, Op, ProbeCall, Reg, Shape, Type};
use wavetank_ir::{SCALAR_REGISTERS, VECTOR_WORDS};

use crate::{Setup, Source, Start, callees};

/// Flipped in the address after a saved wave's event, so that the search finds no code there.
pub(crate) const HIDDEN: u64 = 1 << 62;

/// Copies of a function for each call site keep constants known, but `ptxas` takes a millisecond an instruction.
const COPYING_BUDGET: usize = 500;

pub(crate) fn kernel(source: &Source, start: Start, setup: Setup) -> Result<FlowGraph, Refusal> {
    let until_event = UntilEvent(source.frontend);
    let (frontend, start): (&dyn Frontend, _) = match start {
        Start::Grid(block) => (source.frontend, block),
        Start::Saved(location) => (&until_event, Builder::new(location).finish(Exit::Jump(location))),
    };
    let (Exit::Jump(entry) | Exit::Branch { taken: entry, .. }) = start.exit else {
        panic!("a start block must lead to the entry")
    };
    let constant = |node: &Node| match node.op {
        Op::Write(Reg::Scalar(number)) => Some((number, start.constant(node.args[0])? as u32)),
        _ => None,
    };
    let constants: Vec<_> = start.nodes.iter().filter_map(constant).collect();
    let functions = callees::of(source, entry);
    let code = |pc| (source.code)(pc);
    let program =
        Program { frontend, code: &code, entry, functions: &functions, constants: &constants, load_address: None };
    let mut kernel = FlowGraph::discover_copying(&program, COPYING_BUDGET)?;
    for next in kernel.blocks.iter_mut().flat_map(|block| &mut block.successors) {
        *next += 1;
    }
    let mut successors = vec![1];
    if let Exit::Branch { .. } = start.exit {
        kernel.blocks.push(BasicBlock::new(Block::new(entry), vec![]));
        successors.push(kernel.blocks.len());
    }
    kernel.blocks.insert(0, BasicBlock::new(start, successors));
    kernel.expand_indexing(setup.vector_registers);
    kernel.remove_dead_writes();
    Ok(kernel)
}

/// Makes every event an end of the code, at which all registers are in use.
struct UntilEvent<'a>(&'a dyn Frontend);

impl Frontend for UntilEvent<'_> {
    fn lift(&self, code: &[u8], builder: Builder) -> Block {
        let mut block = self.0.lift(code, builder);
        match &mut block.exit {
            Exit::Yield { next, .. } => next.pc ^= HIDDEN,
            Exit::Indirect { .. } => {}
            _ => return block,
        }
        let vectors = (0..(VECTOR_WORDS / block.location.lanes()) as u16).map(Reg::Vector);
        let reads = (0..SCALAR_REGISTERS as u16).map(Reg::Scalar).chain(vectors).collect();
        let (op, origin) = (Op::Probe(block.probes.len() as u32), block.instructions.len() as u32 - 1);
        block.probes.push(ProbeCall { probe: Arc::new(()), reads, writes: vec![] });
        block.nodes.push(Node { op, args: Default::default(), ty: Type::Unit, shape: Shape::Wave, origin });
        block
    }
}

/// Where a saved wave goes on after an event.
pub(crate) fn revealed(next: Location) -> Location {
    Location { pc: next.pc ^ HIDDEN, ..next }
}
