//! `--profile` and `--trace`, as files.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::counters::STENCIL;
use crate::run::{WAVETANK, expect};

const LAUNCH: &str = "launch k.s --grid 4 --block 64 --arg out:y.npy:f32:256 --profile p.html --report r.json";

fn command(folder: &Path, line: &str) -> Output {
    Command::new(WAVETANK).args(line.split(' ')).current_dir(folder).output().unwrap()
}

pub fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_launch_gives_a_page_a_summary_figures_and_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, name) = (folder.path(), "\"<img src=x onerror=alert(1)>&\"");
    let text = STENCIL.replace("stencil", name).replace("v1, v1, v3", "v1, v1, v3 ; </code><script>alert(2)</script>");
    fs::write(folder.join("k.s"), text.replace('\n', "\r\n")).unwrap();
    let output = command(folder, &format!("{LAUNCH} --arg out:x.npy:f32:258 --trace t.json --check"));
    assert!(output.status.success(), "{output:?}");
    expect(&output, &output.stderr, &["1 dispatch of 1 kernel, an estimated 2.", "MI300X", "80%", "p.html"]);

    let profile = &json(&folder.join("r.json"))["dispatches"][0]["profile"];
    assert_eq!(profile["global"], serde_json::json!({"bytes_read": 3072, "bytes_written": 1024}));
    assert_eq!((&profile["l1_hit_rate"], &profile["estimate"]["bound"]), (&0.625.into(), &"launch".into()));

    let page = fs::read_to_string(folder.join("p.html")).unwrap();
    for part in
        ["&lt;img src=x", "&lt;script&gt;alert(2)", "k.s:17", "v_add_f32_e32 v1, v1, v3", "<svg", "are estimates"]
    {
        assert!(page.contains(part), "{part}");
    }
    for part in ["<img", "<script", "<link", "url(", "NaN", "inf"] {
        assert!(!page.contains(part), "{part}");
    }

    let trace = json(&folder.join("t.json"));
    let spans: Vec<_> = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
    assert!(matches!(spans[..], [span] if span["name"] == name.trim_matches('"') && span["dur"].as_f64() > Some(0.0)));
}

#[test]
fn a_fault_is_profiled_and_a_bad_path_is_refused_first() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.s"), STENCIL).unwrap();
    assert_eq!(command(folder.path(), &format!("{LAUNCH} --arg u64:0")).status.code(), Some(1));
    assert!(fs::read_to_string(folder.path().join("p.html")).unwrap().contains(r#"<td class="poor">fault"#));
    for (wrong, cause) in [("no/p.html", "cannot write no/p.html"), ("r.json", "isn't a wavetank profile")] {
        let output = command(folder.path(), &format!("{} --arg u64:0", LAUNCH.replace("p.html", wrong)));
        assert_eq!(output.status.code(), Some(2));
        expect(&output, &output.stderr, &[cause]);
    }
}
