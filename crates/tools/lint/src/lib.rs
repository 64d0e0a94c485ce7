//! Runs the hazard rules along every path of a code object, without running it.
//!
//! A [`Routine`] is a kernel or a function. Its [`Graph`] has the blocks that it reaches, through calls too, and
//! [`Graph::flow`] carries what is outstanding through those until nothing changes.

mod addresses;
mod blocks;
mod facts;
mod flow;
mod graph;
mod values;

use std::collections::HashSet;

pub use blocks::{Code, Gap};
pub use flow::Flow;
pub use graph::Graph;
use rayon::prelude::*;
use wavetank_hazards::{Hazard, Options, Pending};
use wavetank_isa::WaveSize;
use wavetank_object::{CodeObject, SymbolKind};

/// Where paths start.
#[derive(Clone, Debug)]
pub struct Routine<'a> {
    /// Its mangled name.
    pub name: &'a str,
    /// The address of its first instruction.
    pub entry: u64,
    /// The size of its waves.
    pub wave_size: WaveSize,
    /// A kernel's `COMPUTE_PGM_RSRC1`, `2` and `3`. A function has none.
    pub rsrc: Option<[u32; 3]>,
}

/// What was found in one routine.
pub struct Outcome<'a> {
    /// Where its paths start.
    pub routine: Routine<'a>,
    /// One for each cause, in address order.
    pub hazards: Vec<Hazard>,
    /// The places past which it could not be followed.
    pub gaps: Vec<(u64, Gap)>,
    /// How many instructions it reaches.
    pub instructions: usize,
    /// The functions that it reaches, itself included.
    functions: Vec<u64>,
}

impl<'a> Routine<'a> {
    /// An object's kernels.
    pub fn kernels(object: &'a CodeObject) -> impl Iterator<Item = Routine<'a>> {
        object.kernels().iter().map(|kernel| Routine {
            name: &kernel.name,
            entry: kernel.entry(),
            wave_size: kernel.descriptor.wave_size(object.target()),
            rsrc: Some(kernel.descriptor.rsrc),
        })
    }

    /// An object's functions, which are taken to have its first kernel's wave size. Code with no symbols counts as one.
    pub fn functions(object: &'a CodeObject) -> Vec<Routine<'a>> {
        let kernel = Routine::kernels(object).next();
        let wave_size = kernel.as_ref().map_or(object.target().default_wave_size(), |kernel| kernel.wave_size);
        let symbols = object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let mut starts: Vec<_> = symbols.map(|symbol| (symbol.name.as_str(), symbol.address)).collect();
        if starts.is_empty() && kernel.is_none() {
            starts.extend(object.code_sections().map(|section| (section.name, section.address)));
        }
        starts.dedup_by_key(|start| start.1);
        starts.into_iter().map(|(name, entry)| Routine { name, entry, wave_size, rsrc: None }).collect()
    }

    /// A wave at its first instruction.
    pub fn start(&self, object: &CodeObject, pedantic: bool) -> Pending {
        let pending = self.rsrc.map(|rsrc| Pending::at_entry(object.target(), self.wave_size, rsrc));
        pending.unwrap_or_default().with(Options { pedantic, xnack: object.needs_xnack(), lds: true })
    }
}

/// Follows each kernel of an object, and then each function that no kernel was seen to call.
pub fn lint(object: &CodeObject, pedantic: bool) -> Vec<Outcome<'_>> {
    let code = Code::new(object);
    let follow = |routine| {
        let graph = Graph::new(&code, &routine);
        let hazards = graph.flow(&routine.start(object, pedantic)).hazards();
        let (instructions, functions) = (graph.instructions().count(), graph.functions(&code).collect());
        Outcome { routine, hazards, gaps: graph.gaps, instructions, functions }
    };
    let mut outcomes: Vec<Outcome> = Vec::from_iter(Routine::kernels(object)).into_par_iter().map(follow).collect();
    let reached: HashSet<u64> = outcomes.iter().flat_map(|outcome| outcome.functions.iter().copied()).collect();
    outcomes
        .par_extend(Routine::functions(object).into_par_iter().filter(|it| !reached.contains(&it.entry)).map(follow));
    outcomes
}
