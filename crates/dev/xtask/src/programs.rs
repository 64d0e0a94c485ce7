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
    /// Only this engine: jit, interp, or cuda, which is compared with the interpreter.
    #[arg(long)]
    engine: Option<EngineKind>,
    /// Leave out the builds at -O0.
    #[arg(long)]
    optimized: bool,
}

pub fn main(args: Args) -> Result<()> {
    let settings = Settings::parse(&args.on)?;
    let seeds = u64::from(args.first)..u64::from(args.first) + u64::from(args.count);
    let mut differences = 0;
    let is_cuda = args.engine == Some(EngineKind::Cuda);
    let columns = if is_cuda { "Fell back | Share" } else { "JIT instructions | Interpreted" };
    println!("| Family | Targets | Matched | Miscompiled | Differed | {columns} |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for family in Family::ALL.into_iter().filter(|&family| settings.iter().any(|setting| setting.family == family)) {
        let tally = programs::run(family, seeds.clone(), args.engine, args.optimized)?;
        for difference in &tally.differences {
            eprintln!("{difference}");
        }
        let (targets, failed) = (tally.targets.len(), tally.differences.len());
        let Tally { passed, miscompiled, instructions, interpreted, fell_back, .. } = tally;
        let percent = |part: f64, whole: f64| 100.0 * part / whole.max(1.0);
        let (count, share) = match is_cuda {
            true => (fell_back as u64, percent(fell_back as f64, passed as f64)),
            false => (instructions, percent(interpreted as f64, instructions as f64)),
        };
        println!("| {family} | {targets} | {passed} | {miscompiled} | {failed} | {count} | {share:.2}% |");
        differences += failed;
    }
    ensure!(differences == 0, "{differences} launches differ from what they should give");
    Ok(())
}
