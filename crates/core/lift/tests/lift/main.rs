//! The lifter as a whole. What each instruction computes is tested in `crates/dev/conformance`.

mod blocks;
mod robustness;

use wavetank_ir::{Block, Builder, Frontend, Location};
use wavetank_lift::Lifter;

const ADDRESS: u64 = 0x1000;

fn lift(lifter: &Lifter, lanes: usize, mode: u32, full_exec: bool, words: &[u32]) -> Block {
    let mut builder = Builder::new(Location::entry(ADDRESS, lanes, mode));
    if full_exec {
        builder.assume_full_exec();
    }
    let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    lifter.lift(&code, builder)
}
