//! `cargo xtask cases`: the instruction tests.

use anyhow::Result;
use wavetank_conformance::{Settings, cases};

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
    /// List where each program ran and where LLVM refused it, and show every failure.
    #[arg(long, short)]
    verbose: bool,
}

pub fn main(args: Args) -> Result<()> {
    let report = cases::run(&cases::sources(&args.path)?, Settings::parse(&args.on)?, &args.grep)?;
    if args.verbose {
        report.listing.iter().chain(&report.failures).for_each(|entry| println!("{entry}"));
    }
    report.verdict()?;
    println!("{report}");
    Ok(())
}
