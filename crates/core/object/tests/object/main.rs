//! Files made by clang, lld and clang-offload-bundler, whole and damaged.

mod bundles;
mod code_objects;
mod hosts;
mod text;

use std::process::Command;
use std::sync::LazyLock;

use wavetank_object::{CodeObject, File, Result, clang};

static LINKED: LazyLock<Vec<u8>> = LazyLock::new(|| device_code(&["--no-gpu-bundle-output", "-g"]));

/// Compiles `sample.hip`.
fn compile(flags: &[&str], environment: &[(&str, &str)]) -> Vec<u8> {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(clang().unwrap());
    command
        .args(["-x", "hip", "-nogpuinc", "-nogpulib", "-O2", "-Qunused-arguments", "-c", "tests/object/sample.hip"])
        .args(flags);
    assert!(command.envs(environment.iter().copied()).arg("-o").arg(output.path()).status().unwrap().success());
    std::fs::read(output.path()).unwrap()
}

fn device_code(flags: &[&str]) -> Vec<u8> {
    compile(&[&["--cuda-device-only", "--offload-arch=gfx90a"], flags].concat(), &[])
}

fn open(bytes: &[u8]) -> Result<Vec<CodeObject>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    File::open(file.path())?.code_objects(None)
}

fn error_of(bytes: &[u8]) -> String {
    open(bytes).expect_err("the file should be refused").to_string()
}
