//! `cargo xtask`: long test suites, benchmarks and generated files.
//!
//! Each subcommand is a module with an `Args` and a `main(args) -> anyhow::Result<()>`.

mod disasm_compare;

use std::path::Path;

use clap::Parser;

/// wavetank's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare the disassembly of a folder of code objects with llvm-objdump-22's, and their speed.
    DisasmCompare(disasm_compare::Args),
    /// Print the root of the workspace.
    Root,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::DisasmCompare(args) => disasm_compare::main(args),
        Task::Root => Ok(println!("{}", root().display())),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in crates/")
}
