//! A mutation test of `--check`: each barrier of `tests/check/barriers.cl` is taken out of the assembly in turn.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::run::WAVETANK;

/// One target of each family.
const TARGETS: &str = "gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1150 gfx1200 gfx1250";
/// The kernels, and how many barriers each has.
const KERNELS: [(&str, usize); 5] = [("reduction", 2), ("transpose", 2), ("gemm", 2), ("scan", 3), ("histogram", 2)];

fn compile(target: &str) -> String {
    let flags = format!("--target=amdgcn-amd-amdhsa -mcpu={target} -nogpulib -O2 -S -o - tests/check/barriers.cl");
    let output = Command::new(wavetank_object::clang().unwrap()).args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The assembly once for each barrier of a kernel, with that barrier replaced.
fn mutants(assembly: &str, kernel: &str) -> Vec<String> {
    let lines: Vec<&str> = assembly.lines().collect();
    let start = lines.iter().position(|line| line.starts_with(&format!("{kernel}:"))).unwrap();
    let body = (start..).take_while(|&index| !lines[index].starts_with(".Lfunc_end"));
    let parts: Vec<usize> = body.filter(|&index| lines[index].trim_start().starts_with("s_barrier")).collect();
    // From gfx12, a barrier is a signal and a wait.
    let parts_each = if assembly.contains("s_barrier_signal") { 2 } else { 1 };
    let without = |barrier: &[usize]| {
        let mut mutant = lines.clone();
        // An instruction stays in its place, so that no wait state goes missing.
        barrier.iter().for_each(|&index| mutant[index] = "s_nop 0");
        mutant.join("\n")
    };
    parts.chunks(parts_each).map(without).collect()
}

/// The kind of each finding.
fn findings(assembly: &str, kernel: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.s"), assembly).unwrap();
    let line = format!("launch k.s --kernel {kernel} --grid 2 --block 256 --arg out:data.npy:u32:4096");
    let mut command = Command::new(WAVETANK);
    command.args(line.split(' ')).args(["--check", "--report", "report.json", "--timeout", "60"]);
    let output = command.current_dir(&folder).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 66)), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap().into()).collect()
}

#[test]
fn removed_barriers_are_found_and_the_originals_are_silent() {
    let mut wrong = Vec::new();
    for target in TARGETS.split(' ') {
        let assembly = compile(target);
        for (kernel, barriers) in KERNELS {
            wrong.extend(findings(&assembly, kernel).iter().map(|kind| format!("{target} {kernel}: false {kind}")));
            let mutants = mutants(&assembly, kernel);
            assert_eq!(mutants.len(), barriers, "{target} {kernel}");
            for (barrier, mutant) in mutants.iter().enumerate() {
                let kinds = findings(mutant, kernel);
                if !kinds.iter().any(|kind| kind == "lds-race") {
                    wrong.push(format!("{target} {kernel} without barrier {barrier}: {kinds:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
