//! `cargo xtask cuda`: the checks of `--engine cuda` that need an NVIDIA GPU, other than instructions and programs.

use anyhow::{Context, Result, ensure};
use wavetank_conformance::nvidia;
use wavetank_isa::Target;

#[derive(clap::Args)]
pub struct Args {
    /// Only build the kernels into target/conformance, for a machine without clang.
    #[arg(long)]
    build: bool,
}

pub fn main(args: Args) -> Result<()> {
    let mut failures = 0;
    for name in nvidia::TARGETS {
        let target = Target::from_name(name).context("no such target")?;
        nvidia::object(target)?;
        for (title, check) in nvidia::CHECKS.into_iter().filter(|_| !args.build) {
            match check(target) {
                Ok(()) => println!("ok   {name}: {title}"),
                Err(error) => {
                    println!("FAIL {name}: {title}: {error:#}");
                    failures += 1;
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} checks failed");
    Ok(())
}
