//! What compilers have made for tests, kept for as long as its key and LLVM's version stay the same.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::commands::{root, run};

/// The bytes for `key`. If there are none yet, `make` gives them, and gets an empty folder to work in.
pub fn cached(key: impl Hash, make: impl FnOnce(&Path) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    Ok(fs::read(cached_file(key, |draft| Ok(fs::write(draft, make(work_folder()?.path())?)?))?)?)
}

/// The file for `key`. If there is none yet, `make` writes it at the path that it is given.
pub fn cached_file(key: impl Hash, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = cache_path(key);
    if !path.exists() {
        // No other thread or process may see it half-written.
        let folder = work_folder()?;
        let draft = folder.path().join("draft");
        make(&draft)?;
        fs::rename(draft, &path)?;
    }
    Ok(path)
}

/// Where the file for `key` is, or will be.
pub fn cache_path(key: impl Hash) -> PathBuf {
    static LLVM: LazyLock<Vec<u8>> =
        LazyLock::new(|| run(Command::new("clang-22").arg("--version")).unwrap_or_default());
    let mut hasher = DefaultHasher::new();
    (key, &*LLVM).hash(&mut hasher);
    cache_folder().join(format!("{:016x}", hasher.finish()))
}

/// An empty folder that is removed when dropped.
pub fn work_folder() -> Result<TempDir> {
    let folder = cache_folder();
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(tempfile::tempdir_in(folder)?)
}

/// Where results are kept, and where the sources of failed programs go.
pub fn cache_folder() -> PathBuf {
    root().join("target/conformance")
}
