//! A log through which processes hand records to their command, as a line of JSON each.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Adds records to an existing file, in one write.
pub fn append(path: &Path, records: &[impl Serialize]) -> io::Result<()> {
    let mut text = Vec::with_capacity(2048);
    for record in records {
        // First, since a process that was killed may have left half a line.
        text.push(b'\n');
        serde_json::to_writer(&mut text, record)?;
    }
    File::options().append(true).open(path)?.write_all(&text)
}

/// Visits the records in order, and passes over any that a killed process left unfinished.
pub fn read<T: DeserializeOwned>(path: &Path, mut visit: impl FnMut(T)) -> io::Result<()> {
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        if let Ok(record) = serde_json::from_slice(&line?) {
            visit(record);
        }
    }
    Ok(())
}
