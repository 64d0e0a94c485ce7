//! `--check` and its companions, on the planted faults of `tests/check/planted.hip`.

use std::fs;
use std::path::PathBuf;
use std::process::Output;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::hip::build;
use crate::run::{expect, run};

const SOURCE: &str = "tests/check/planted.hip";

pub static PLANTED: LazyLock<PathBuf> = LazyLock::new(|| build(SOURCE, &["-O2", "-g"]));

struct Run {
    output: Output,
    folder: TempDir,
}

impl Run {
    /// Runs a script, in which `$0` is the program, beside a file called `rules`.
    fn script(flags: &str, rules: &str, script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules"), rules).unwrap();
        let mut command = run(&format!("--timeout 60 --report report.json {flags}"));
        command.args(["sh", "-c", &format!("ulimit -c 0; {script}")]).arg(&*PLANTED).current_dir(&folder);
        Self { output: command.output().unwrap(), folder }
    }

    fn case(flags: &str, case: &str) -> Self {
        Self::script(flags, "", &format!(r#"exec "$0" {case}"#))
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.folder.path().join(file)).unwrap()).unwrap()
    }

    #[track_caller]
    fn findings(&self, status: i32) -> Vec<Value> {
        assert_eq!(self.output.status.code(), Some(status), "{}", String::from_utf8_lossy(&self.output.stderr));
        self.json("report.json")["findings"].as_array().unwrap().clone()
    }
}

fn line_of(case: &str) -> usize {
    let is_marked =
        |line: &str| line.split_once("  // ").is_some_and(|(_, names)| names.split(' ').any(|it| it == case));
    fs::read_to_string(SOURCE).unwrap().lines().position(is_marked).unwrap() + 1
}

#[test]
fn each_planted_fault_is_named_with_its_line() {
    let planted = [
        ("overrun", "out-of-bounds", "hipMalloc(148)"),
        ("overrun_of_whole_pages", "out-of-bounds", "work-item (255, 0, 0)"),
        ("wild_store", "out-of-bounds", "isn't in the GPU's memory"),
        ("stale_pointer", "use-after-free", "hipMalloc(64)"),
        ("never_cleared", "uninitialized", "accumulate(int*)"),
        ("missing_barrier", "lds-race", "ds_write_b32"),
        ("plain_update", "global-race", "*bin += blockIdx.x + 1;"),
        ("unordered_streams", "global-race", "another dispatch"),
        ("load_in_flight", "missing-wait", "global_load_dword"),
        ("early_dpp", "missing-nop", "row_shr:1"),
        ("guarded_barrier", "barrier-divergence", "s_barrier"),
        ("forgotten_flag", "deadlock", "spinning"),
    ];
    for (case, kind, detail) in planted {
        let run = Run::case("--check", case);
        let findings = run.findings(66);
        expect(&run.output, &run.output.stderr, &[&format!("error[{kind}]"), detail, "= help: "]);
        let place = format!("planted.hip:{}", line_of(case));
        let mut lines = findings.iter().flat_map(|finding| finding["source"].as_array().unwrap());
        assert!(lines.any(|line| line.as_str().unwrap().ends_with(&place)), "{case}: {findings:#?}");
        // A read that wins its race may also find nothing written yet.
        let is_expected = |found: &Value| found == kind || kind == "lds-race" && found == "uninitialized";
        assert!(findings.iter().all(|finding| is_expected(&finding["kind"])), "{case}: {findings:#?}");
    }
}

#[test]
fn the_correct_twins_raise_no_alarm() {
    for flags in ["--check", "--check --shuffle 1 --poison"] {
        assert!(Run::case(flags, "twins").findings(0).is_empty());
    }
}

#[test]
fn a_site_is_counted_once_over_processes_and_goes_to_sarif() {
    let run = Run::script("--check --sarif out.sarif", "", r#""$0" overrun; "$0" overrun; exit 3"#);
    let [finding] = &run.findings(66)[..] else { panic!("{:#?}", run.output) };
    assert_eq!((&finding["kernel"], &finding["count"]), (&"_Z11differencesPKiPij".into(), &2.into()));
    let result = &run.json("out.sarif")["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "out-of-bounds");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], line_of("overrun"));
}

#[test]
fn kinds_can_be_chosen_and_findings_suppressed() {
    assert!(Run::case("--check=lds-race,deadlock", "overrun").findings(0).is_empty());
    let rules = format!(
        "\u{feff}# known\r\nout-of-bounds diff*s\r\n* check/planted.hip:{}\r\nlds-race poke\r\n",
        line_of("plain_update")
    );
    let run = Run::script("--check --suppress rules", &rules, r#""$0" overrun; "$0" plain_update; "$0" stale_pointer"#);
    let [finding] = &run.findings(66)[..] else { panic!("{:#?}", run.output) };
    assert_eq!(finding["kind"], "use-after-free");
}

#[test]
fn mistakes_in_flags_and_rules_are_explained() {
    for (flags, rules, part) in [
        ("--check=race", "", "the kinds are out-of-bounds, "),
        ("--check --suppress rules", "\nrace kernel", "line 2: `race` is no kind"),
        ("--check --suppress rules", "lds-race", "line 1: give a kind and then"),
        ("--check --sarif missing/out.sarif", "", "cannot write missing/out.sarif"),
        ("--sarif out.sarif", "", "--check"),
    ] {
        let Run { output, .. } = Run::script(flags, rules, "true");
        assert_eq!(output.status.code(), Some(2));
        expect(&output, &output.stderr, &[part]);
    }
}

#[test]
fn a_seed_repeats_its_order() {
    let order = |seed: u32| -> Vec<u32> {
        let text = String::from_utf8(Run::case(&format!("--shuffle {seed}"), "order").output.stdout).unwrap();
        text.split_whitespace().map(|block| block.parse().unwrap()).collect()
    };
    let mut first = order(1);
    assert!(first == order(1) && first != order(2));
    first.sort();
    assert_eq!(first, Vec::from_iter(0..32));
}

#[test]
fn poison_fills_fresh_memory() {
    assert_eq!(Run::case("--poison", "fresh").output.stdout, b"7ff77ff7");
}
