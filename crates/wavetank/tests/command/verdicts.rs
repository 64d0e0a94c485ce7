//! What the exit status and the messages say when a program's GPU work goes wrong.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::Duration;

use crate::hip::{CASES, abort, build, outcome, pass};
use crate::run::{WAVETANK, expect, run, started};

#[test]
fn the_hosts_floating_point_mode_stays_with_the_host() {
    for engine in ["jit", "interp"] {
        pass(&format!("--engine {engine}"), "host_float_modes_stay_on_the_host");
    }
}

#[test]
fn a_cu_mask_limits_where_waves_run() {
    pass("", "a_cu_mask_limits_where_waves_run");
}

#[test]
fn host_memory_that_the_gpu_may_not_use_is_a_fault() {
    for (case, cause) in [
        ("fault_store_to_read_only_registration", "read-only for the program"),
        ("fault_store_to_unmapped_registration", "freed or unmapped"),
        ("fault_store_to_pageable_memory_after_a_copy", "isn't in the GPU's memory"),
    ] {
        abort("--gpus 2", case, &["memory fault in kernel `add", cause]);
    }
    pass("--gpus 2", "unmapped_registrations_give_their_addresses_back");
    let output = outcome("", "fault_store_to_a_hole_in_a_registration");
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    expect(&output, &output.stderr, &["GPU memory fault", "unmapped or made read-only"]);
}

#[test]
fn a_child_that_was_forked_after_use_is_told_so_and_fails() {
    let output = pass("", "a_launch_after_fork_fails_the_child");
    expect(&output, &output.stderr, &["forked after its parent had used the GPU"]);
}

#[test]
fn the_process_that_has_a_finding_exits_with_66() {
    let script = r#""$0" overrun; echo "status $?""#;
    let output = run("--check").args(["sh", "-c", script]).arg(&*crate::check::PLANTED).output().unwrap();
    expect(&output, &output.stdout, &["status 66"]);
}

#[test]
fn code_that_the_gpu_lacks_is_named_and_fails_the_process() {
    let library = build("tests/clients/back_end.hip", &["-shared", "-fPIC"]);
    let script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).compute()";
    let load = |gpu| run(gpu).args(["python3", "-c", script]).arg(&library).output().unwrap();
    assert!(load("--gpu gfx90a").status.success());
    let output = load("--gpu gfx908");
    assert!(!output.status.success());
    expect(&output, &output.stderr, &["was built for gfx90a, but the GPU is gfx908"]);
}

#[test]
fn a_limit_on_file_size_is_named() {
    let output = run("").args(["sh", "-c", r#"ulimit -f 1000; exec "$0" one_launch"#]).arg(&*CASES).output().unwrap();
    assert!(!output.status.success());
    expect(&output, &output.stderr, &["`ulimit -f`"]);
}

#[test]
#[ignore = "needs root"]
fn a_child_of_another_user_has_the_gpu() {
    const NOBODY: u32 = 65534;
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::chown(&folder, Some(NOBODY), None).unwrap();
    let [wavetank, cases] = ["wavetank", "cases"].map(|name| folder.path().join(name));
    std::fs::copy(WAVETANK, &wavetank).and(std::fs::copy(&*CASES, &cases)).unwrap();
    let mut command = Command::new(wavetank);
    command.args(["run", "--check", "--", "setpriv", "--reuid=65534"]).arg(cases).arg("one_launch");
    let output = command.current_dir(&folder).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:#?}");
}

#[test]
fn time_while_stopped_does_not_count() {
    let mut command = run("--timeout 2");
    let mut child = started(command.arg(&*CASES).arg("a_kernel_waits_for_input").process_group(0));
    let signal_group = |name: &str| Command::new("sh").args(["-c", &format!("kill {name} -{}", child.id())]).status();
    assert!(signal_group("-STOP").unwrap().success());
    std::thread::sleep(Duration::from_millis(2500));
    assert!(signal_group("-CONT").unwrap().success());
    std::thread::sleep(Duration::from_millis(100));
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
#[ignore = "only root can put a file of its own in place of /proc/vmstat"]
fn a_kill_for_want_of_memory_is_named() {
    let counters = tempfile::NamedTempFile::new().unwrap();
    let said = |kills: u32| {
        std::fs::write(counters.path(), "oom_kill 4\n").unwrap();
        let script = format!(
            r#"mount --bind "$1" /proc/vmstat && "$0" run -- sh -c 'echo oom_kill {kills} >"$0"; kill -9 $$' "$1""#
        );
        let output =
            Command::new("unshare").args(["-m", "sh", "-c", &script, WAVETANK]).arg(counters.path()).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(said(5).contains("has run out of memory"));
    assert!(!said(4).contains("memory"));
}
