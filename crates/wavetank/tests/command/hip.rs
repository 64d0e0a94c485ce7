//! The driver under the host's own HIP runtime. The cases in `tests/hip` check their own results.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{fs, io};

use wavetank_test_support::{cached_file, stdout_of};

use crate::run::{WAVETANK, expect, run, send, started};

pub static CASES: LazyLock<PathBuf> = LazyLock::new(|| build("tests/hip/cases.hip", &["-O1"]));

/// Builds a program, which is kept for as long as its sources and the compiler stay the same.
pub fn build(source: &str, flags: &[&str]) -> PathBuf {
    let version = stdout_of(Command::new("hipcc").args(["--version", "--offload-arch=gfx90a"]));
    let sources: io::Result<Vec<_>> = fs::read_dir("tests/hip").unwrap().map(|entry| fs::read(entry?.path())).collect();
    let program = cached_file((&version, sources.unwrap(), fs::read(source).unwrap(), flags), |program| {
        let mut hipcc = Command::new("hipcc");
        hipcc.args(flags).args(["-std=c++17", source, "-o"]).arg(program);
        hipcc.args(flags.iter().all(|flag| !flag.starts_with("--offload-arch")).then_some("--offload-arch=gfx90a"));
        // Before HIP 6, hiprtc is part of the runtime's library.
        hipcc.args((!version.contains("HIP version: 5.")).then_some("-lhiprtc"));
        wavetank_test_support::run(&mut hipcc).map(drop)
    });
    program.unwrap()
}

