//! C and C++ programs, built against the header and the shared library.

use std::process::Command;

use wavetank_test_support::{libraries, stdout_of};

const AXPY: &str = "examples/axpy.cl";

/// Builds a program, and runs it on an OpenCL kernel.
fn printed_by(source: &str, standard: &str, kernels: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (kernel, program) = (folder.path().join("axpy.o"), folder.path().join("program"));
    let clang = |flags: &str| {
        let mut command = Command::new(wavetank_object::clang().unwrap());
        command.args(flags.split(' '));
        command
    };
    stdout_of(clang("--target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -c -o").arg(&kernel).arg(kernels));
    let flags = format!("{source} -std={standard} -Wall -Wextra -pedantic -Werror -Iinclude -lwavetank_c -o");
    stdout_of(clang(&flags).arg(&program).arg("-L").arg(libraries()));
    stdout_of(Command::new(program).arg(kernel).env("LD_LIBRARY_PATH", libraries()))
}

#[test]
fn the_example_runs() {
    assert_eq!(printed_by("examples/axpy.c", "c99", AXPY), "y[255] = 511, from 4 waves\n");
}

#[test]
fn each_field_and_status_arrives() {
    assert_eq!(printed_by("tests/c/edges.cpp", "c++11", AXPY).trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_kernels_text_keeps_its_place_among_the_programs() {
    let printed = printed_by("tests/c/print.c", "c99", "../wavetank/tests/print/opencl.cl");
    assert!(printed.starts_with("before\nf4 = 1.00,2.00,3.00,4.00\n") && printed.ends_with("\nafter\n"), "{printed}");
}
