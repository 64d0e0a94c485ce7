//! Outputs never cost the user a file, and never read as clean when they aren't.

use std::fs;

use crate::profile::json;
use crate::workshop::{MIRROR, Workshop};

/// `mirror` with an output that is one element short.
const OVERRUN: &str = "launch k.o --kernel mirror --grid 1 --block 128 --arg out:out.npy:f32:127 --check";

#[test]
fn no_output_replaces_an_input_or_a_file_of_another_kind() {
    let workshop = Workshop::new();
    workshop.run(&format!("{MIRROR} --capture caps"), 0);
    fs::write(workshop.path("notes.json"), r#"{"version": 1, "mine": []}"#).unwrap();
    fs::copy("/bin/true", workshop.path("app")).unwrap();
    fs::hard_link(workshop.path("k.o"), workshop.path("twin")).unwrap();
    let mut commands = vec![
        ("app", "run --trace ./app true".to_owned()),
        ("app", "run --report app -- ./app".into()),
        ("caps/0000-mirror.capture", "replay caps --profile caps/0000-mirror.capture".into()),
        ("caps/0000-mirror.capture", "replay caps --save arg0:caps/0000-mirror.capture".into()),
        ("k.o", "translate k.o --to gfx942 -o twin".into()),
        ("k.o", "launch k.o --kernel last --grid 1 --block 1 --arg out:k.o:u32:1".into()),
        ("k.o", "generate gemm -m 64 -n 64 -k 64 --target gfx90a --emit source -o k.o".into()),
        ("notes.json", "generate gemm -m 64 -n 64 -k 64 --target gfx90a -o notes.json".into()),
    ];
    for flag in ["--report", "--trace", "--profile", "--check --sarif"] {
        commands.extend(
            ["k.o", "twin", "out.npy", "notes.json"].map(|victim| (victim, format!("{MIRROR} {flag} {victim}"))),
        );
    }
    for (victim, command) in commands {
        let before = fs::read(workshop.path(victim)).unwrap();
        workshop.run(&command, 2).has(&["give"]);
        assert!(fs::read(workshop.path(victim)).unwrap() == before, "{command}");
    }
}

#[test]
fn an_output_replaces_an_empty_file_and_then_itself() {
    let workshop = Workshop::new();
    let names = ["g.hip", "k.o", "out.npy", "p.html", "r.json", "s.sarif", "t.json", "t.ll"];
    names.iter().filter(|name| **name != "k.o").for_each(|name| fs::write(workshop.path(name), "").unwrap());
    for _ in 0..2 {
        workshop.run(&format!("{OVERRUN} --report r.json --trace t.json --profile p.html --sarif s.sarif"), 66);
        workshop.run("generate gemm -m 64 -n 64 -k 64 --target gfx90a -o g.hip", 0);
        workshop.run("translate k.o --kernel last --to gfx942 --emit-llvm -o t.ll", 0);
        assert_eq!(workshop.list("."), names);
        let findings = &json(&workshop.path("r.json"))["findings"];
        assert_eq!((findings.as_array().unwrap().len(), &findings[0]["count"]), (1, &1.into()));
        assert!(findings[0].get("provisional").is_none());
    }
}

#[test]
fn findings_are_in_the_files_when_the_command_is_killed() {
    let workshop = Workshop::new();
    // The inner command takes the report and the SARIF file from the outer one, which never gets to sum up.
    let script = r#""$WAVETANK" run -- "$0" overrun; kill -KILL $PPID"#;
    let planted = crate::check::PLANTED.display();
    let command = format!("wavetank run --check --report r.json --sarif s.sarif -- sh -c '{script}' '{planted}'");
    workshop.finish(workshop.command(&command), "", 128 + libc::SIGKILL).has(&["error[out-of-bounds]"]);
    assert_eq!(json(&workshop.path("r.json"))["findings"][0]["kind"], "out-of-bounds");
    assert_eq!(json(&workshop.path("s.sarif"))["runs"][0]["results"][0]["ruleId"], "out-of-bounds");
}

#[test]
fn overlapping_commands_share_their_files() {
    let workshop = Workshop::new();
    let inner = format!(r#""$WAVETANK" {OVERRUN} --report r.json --sarif s.sarif"#);
    workshop.run(&format!("run --check --report r.json --sarif s.sarif -- sh -c '{inner}; {inner}; true'"), 0);
    let (report, sarif) = (json(&workshop.path("r.json")), json(&workshop.path("s.sarif")));
    let (findings, results) = (report["findings"].as_array().unwrap(), sarif["runs"][0]["results"].as_array().unwrap());
    assert_eq!((findings.len(), results.len()), (1, 1));
    assert_eq!([&findings[0]["count"], &results[0]["occurrenceCount"]], [2, 2]);
}

#[test]
fn many_sites_without_source_lines_fold_and_have_a_place() {
    let workshop = Workshop::new();
    let loads = "global_load_dword v2, v0, s[0:1]\nv_add_u32 v1, v0, v2\n".repeat(300);
    let text = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n.text\n.globl k\n.p2align 8\n.type k,@function\nk:\n\
         v_mov_b32 v0, 0\n{loads}s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 4\n\
         .amdhsa_next_free_sgpr 4\n.amdhsa_user_sgpr_dispatch_ptr 1\n.end_amdhsa_kernel\n"
    );
    fs::write(workshop.path("many.s"), text).unwrap();
    let clang = wavetank_object::clang().unwrap();
    let assemble = format!("'{}' --target=amdgcn-amd-amdhsa -mcpu=gfx900 -c many.s", clang.display());
    workshop.finish(workshop.command(&assemble), "", 0);
    workshop.run("launch many.o --grid 1 --block 64 --check --report r.json --sarif s.sarif", 66);
    let (report, sarif) = (json(&workshop.path("r.json")), json(&workshop.path("s.sarif")));
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let findings = report["findings"].as_array().unwrap();
    let sites = findings.iter().map(|finding| 1 + finding["other_sites"].as_array().map_or(0, Vec::len));
    assert!(sites.sum::<usize>() >= 300 && results.len() == findings.len() && findings.len() <= 2, "{findings:#?}");
    for location in results.iter().flat_map(|it| [&it["locations"][0], &it["relatedLocations"][0]]) {
        assert_eq!(location["physicalLocation"]["artifactLocation"]["uri"], "many.o");
        assert_eq!(location["physicalLocation"]["region"]["startLine"], 1);
    }
}

#[test]
fn an_output_that_cannot_be_written_fails_the_command() {
    let workshop = Workshop::new();
    workshop.run(&format!("{MIRROR} --profile /dev/full"), 2).has(&["cannot write /dev/full"]);
    workshop.run("run --profile /dev/full -- true", 2);
    workshop.run("run --profile /dev/full -- sh -c 'exit 7'", 7);
    // The JIT works under such a limit, and the old output stays as it was.
    let before = fs::read(workshop.path("out.npy")).unwrap();
    workshop.finish(workshop.command(&format!("ulimit -f 1; wavetank {MIRROR}")), "", 2).has(&["out.npy", "ulimit -f"]);
    assert_eq!((fs::read(workshop.path("out.npy")).unwrap(), workshop.list(".").len()), (before, 2));
}

#[test]
fn an_empty_tmpdir_counts_as_unset() {
    let workshop = Workshop::new();
    let commands = format!("export TMPDIR=; wavetank run --profile p.html -- test -e /dev/kfd && wavetank {MIRROR}");
    workshop.finish(workshop.command(&commands), "", 0);
}
