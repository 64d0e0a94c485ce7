//! `--check` outside the kernels, on the bugs of `tests/check/host.hip`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

use crate::hip::build;
use crate::run::{expect, run};

const SOURCE: &str = "tests/check/host.hip";
const ON_REQUEST: &str = "--check=all,leak,uninitialized-copy,api-error";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build(SOURCE, &["-O1", "-g", "-I../c/include", "-ldl"]));

/// The program's outcome, and its findings.
fn outcome(flags: &str, arguments: &str) -> (Output, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = run(&format!("--timeout 60 --report report.json {flags}"));
    command.arg(&*PROGRAM).args(arguments.split(' ')).current_dir(&folder);
    // The order that one hardware queue gives to all streams must not count.
    let output = command.env("GPU_MAX_HW_QUEUES", "1").output().unwrap();
    let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    (output, report["findings"].as_array().unwrap().clone())
}

/// Each case has findings of this kind alone, one of which says this and names the line that is marked for it, if any.
fn expect_bugs(flags: &str, kind: &str, cases: &[(&str, &str)]) {
    let source = fs::read_to_string(SOURCE).unwrap();
    for &(case, detail) in cases {
        let (output, findings) = outcome(flags, case);
        assert_eq!(output.status.code(), Some(66), "{case}: {output:#?}");
        expect(&output, &output.stderr, &[&format!("error[{kind}]"), detail, "= help: "]);
        assert!(findings.iter().all(|finding| finding["kind"] == kind), "{case}: {findings:#?}");
        let is_marked =
            |line: &str| line.split_once("  // ").is_some_and(|(_, names)| names.split(' ').any(|it| it == case));
        let place = source.lines().position(is_marked).map_or("".into(), |index| format!("host.hip:{}", index + 1));
        let mut lines = findings.iter().flat_map(|finding| finding["source"].as_array().unwrap());
        assert!(lines.any(|line| line.as_str().unwrap().ends_with(&place)), "{case}: {findings:#?}");
    }
}

#[test]
fn blocks_and_variables_have_exact_bounds() {
    let overruns = [
        ("pool_overrun", "hipMallocAsync(16384)"),
        ("block_overrun", "wavetank_allocated(400)"),
        ("block_copy", "hipMemcpy writes"),
        ("registered_overrun", "hipHostRegister(400)"),
        ("device_array_overrun", "variable `table`"),
        ("constant_overrun", "variable `factors`"),
    ];
    expect_bugs("--check", "out-of-bounds", &overruns);
    let (output, findings) = outcome("--check", "loaded_index_overrun");
    expect(&output, &output.stderr, &["variable `table`", "variable `other_table`"]);
    assert!(findings.iter().all(|finding| finding["kind"] == "out-of-bounds"), "{findings:#?}");
    let stale = [("pool_stale", "hipMallocAsync(4000)"), ("block_stale", "wavetank_allocated(400)")];
    expect_bugs("--check", "use-after-free", &stale);
}

#[test]
#[ignore = "needs HIP 6 or later"]
fn virtual_memory_has_exact_bounds() {
    expect_bugs("--check", "out-of-bounds", &[("mapped_overrun", "hipMemMap(")]);
    expect_bugs("--check", "use-after-free", &[("mapped_stale", "hipMemMap(")]);
}

#[test]
fn streams_have_only_the_order_that_hip_promises() {
    let cases = ["no_event", "null_stream", "thread_stream", "graph_and_stream"];
    expect_bugs("--check", "global-race", &cases.map(|case| (case, "another dispatch")));
}

#[test]
fn copies_fills_and_frees_race() {
    let cases = [
        ("download_race", "with a kernel that writes it"),
        ("upload_race", "hipMemcpyAsync at "),
        ("blocking_copy_race", "hipMemcpy reads"),
        ("fill_race", "with a hipMemset2DAsync that writes it"),
        ("free_race", "hipFreeAsync frees"),
    ];
    expect_bugs("--check", "global-race", &cases);
    // The host then runs ahead of the GPU.
    expect_bugs("--check=global-race", "global-race", &[("download_race", "hipMemcpyAsync")]);
}

