//! The tutorial's commands, taken from its page and run in one shell, as a reader runs them.

use std::fs;

use crate::workshop::Workshop;

const PAGE: &str = include_str!("../../../../docs/guide/tutorial.md");
/// The workshop's `wavetank`, which cargo has built, stands in for the one that this installs.
const INSTALL: &str = "cargo install --locked --path crates/wavetank";

/// Each command of the page's `console` blocks, with the lines of output that are shown for it.
fn steps() -> Vec<(&'static str, Vec<&'static str>)> {
    let mut steps = Vec::new();
    for block in PAGE.split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push((command, Vec::new())),
                None => steps.last_mut().expect("output follows a command").1.push(line),
            }
        }
    }
    steps
}

#[test]
fn its_commands_print_what_it_shows() {
    let steps = steps();
    assert_eq!(steps[0].0, INSTALL);

    let mut script = String::from("set -e; exec 2>&1\n");
    let mut shown = Vec::new();
    for (number, (command, output)) in steps.iter().enumerate().skip(1) {
        // The marks tie each line of output to its own command.
        script += &format!("echo '<step {number}>'\n{command}\n");
        shown.push(format!("<step {number}>"));
        // The page writes `...` for what it leaves out.
        for part in output.iter().flat_map(|line| line.split("...")) {
            shown.push(part.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }

    let workshop = Workshop::new();
    fs::create_dir(workshop.path("examples")).unwrap();
    fs::copy("../../examples/reverse.hip", workshop.path("examples/reverse.hip")).unwrap();
    workshop.finish(workshop.command(&script), "", 0).has(&shown.iter().map(String::as_str).collect::<Vec<_>>());
    let profile = fs::read_to_string(workshop.path("target/tutorial/profile.html")).unwrap();
    assert!(profile.contains("tile[threadIdx.x] = part[threadIdx.x];"), "the profile lacks the kernel's source");
}
