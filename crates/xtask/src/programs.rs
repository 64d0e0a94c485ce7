//! `cargo xtask programs`: random programs against the host's build.

use anyhow::{Result, ensure};
use wavetank_conformance::programs::{self, Tally};
use wavetank_conformance::{EngineKind, Settings};
use wavetank_isa::Family;

#[derive(clap::Args)]
pub struct Args {
    /// How many programs each family gets.
    #[arg(long, default_value_t = 500)]
    count: u32,
    /// The seed of the first.
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// Only these families, as in a case's `on` line.
    #[arg(long, value_name = "FAMILIES", default_value = "")]
    on: String,
    /// Only this engine: jit or interp.
    #[arg(long)]
    engine: Option<EngineKind>,
}

pub fn main(args: Args) -> Result<()> {
    let settings = Settings::parse(&args.on)?;
    let seeds = u64::from(args.first)..u64::from(args.first) + u64::from(args.count);
    let mut differences = 0;
    println!("| Family | Targets | Matched | Miscompiled | Differed | JIT instructions | Interpreted |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for family in Family::ALL.into_iter().filter(|&family| settings.iter().any(|setting| setting.family == family)) {
        let tally = programs::run(family, seeds.clone(), args.engine)?;
        tally.differences.iter().for_each(|difference| eprintln!("{difference}"));
        let (targets, failed, share) = (tally.targets.len(), tally.differences.len(), tally.interpreted_percent());
        let Tally { passed, miscompiled, instructions, .. } = tally;
        println!("| {family} | {targets} | {passed} | {miscompiled} | {failed} | {instructions} | {share:.2}% |");
        differences += failed;
    }
    ensure!(differences == 0, "{differences} launches differ from the host");
    Ok(())
}
