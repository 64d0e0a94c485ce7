//! Runs the pytest files in this folder on the package, with the extension module that cargo has just built.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use wavetank_test_support::{libraries, root, run};

#[test]
fn the_python_tests_pass() {
    let (here, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let package = folder.path().join("wavetank");
    fs::create_dir(&package).unwrap();
    for source in fs::read_dir(here.join("wavetank")).unwrap().map(Result::unwrap) {
        if source.path().extension().is_some_and(|extension| extension == "py") {
            symlink(source.path(), package.join(source.file_name())).unwrap();
        }
    }
    symlink(libraries().join("lib_native.so"), package.join("_native.abi3.so")).unwrap();

    let mut python = Command::new("python3");
    python.env("PYTHONPATH", env::join_paths([folder.path(), &root().join("target/python-tools")]).unwrap());
    python.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").env("OPENBLAS_NUM_THREADS", "1");
    python.env("WAVETANK_CLANG", wavetank_object::clang().unwrap()).current_dir(folder.path());
    python.args(["-m", "pytest", "-p", "no:cacheprovider"]).arg(here.join("tests/test_module.py"));
    run(&mut python).expect("pytest passes; scripts/test installs it and numpy");
}
