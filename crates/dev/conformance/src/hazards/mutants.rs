//! Takes out or weakens one wait at a time, and sorts the mutants by what came of them.

use wavetank_hazards::{Hazard, Options, Pending};
use wavetank_isa::{Generation, Instruction, decode};
use wavetank_lint::{Code, Graph, Routine};
use wavetank_object::CodeObject;

const S_NOP_0: u32 = 0xbf80_0000;

/// What was done to the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mutation {
    /// A wait for memory became `s_nop 0`.
    RemovedWait,
    /// One count of such a wait grew by one.
    WeakenedWait,
    /// An `s_nop` lost one wait state, or a `v_nop` went.
    ShortenedNop,
    /// An `s_waitcnt_depctr`, `s_wait_alu` or `s_wait_xcnt` went.
    RemovedAluWait,
}

impl Mutation {
    /// Every kind.
    pub const ALL: [Mutation; 4] = [Self::RemovedWait, Self::WeakenedWait, Self::ShortenedNop, Self::RemovedAluWait];
}

/// Whether a mutant was found, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Found,
    /// Found only with `--pedantic`, or where the code is built for XNACK.
    Precaution,
    /// The same things are outstanding after it. It waited for stores, or for nothing.
    Equivalent,
    /// It orders memory at a barrier, fence, call or return; no register is used early.
    Ordering,
    /// None of those.
    Missed,
}

/// A kernel as it was compiled.
pub struct Original {
    graph: Graph,
    pub instructions: Vec<(u64, Instruction)>,
    functions: Vec<u64>,
    /// A wave at its start under the usual rules, and under all.
    starts: [Pending; 2],
}

impl Original {
    pub fn new(object: &CodeObject, code: &Code, routine: &Routine) -> Original {
        let (graph, start) = (Graph::new(code, routine), routine.start(object, false));
        // clang allows for XNACK unless it is told that it is off.
        let strict = start.clone().with(Options { pedantic: true, xnack: true, lds: true });
        let functions = Routine::functions(object).iter().map(|function| function.entry).collect();
        Original { instructions: graph.instructions().copied().collect(), graph, functions, starts: [start, strict] }
    }

    pub fn hazards(&self) -> Vec<Hazard> {
        self.starts.iter().flat_map(|start| self.graph.flow(start).hazards()).collect()
    }

    /// An instruction, marked, among its neighbours.
    pub fn around(&self, index: usize) -> String {
        let near = self.instructions.iter().enumerate().take(index + 3).skip(index.saturating_sub(3));
        Vec::from_iter(near.map(|(at, (_, it))| if at == index { format!("`{it}`") } else { it.to_string() }))
            .join("; ")
    }

    /// What comes of replacing the instruction with that index.
    pub fn judge(&self, index: usize, mutation: Mutation, replacement: Option<Instruction>) -> Outcome {
        let mut mutant = self.graph.clone();
        mutant.replace(self.instructions[index].0, replacement);
        let is_found = |start| !mutant.flow(start).hazards().is_empty();
        if is_found(&self.starts[0]) {
            Outcome::Found
        } else if is_found(&self.starts[1]) {
            Outcome::Precaution
        } else if mutation != Mutation::ShortenedNop && self.is_equivalent(index, replacement) {
            Outcome::Equivalent
        } else if mutation != Mutation::ShortenedNop && self.orders_memory(index) {
            Outcome::Ordering
        } else {
            Outcome::Missed
        }
    }

    /// Whether a wait starts a function, or comes before an instruction that compilers drain the counters for.
    fn orders_memory(&self, index: usize) -> bool {
        let mut from_wait = self.instructions[index..].iter().map(|(_, instruction)| instruction.name());
        let is_wait = |name: &&str| name.starts_with("s_wait") || *name == "s_nop";
        let mut waits = self.instructions[..=index].iter().rev().take_while(|(_, it)| is_wait(&it.name()));
        waits.any(|(pc, _)| self.functions.contains(pc))
            || from_wait.find(|name| !is_wait(name)).is_some_and(|name| {
                ["s_barrier", "pc_", "inv", "_wb", "_atomic_", "ds_cmpst"].iter().any(|part| name.contains(part))
            })
    }

    fn is_equivalent(&self, index: usize, replacement: Option<Instruction>) -> bool {
        let (pc, original) = self.instructions[index];
        self.graph.flow(&self.starts[0]).before(pc).all(|(before, mode)| {
            let [first, second] = [Some(original), replacement].map(|instruction| {
                let mut pending = before.clone();
                instruction.iter().for_each(|it| pending.step(it, pc, mode, &mut Vec::new()));
                pending
            });
            first == second
        })
    }
}

/// What an instruction can become; `None` is no instruction.
pub fn mutations(instruction: &Instruction) -> Vec<(Mutation, Option<Instruction>)> {
    let word = instruction.words()[0];
    let decoded = |word: u32| decode(instruction.target, instruction.wave_size, &word.to_le_bytes()).ok();
    // The masks of the counts that cover loads, from the manuals' descriptions of the instructions.
    let counts: &[u32] = match (instruction.name(), instruction.target.generation()) {
        ("s_nop", Generation::Gfx9) => {
            return vec![(Mutation::ShortenedNop, (word != S_NOP_0).then(|| decoded(word - 1)).flatten())];
        }
        ("v_nop", _) => return vec![(Mutation::ShortenedNop, None)],
        ("s_waitcnt_depctr" | "s_wait_xcnt", _) => return vec![(Mutation::RemovedAluWait, None)],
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
        (Mutation::WeakenedWait, decoded(word & !mask | next))
    });
    weakened.chain([(Mutation::RemovedWait, decoded(S_NOP_0))]).collect()
}
