//! The `wavetank` command. Each subcommand is a module with an `Args` and a `main`.

mod disasm;
mod findings;
mod flags;
mod gpus;
mod launch;
mod run;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// The exit status for bad usage or input, which is also clap's.
const BAD_INPUT: u8 = 2;

/// Runs AMD GPU programs on a machine that has no AMD GPU.
#[derive(Parser)]
#[command(name = "wavetank", version)]
enum Command {
    /// Run a program that uses HIP, HSA or OpenCL, unchanged, on an emulated GPU
    Run(run::Args),
    /// Run one kernel, with buffers from .npy files
    Launch(launch::Args),
    /// Print the instructions of a file, as llvm-objdump does
    Disasm(disasm::Args),
    /// List the GPUs that wavetank can be
    Gpus(gpus::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Launch(args) => launch::main(args),
        Command::Disasm(args) => disasm::main(args),
        Command::Gpus(args) => gpus::main(args),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_INPUT)
    })
}
