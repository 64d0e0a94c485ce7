//! `cargo xtask cases`: the instruction tests.

use anyhow::Result;
use wavetank_conformance::{EngineKind, Settings, cases};

#[derive(clap::Args)]
pub struct Args {
    /// Only files whose path contains this.
    #[arg(default_value = "")]
    path: String,
    /// Only these families, as in a case's `on` line.
    #[arg(long, value_name = "FAMILIES", default_value = "")]
    on: String,
    /// Only programs that contain this.
    #[arg(long, value_name = "TEXT", default_value = "")]
    grep: String,
    /// The engine that runs beside the interpreter: jit or cuda.
    #[arg(long, default_value = "jit")]
    engine: EngineKind,
    /// List where each program ran and where LLVM refused it, and show every failure.
    #[arg(long, short)]
    verbose: bool,
}

pub fn main(args: Args) -> Result<()> {
    let report = cases::run(args.engine, &cases::sources(&args.path)?, Settings::parse(&args.on)?, &args.grep)?;
    if args.verbose {
        for entry in report.listing.iter().chain(&report.failures) {
            println!("{entry}");
        }
    }
    if args.engine == EngineKind::Cuda {
        for (reason, count) in &report.fallbacks {
            println!("{count} on the CPU: {reason}");
        }
        let (count, all) = (report.fallbacks.values().sum::<usize>(), report.programs_run);
        println!(
            "{count} of {all} programs fell back, counted once a family and wave size: {:.2}%",
            100.0 * count as f64 / all as f64
        );
    }
    report.verdict()?;
    println!("{report}");
    Ok(())
}
