//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("this crate lies in crates/dev")
}

/// Runs a tool, whatever its exit status.
pub fn output(command: &mut Command) -> Result<Output> {
    let name = command.get_program().display().to_string();
    command.output().with_context(|| format!("cannot run {name}; scripts/test installs what the tests need"))
}

/// Runs a tool that must succeed, and gives its standard output.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } = output(command)?;
    ensure!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    Ok(stdout)
}

/// As [`run`], for a test: it panics if the tool fails.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    String::from_utf8_lossy(&run(command).unwrap()).into_owned()
}

/// The folder of the running test, where cargo also puts its package's libraries.
pub fn libraries() -> PathBuf {
    env::current_exe().ok().and_then(|test| Some(test.parent()?.into())).expect("the test is in a folder")
}

/// `wavetank run FLAGS --`, for a test of another package. The command is `$WAVETANK`, or else a fresh build.
pub fn on_emulator(flags: &str) -> Command {
    static WAVETANK: LazyLock<PathBuf> = LazyLock::new(|| env::var_os("WAVETANK").map_or_else(build, PathBuf::from));
    let mut command = Command::new(&*WAVETANK);
    command.arg("run").args(flags.split_whitespace()).arg("--");
    command.env("WAVETANK_CACHE_DIR", root().join("target/tmp/kernels"));
    command
}

/// Builds the command beside the running test, which lies in `TARGET/PROFILE/deps`.
fn build() -> PathBuf {
    let command = libraries().with_file_name("wavetank");
    let profile = command.parent().and_then(Path::file_name).filter(|&folder| folder != "debug");
    let mut cargo = Command::new(env!("CARGO"));
    // Dependencies get the whole workspace's features, so after `cargo test --workspace` there is nothing to do.
    cargo.args(["build", "--workspace", "--bin", "wavetank", "--profile"]).arg(profile.unwrap_or("dev".as_ref()));
    stdout_of(cargo.arg("--target-dir").args(command.ancestors().nth(2)).current_dir(root()));
    command
}
