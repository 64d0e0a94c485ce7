//! Writing a tree of small files.

use std::fmt::Display;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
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
        self.bytes(path, format!("{line}\n").as_bytes())
    }

    pub fn bytes(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        fs::write(self.place(path)?, bytes)
    }

    /// A folder whose files any of the session's users may replace.
    pub fn open_folder(&self, path: impl AsRef<Path>) -> io::Result<Tree> {
        let folder = self.at(path);
        fs::create_dir_all(&folder.0)?;
        if fs::metadata(&folder.0)?.mode() & 0o777 != 0o777 {
            fs::set_permissions(&folder.0, fs::Permissions::from_mode(0o777))?;
        }
        Ok(folder)
    }

    /// Changes a file that other processes may be reading.
    pub fn update(&self, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let (path, draft) = (self.0.join(name), self.0.join(".draft"));
        if fs::read(&path).is_ok_and(|old| old == bytes.as_ref()) {
            return Ok(());
        }
        // A process may have died before its rename.
        _ = fs::remove_file(&draft);
        fs::write(&draft, bytes)?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o444))?;
        fs::rename(draft, path)
    }

    /// Removes the entries that have numbers for names, unless they are wanted.
    pub fn keep_numbered(&self, is_wanted: impl Fn(u64) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if entry.file_name().to_str().and_then(|name| name.parse().ok()).is_some_and(|number| !is_wanted(number)) {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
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
