//! Running LLVM's tools, and keeping what they make.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("this crate lies in crates/dev")
}

/// Runs a tool, whatever its exit status.
pub fn output(command: &mut Command) -> Result<Output> {
    let name = command.get_program().display().to_string();
    command.output().with_context(|| format!("cannot run {name}; scripts/test installs what the tests need"))
}

/// Runs a tool that must succeed, and gives its standard output.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = output(command)?;
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// What `make` gives, kept under `target/conformance` for as long as `key` and LLVM's version stay the same.
/// `make` gets an empty folder to work in.
pub fn cached(key: impl Hash, make: impl FnOnce(&Path) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let path = cache_path(key)?;
    if let Ok(bytes) = fs::read(&path) {
        return Ok(bytes);
    }
    let bytes = make(work_folder()?.path())?;
    store(&path, &bytes)?;
    Ok(bytes)
}

/// The file that keeps the result for `key`.
pub fn cache_path(key: impl Hash) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (key, llvm_version()?).hash(&mut hasher);
    Ok(cache_folder().join(format!("{:016x}", hasher.finish())))
}

/// An empty folder that is removed when dropped.
pub fn work_folder() -> Result<TempDir> {
    let folder = cache_folder();
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(tempfile::tempdir_in(folder)?)
}

/// Writes a file of the cache, so that no other thread or process sees it half-written.
pub fn store(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = work_folder()?;
    let whole = folder.path().join("whole");
    fs::write(&whole, bytes)
        .and_then(|()| fs::rename(whole, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Where results are kept, and where the sources of failed programs go.
pub fn cache_folder() -> PathBuf {
    root().join("target/conformance")
}

fn llvm_version() -> Result<&'static [u8]> {
    static VERSION: OnceLock<Vec<u8>> = OnceLock::new();
    if let Some(version) = VERSION.get() {
        return Ok(version);
    }
    let version = run(Command::new("clang-22").arg("--version"))?;
    Ok(VERSION.get_or_init(|| version))
}

/// Maps `items` on all the cores that this process may use, keeping their order.
pub fn in_parallel<T: Sync, U: Send + Sync>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let results: Vec<OnceLock<U>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let index = next.fetch_add(1, Ordering::Relaxed)
                    && let Some(item) = items.get(index)
                {
                    results[index].get_or_init(|| work(item));
                }
            });
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
