//! The library as a C++ program sees it: through our header, on the host's HIP runtime and an emulated GPU.

use std::process::Command;
use std::{env, fs};

use wavetank_test_support::{libraries, on_emulator, stdout_of};

/// Builds a program of this folder, and runs it under the checker. It compares its results with loops on the host.
fn agrees_with_the_host(name: &str) {
    // The program finds the library by its soname.
    let folder = tempfile::tempdir().unwrap();
    let (library, program) = (folder.path().join("librocblas.so.4"), folder.path().join(name));
    std::os::unix::fs::symlink(libraries().join("librocblas.so"), &library).unwrap();
    let mut compile = Command::new("g++");
    compile.args(["-std=c++17", "-D__HIP_PLATFORM_AMD__", "-Iinclude", &format!("tests/blas/{name}.cpp")]);
    stdout_of(compile.arg(&library).args(["-lamdhip64", "-o"]).arg(&program));

    let mut run = on_emulator("--gpu gfx90a --check --timeout 120");
    assert_eq!(stdout_of(run.arg(&program).env("LD_LIBRARY_PATH", folder.path())), "all equal\n");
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
