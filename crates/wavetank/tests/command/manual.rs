//! Shell completions and the man page.

use crate::workshop::Workshop;

#[test]
fn bash_completes_subcommands_and_flags() {
    let workshop = Workshop::new();
    let complete = |words: &str, index: usize| {
        let call = format!(r#"COMP_WORDS=({words}); COMP_CWORD={index}; _wavetank wavetank "${{COMP_WORDS[-1]}}" x"#);
        let line = format!(r#"wavetank completions bash >c && bash -c '. ./c; {call}; echo "<${{COMPREPLY[*]}}>"'"#);
        workshop.finish(workshop.command(&line), "", 0)
    };
    complete("wavetank rep", 1).has(&["<replay>"]);
    complete("wavetank launch --gri", 2).has(&["<--grid>"]);
    workshop.run("completions zsh", 0).has(&["#compdef wavetank"]);
}

#[test]
fn the_man_page_has_each_subcommand_with_its_flags() {
    let parts = [".TH wavetank 1", "WAVETANK LAUNCH", r"\-\-grid", "Forms of ARG", "WAVETANK REPLAY", "EXIT STATUS"];
    Workshop::new().run("man", 0).has(&parts);
}
