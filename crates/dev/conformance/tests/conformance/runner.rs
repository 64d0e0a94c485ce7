//! The runner must notice what it is there to notice.

use wavetank_conformance::cases::{Source, run};
use wavetank_conformance::{EngineKind, Settings};

/// Runs a text on one family, and gives all its complaints.
fn complaints(text: &str) -> String {
    let source = Source { name: "sample.txt".into(), text: text.into() };
    match run(EngineKind::Jit, &[source], Settings::parse("gfx110x").unwrap(), "") {
        Ok(report) => report.failures.join("\n"),
        Err(error) => format!("{error:#}"),
    }
}

#[test]
fn wrong_rows_fail_by_line_and_place() {
    let store = "> global_store_b32 v0, v1, s[0:1]\nwith s[0:1]=mem v0=lane*4 v1=7";
    let wrong = [
        ("> v_mov_b32 v0, v1\nv1=lane -> v0=lane==9?0:lane", "sample.txt:2: v0 of lane 9 is 0x9, expected 0x0"),
        ("> v_mov_b32 v0, v1\nv1=1 ->", "v0 of lane 0 changed"),
        ("> v_mov_b32 v0, v1\nv1=0x10002 -> v0.l=2", "v0 of lane 0 changed"),
        ("> v_mov_b32 v0, v1\nexec=1 v1=1 -> v0*=1", "v0 of lane 1 is"),
        ("> v_mov_b32 v0, v1\nv1=1.0 -> v0=nan", "expected a NaN"),
        ("> v_mov_b32 v0, v1\nv1=0x3f800003 -> v0=1.0~2", "within 2 ulp"),
        ("> v_mov_b32 v0, v1\nv1=-0.0 -> v0=0.0", "is 0x80000000"),
        ("> v_mov_b32 v0, v1\n-> fault memory", "there was no fault"),
        ("> s_cmp_eq_u32 0, 0\nscc=0 ->", "scc changed"),
        (&format!("{store}\n-> mem[lanes-1]=7"), "changed to 0x7"),
        (&format!("{store}\ns[0:1]=mem-4 ->"), "fault memory"),
        ("> v_mov_b32 v0, 0; global_store_b32 v0, v0, s[0:1]\nwaves 2\n->", "mem+0 changed"),
        ("> 1: s_branch 1b\n->", "does not end"),
    ];
    for (text, wanted) in wrong {
        let complaints = complaints(text);
        assert!(complaints.contains(wanted), "{text}\ngave: {complaints}");
    }
}

#[test]
fn bad_text_is_refused_by_line() {
    let bad = [
        ("v1=1 -> v0=1", "sample.txt:1: a case starts with"),
        ("> s_nop 0\nin s1 s2 -> s0\n1 -> 2", "sample.txt:3: there is no cell for the column `s2`"),
        ("> s_nop 0\nq1=1 ->", "`q1` is not a register"),
        ("> s_nop 0\ns1=1+ ->", "expected a value"),
        ("> s_nop 0\ns1=1,2 ->", "more elements than fit"),
        ("> s_nop 0\nmem+16383=1 ->", "runs past the end"),
        ("> s_nop 0\non gfx13\n->", "`gfx13` names no family"),
        ("> s_nop 0", "has no row"),
    ];
    for (text, wanted) in bad {
        let complaints = complaints(text);
        assert!(complaints.contains(wanted), "{text}\ngave: {complaints}");
    }
}

#[test]
fn what_runs_nowhere_is_an_error() {
    let source =
        Source { name: "sample.txt".into(), text: "> v_mov_b32 s0, v1\n->\n> s_clause 1\n->\n[gfx9] ->".into() };
    let error = run(EngineKind::Jit, &[source], Settings::all(), "").unwrap().verdict().unwrap_err().to_string();
    assert!(error.contains("sample.txt:1: v_mov_b32 s0, v1\n  runs nowhere"), "{error}");
    assert!(error.contains("sample.txt:5: the row is for no family"), "{error}");
}

#[test]
fn a_file_from_another_editor_reads_the_same() {
    assert_eq!(complaints("\u{feff}> v_mov_b32 v0, v1\r\nin\tv1 -> v0\r\n\t3 -> 3 # a comment\r\n"), "");
}
