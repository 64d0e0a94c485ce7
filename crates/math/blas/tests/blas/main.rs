//! The library as a C++ program sees it: through our header, on the host's HIP runtime and an emulated GPU.
//!
//! The emulator is `$WAVETANK`, or else the one that `cargo test --workspace` builds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The folder of this test program, where Cargo also puts the library.
fn built() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().to_owned()
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out
}

/// Builds a program of this folder, and runs it under the checker. It compares its results with loops on the host.
fn agrees_with_the_host(name: &str) {
    let wavetank = env::var_os("WAVETANK").map_or_else(|| built().with_file_name("wavetank"), PathBuf::from);
    assert!(wavetank.exists(), "there is no {}: run `cargo build -p wavetank` first", wavetank.display());
    // The program finds the library by its soname.
    let folder = tempfile::tempdir().unwrap();
    let (library, program) = (folder.path().join("librocblas.so.4"), folder.path().join(name));
    std::os::unix::fs::symlink(built().join("librocblas.so"), &library).unwrap();
    let mut compile = Command::new("g++");
    compile.args(["-std=c++17", "-D__HIP_PLATFORM_AMD__", "-Iinclude", &format!("tests/blas/{name}.cpp")]);
    succeed(compile.arg(&library).args(["-lamdhip64", "-o"]).arg(&program));

    let mut run = Command::new(wavetank);
    run.args(["run", "--gpu", "gfx90a", "--check", "--timeout", "120", "--"]).arg(&program);
    run.env("LD_LIBRARY_PATH", folder.path());
    run.env("WAVETANK_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels"));
    assert_eq!(succeed(&mut run), "all equal\n");
}

#[test]
fn levels_1_and_2() {
    agrees_with_the_host("vectors");
}

#[test]
fn level_3() {
    agrees_with_the_host("matrices");
}

#[test]
fn the_committed_header_is_the_one_that_the_table_gives() {
    let (path, current) =
        ("include/rocblas/rocblas-functions.h", include_str!(concat!(env!("OUT_DIR"), "/rocblas-functions.h")));
    if env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(path, current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "{path} is stale: run this test with UPDATE_EXPECT=1");
}
