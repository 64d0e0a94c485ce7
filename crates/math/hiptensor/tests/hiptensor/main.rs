//! The library as C programs use it: installed into a prefix, found by CMake or pkg-config, and run on the emulator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use wavetank_test_support::{libraries, root, stdout_of};

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hiptensor").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = empty_folder("a prefix");
    let mut install = Command::new(root().join("scripts/install-libraries"));
    stdout_of(install.arg("--from").args([&libraries(), &prefix]).arg("hiptensor"));
    prefix
});

fn on_emulator(flags: &str, program: &Path) -> Command {
    let mut command = wavetank_test_support::on_emulator(&format!("--timeout 60 {flags}"));
    command.arg(program).env("LD_LIBRARY_PATH", PREFIX.join("lib")).current_dir(program.parent().unwrap());
    command
}

fn build_with_pkg_config(name: &str) -> PathBuf {
    let program = empty_folder(name).join(name);
    let script = r#"eval "cc -Wall -Werror -pthread \"\$@\" $(pkg-config --cflags --libs hiptensor)""#;
    let mut cc = Command::new("sh");
    cc.args(["-c", script, "-", &format!("tests/hiptensor/{name}.c"), "-I../../../examples/hiptensor", "-o"])
        .arg(&program);
    stdout_of(cc.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig")));
    program
}

#[test]
fn the_library_exports_the_headers_functions_and_no_others() {
    let library = PREFIX.join("lib/libhiptensor.so");
    assert!(stdout_of(Command::new("readelf").arg("-d").arg(&library)).contains("[libhiptensor.so.0]"));
    let symbols = stdout_of(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(&library));
    let header = fs::read_to_string(PREFIX.join("include/hiptensor/hiptensor.h")).unwrap();
    let version = if cfg!(symbol_versions) { "@@HIPTENSOR_1.0" } else { "" };
    let declarations = header.lines().filter(|line| line.starts_with("HIPTENSOR_EXPORT"));
    let mut declared: Vec<_> = declarations
        .map(|line| line.split('(').next().unwrap().rsplit(' ').next().unwrap().to_owned() + version)
        .collect();
    let mut exported: Vec<_> = symbols.lines().collect();
    declared.sort();
    exported.sort();
    assert_eq!((exported.len(), exported), (40, declared.iter().map(String::as_str).collect()));
}

#[test]
fn the_samples_build_with_cmake_and_are_right_and_clean() {
    let folder = empty_folder("samples");
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(root().join("examples/hiptensor")).arg("-B").arg(&folder);
    stdout_of(configure.env("CMAKE_PREFIX_PATH", &*PREFIX));
    stdout_of(Command::new("cmake").arg("--build").arg(&folder));
    for sample in ["contraction", "trinary_contraction", "permutation", "elementwise", "reduction"] {
        assert!(stdout_of(&mut on_emulator("--check", &folder.join(sample))).ends_with("elements are right\n"));
    }
}

#[test]
fn statuses_logging_caches_and_lifetimes_are_as_documented() {
    let output = stdout_of(&mut on_emulator("--gpus 2", &build_with_pkg_config("interface")));
    assert!(output.contains("[Error][hiptensorLoggerOpenFile]") && output.ends_with("the interface holds\n"));
}

#[test]
fn a_saved_kernel_needs_no_compilation_and_runs_in_a_graph() {
    let program = build_with_pkg_config("saved_kernels");
    stdout_of(on_emulator("", &program).arg("write"));
    let disk_cache = program.with_file_name("unused");
    let output = stdout_of(on_emulator("", &program).arg("read").env("WAVETANK_CACHE_DIR", &disk_cache));
    assert!(output.ends_with("elements are right\n") && !disk_cache.exists());
}
