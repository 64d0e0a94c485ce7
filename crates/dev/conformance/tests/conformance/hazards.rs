//! The rules for missing waits and wait states, on what clang 22 compiles.

use anyhow::Result;
use wavetank_conformance::hazards::{Mutation, Outcome, mutate};
use wavetank_isa::Family;

#[test]
fn compiled_kernels_are_silent_and_their_mutants_are_found() -> Result<()> {
    for family in Family::ALL {
        let tally = mutate(family, 0)?;
        let found = tally.count(&Mutation::ALL, Outcome::Found);
        assert!(found >= 50 && tally.misses.len() * 25 <= found, "{family}: {found} found; {:#?}", tally.misses);
    }
    Ok(())
}
