//! Takes out or weakens one wait at a time, and sorts the mutants by what came of them.

use wavetank_isa::{Encoding, Generation, Instruction, Role, ValueType};

use super::walk::Graph;

const S_NOP_0: u32 = 0xbf80_0000;

/// What was done to the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mutation {
    /// A wait became `s_nop 0`.
    RemovedWait,
    /// One count of a wait grew by one.
    WeakenedWait,
    /// An `s_nop` lost one wait state.
    ShortenedNop,
}

/// Whether a mutant was found, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Found,
    /// The same loads are outstanding after it. It waited for stores, or for nothing, as at a function's entry.
    Equivalent,
    /// It orders memory at a barrier, fence, call or return; no register is used early.
    Ordering,
    /// An `s_nop` that the manuals' tables do not ask for: it ends a memory clause in case of an XNACK replay, or on
    /// gfx942 and gfx950 it comes before the use of a lane mask.
    Padding,
    /// None of those.
    Missed,
}

/// What comes of putting `word` in place of the instruction at `pc`, in code that has no hazard as it is.
pub fn judge(graph: &Graph, pc: u64, mutation: Mutation, word: Option<u32>) -> Outcome {
    let block = &graph.blocks[&pc];
    let (original, rest) = block.code.split_at(block.first.size.into());
    let changed: Vec<u8> = word.into_iter().flat_map(u32::to_le_bytes).collect();
    if graph.finds_with(pc, &[&changed, rest].concat()) {
        Outcome::Found
    } else if !graph.differ(pc, [original, &changed]) {
        Outcome::Equivalent
    } else if mutation != Mutation::ShortenedNop && orders_memory(graph, pc) {
        Outcome::Ordering
    } else if mutation == Mutation::ShortenedNop && is_padding(graph, pc) {
        Outcome::Padding
    } else {
        Outcome::Missed
    }
}

/// What an instruction can become; `None` is no instruction.
pub fn mutations(instruction: &Instruction) -> Vec<(Mutation, Option<u32>)> {
    let word = instruction.words()[0];
    // The masks of the counts that cover loads, from the manuals' descriptions of the instructions.
    let counts: &[u32] = match (instruction.name(), instruction.target.generation()) {
        ("s_nop", Generation::Gfx9) => return vec![(Mutation::ShortenedNop, (word != S_NOP_0).then(|| word - 1))],
        ("s_waitcnt", Generation::Gfx9) => &[0xc00f, 0x0f00],
        ("s_waitcnt", Generation::Gfx10) => &[0xc00f, 0x3f00],
        ("s_waitcnt", Generation::Gfx11) => &[0xfc00, 0x03f0],
        ("s_wait_loadcnt" | "s_wait_dscnt" | "s_wait_storecnt_dscnt", _) => &[0x3f],
        ("s_wait_loadcnt_dscnt", _) => &[0x3f00, 0x3f],
        ("s_wait_kmcnt", _) => &[0x1f],
        _ => return vec![],
    };
    let weakened = counts.iter().filter(|&&mask| word & mask != mask).map(|&mask| {
        let next = ((word | !mask) + 1) & mask;
        (Mutation::WeakenedWait, Some(word & !mask | next))
    });
    weakened.chain([(Mutation::RemovedWait, Some(S_NOP_0))]).collect()
}

/// Whether the first instruction after a run of waits is one that compilers drain the counters for.
fn orders_memory(graph: &Graph, pc: u64) -> bool {
    let mut names = graph.instructions_from(pc).map(|(_, instruction)| instruction.name());
    names.find(|name| !name.starts_with("s_wait") && *name != "s_nop").is_some_and(|name| {
        ["s_barrier", "pc_", "inv", "_wb", "_atomic_", "ds_cmpst"].iter().any(|part| name.contains(part))
    })
}

fn is_padding(graph: &Graph, pc: u64) -> bool {
    graph.instructions_from(pc).nth(1).is_some_and(|(_, next)| {
        let reads_mask = next.operand(Role::Src2).is_some_and(|operand| operand.ty == ValueType::LaneMask);
        let continues_clause = graph.previous(pc).is_some_and(|previous| is_memory(&previous)) && is_memory(&next);
        continues_clause || reads_mask && next.target.is_gfx94x()
    })
}

fn is_memory(instruction: &Instruction) -> bool {
    instruction.encoding == Encoding::Smem || instruction.encoding >= Encoding::Flat
}
