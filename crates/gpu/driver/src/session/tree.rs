//! Writing a tree of small files.

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A folder that is being filled. Parent folders are made as needed.
pub(super) struct Tree(pub PathBuf);

impl Tree {
    pub fn at(&self, path: impl AsRef<Path>) -> Tree {
        Tree(self.0.join(path))
    }

    fn place(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().expect("the path is inside the tree"))?;
        Ok(path)
    }

    pub fn folder(&self, path: &str) -> io::Result<()> {
        fs::create_dir_all(self.0.join(path))
    }

    pub fn file(&self, path: impl AsRef<Path>, line: impl Display) -> io::Result<()> {
        fs::write(self.place(path)?, format!("{line}\n"))
    }

    pub fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        symlink(target, self.place(path)?)
    }

    /// A file with one name and number a line.
    pub fn properties(&self, path: impl AsRef<Path>, properties: &[(&str, u64)]) -> io::Result<()> {
        let lines: Vec<_> = properties.iter().map(|(name, value)| format!("{name} {value}")).collect();
        self.file(path, lines.join("\n"))
    }
}
