//! `--capture` and `wavetank replay`.

use std::fs;
use std::time::Duration;

use crate::hip::CASES;
use crate::workshop::{MIRROR, Workshop, mirrored};

const EQUAL: &str = "the results equal the recorded ones";
/// Written by release 0.1.0 from the case `capture_list`. Never make it anew: every later release must open this one.
const FORMAT_1: &[u8] = include_bytes!("format-1.capture");

/// Runs cases of the HIP program under `run`.
fn run_cases(workshop: &Workshop, flags: &str, script: &str, status: i32) {
    let mut command = workshop.command(&format!("wavetank run --timeout 60 {flags} -- sh -c '{script}'"));
    command.env("CASES", &*CASES);
    workshop.finish(command, "", status);
}

fn list_totals() -> Vec<i32> {
    (0..64).map(|item| 607 + 3 * item).collect()
}

#[test]
fn a_launch_replays_on_each_engine_and_tool() {
    let workshop = Workshop::new();
    workshop.run(&format!("{MIRROR} --capture 'my captures'"), 0).has(&["captured 1 dispatch in my captures"]);
    assert_eq!(workshop.list("my captures"), ["0000-mirror.capture"]);
    for flags in ["", "--engine interp", "--check --poison --shuffle 3", "--report r.json --capture again"] {
        workshop.run(&format!("replay 'my captures' {flags} --save arg0:saved.npy:f32:3x128"), 0).has(&[EQUAL]);
        assert_eq!(workshop.array::<f32>("saved.npy"), mirrored());
        fs::remove_file(workshop.path("saved.npy")).unwrap();
    }
    workshop.run("replay again --list", 0).has(&[
        "kernel mirror",
        "grid 3,1,1",
        "gfx90a",
        "arg0 (out) = buffer",
        "1536 bytes",
    ]);
    workshop.run("replay again --save arg0:s.npy:f32:385", 2).has(&["1540 bytes", "has 1536"]);
    workshop.run("replay again --save arg1:s.npy", 2).has(&["no arg1", "--list"]);

    workshop.run(&format!("{MIRROR} --capture again"), 0);
    assert_eq!(workshop.list("again"), ["0000-mirror.2.capture", "0000-mirror.capture"]);
    workshop.run("replay again", 0).has(&["mirror.capture", EQUAL, "mirror.2.capture", EQUAL]);
    workshop.run("replay again --debug", 2).has(&["holds 2 captures"]);
}

#[test]
fn other_results_and_faults_are_told() {
    let workshop = Workshop::new();
    workshop.run("launch k.o --kernel last --grid 100 --block 1 --arg out:o.npy:u32:1 --threads 1 --capture race", 0);
    workshop.run("replay race --shuffle 2", 3).has(&["differ", "(arg0): 1 of 1 words", "recorded 0x00000063"]);
    workshop.run("launch k.o --kernel last --grid 1 --block 1 --arg u64:8 --capture fault", 1);
    workshop.run("replay fault", 1).has(&["memory fault", "workshop.cl:", "didn't finish either (fault)"]);
}

#[test]
fn a_crash_leaves_a_whole_capture_or_none() {
    let workshop = Workshop::new();
    // The limit on a file's size stops the process in the middle of a write.
    let limited = |blocks: u64, folder: &str| {
        let command = workshop.command(&format!("ulimit -f {blocks}; wavetank {MIRROR} --capture {folder}"));
        workshop.finish(command, "", 2).has(&["is incomplete: File too large", "ulimit -f"]);
        workshop.list(folder)
    };
    assert_eq!(limited(4, "early"), [""; 0]);
    workshop.run(&format!("{MIRROR} --capture whole"), 0);
    // Only the results don't fit, and the dispatch is worth having without them.
    let blocks = fs::metadata(workshop.path("whole/0000-mirror.capture")).unwrap().len() / 512 - 1;
    assert_eq!(limited(blocks, "late"), ["0000-mirror.capture"]);
    workshop.run("replay late", 0).has(&["no results were recorded"]);

    let endless =
        r#"exec "$WAVETANK" launch k.o --kernel endless --grid 1 --block 1 --arg out:f.npy:u32:1 --capture hung"#;
    let mut child = workshop.command(&format!("{endless} --timeout 60")).spawn().unwrap();
    while !workshop.path("hung/0000-endless.capture").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    workshop.run("replay hung --check", 66).has(&["error[deadlock]"]);
}

