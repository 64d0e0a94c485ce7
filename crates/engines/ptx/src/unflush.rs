//! Drops the flushing of matrix results that cannot need it.
//!
//! A product of two f16 is 0 or a multiple of 2^-48. So a sum of them is denormal, or -0, only if its addend is.

use wavetank_flow::{FlowGraph, RegisterSet};
use wavetank_ir::matrix::{Element, Matrix, Source};
use wavetank_ir::{Block, Op, Reg};

pub(crate) fn kernel(kernel: &mut FlowGraph) {
    if !kernel.blocks.iter().flat_map(|block| &block.code.matrices).any(|matrix| matrix.flush_result) {
        return;
    }
    // At each block's start, the registers that flushing might change.
    let mut doubtful = vec![RegisterSet::NONE; kernel.blocks.len()];
    doubtful[0] = RegisterSet::ALL;
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (number, block) in kernel.blocks.iter().enumerate() {
            let mut at_end = doubtful[number];
            step(&block.code, &mut at_end);
            for &next in &block.successors {
                let before = doubtful[next];
                doubtful[next].add(&at_end);
                has_changed |= doubtful[next] != before;
            }
        }
    }
    for (block, mut doubtful) in kernel.blocks.iter_mut().zip(doubtful) {
        for number in step(&block.code, &mut doubtful) {
            block.code.matrices[number].flush_result = false;
        }
    }
}

/// Moves `doubtful` to the end of a block, and gives the products that need no flushing.
fn step(block: &Block, doubtful: &mut RegisterSet) -> Vec<usize> {
    let mut needless = vec![];
    for node in &block.nodes {
        let (written, is_flushed) = match node.op {
            Op::Write(reg) => (vec![reg], block.constant(node.args[0]).is_some_and(survives_flushing)),
            Op::Matrix(number) => {
                let matrix = &block.matrices[number as usize];
                needless.extend(stays_normal(matrix, doubtful).then_some(number as usize));
                (block.registers_changed(node.op), matrix.flush_result && matrix.d.element == Element::F32)
            }
            op => (block.registers_changed(op), false),
        };
        for reg in written {
            doubtful.remove(reg);
            doubtful.extend((!is_flushed).then_some(reg));
        }
    }
    needless
}

fn survives_flushing(bits: u64) -> bool {
    bits == 0 || f32::from_bits(bits as u32).is_normal()
}

fn stays_normal(matrix: &Matrix, doubtful: &RegisterSet) -> bool {
    let is_flushed = match matrix.c.source {
        Source::Constant(Element::F32, bits) => survives_flushing(bits),
        Source::Registers(c) if c.element == Element::F32 => {
            !c.registers().any(|number| doubtful.contains(Reg::Vector(number)))
        }
        _ => false,
    };
    let has_halves = [&matrix.a, &matrix.b].iter().all(|it| it.array.element == Element::F16 && it.scale.is_none());
    is_flushed && has_halves && !matrix.c.negate
}
