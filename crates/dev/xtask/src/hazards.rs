//! `cargo xtask hazards`: the mutation test of the rules for waits and wait states.

use anyhow::Result;
use wavetank_conformance::hazards::{self, Mutation, Outcome};
use wavetank_isa::Family;

#[derive(clap::Args)]
pub struct Args {
    /// How many batches of 25 random programs each family gets, besides the fixed kernels.
    #[arg(long, default_value_t = 1)]
    batches: u64,
    /// List the mutants that were missed.
    #[arg(long)]
    misses: bool,
}

pub fn main(args: Args) -> Result<()> {
    println!("| Family | Mutation | Found | Precaution | Equivalent | Ordering | Missed |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for family in Family::ALL {
        let tally = hazards::mutate(family, args.batches)?;
        let waits = [Mutation::RemovedWait, Mutation::WeakenedWait];
        for (name, mutations) in
            [("waits", &waits[..]), ("nops", &[Mutation::ShortenedNop]), ("ALU waits", &[Mutation::RemovedAluWait])]
        {
            let outcomes =
                [Outcome::Found, Outcome::Precaution, Outcome::Equivalent, Outcome::Ordering, Outcome::Missed];
            let counts = outcomes.map(|outcome| tally.count(mutations, outcome));
            if counts != [0; 5] {
                println!("| {family} | {name} | {} |", counts.map(|count| count.to_string()).join(" | "));
            }
        }
        if args.misses {
            for miss in &tally.misses {
                eprintln!("{miss}");
            }
        }
    }
    Ok(())
}
