//! `cargo xtask hazards`: the mutation test of the rules for waits, or those rules on given code objects.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use wavetank_conformance::hazards::{self, Mutation, Outcome};
use wavetank_isa::Family;
use wavetank_object::File;

#[derive(clap::Args)]
pub struct Args {
    /// Instead of mutating, list the hazards on every path of these files' code objects.
    files: Vec<PathBuf>,
    /// How many batches of 25 random programs each family gets, besides the fixed kernels.
    #[arg(long, default_value_t = 1)]
    batches: u64,
    /// List the mutants that were missed.
    #[arg(long)]
    misses: bool,
}

pub fn main(args: Args) -> Result<()> {
    if args.files.is_empty() { mutate(&args) } else { list(&args.files) }
}

fn mutate(args: &Args) -> Result<()> {
    println!("| Family | Mutation | Found | Equivalent | Ordering | Padding | Missed |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for family in Family::ALL {
        let tally = hazards::mutate(family, args.batches)?;
        let waits = [Mutation::RemovedWait, Mutation::WeakenedWait];
        for (name, mutations) in [("waits", &waits[..]), ("nops", &[Mutation::ShortenedNop])] {
            let outcomes = [Outcome::Found, Outcome::Equivalent, Outcome::Ordering, Outcome::Padding, Outcome::Missed];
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

fn list(files: &[PathBuf]) -> Result<()> {
    let mut count = 0;
    for path in files {
        for object in File::open(path)?.code_objects(None)? {
            let found = hazards::find(&object);
            for line in &found {
                println!("{} ({}): {line}", path.display(), object.target());
            }
            count += found.len();
        }
    }
    ensure!(count == 0, "{count} hazards, on paths that a wave may or may not be able to take");
    Ok(())
}