/// Runs cases one after another in one process, since starting HIP takes longer than most of them.
pub fn outcome(flags: &str, cases: &str) -> Output {
    // A core dump of an expected abort would be slow.
    let mut command = run(flags);
    command.args(["sh", "-c", r#"ulimit -c 0; exec "$@""#, "-"]).arg(&*CASES).args(cases.split_whitespace());
    // HIP shares 4 queues among its streams, and two streams on one queue wait for each other, as on hardware.
    command.env("GPU_MAX_HW_QUEUES", "16").output().unwrap()
}

#[track_caller]
pub fn pass(flags: &str, cases: &str) -> Output {
    let output = outcome(&format!("--timeout 60 {flags}"), cases);
    assert!(output.status.success(), "{output:#?}");
    output
}

#[track_caller]
pub fn abort(flags: &str, case: &str, messages: &[&str]) -> Output {
    let output = outcome(flags, case);
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:#?}");
    expect(&output, &output.stderr, messages);
    output
}

/// The kernel, status and process of each dispatch in a report, without the runtime's own kernels.
fn dispatches(report: &Path) -> Vec<(String, String, u64)> {
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let all = report["dispatches"].as_array().unwrap().iter();
    let all = all.map(|entry| (text(&entry["kernel"]), text(&entry["status"]), entry["pid"].as_u64().unwrap()));
    all.filter(|(kernel, ..)| !kernel.starts_with("__amd_roc")).collect()
}

#[test]
fn copies() {
    pass("", "copies_and_fills_on_the_device copies_of_rectangles pools_symbols_and_fine_grained_memory");
}

#[test]
fn kinds_of_memory() {
    pass("", "registered_arrays_share_a_page managed_memory_takes_advice too_much_memory_is_an_error");
}

#[test]
#[ignore = "needs HIP 6 or later"]
fn virtual_memory() {
    pass("", "virtual_memory");
}

#[test]
fn streams_even_on_one_thread() {
    let cases = "a_waiting_stream_holds_up_no_other events_time_a_kernel streams_wait_for_events_and_callbacks \
                 graphs cooperative_launch a_full_queue_wraps_around streams_with_queues_of_their_own";
    pass("--threads 1", cases);
    // In the same process, its streams would make HIP put the first case's two on one hardware queue.
    pass("--threads 1", "streams_wait_for_and_write_values");
}

#[test]
fn kernels_call_on_the_host() {
    // The device's heap then lies where pageable memory was, which HIP 5.2 still has pinned.
    let output = pass("", "copies_of_every_size device_malloc device_printf");
    expect(&output, &output.stdout, &["block 0 of two\n", "block 1 of two\n"]);
    // So may a wave's scratch, while copies switch those pins on and off.
    pass("", "copies_of_every_size device_printf copies_of_every_size device_printf one_launch device_printf");
}

#[test]
fn modules() {
    pass("", "reloaded_modules_run_their_own_code");
}

#[test]
fn several_gpus_and_processes() {
    pass("--gpus 3", "processes_share_memory_by_handle peers_copy_and_share_memory fork_and_exec_after_use");
}

#[test]
fn memory_faults_abort_the_program() {
    for case in [
        "fault_store_to_the_heap",
        "fault_store_to_a_high_address",
        "fault_after_unregister",
        "fault_peer_without_access",
    ] {
        abort("--gpus 2", case, &["add", "global_load", "Memory access fault by GPU"]);
    }
    abort("", "fault_copy_from_unmapped_memory", &["error: ", "Memory access fault by GPU"]);
}

#[test]
fn a_failed_assert_aborts_the_program() {
    let output = abort("", "fault_assert", &["doubt"]);
    expect(&output, &[&output.stdout[..], &output.stderr].concat(), &["threadIdx.x < limit"]);
}

#[test]
fn an_endless_kernel_can_be_ended() {
    abort("--timeout 1", "fault_endless_kernel", &["await", "wave"]);
    let mut child = started(run("").arg(&*CASES).arg("fault_endless_kernel"));
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn one_report_covers_children_and_survives_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        r#"ulimit -c 0; "$0" fault_store_to_the_heap & "$1" run -- "$0" one_launch; status=$?; wait; exit $status"#;
    let mut command = run("--report report.json");
    let output = command.args(["sh", "-c", script]).arg(&*CASES).arg(WAVETANK).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:#?}");
    let mut found = dispatches(&folder.path().join("report.json"));
    found.sort();
    let [(first, fault, crashed), (second, ok, survivor)] = &found[..] else { panic!("{found:?}") };
    assert_eq!([first, fault, second, ok], ["_Z3addPii", "fault", "_Z3addPii", "ok"]);
    assert_ne!(crashed, survivor);
}

#[test]
fn a_program_for_another_target_is_explained() {
    let parts = ["was built for gfx90a, but the GPU is gfx908", "`--gpu gfx90a`", "`--offload-arch=gfx908`"];
    let refused = run("--gpu mi100").arg(&*CASES).arg("one_launch").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    expect(&refused, &refused.stderr, &parts);
    // Behind a launcher, it is the driver that notices.
    let launched = outcome("--gpu mi100", "one_launch");
    expect(&launched, &launched.stderr, &parts);
}

#[test]
fn the_profile_and_the_trace_cover_child_processes() {
    let folder = tempfile::tempdir().unwrap();
    let [page, trace, report] = ["p.html", "t.json", "r.json"].map(|name| folder.path().join(name));
    let flags = format!("--profile {} --trace {} --report {}", page.display(), trace.display(), report.display());
    let output = pass(&flags, "copies_and_fills_on_the_device fork_and_exec_after_use");
    let (report, trace) = (crate::profile::json(&report), crate::profile::json(&trace));
    let (dispatches, events) = (report["dispatches"].as_array().unwrap(), trace["traceEvents"].as_array().unwrap());
    assert!(dispatches.iter().any(|dispatch| dispatch["pid"] != dispatches[0]["pid"]));
    expect(&output, &output.stderr, &[&format!("{} dispatches of", dispatches.len())]);
    for dispatch in dispatches {
        let classes = dispatch["profile"]["instructions"].as_object().unwrap().values();
        assert_eq!(classes.map(|count| count.as_u64().unwrap()).sum::<u64>(), dispatch["wave_instructions"]);
    }
    assert_eq!(events.iter().filter(|event| event["args"]["waves"].is_u64()).count(), dispatches.len());
    assert!(["copy", "kernel"].iter().all(|category| events.iter().any(|event| event["cat"] == *category)));
    assert!(fs::read_to_string(page).unwrap().contains("global_store_dword"));
}
