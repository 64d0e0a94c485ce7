//! `wavetank lint`. The rules and the paths have tests in their own crates.

use std::fs;

use serde_json::Value;

use crate::workshop::Workshop;

/// Two kernels that share a macro, which lacks its wait unless `wait` is one.
fn assembly(target: &str, wait: &str) -> String {
    format!(
        r#".amdgcn_target "amdgcn-amd-amdhsa--{target}"
.irp name, _Z5firstPi, _Z6secondPi
.text
.globl \name
.p2align 8
.type \name,@function
\name:
  s_load_dword s2, s[0:1], 0
  s_cbranch_execz 1f
  {wait}
1:v_mov_b32 v0, s2
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel \name
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 8
.end_amdhsa_kernel
.endr
"#
    )
}

const SKIPPED_WAIT: &str = "s_waitcnt lgkmcnt(0)";

fn workshop() -> Workshop {
    let workshop = Workshop::new();
    fs::write(workshop.path("bad.s"), assembly("gfx900", SKIPPED_WAIT)).unwrap();
    workshop
}

fn shell(workshop: &Workshop, line: &str) {
    workshop.finish(workshop.command(line), "", 0);
}

fn json(workshop: &Workshop, name: &str) -> Value {
    serde_json::from_slice(&fs::read(workshop.path(name)).unwrap()).unwrap()
}

#[test]
fn compiled_code_is_quiet() {
    workshop().run("lint k.o", 0).has(&["followed", "instructions in"]);
}

#[test]
fn one_cause_is_one_finding_in_every_output() {
    let workshop = workshop();
    workshop.run("lint bad.s k.o --report r.json --sarif r.sarif", 66).has(&[
        "error[missing-wait]: s2 is read while a load to it is outstanding",
        "bad.s:",
        "v_mov_b32_e32 v0, s2",
        "s_load_dword s2",
        "in kernel `first(int*)` for gfx900, in bad.s",
        "2 places look like this, in 2 kernels",
        "help: put `s_waitcnt lgkmcnt(0)` before this instruction",
        "wavetank: 1 finding",
    ]);
    let findings = &json(&workshop, "r.json")["findings"];
    assert_eq!((findings.as_array().unwrap().len(), &findings[0]["count"]), (1, &2.into()));
    assert_eq!(json(&workshop, "r.sarif")["runs"][0]["results"][0]["ruleId"], "missing-wait");
}

#[test]
fn a_suppression_hides_only_its_own_kernel() {
    let workshop = workshop();
    fs::write(workshop.path("one"), "missing-wait first\nlds-race other\n").unwrap();
    fs::write(workshop.path("all"), "* bad.s\n").unwrap();
    workshop.run("lint bad.s --suppress one", 66).has(&["in kernel `second(int*)`"]);
    workshop.run("lint bad.s --suppress all", 0);
}

#[test]
fn folders_and_bundles_are_searched_and_unknown_targets_are_named() {
    let workshop = workshop();
    fs::create_dir_all(workshop.path("tree/deep")).unwrap();
    fs::write(workshop.path("old.s"), assembly("gfx803", SKIPPED_WAIT)).unwrap();
    let assemble = "clang-22 --target=amdgcn-amd-amdhsa -c";
    shell(&workshop, &format!("{assemble} -mcpu=gfx900 bad.s && {assemble} -mcpu=gfx803 old.s"));
    let targets = "hipv4-amdgcn-amd-amdhsa--gfx900,hipv4-amdgcn-amd-amdhsa--gfx803";
    let files = "--input=bad.o --input=old.o --output=tree/deep/both.co";
    shell(&workshop, &format!("clang-offload-bundler-22 --type=bc --compress --targets={targets} {files}"));
    shell(
        &workshop,
        "cp /bin/true tree && echo text > tree/notes.txt && ln -s .. tree/loop && ln -s deep/both.co tree/link",
    );

    workshop.run("lint tree", 66).has(&["cannot decode its code for gfx803", "both.co", "2 places look like this"]);
    workshop.run("lint tree --target gfx900", 66).has(&["in 2 kernels and functions"]);
    workshop.run("lint tree --target gfx942", 2).has(&["no file in that folder holds code for gfx942"]);
    fs::write(workshop.path("all"), "* *\n").unwrap();
    workshop.run("lint tree --suppress all", 2).has(&["gfx803"]);
    workshop.run("lint old.o", 2).has(&["cannot lint old.o", "gfx803"]);
}

#[test]
fn what_cannot_be_read_or_followed_is_no_success() {
    let workshop = workshop();
    fs::write(
        workshop.path("jump.s"),
        assembly("gfx900", SKIPPED_WAIT).replace("v_mov_b32 v0, s2", "s_setpc_b64 s[0:1]"),
    )
    .unwrap();
    shell(&workshop, "head -c 300 k.o > cut.o");
    workshop
        .run("lint jump.s", 2)
        .has(&["`first` (and 1 more) for gfx900 cannot be followed", "only known at run time"]);
    workshop.run("lint cut.o k.o", 2).has(&["cannot lint cut.o", "truncated or corrupt", "followed"]);
    workshop.run("lint absent", 2).has(&["cannot lint absent"]);
    workshop.run("lint bad.s --target gfx942", 2).has(&["cannot lint bad.s"]);
    workshop.run("lint bad.s --report bad.s", 2).has(&["is an input of this command"]);
}
