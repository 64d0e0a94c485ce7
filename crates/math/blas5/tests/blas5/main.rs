//! What `librocblas.so.5` has beyond `.so.4`, as installed, on the host's HIP runtime and an emulated GPU.

use std::process::Command;

use wavetank_test_support::{libraries, on_emulator, root, stdout_of};

#[test]
fn it_serves_a_caller_like_rocsolver() {
    let folder = tempfile::tempdir().unwrap();
    let (prefix, program) = (folder.path(), folder.path().join("solver"));
    let mut install = Command::new(root().join("scripts/install-libraries"));
    stdout_of(install.arg("--from").args([&libraries(), prefix]).arg("rocblas5"));
    let mut compile = Command::new("g++");
    compile.args(["-std=c++17", "-D__HIP_PLATFORM_AMD__", "-I../blas/tests/blas", "tests/blas5/solver.cpp"]);
    compile.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
    stdout_of(compile.args(["-lrocblas", "-lamdhip64", "-o"]).arg(&program));

    let mut run = on_emulator("--gpu gfx90a --check --timeout 120");
    run.arg(&program).env("LD_LIBRARY_PATH", prefix.join("lib")).current_dir(prefix);
    assert_eq!(stdout_of(&mut run), "all equal\n");

    // That caller ignores statuses, so a refusal ends it.
    let refused = run.arg("refused").output().unwrap();
    let reason = "rocblas_internal_trtri_template: a batch within each problem is not implemented";
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains(reason), "{refused:#?}");
}
