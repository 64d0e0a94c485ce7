//! `cargo xtask`: long test suites, benchmarks and generated files.
//!
//! Each subcommand is a module with an `Args` and a `main(args) -> anyhow::Result<()>`.

mod cases;
mod coverage;
mod cuda;
mod disasm_compare;
mod hazards;
mod our_rocblas;
mod programs;
mod ptx;
mod rocblas;
mod translate;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use wavetank_test_support::root;

/// wavetank's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare the disassembly of a folder of code objects with llvm-objdump-22's, and their speed.
    DisasmCompare(disasm_compare::Args),
    /// Run the instruction tests.
    Cases(cases::Args),
    /// Measure each family's decoded, executed and tested opcodes, for docs/results/correctness.md.
    Coverage(coverage::Args),
    /// Compare random programs, built by clang for each family, with the host's build.
    Programs(programs::Args),
    /// Translate the tests, or some kernels, to PTX, and have ptxas compile that.
    Ptx(ptx::Args),
    /// Check grids, faults and memory on --engine cuda. It needs an NVIDIA GPU.
    Cuda(cuda::Args),
    /// Take waits out of compiled kernels, one at a time, and count those that the checker misses.
    Hazards(hazards::Args),
    /// Run a sample of AMD's rocblas-test that is spread over all its routines.
    Rocblas(rocblas::Args),
    /// Run rocblas-test on our librocblas, and count the cases of each family of routines.
    OurRocblas(our_rocblas::Args),
    /// Compare kernels before and after translation to another GPU, for docs/results/code-quality.md.
    Translate(translate::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::DisasmCompare(args) => disasm_compare::main(args),
        Task::Cases(args) => cases::main(args),
        Task::Coverage(args) => coverage::main(args),
        Task::Programs(args) => programs::main(args),
        Task::Ptx(args) => ptx::main(args),
        Task::Cuda(args) => cuda::main(args),
        Task::Hazards(args) => hazards::main(args),
        Task::Rocblas(args) => rocblas::main(args),
        Task::OurRocblas(args) => our_rocblas::main(args),
        Task::Translate(args) => translate::main(args),
    };
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Makes a release build of the `wavetank` command, and returns its path.
fn build_wavetank() -> Result<PathBuf> {
    let status =
        Command::new(env!("CARGO")).args(["build", "--release", "-p", "wavetank"]).current_dir(root()).status()?;
    ensure!(status.success(), "cannot build wavetank");
    Ok(root().join("target/release/wavetank"))
}
