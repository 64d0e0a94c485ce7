//! `--check` is quiet: on correct code that looks wrong, on further sites of one cause, and on libraries' known bugs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use wavetank_test_support::stdout_of;

use crate::hip::build;
use crate::run::{WAVETANK, run};

const SOURCE: &str = "tests/check/quiet.hip";
const FLAGS: &str = "--check --timeout 60 --report report.json --sarif out.sarif";

static BARE: LazyLock<PathBuf> = LazyLock::new(|| build(SOURCE, &["-O2"]));
static WITH_LINES: LazyLock<PathBuf> = LazyLock::new(|| build(SOURCE, &["-O2", "-g"]));

#[derive(Debug)]
struct Outcome {
    status: i32,
    text: String,
    findings: Vec<Value>,
    results: Value,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules"), "lds-race library::launch<smooth>").unwrap();
        let output = command.current_dir(&folder).output().unwrap();
        let json = |file| -> Value { serde_json::from_slice(&fs::read(folder.path().join(file)).unwrap()).unwrap() };
        Self {
            status: output.status.code().unwrap(),
            text: String::from_utf8_lossy(&output.stderr).into(),
            findings: json("report.json")["findings"].as_array().unwrap().clone(),
            results: json("out.sarif")["runs"][0]["results"].clone(),
        }
    }

    fn of_case(program: &Path, flags: &str, arguments: &str) -> Self {
        Self::of(run(&format!("{FLAGS} {flags}")).arg(program).args(arguments.split(' ')))
    }

    #[track_caller]
    fn has(&self, status: i32, kinds: &[&str]) {
        let found: Vec<_> = self.findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        assert_eq!((self.status, &found[..]), (status, kinds), "{}", self.text);
    }

    #[track_caller]
    fn says(&self, part: &str, times: usize) {
        assert_eq!(self.text.matches(part).count(), times, "{}", self.text);
    }
}

#[test]
fn correct_code_passes_and_its_faulty_twin_does_not() {
    for (case, kinds) in [
        ("unread_message", "uninitialized"),
        ("unread_packed_message", "uninitialized"),
        ("stack_in_global_memory", "uninitialized"),
        ("same_setting", "global-race"),
        ("same_setting_in_order", "global-race missing-fence"),
        ("mailbox", "global-race"),
        ("other_gpu_polls", "global-race"),
        ("thread_a_wave", "barrier-divergence"),
        ("exec_restored_late", "barrier-divergence"),
    ] {
        println!("{case}");
        Outcome::of_case(&BARE, "--gpus 2", case).has(0, &[]);
        let twin = Outcome::of_case(&BARE, "--gpus 2", &format!("{case} bug"));
        let found: BTreeSet<_> = twin.findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        assert_eq!((twin.status, found), (66, kinds.split(' ').collect()), "{twin:#?}");
    }
}

#[test]
fn a_plain_flag_is_fine_if_a_fence_writes_it_back() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = |target: &str, define: &str| {
        let flags = format!("--target=amdgcn-amd-amdhsa -mcpu={target} -D{define} -nogpulib -O2 -S -o -");
        let mut clang = Command::new(wavetank_object::clang().unwrap());
        let assembly = folder.path().join("relay.s");
        fs::write(&assembly, stdout_of(clang.args(flags.split(' ')).arg("tests/check/plain_flag.cl"))).unwrap();
        let flags = format!("--grid 4 --block 1 --arg out:data.npy:u32:128 {FLAGS}");
        Outcome::of(Command::new(WAVETANK).arg("launch").arg(&assembly).args(flags.split(' ')))
    };
    outcome("gfx942", "CORRECT").has(0, &[]);
    outcome("gfx1201", "CORRECT").has(0, &[]);
    outcome("gfx942", "LEAVES_FLAG_IN_CACHE").has(66, &["missing-fence"]);
}

#[test]
fn unrolled_loops_and_instances_fold_but_other_work_does_not() {
    for program in [&BARE, &WITH_LINES] {
        let outcome = Outcome::of_case(program, "", "instances");
        outcome.has(66, &["lds-race"; 2]);
        outcome.says("error[lds-race]", 2);
        outcome.says("x lds-race in `library::launch<smooth>`", 1);
        outcome.says("x lds-race in `library::launch<sharpen>`", 1);
        let first = &outcome.findings[0];
        assert!(first["other_sites"].as_array().unwrap().iter().any(|site| site["kernel"] != first["kernel"]));
        assert_eq!(outcome.results.as_array().unwrap().len(), 2);
    }
    let rest = Outcome::of_case(&BARE, "--suppress rules", "instances");
    rest.has(66, &["lds-race"]);
    rest.says("launch<sharpen>", 1);
}

#[test]
fn the_uses_of_one_undefined_value_fold() {
    for program in [&BARE, &WITH_LINES] {
        let outcome = Outcome::of_case(program, "", "uses");
        outcome.has(66, &["uninitialized"]);
        outcome.says(", and 1 more site", 1);
    }
}

#[test]
fn a_known_bug_takes_one_line_and_fails_nothing() {
    let outcome = Outcome::of_case(&BARE, "", "library_bug");
    outcome.has(0, &["lds-race"]);
    outcome.says("error[", 0);
    outcome.says("x lds-race in `rocsolver::v1::stein_kernel` of rocSOLVER", 1);
    assert!(outcome.findings[0]["known"]["library"].is_string());
    let result = &outcome.results[0];
    assert_eq!([&result["level"], &result["suppressions"][0]["kind"]], [&json!("note"), &json!("external")]);

    let in_full = Outcome::of_case(&BARE, "--library-bugs", "library_bug");
    in_full.has(66, &["lds-race"]);
    in_full.says("error[lds-race]", 1);
}

#[test]
fn a_callers_bug_in_a_known_kernel_still_fails() {
    let outcome = Outcome::of_case(&BARE, "", "library_bug bug");
    outcome.has(66, &["out-of-bounds", "lds-race"]);
    outcome.says("error[out-of-bounds]", 1);
    outcome.says("error[lds-race]", 0);
}
