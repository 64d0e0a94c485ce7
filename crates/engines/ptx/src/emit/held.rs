//! Which matrix results stay in [fragments](super::tensor) from block to block.
//!
//! In a loop that touches an accumulator only as the C and D of products on tensor cores, it never goes back to its
//! registers. It is converted on the edges into and out of the loop, or after a last turn that the compiler has peeled.

use std::collections::BTreeSet;

use wavetank_flow::FlowGraph;
use wavetank_ir::matrix::{Array, Matrix, Source};
use wavetank_ir::{Block, Node, Op, Reg};

use super::module::Module;
use super::tiling::fits_tensor_cores;

/// The arrays that are fragments at the two ends of a block.
#[derive(Clone, Default)]
pub(super) struct Held {
    pub at_start: Vec<Array>,
    pub at_end: Vec<Array>,
}

/// `loops` has the blocks of each loop.
pub(super) fn arrays(kernel: &FlowGraph, loops: &[BTreeSet<usize>], module: &Module) -> Vec<Held> {
    let mut held = vec![Held::default(); kernel.blocks.len()];
    for body in loops {
        let blocks = || body.iter().map(|&number| &kernel.blocks[number].code);
        let mut results: Vec<Array> = blocks().flat_map(|block| &block.matrices).map(|matrix| matrix.d).collect();
        results.sort_by_key(|d| d.register);
        results.dedup();
        for d in results {
            let overlaps = |other: &Array| other.registers().any(|number| d.registers().contains(&number));
            let is_new = !body.iter().flat_map(|&number| &held[number].at_end).any(overlaps);
            let can_be_held = d.element.bits() == 32 && module.parking.start_of(d).is_none();
            if is_new && can_be_held && blocks().all(|block| uses(block, d, module).all(|accumulates| accumulates)) {
                body.iter().for_each(|&number| held[number].at_end.push(d));
            }
        }
    }
    for (number, predecessors) in kernel.predecessors().iter().enumerate() {
        if !held[number].at_end.is_empty() {
            held[number].at_start = held[number].at_end.clone();
            continue;
        }
        let arriving = predecessors.iter().map(|&from| &held[from].at_end).max_by_key(|arrays| arrays.len());
        let goes_on = |&array: &Array| uses(&kernel.blocks[number].code, array, module).next() == Some(true);
        held[number].at_start = arriving.into_iter().flatten().copied().filter(goes_on).collect();
    }
    held
}

pub(super) fn touches(block: &Block, node: &Node, array: Array) -> bool {
    let is_inside = |reg: &Reg| matches!(reg, Reg::Vector(number) if array.registers().contains(number));
    match node.op {
        Op::Read(reg) | Op::Write(reg) => is_inside(&reg),
        op @ Op::Matrix(_) => block.registers_read(op).iter().chain(&block.registers_changed(op)).any(is_inside),
        _ => false,
    }
}

/// For each node that touches an array, whether it only adds a product to it on tensor cores.
fn uses(block: &Block, array: Array, module: &Module) -> impl Iterator<Item = bool> {
    let is_accumulation = move |matrix: &Matrix| {
        let mut factors = matrix.a.array.registers().chain(matrix.b.array.registers());
        (matrix.d, &matrix.c.source) == (array, &Source::Registers(array))
            && fits_tensor_cores(matrix, module.options.setup)
            && !factors.any(|number| array.registers().contains(&number))
    };
    let touching = block.nodes.iter().filter(move |node| touches(block, node, array));
    touching.map(move |node| matches!(node.op, Op::Matrix(number) if is_accumulation(&block.matrices[number as usize])))
}

/// The word that a block leaves in all of an array's registers, if that is all that it does with them.
pub(super) fn final_constant(block: &Block, array: Array) -> Option<u64> {
    let written =
        |node: &Node| if let Op::Write(reg) = node.op { Some((reg, block.constant(node.args[0])?)) } else { None };
    let mut writes: Vec<_> =
        block.nodes.iter().filter(|node| touches(block, node, array)).map(written).collect::<Option<_>>()?;
    writes.sort_unstable();
    let bits = writes.first()?.1;
    writes.into_iter().eq(array.registers().map(|number| (Reg::Vector(number), bits))).then_some(bits)
}
