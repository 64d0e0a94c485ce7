//! The files that a command writes. A mistyped or forgotten name must never cost the user a file.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use wavetank_files::Replacement;

/// What an output holds.
#[derive(Clone, Copy)]
pub struct OutputKind {
    /// What messages call it.
    pub name: &'static str,
    /// Whether a file that starts like this is of this kind.
    pub recognises: fn(&Start) -> bool,
    /// How it is written.
    pub writing: Writing,
}

/// How an output is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    /// Beside its destination, and then moved there.
    Whole,
    /// The same, and it may replace an input of its own kind, as its argument says so in full.
    OverInput,
    /// It is changed in place, so its folder needn't be writable.
    InPlace,
}

/// The start of an existing file.
pub struct Start {
    /// As they are.
    pub bytes: Vec<u8>,
    /// Without white space, which an editor or `jq` may have changed.
    pub text: String,
}

impl Start {
    /// Whether it is a JSON object with this text in it.
    pub fn has_member(&self, member: &str) -> bool {
        self.text.starts_with('{') && self.text.contains(member)
    }
}

/// Finds out before anything runs whether the outputs can be written, and whether that would destroy anything.
pub fn check(outputs: &[(OutputKind, &Path)], inputs: &[&Path]) -> Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let mut places = Vec::new();
    for &(kind, path) in outputs {
        let shown = path.display();
        if let Some(file) = identity(path) {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|it| it.take(4096).read_to_end(&mut bytes))
                .with_context(|| cannot_write(path))?;
            let text = String::from_utf8_lossy(&bytes).replace(|it: char| it.is_whitespace() || it == '\u{feff}', "");
            let is_own_kind = bytes.is_empty() || (kind.recognises)(&Start { bytes, text });
            if inputs.iter().any(|input| identity(input) == Some(file))
                && !(kind.writing == Writing::OverInput && is_own_kind)
            {
                bail!(
                    "{shown} is an input of this command, and would be overwritten; give the output a name of its own"
                );
            }
            ensure!(
                is_own_kind,
                "{shown} exists and isn't {}, so it is left alone; give the output another name, or delete the file first",
                kind.name
            );
        }
        let place = match path.canonicalize() {
            Ok(place) if kind.writing == Writing::InPlace => identity(path).map(|_| place),
            _ => Some(Replacement::begin(path).with_context(|| cannot_write(path))?)
                .filter(|it| !it.is_stream())
                .map(|it| it.place),
        };
        if let Some(place) = place {
            ensure!(!places.contains(&place), "two outputs go to {shown}; give each its own file");
            places.push(place);
        }
    }
    Ok(())
}

/// Writes every file beside its destination, from its parts, and only then puts them all in place.
pub fn save_all<'a, const PARTS: usize>(files: impl Iterator<Item = (&'a Path, [&'a [u8]; PARTS])>) -> Result<()> {
    // As plain text, so that a broken pipe counts as a failure here.
    let explain = |path: &Path, error: std::io::Error| anyhow::anyhow!("{}: {error}", cannot_write(path));
    let write = |(path, parts): (&'a Path, [&[u8]; PARTS])| {
        let written = Replacement::begin(path).and_then(|new| new.write(&parts).map(|()| new));
        written.map(|new| (path, new)).map_err(|error| explain(path, error))
    };
    let written = files.map(write).collect::<Result<Vec<_>>>()?;
    written.into_iter().try_for_each(|(path, new)| new.finish().map_err(|error| explain(path, error)))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
