//! What is worked out about a block before it is lowered.

pub mod dots;
pub mod guess;
pub mod idle;
pub mod lookahead;
pub mod merge;
mod order;
pub mod patterns;
pub mod phases;
pub mod regions;
pub mod tables;
#[cfg(test)]
mod tests;

use wavetank_ir::{Block, File, Location, Op, Reg, scalar};

/// What a translation is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub location: Location,
    /// Whether waves enter with every lane active. Such code needs no merging of old and new values.
    pub full_exec: bool,
}

/// Whether EXEC is full when the block ends, if that is known now.
pub fn leaves_exec_full(block: &Block, entered_full: bool) -> Option<bool> {
    let mut written = [None; 2];
    for node in &block.nodes {
        match node.op {
            Op::Write(Reg::Scalar(number)) if number & !1 == scalar::EXEC => {
                written[usize::from(number & 1)] = Some(block.constant(node.args[0]).map(|bits| bits == 0xffff_ffff));
            }
            Op::WriteIndexed(File::Scalar) => return None,
            _ => {}
        }
    }
    let written = &written[..block.location.lanes() / 32];
    if written.iter().all(Option::is_none) {
        return Some(entered_full);
    }
    let halves = || written.iter().map(|half| half.unwrap_or(entered_full.then_some(true)));
    if halves().any(|half| half == Some(false)) {
        Some(false)
    } else {
        halves().all(|half| half.is_some()).then_some(true)
    }
}