#[test]
fn addresses_that_the_replaying_process_uses_are_cleared() {
    let workshop = Workshop::new();
    let fixed =
        |first: &str, arguments: &str| workshop.command(&format!(r#"{first} setarch -R "$WAVETANK" {arguments}"#));
    workshop.finish(fixed("", &format!("{} --capture c", MIRROR.replace("384", "4000000"))), "", 0);
    // With no randomness, libraries go just below the room for the stack. This puts them in the middle of the buffer.
    let listing = workshop.run("replay c --list", 0).0;
    let address = listing.split_once("16000000 bytes at 0x").unwrap().1.split_once(',').unwrap().0;
    let stack = format!("ulimit -S -s {};", ((1 << 47) - u64::from_str_radix(address, 16).unwrap() - 8_000_000) / 1024);
    workshop.finish(fixed(&format!("{stack} WAVETANK_REPLAY_ATTEMPT=9"), "replay c"), "", 2).has(&["something else"]);
    workshop.finish(fixed(&stack, "replay c"), "", 0).has(&[EQUAL]);
}

#[test]
fn the_first_format_still_opens_and_damage_is_named() {
    let workshop = Workshop::new();
    let replay = |bytes: &[u8], status| {
        fs::write(workshop.path("old.capture"), bytes).unwrap();
        workshop.run("replay old.capture --save arg0:out.npy:i32", status)
    };
    replay(FORMAT_1, 0).has(&[EQUAL]);
    assert_eq!(workshop.array::<i32>("out.npy"), list_totals());

    let changed = |at: usize| [&FORMAT_1[..at], &[FORMAT_1[at] ^ 2], &FORMAT_1[at + 1..]].concat();
    replay(&changed(16), 2).has(&["old.capture", "version 3", "newer wavetank"]);
    replay(&changed(FORMAT_1.len() - 1), 2).has(&["corrupt", "checksum"]);
    replay(&FORMAT_1[..FORMAT_1.len() - 1], 2).has(&["truncated"]);
    replay(b"", 2).has(&["truncated"]);
    workshop.run("replay k.o", 2).has(&["isn't a capture"]);
}

#[test]
fn pointers_in_memory_are_followed_and_hidden_ones_need_all_memory() {
    let workshop = Workshop::new();
    run_cases(&workshop, "--capture c", "$CASES capture_list capture_hidden_pointer fault_assert", 128 + libc::SIGABRT);
    assert_eq!(workshop.list("c"), ["0000-total.capture", "0001-unmask.capture", "0002-doubt.capture"]);
    workshop.run("replay c/0000-total.capture --check --save arg0:out.npy:i32", 0).has(&[EQUAL]);
    assert_eq!(workshop.array::<i32>("out.npy"), list_totals());
    workshop.run("replay c/0001-unmask.capture", 1).has(&["memory fault", "--capture-all-memory"]);
    workshop
        .run("replay c/0002-doubt.capture --timeout 60", 1)
        .has(&["assertion `threadIdx.x < limit' failed", "trapped"]);

    run_cases(&workshop, "--capture all --capture-all-memory", "$CASES capture_hidden_pointer", 0);
    workshop.run("replay all", 0).has(&[EQUAL]);
}

#[test]
fn what_the_runtime_sets_up_is_replayed_or_named() {
    let workshop = Workshop::new();
    run_cases(&workshop, "--capture c", "$CASES cooperative_launch device_printf", 0);
    workshop.run("replay c --check --timeout 60", 0).has(&["rotate", EQUAL, "block 1 of two", "greet", EQUAL]);
}

#[test]
fn dispatches_are_chosen_in_each_child_process_on_any_gpu() {
    let workshop = Workshop::new();
    let flags = "--gpus 2 --capture c --capture-kernel 'ad*' --capture-dispatch 1,3-";
    run_cases(&workshop, flags, "cd /; $CASES capture_series & $CASES capture_series; wait", 0);
    assert_eq!(
        workshop.list("c"),
        ["0001-add.2.capture", "0001-add.capture", "0003-add.2.capture", "0003-add.capture"]
    );
    workshop.run("replay c/0001-add.2.capture --check --save arg0:data.npy:i32", 0).has(&[EQUAL]);
    assert_eq!(workshop.array::<i32>("data.npy"), (3..66).collect::<Vec<_>>());
    workshop.run("replay c/0003-add.capture --check", 66).has(&["error[out-of-bounds]", "lane 63", "hipMalloc(252)"]);
}

#[test]
fn captures_stay_within_their_budget() {
    let workshop = Workshop::new();
    workshop.run(&format!("{MIRROR} --capture caps"), 0);
    let size = fs::metadata(workshop.path("caps/0000-mirror.capture")).unwrap().len();
    workshop.run(&format!("{MIRROR} --capture caps --capture-limit {}", size / 2), 0).has(&["--capture-limit"]);
    workshop.run(&format!("{MIRROR} --capture caps --capture-limit 1K --capture-dispatch 0"), 2).has(&["budget"]);
    assert_eq!(workshop.list("caps").len(), 1);
    // What the folder held before doesn't count.
    workshop.run(&format!("{MIRROR} --capture caps --capture-limit {}", size + 1000), 0);
    assert_eq!(workshop.list("caps").len(), 2);
}
