//! Makes three stages of each block:
//!
//! ```text
//!            +-> plain      the block as it was lifted, with every optimisation
//! survey ----+
//!            +-> shadowed   a shadow beside every value, and a probe at every access
//! ```
//!
//! The survey computes only the block's addresses, and checks them all in one probe. It chooses the shadowed stage if
//! the block meets undefined bits, or if a race depends on the values that it stores.

mod anchors;
mod cut;
mod indices;
mod listing;
mod operands;
mod shadowed;
pub mod slot;
mod survey;
mod sweeps;

pub use anchors::Carried;
pub use indices::Indices;
pub use operands::{Files, Operand, Place, Studied};
use wavetank_device::tool::{Annotator, Lifting};
use wavetank_ir::{Block, Exit, Location, Op, Rewriter};

use self::cut::{Cutter, Length};
use self::listing::Listing;
use crate::undefined::Replicas;
use crate::{Checker, Kind};

/// A stage's number has its kind in the low bits, and above them the block's length if that was cut.
const KINDS: u16 = 4;
const PLAIN: u16 = wavetank_machine::UNWATCHED;
const SHADOWED: u16 = 2;
const MOST_INSTRUCTIONS: usize = (Location::STAGES / KINDS) as usize - 1;

pub fn annotator(lifting: &Lifting) -> Option<Box<dyn Annotator>> {
    match lifting.builder.location().stage() {
        0 => Some(Box::new(Cutter::default())),
        1..KINDS => None,
        stage => Some(Box::new(Length((stage / KINDS).into()))),
    }
}

pub fn rewrite(checker: &Checker, block: Block, lifting: &Lifting) -> Block {
    match block.location.stage() % KINDS {
        _ if block.instructions.is_empty() => block,
        PLAIN => plain(checker, block, lifting),
        SHADOWED => shadowed::rewrite(checker, &Listing::new(checker, &block, lifting), lifting),
        _ => {
            let length = if matches!(block.exit, Exit::Jump(_)) { block.instructions.len() as u16 } else { 0 };
            let stages = [PLAIN, SHADOWED].map(|kind| block.location.at_stage(length * KINDS + kind));
            survey::of(checker, &Listing::new(checker, &block, lifting), lifting, stages)
        }
    }
}

fn plain(checker: &Checker, block: Block, lifting: &Lifting) -> Block {
    if block.matrices.iter().all(|matrix| matrix.copies == 1) {
        return block;
    }
    let mut new = Rewriter::new(&block, lifting.builder.clone());
    while let Some((_, node)) = new.next_node() {
        if let Op::Matrix(number) = node.op {
            check_replicas(checker, &mut new, lifting, number, block.pc_of(node), false);
        }
    }
    new.finish()
}

fn check_replicas(checker: &Checker, new: &mut Rewriter, lifting: &Lifting, product: u32, pc: u64, has_shadows: bool) {
    let matrix = &new.old.matrices[product as usize];
    if matrix.copies > 1 && checker.wants(Kind::MatrixOperand) {
        let replicas = Replicas { pc, factors: [matrix.a.array, matrix.b.array], has_shadows };
        let mut reads = replicas.registers();
        let shadows =
            reads.iter().filter(|_| has_shadows).map(|&reg| shadowed::shadow_of(lifting.registers, reg, new.b.lanes()));
        reads.extend(shadows.collect::<Vec<_>>());
        new.b.probe(lifting.registers.probe(reads, vec![], move |probed| replicas.run(probed)));
    }
}
