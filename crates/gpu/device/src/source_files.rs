//! The text of source lines, for diagnostics to quote.

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;

use wavetank_object::SourceLine;

use crate::lock;

const LARGEST_SOURCE_FILE: u64 = 16 << 20;

/// The lines of the source files that have been quoted.
#[derive(Default)]
pub struct SourceFiles(Mutex<HashMap<String, Vec<String>>>);

impl SourceFiles {
    /// The text of a line, if its file is still where it was compiled.
    pub fn text_of(&self, line: &SourceLine) -> Option<String> {
        let mut sources = lock(&self.0);
        let lines = sources.entry(line.file.clone()).or_insert_with(|| read_source(&line.file).unwrap_or_default());
        lines.get((line.line as usize).checked_sub(1)?).cloned()
    }
}

/// The lines of a source file.
fn read_source(path: &str) -> Option<Vec<String>> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE_FILE)?;
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(String::from).collect())
}
