//! XNACK, with which kernels use the program's ordinary memory, and the APUs.

use std::process::{Command, Output};

use crate::hip::{CASES, build};
use crate::run::{WAVETANK, expect, run};

const EVERY_KIND: &str = "xnack_follows_pointers_through_every_kind_of_memory";

fn with_xnack(flags: &str, cases: &str) -> Output {
    let mut command = run(&format!("--timeout 60 {flags}"));
    command.args(["sh", "-c", r#"ulimit -c 0; exec "$@""#, "-"]).arg(&*CASES).args(cases.split_whitespace());
    command.env("HSA_XNACK", "1").output().unwrap()
}

#[track_caller]
fn succeeded(output: Output) -> Output {
    assert!(output.status.success(), "{output:#?}");
    output
}

#[test]
fn kernels_use_ordinary_memory() {
    let cases = format!(
        "{EVERY_KIND} xnack_follows_the_hosts_mappings xnack_reaches_memory_that_is_mapped_while_a_kernel_runs \
         copies_of_every_size"
    );
    for flags in ["", "--engine interp", "--check"] {
        succeeded(with_xnack(flags, &cases));
    }
}

#[test]
fn what_the_program_may_not_touch_is_still_a_fault() {
    for (case, kernel, cause) in [
        ("fault_xnack_wild_address", "add", "no memory there"),
        ("fault_xnack_store_to_read_only_memory", "add", "read-only for the program"),
        ("fault_xnack_freed_memory", "add", "freed or unmapped"),
        ("fault_xnack_memory_that_is_unmapped_while_a_kernel_runs", "store_when_told", "freed or unmapped"),
        ("fault_peer_without_access", "add", "a GPU's buffer"),
    ] {
        let output = with_xnack("--gpus 2", case);
        assert!(!output.status.success(), "{output:#?}");
        expect(&output, &output.stderr, &[&format!("memory fault in kernel `{kernel}"), cause]);
    }
    let output = crate::hip::outcome("", "fault_store_to_the_heap");
    expect(&output, &output.stderr, &["only with HSA_XNACK=1"]);
}

#[test]
fn ordinary_memory_is_fine_grained_unless_it_is_advised_otherwise() {
    let output = with_xnack("--check", "xnack_float_atomic");
    expect(&output, &output.stderr, &["error[dropped-atomic]", "bounds are unknown"]);
    succeeded(with_xnack("--check", "xnack_float_atomic_on_coarse_pages"));
}

#[test]
fn a_capture_holds_the_ordinary_memory() {
    let folder = tempfile::tempdir().unwrap();
    succeeded(with_xnack(&format!("--capture {}", folder.path().display()), EVERY_KIND));
    let capture = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let output = succeeded(Command::new(WAVETANK).arg("replay").arg(capture).output().unwrap());
    expect(&output, &output.stdout, &["the results equal the recorded ones"]);
}

#[test]
fn code_is_matched_to_the_mode() {
    for (feature, fits, other, advice) in
        [("xnack+", "1", "0", "set HSA_XNACK=1"), ("xnack-", "0", "1", "unset HSA_XNACK")]
    {
        let program = build("tests/clients/back_end.hip", &[&format!("--offload-arch=gfx90a:{feature}"), "-DPROGRAM"]);
        let in_mode = |mode| {
            let mut command = run("");
            command
                .args(["sh", "-c", r#"ulimit -c 0; exec "$0""#])
                .arg(&program)
                .env("HSA_XNACK", mode)
                .output()
                .unwrap()
        };
        assert!(!String::from_utf8_lossy(&succeeded(in_mode(fits)).stderr).contains("built for"));
        let output = in_mode(other);
        assert!(!output.status.success(), "{output:#?}");
        expect(&output, &output.stderr, &[&format!("built for gfx90a:{feature}"), advice]);
    }
    let program = build("tests/clients/back_end.hip", &["--offload-arch=gfx908:xnack+", "-DPROGRAM"]);
    let refused = run("").arg(program).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    expect(&refused, &refused.stderr, &["gfx908:xnack+", "gfx908 has no XNACK mode"]);
}

#[test]
fn the_host_uses_an_apus_memory() {
    let folder = tempfile::tempdir().unwrap();
    let apu = folder.path().join("apu.toml");
    std::fs::write(&apu, "base = 'mi210'\nintegrated = true").unwrap();
    for flags in ["", "--check"] {
        let cases = "the_host_uses_an_apus_memory copies_and_fills_on_the_device reloaded_modules_run_their_own_code";
        crate::hip::pass(&format!("--gpu {} {flags}", apu.display()), cases);
    }
}

#[test]
#[ignore = "needs GCC 15 with offloading to amdgcn"]
fn openmp_does_not_quietly_run_on_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = |target: &str| {
        let program = folder.path().join(target);
        let mut gcc = Command::new("gcc");
        gcc.args(["-fopenmp", "-foffload=amdgcn-amdhsa", "tests/clients/unified.c", "-o"]).arg(&program);
        assert!(gcc.arg(format!("-foffload-options=-march={target}")).status().unwrap().success());
        succeeded(run(&format!("--gpu {target}")).arg(program).env("HSA_XNACK", "1").output().unwrap())
    };
    let (on_gpu, on_host) = (outcome("gfx90a"), outcome("gfx10-3-generic"));
    assert_eq!((&on_gpu.stdout[..], &on_gpu.stderr[..]), (&b"42 on the GPU\n"[..], &b""[..]));
    assert_eq!(on_host.stdout, b"42 on the host\n");
    expect(&on_host, &on_host.stderr, &["RAN ON THE HOST", "gfx1030 has no XNACK mode"]);
}
