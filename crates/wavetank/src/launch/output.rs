//! Saving buffers so that no file is ever left half-written.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

/// The file that a buffer goes to.
pub struct Output {
    /// The file as the user named it.
    pub path: PathBuf,
    /// The `.npy` header that precedes the data.
    pub header: Vec<u8>,
}

/// Finds out before the kernel runs whether its results could be saved.
pub fn check_destinations<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut seen = Vec::new();
    for path in paths {
        if let Some((_, place)) = draft(path).with_context(|| cannot_write(path))? {
            ensure!(!seen.contains(&place), "two outputs go to {}; give each its own file", path.display());
            seen.push(place);
        }
    }
    Ok(())
}

/// Writes every buffer beside its destination, and only then puts the files in place.
pub fn save_all<'a>(outputs: impl Iterator<Item = (&'a [u8], &'a Output)>) -> Result<()> {
    let write = |(buffer, output): (&[u8], &Output)| -> Result<_> {
        let draft = draft(&output.path)?;
        let mut file = match &draft {
            Some((draft, _)) => draft.as_file().try_clone()?,
            None => File::create(&output.path)?,
        };
        file.write_all(&output.header)?;
        file.write_all(buffer)?;
        Ok(draft)
    };
    let drafts = outputs.map(|pair| write(pair).with_context(|| cannot_write(&pair.1.path)));
    for (draft, place) in drafts.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        draft.persist(&place).with_context(|| cannot_write(&place))?;
    }
    Ok(())
}

/// A temporary file and the path that it is to replace, past any links. `None` for a device or pipe.
fn draft(path: &Path) -> Result<Option<(NamedTempFile, PathBuf)>> {
    let (place, permissions) = match fs::metadata(path) {
        Ok(old) if old.is_dir() => bail!("it is a folder"),
        Ok(old) if !old.is_file() => return Ok(None),
        Ok(old) if old.permissions().readonly() => bail!("it is read-only"),
        Ok(old) => (path.canonicalize()?, old.permissions()),
        Err(_) => {
            let path = std::path::absolute(path)?;
            let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
            (folder.canonicalize().context("its folder is missing")?.join(name), Permissions::from_mode(0o666))
        }
    };
    let folder = place.parent().unwrap_or(Path::new("/"));
    let draft = tempfile::Builder::new().prefix(".wavetank-").permissions(permissions).tempfile_in(folder)?;
    Ok(Some((draft, place)))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
