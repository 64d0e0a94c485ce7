//! `--check` within kernels: the bugs of `tests/check/kinds.cl`, and the fences of `tests/check/fences.cl`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::run::WAVETANK;

pub struct Built {
    pub folder: TempDir,
    object: PathBuf,
}

impl Built {
    pub fn new(source: &str, target: &str, definition: &str) -> Built {
        let folder = tempfile::tempdir().unwrap();
        let object = folder.path().join("kernels.o");
        let flags =
            format!("--target=amdgcn-amd-amdhsa -mcpu={target} -nogpulib -cl-std=CL2.0 -O2 -g -w -c {definition}");
        let mut clang = Command::new(wavetank_object::clang().unwrap());
        let output = clang.args(flags.split(' ')).arg(format!("tests/check/{source}")).arg("-o").arg(&object).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Built { folder, object }
    }

    /// The message of each finding.
    fn findings(&self, kernel: &str, grid: u32, block: u32, words: u32) -> Vec<String> {
        let report = self.folder.path().join(format!("{kernel}.json"));
        let element = if ["matrix_rows", "unreplicated"].contains(&kernel) { "f32" } else { "u32" };
        let line =
            format!("--kernel {kernel} --grid {grid} --block {block} --arg out:out.npy:{element}:{words} --check");
        let mut command = Command::new(WAVETANK);
        command
            .arg("launch")
            .arg(&self.object)
            .args(line.split(' '))
            .args(["--timeout", "60", "--report"])
            .arg(&report);
        let output = command.current_dir(&self.folder).output().unwrap();
        let context = format!("{kernel}: {}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&std::fs::read(report).expect(&context)).unwrap();
        let findings = report["findings"].as_array().unwrap();
        assert_eq!(output.status.code(), Some(if findings.is_empty() { 0 } else { 66 }), "{context}");
        findings.iter().map(|finding| finding["message"].as_str().unwrap().into()).collect()
    }
}

/// Each case is a kernel, and what one finding must say when it has its bug.
fn check_pairs(target: &str, grid: u32, words: u32, cases: &[(&str, &[&str])]) {
    let [correct, faulty] = ["-DBUG=0", "-DBUG=1"].map(|bug| Built::new("kinds.cl", target, bug));
    for &(kernel, parts) in cases {
        assert_eq!(correct.findings(kernel, grid, 128, words), [""; 0], "{target} {kernel}");
        let findings = faulty.findings(kernel, grid, 128, words);
        let is_named = findings.iter().any(|message| parts.iter().all(|part| message.contains(part)));
        assert!(is_named, "{target} {kernel}: {findings:#?}");
    }
}

#[test]
fn each_bug_is_found_and_its_twin_is_silent() {
    let cases: &[(&str, &[&str])] = &[
        ("beside_atomics", &["[global-race]", "two workgroups"]),
        ("lanes_of_one_store", &["[global-race]", "two lanes of one store"]),
        ("after_many_barriers", &["[global-race]", "two waves"]),
        ("flag_never_cleared", &["[lds-race]"]),
        ("shared_by_lanes", &["[out-of-bounds]", "at byte 512 of `first` in LDS"]),
        ("shared_by_index", &["[out-of-bounds]", "at byte 800 of `wide` in LDS"]),
        ("private_by_loop", &["[out-of-bounds]", "at byte 1200 of `", "in scratch"]),
        ("many_reads", &["[lds-race]", "LDS byte 1820", "offset:1792"]),
        ("many_reads_of_too_little", &["[uninitialized]", "LDS that was never written"]),
        ("inactive_lanes", &["[uninitialized]", "inactive lane", "ds_bpermute"]),
        ("through_lds_twice", &["[uninitialized]", "LDS that was never written", "= source[127 - ITEM]"]),
    ];
    for target in ["gfx90a", "gfx942", "gfx1201"] {
        check_pairs(target, 2, 4096, cases);
    }
}

#[test]
fn each_family_s_own_bugs_are_found() {
    let cases: &[(&str, &[&str])] = &[
        ("matrix_rows", &["[uninitialized]", "LDS that was never written"]),
        ("load_to_lds", &["[missing-wait]", "a write to it is still in flight", "vmcnt"]),
        ("read_in_flight", &["[missing-wait]", "a read of it is still in flight", "lgkmcnt"]),
        ("parked_lanes", &["[out-of-bounds]", "at byte -4 of LDS"]),
        ("torn_flag", &["[misaligned-atomic]"]),
    ];
    check_pairs("gfx942", 2, 4096, cases);
    check_pairs("gfx1100", 2, 4096, &[("unreplicated", &["[matrix-operand]", "lane 16 of A"])]);
    check_pairs("gfx1250", 2, 4096, &[("named_barriers", &["[lds-race]"])]);
}

#[test]
fn bugs_among_fused_workgroups_are_found() {
    let cases: &[(&str, &[&str])] = &[
        ("late_race", &["[global-race]", "(15000, 0, 0)", "(14999, 0, 0)"]),
        ("wrapping_race", &["[global-race]"]),
        ("late_overrun", &["[out-of-bounds]", "(19999, 0, 0)"]),
    ];
    check_pairs("gfx1100", 20_000, 32768 + 20_000 * 128, cases);
}

#[test]
fn races_with_gathers_are_found() {
    let cases: &[(&str, &[&str])] = &[
        ("gather_then_store", &["[global-race]", "(63, 0, 0)", "= data[SCATTERED(INDEX)]"]),
        ("store_then_gather", &["[global-race]", "(62, 0, 0)", "(0, 0, 0)"]),
        ("gather_then_scatter", &["[global-race]", "two waves"]),
    ];
    check_pairs("gfx1100", 64, 16384 + 65536, cases);
}

#[test]
fn correct_idioms_raise_no_alarm() {
    for target in ["gfx90a", "gfx942", "gfx1201"] {
        let built = Built::new("kinds.cl", target, "-DBUG=0");
        for idiom in ["lock_in_lds", "update_loop", "sum_of_inactive_lanes", "padding", "equal_stores"] {
            assert_eq!(built.findings(&format!("correct_{idiom}"), 2, 128, 4096), [""; 0], "{target} {idiom}");
        }
    }
}

#[test]
fn a_missing_fence_is_named_with_its_side() {
    for target in ["gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1250"] {
        let findings = |built: &Built, kernel| built.findings(kernel, 4, 256, 4096);
        let whole = Built::new("fences.cl", target, "-DWHOLE");
        for kernel in ["message", "last", "lock", "relay", "coherent", "exchange", "handover"] {
            assert_eq!(findings(&whole, kernel), [""; 0], "{target} {kernel}");
        }
        for (fence, side) in
            [("-DRELEASE=", "the writer lacks a release fence"), ("-DACQUIRE=", "the reader lacks an acquire")]
        {
            let built = Built::new("fences.cl", target, fence);
            for kernel in ["message", "lock"] {
                let found = findings(&built, kernel);
                let is_named = |message: &String| message.contains("[missing-fence]") && message.contains(side);
                assert!(!found.is_empty() && found.iter().all(is_named), "{target} {kernel} {fence}: {found:#?}");
            }
        }
    }
}

#[test]
fn a_workgroup_s_scope_is_too_narrow_between_workgroups() {
    for target in ["gfx942", "gfx1201"] {
        let built = Built::new("fences.cl", target, "-DSCOPE=__MEMORY_SCOPE_WRKGRP");
        let found = built.findings("message", 4, 256, 4096);
        assert!(found.iter().any(|message| message.contains("ends at its workgroup")), "{target}: {found:#?}");
    }
}
