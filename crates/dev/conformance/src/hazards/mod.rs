//! The mutation test of the rules for missing waits and wait states.
//!
//! Compiled code must have no hazard on any path, and a mutant with one wait taken out or weakened should have one.

mod mutants;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use wavetank_isa::Family;
use wavetank_lint::{Code, Routine};
use wavetank_object::CodeObject;

use self::mutants::Original;
pub use self::mutants::{Mutation, Outcome};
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
        let (code, target) = (Code::new(object), object.target());
        for routine in Routine::kernels(object) {
            let original = Original::new(object, &code, &routine);
            if let Some(hazard) = original.hazards().first() {
                let [later, earlier] = [hazard.pc, hazard.earlier_pc]
                    .map(|pc| original.around(original.instructions.partition_point(|it| it.0 < pc)));
                bail!("{target} {}: {}:\n{later}\nafter\n{earlier}", routine.name, hazard.summary);
            }
            for (index, (pc, instruction)) in original.instructions.iter().enumerate() {
                for (mutation, replacement) in mutants::mutations(instruction) {
                    let outcome = original.judge(index, mutation, replacement);
                    *self.counts.entry((mutation, outcome)).or_default() += 1;
                    if outcome == Outcome::Missed {
                        self.misses.push(format!("{target} {mutation:?} at {pc:#x}: {}", original.around(index)));
                    }
                }
            }
        }
        Ok(())
    }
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
