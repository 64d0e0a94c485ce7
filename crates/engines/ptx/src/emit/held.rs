//! Which matrix results stay in [fragments](super::tensor) from block to block.
//!
//! In a loop that touches an accumulator only as the C and D of products on tensor cores, it never goes back to its
//! registers. It is converted on the edges into and out of the loop.

use wavetank_flow::FlowGraph;
use wavetank_ir::matrix::{Array, Matrix, Source};
use wavetank_ir::{Block, Op, Reg};

use super::tensor::fits_tensor_cores;
use crate::Setup;

/// For each block, the arrays that are fragments at both its ends. `is_in_loop` marks runs of blocks.
pub(super) fn arrays(kernel: &FlowGraph, is_in_loop: &[bool], setup: Setup) -> Vec<Vec<Array>> {
    let mut held: Vec<Vec<Array>> = vec![];
    for run in is_in_loop.chunk_by(|a, b| a == b) {
        let blocks = || kernel.blocks[held.len()..][..run.len()].iter().map(|block| &block.code);
        let mut arrays = vec![];
        for d in blocks().filter(|_| run[0]).flat_map(|block| &block.matrices).map(|matrix| matrix.d) {
            if d.element.bits() == 32 && !arrays.contains(&d) && blocks().all(|block| only_accumulates(block, d, setup))
            {
                arrays.push(d);
            }
        }
        held.extend(vec![arrays; run.len()]);
    }
    held
}

fn only_accumulates(block: &Block, array: Array, setup: Setup) -> bool {
    let registers = array.registers();
    let is_accumulation = |matrix: &Matrix| {
        let mut factors = matrix.a.array.registers().chain(matrix.b.array.registers());
        (matrix.d, &matrix.c.source) == (array, &Source::Registers(array))
            && fits_tensor_cores(matrix, setup)
            && !factors.any(|number| registers.contains(&number))
    };
    block.nodes.iter().all(|node| match node.op {
        Op::Read(Reg::Vector(number)) | Op::Write(Reg::Vector(number)) => !registers.contains(&number),
        Op::Matrix(number) => {
            let matrix = &block.matrices[number as usize];
            is_accumulation(matrix) || !matrix.reads().chain(matrix.writes()).any(|number| registers.contains(&number))
        }
        _ => true,
    })
}
