//! `cargo xtask`: long test suites, benchmarks and generated files.
//!
//! Each subcommand is a module with an `Args` and a `main(args) -> anyhow::Result<()>`.

use std::path::Path;

use clap::Parser;

/// wavetank's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Print the root of the workspace.
    Root,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Root => Ok(println!("{}", root().display())),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in crates/")
}
