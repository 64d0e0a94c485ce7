//! The passes over a whole kernel, on the text files beside this one. A workgroup has four waves.

use std::collections::BTreeMap;
use std::fmt::Write;

use wavetank_flow::{BasicBlock, FlowGraph};
use wavetank_ir::{Block, Exit, KnownBits, Symbols};

use crate::{Setup, propagate, simplify};

const SETUP: Setup =
    Setup { waves: 4, lds_bytes: 0, scratch_per_lane: 0, vector_registers: 8, float_tensor_cores: false };

fn kernel(blocks: &[Block]) -> FlowGraph {
    let link = |block: &Block| {
        let targets = match block.exit {
            Exit::Jump(next) | Exit::Yield { next, .. } => vec![next],
            Exit::Branch { taken, not_taken, .. } => vec![taken, not_taken],
            _ => vec![],
        };
        let position = |target| blocks.iter().position(|block| block.location == target).expect("a block to go to");
        BasicBlock::new(block.clone(), targets.into_iter().map(position).collect())
    };
    let mut kernel = FlowGraph { blocks: blocks.iter().map(link).collect() };
    kernel.remove_dead_writes();
    kernel
}

/// What is known of the live registers at the start of each block.
fn propagated(kernel: &FlowGraph) -> String {
    let mut text = String::new();
    for (block, state) in kernel.blocks.iter().zip(propagate::states(kernel, SETUP, false)) {
        _ = writeln!(
            text,
            "block {:#x}{}",
            block.code.location.pc,
            if state.is_some() { "" } else { " is not reached" }
        );
        for (reg, KnownBits { certain, possible, least, most }) in BTreeMap::from_iter(state.unwrap_or_default()) {
            _ = writeln!(text, "  {reg}: {least} to {most}, has bits {certain:#x}, may have {possible:#x}");
        }
    }
    text
}

fn simplified(mut kernel: FlowGraph) -> String {
    simplify::kernel(&mut kernel, SETUP, false);
    kernel.blocks.iter().map(|block| format!("{}# successors: {:?}\n", block.code, block.successors)).collect()
}

#[test]
fn passes_give_what_their_files_expect() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests");
    wavetank_filetests::check(folder, Symbols::default(), |pass, blocks| match pass {
        "propagate" => propagated(&kernel(&blocks)),
        "simplify" => simplified(kernel(&blocks)),
        _ => panic!("no pass is named `{pass}`"),
    });
}