#[test]
fn the_hosts_accesses_are_named() {
    let cases = [
        ("early_read", "the kernel that writes it"),
        ("managed_variable", "variable `shared_array`"),
        ("early_download", "the hipMemcpyAsync that writes it"),
        ("early_graph", "the hipGraphLaunch that writes it"),
        ("stale_event", "the kernel that writes it"),
        ("reused_buffer", "the hipMemcpyAsync that reads it"),
        ("reused_input", "the kernel that reads it"),
        ("device_pointer", "a GPU's own memory"),
        ("other_part", "the host reads"),
        ("system_calls", "the host reads"),
        ("own_handler", "the host reads"),
    ];
    expect_bugs("--check", "host-access", &cases);
}

#[test]
fn findings_of_the_host_go_to_sarif_and_can_be_suppressed() {
    let folder = tempfile::tempdir().unwrap();
    let (sarif, rules) = (folder.path().join("out.sarif"), folder.path().join("rules"));
    outcome(&format!("--check=leak --sarif {}", sarif.display()), "leak");
    let written: Value = serde_json::from_slice(&fs::read(sarif).unwrap()).unwrap();
    let result = &written["runs"][0]["results"][0];
    assert_eq!(result["message"]["text"], "hipMalloc(16384) is never freed, in function leak()");
    assert!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap().ends_with("host.hip")
    );
    fs::write(&rules, "leak host.hip").unwrap();
    let (output, _) = outcome(&format!("--check=leak --suppress {}", rules.display()), "leak");
    assert!(output.status.success(), "{output:#?}");
}

#[test]
fn atomics_that_hardware_cannot_do_are_found() {
    expect_bugs("--check", "dropped-atomic", &[("fine_grained_sum", "gfx90a drops a float atomic")]);
    expect_bugs("--check", "misaligned-atomic", &[("odd_counter", "multiple of its size")]);
}

#[test]
fn three_kinds_come_only_on_request() {
    expect_bugs(ON_REQUEST, "leak", &[("leak", "hipMalloc(16384) is never freed")]);
    expect_bugs("--check=uninitialized-copy", "uninitialized-copy", &[("undefined_copy", "offset 15360 of")]);
    expect_bugs(ON_REQUEST, "api-error", &[("failed_call", "hipLaunchKernel fails with hipErrorInvalid")]);
    for (flags, prefix) in [("--check", ""), (ON_REQUEST, "twins ")] {
        let (output, _) = outcome(flags, &format!("{prefix}leak undefined_copy failed_call"));
        assert!(output.status.success(), "{output:#?}");
    }
}

#[test]
fn an_arrays_texels_start_out_undefined() {
    expect_bugs("--check", "uninitialized", &[("unfilled_array", "an array from hipMallocArray")]);
}

#[test]
fn the_correct_twins_raise_no_alarm() {
    for flags in ["--check", "--check=global-race,out-of-bounds,use-after-free"] {
        let (output, findings) = outcome(flags, "twins");
        assert!(output.status.success() && findings.is_empty(), "{output:#?}");
    }
}

#[test]
fn pools_are_switched_off_unless_the_user_has_chosen() {
    let mut command = run("--check");
    command.args(["sh", "-c", "echo $XLA_PYTHON_CLIENT_ALLOCATOR $PYTORCH_NO_HIP_MEMORY_CACHING"]);
    command.env_remove("XLA_PYTHON_CLIENT_ALLOCATOR").env("PYTORCH_NO_HIP_MEMORY_CACHING", "0");
    assert_eq!(command.output().unwrap().stdout, b"platform 0\n");
}

#[test]
fn the_header_is_plain_c_and_does_nothing_outside_wavetank() {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("main.c"), folder.path().join("main"));
    let text = "#include <wavetank/annotate.h>
                int main(void) { char pool[8] = {3}; wavetank_pool(pool, 8); wavetank_allocated(pool, 4); wavetank_freed(pool); return pool[0]; }\n";
    fs::write(&source, text).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-pedantic", "-Wall", "-Werror", "-I../c/include", "-o"]).args([&program, &source]);
    wavetank_test_support::run(&mut cc).unwrap();
    assert_eq!(Command::new(program).status().unwrap().code(), Some(3));
}
