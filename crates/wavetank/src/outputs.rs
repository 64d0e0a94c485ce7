//! The files that a command writes. A mistyped or forgotten name must never cost the user a file.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use wavetank_files::Replacement;

/// What an output holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Report,
    Trace,
    Profile,
    Sarif,
    Array,
    CodeObject,
    LlvmIr,
    /// Source or assembly, from `generate`.
    Generated,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Report => "a wavetank report",
            Self::Trace => "a trace",
            Self::Profile => "a wavetank profile",
            Self::Sarif => "a SARIF file",
            Self::Array => "an .npy file",
            Self::CodeObject => "a code object",
            Self::LlvmIr => "LLVM IR",
            Self::Generated => "a generated kernel's text",
        }
    }

    /// Whether a file that starts like this is of this kind, even after an editor or `jq` has had it.
    fn recognises(self, start: &[u8]) -> bool {
        const AMDGPU: [u8; 2] = 224u16.to_le_bytes();
        let text = String::from_utf8_lossy(start).replace(|it: char| it.is_whitespace() || it == '\u{feff}', "");
        let has_member = |member: &str| text.starts_with('{') && text.contains(member);
        match self {
            Self::Report => text.starts_with(r#"{"version":1,"findings":["#) || text.starts_with(r#"{"dispatches":["#),
            Self::Trace => has_member(r#""traceEvents":["#),
            Self::Profile => text.starts_with("<!doctype") && text.contains("<title>wavetankprofile</title>"),
            Self::Sarif => {
                has_member(r#""runs":["#) && ["2.1.0", r#""tool":"#, r#""results":"#].into_iter().any(has_member)
            }
            Self::Array => start.starts_with(b"\x93NUMPY"),
            Self::CodeObject => start.starts_with(b"\x7fELF") && start.get(18..20) == Some(&AMDGPU),
            Self::LlvmIr => text.contains(r#"targettriple="amdgcn"#) && !start.contains(&0),
            Self::Generated => text.starts_with("//A:") || text.starts_with(";A:"),
        }
    }
}

/// Finds out before anything runs whether the outputs can be written, and whether that would destroy anything.
///
/// An array may replace one that is an input, as its argument says so in full.
pub fn check(outputs: &[(Kind, &Path)], inputs: &[&Path]) -> Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let mut places = Vec::new();
    for &(kind, path) in outputs {
        let shown = path.display();
        let mut start = Vec::new();
        if let Some(file) = identity(path) {
            File::open(path)
                .and_then(|it| it.take(4096).read_to_end(&mut start))
                .with_context(|| cannot_write(path))?;
            let is_own_kind = start.is_empty() || kind.recognises(&start);
            if inputs.iter().any(|input| identity(input) == Some(file)) && !(kind == Kind::Array && is_own_kind) {
                bail!(
                    "{shown} is an input of this command, and would be overwritten; give the output a name of its own"
                );
            }
            ensure!(
                is_own_kind,
                "{shown} exists and isn't {}, so it is left alone; give the output another name, or delete the file first",
                kind.name()
            );
        }
        // These three are changed in place, so their folder needn't be writable.
        let place = match path.canonicalize() {
            Ok(place) if matches!(kind, Kind::Report | Kind::Trace | Kind::Sarif) => identity(path).map(|_| place),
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
