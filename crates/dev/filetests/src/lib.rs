//! Tests of passes, as text files. `UPDATE_EXPECT=1` rewrites what they expect.
//!
//! A file starts with `# pass: NAME`. Blank lines part its cases. A case is some blocks in the IR's text form, the
//! line `gives`, and what the pass makes of them.

use std::fs;
use std::path::Path;

use wavetank_ir::{Block, Symbols, parse};

/// Checks every `.ir` file of a folder. `run` applies the named pass to one case.
pub fn check(folder: impl AsRef<Path>, symbols: Symbols, run: impl Fn(&str, Vec<Block>) -> String) {
    let paths = fs::read_dir(folder).expect("a folder of tests").map(|entry| entry.expect("a readable folder").path());
    let paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "ir")).collect();
    assert!(!paths.is_empty(), "the folder has no tests");
    for path in paths {
        let (text, name) = (fs::read_to_string(&path).expect("a readable test"), path.display());
        let pass = text.lines().next().and_then(|line| line.strip_prefix("# pass: "));
        let pass = pass.unwrap_or_else(|| panic!("{name} doesn't start with `# pass: NAME`"));
        // The parser gets a blank line for each one before the case, so that its errors count from the file's start.
        let (mut cases, mut earlier_lines) = (vec![], String::new());
        for case in text.split("\n\n") {
            let input = case.split("\ngives").next().unwrap_or(case).trim_end();
            let blocks =
                parse(&(earlier_lines.clone() + input), symbols).unwrap_or_else(|error| panic!("{name}, {error}"));
            cases.push(format!("{input}\ngives\n{}", run(pass, blocks)));
            earlier_lines += &"\n".repeat(case.lines().count() + 1);
        }
        expect_test::expect_file![&path].assert_eq(&cases.join("\n"));
    }
}
