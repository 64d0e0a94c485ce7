//! Runs AMD GPU kernels on a machine that has no AMD GPU.
//!
//! A [`Module`] loads code, and launches its kernels on the caller's own slices. [`Settings`] add the checker's
//! [`Finding`]s, the profiler's [`Counters`], or an [`Observer`] of every instruction and memory access.
//!
//! ```no_run
//! use wavetank::{Arg, Module, Settings, Shape};
//!
//! let module = Module::open("axpy.hsaco", &Settings { profile: true, ..Settings::checked() })?;
//! let (x, mut y) = (vec![1.0f32; 1024], vec![2.0f32; 1024]);
//! let arguments = [Arg::output(&mut y), Arg::input(&x), Arg::value(3.0f32)];
//! let run = module.launch(Some("axpy"), &Shape::linear(4, 256), &arguments)?;
//! assert!(run.findings.is_empty());
//! assert_eq!(y[0], 5.0);
//! # Ok::<(), wavetank::Error>(())
//! ```
//!
//! The crate is also the `wavetank` command, whose subcommands are modules with an `Args` and a `main`.

mod compare;
mod disasm;
mod flags;
mod generate;
mod gpu_files;
mod gpus;
mod inspect;
mod launch;
mod lint;
mod manual;
mod merge;
mod outputs;
mod pretranslate;
mod replay;
mod riscv;
mod run;
mod saved_report;
mod spirv;
mod tools;
mod translate;
mod whole;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
pub use wavetank_api::{
    AccessKind, Arg, Cancel, Counters, DispatchEvent, EngineKind, Error, Estimate, Failure, FailureKind, Finding,
    FindingAccess, FindingSite, Flops, Gpu, Instruction, InstructionEvent, Kernel, Kind, KnownBug, MemoryEvent, Module,
    Numerics, Observer, Parameter, Pod, Rank, Run, Sampling, Settings, Shape, Space, Stats, Stream, Timing, Traffic,
    WaveId, check_elements,
};
use wavetank_device::EXIT_UNABLE;
use wavetank_loader::worker;

/// Runs AMD GPU programs on a machine that has no AMD GPU.
#[derive(Parser)]
#[command(name = "wavetank", version)]
enum Command {
    /// Run a program that uses HIP, HSA or OpenCL, unchanged, on an emulated GPU
    Run(run::Args),
    /// Run one kernel, with buffers from .npy files
    Launch(launch::Args),
    /// Run a captured dispatch again, and compare its results
    Replay(replay::Args),
    /// Serve an editor's debugger, with the Debug Adapter Protocol on stdin and stdout
    DebugAdapter,
    /// Print the instructions of a file, as llvm-objdump does
    Disasm(disasm::Args),
    /// Show each kernel's arguments, registers, LDS, scratch and occupancy
    Inspect(inspect::Args),
    /// Find missing waits and wait states on all paths of some files, without running them
    Lint(lint::Args),
    /// Join the reports of several hosts or jobs, and sum up their findings
    Merge(merge::Args),
    /// Set two reports' predicted times side by side, and fail if a kernel's has grown
    Compare(compare::Args),
    /// Write a GEMM, contraction or convolution kernel as source, assembly or a code object
    Generate(generate::Args),
    /// Make a code object for another AMD GPU
    Translate(translate::Args),
    /// Run a program on this machine's own AMD GPU, and translate the code that was built for others
    Exec(run::exec::Args),
    /// Translate the kernels of some files ahead of time, into a store that all users' programs read
    Pretranslate(pretranslate::Args),
    /// Run a RISC-V program, bare-metal or statically linked for Linux, and exit with its status
    Riscv(riscv::Args),
    /// List the GPUs that wavetank can be
    Gpus(gpus::Args),
    /// Print a shell's completions for wavetank
    Completions(manual::CompletionArgs),
    /// Print the man page
    Man,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    run::survive_file_size_limit();
    if let [subcommand, folder, part] = &Vec::from_iter(std::env::args_os().skip(1))[..]
        && subcommand == worker::SUBCOMMAND
    {
        return worker::serve(folder.as_ref(), &part.to_string_lossy())
            .map_or_else(|error| complain(&error), |()| ExitCode::SUCCESS);
    }
    let result = match Command::parse() {
        Command::Run(args) => run::main(args),
        Command::Launch(args) => launch::main(args),
        Command::Replay(args) => replay::main(args),
        Command::DebugAdapter => wavetank_debug::serve_editor().map(|()| ExitCode::SUCCESS),
        Command::Disasm(args) => disasm::main(args),
        Command::Inspect(args) => inspect::main(args),
        Command::Lint(args) => lint::main(args),
        Command::Merge(args) => merge::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Generate(args) => generate::main(args),
        Command::Translate(args) => translate::main(args),
        Command::Exec(args) => run::exec::main(args),
        Command::Pretranslate(args) => pretranslate::main(args),
        Command::Riscv(args) => riscv::main(args),
        Command::Gpus(args) => gpus::main(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man => manual::man(),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        complain(&error)
    })
}

/// Prints an error, and gives the exit status for it.
fn complain(error: &anyhow::Error) -> ExitCode {
    let text = format!("error: {error:#}\n");
    let is_too_large = text.contains(&io::Error::from_raw_os_error(libc::EFBIG).to_string());
    _ = write!(io::stderr(), "{text}{}", if is_too_large { "help: see whether `ulimit -f` is set\n" } else { "" });
    EXIT_UNABLE.into()
}
