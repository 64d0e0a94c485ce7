//! The library as C programs use it: installed into a prefix, found by CMake or pkg-config, and run on the emulator.
//!
//! The emulator is `$WAVETANK`, or else the one that `cargo test --workspace` builds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../..");

/// The folder of this test, where cargo also leaves the library.
fn built() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().into()
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hiptensor").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = empty_folder("a prefix");
    let mut install = Command::new(format!("{ROOT}/scripts/install-libraries"));
    stdout_of(install.arg("--from").args([&built(), &prefix]).arg("hiptensor"));
    prefix
});

fn on_emulator(flags: &[&str], program: &Path) -> Command {
    let mut command = Command::new(env::var_os("WAVETANK").unwrap_or(built().with_file_name("wavetank").into()));
    command.args(["run", "--timeout", "60"]).args(flags).arg("--").arg(program);
    command.env("WAVETANK_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels"));
    command.env("LD_LIBRARY_PATH", PREFIX.join("lib")).current_dir(program.parent().unwrap());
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
    configure.args(["-S", &format!("{ROOT}/examples/hiptensor"), "-B"]).arg(&folder);
    stdout_of(configure.env("CMAKE_PREFIX_PATH", &*PREFIX));
    stdout_of(Command::new("cmake").arg("--build").arg(&folder));
    for sample in ["contraction", "trinary_contraction", "permutation", "elementwise", "reduction"] {
        assert!(stdout_of(&mut on_emulator(&["--check"], &folder.join(sample))).ends_with("elements are right\n"));
    }
}

#[test]
fn statuses_logging_caches_and_lifetimes_are_as_documented() {
    let output = stdout_of(&mut on_emulator(&["--gpus", "2"], &build_with_pkg_config("interface")));
    assert!(output.contains("[Error][hiptensorLoggerOpenFile]") && output.ends_with("the interface holds\n"));
}

#[test]
fn a_saved_kernel_needs_no_compilation_and_runs_in_a_graph() {
    let program = build_with_pkg_config("saved_kernels");
    stdout_of(on_emulator(&[], &program).arg("write"));
    let disk_cache = program.with_file_name("unused");
    let output = stdout_of(on_emulator(&[], &program).arg("read").env("WAVETANK_CACHE_DIR", &disk_cache));
    assert!(output.ends_with("elements are right\n") && !disk_cache.exists());
}
