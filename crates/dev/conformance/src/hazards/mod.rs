//! The rules for missing waits and wait states, tried on whole code objects without running them.
//!
//! Compiled code must have no hazard on any path, and a mutant with one wait taken out or weakened should have one.

mod blocks;
mod mutants;
mod walk;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use wavetank_isa::Family;
use wavetank_object::CodeObject;

pub use self::mutants::{Mutation, Outcome};
use self::walk::Graph;
use crate::{code, programs};

/// What came of some code objects' mutants.
#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<(Mutation, Outcome), usize>,
    /// Each [missed](Outcome::Missed) mutant, with the instructions after it.
    pub misses: Vec<String>,
}

impl Tally {
    /// How many mutants of those kinds had that outcome.
    pub fn count(&self, mutations: &[Mutation], outcome: Outcome) -> usize {
        mutations.iter().filter_map(|&mutation| self.counts.get(&(mutation, outcome))).sum()
    }

    /// Tries every mutant of an object. It is an error if the object has a hazard as it is.
    pub fn add(&mut self, object: &CodeObject) -> Result<()> {
        let (graph, target) = (Graph::walk(object), object.target());
        ensure!(graph.hazards.is_empty(), "{target}: {}", describe(&graph).join("\n"));
        for (&pc, block) in &graph.blocks {
            for (mutation, word) in mutants::mutations(&block.first) {
                let outcome = mutants::judge(&graph, pc, mutation, word);
                *self.counts.entry((mutation, outcome)).or_default() += 1;
                if outcome == Outcome::Missed {
                    let code: Vec<_> = graph.instructions_from(pc).take(4).map(|(_, it)| it.to_string()).collect();
                    self.misses.push(format!("{target} {mutation:?} at {pc:#x}: {}", code.join("; ")));
                }
            }
        }
        Ok(())
    }
}

/// A line for each hazard on any path of an object. No wave may be able to take that path.
pub fn find(object: &CodeObject) -> Vec<String> {
    describe(&Graph::walk(object))
}

fn describe(graph: &Graph) -> Vec<String> {
    let at = |pc| graph.instructions_from(pc).next().map_or_else(String::new, |(_, it)| format!("{pc:#x} `{it}`"));
    graph.hazards.iter().map(|it| format!("{} after {}: {}", at(it.pc), at(it.earlier_pc), it.summary)).collect()
}

/// The mutants of `kernels.c`, and of that many batches of random programs, all compiled at -O2 for a family.
pub fn mutate(family: Family, batches: u64) -> Result<Tally> {
    let mut tally = Tally::default();
    let flags = format!("-O2 -mcpu={}", family.representative());
    tally.add(&code::compile("kernels.c", include_str!("kernels.c"), &flags)?)?;
    for batch in 0..batches {
        tally.add(&programs::optimized_batch(family, batch)?)?;
    }
    Ok(tally)
}
