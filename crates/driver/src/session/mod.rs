//! What all processes under one `wavetank run` share: a folder with their settings and a stand-in for sysfs.

mod devices;
mod topology;

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use wavetank_device::{Gpu, Options};
use wavetank_isa::Target;
use wavetank_preload::{DRIVER_LINK, ROOT_FOLDER};

const SETTINGS: &str = "session.json";

/// The emulated machine, and how to run its kernels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// What every GPU is.
    pub gpu: Gpu,
    /// How many there are, from 1 to [`MOST_GPUS`](crate::MOST_GPUS).
    pub gpus: usize,
    /// The engine flags.
    pub options: Options,
}

impl Session {
    /// Fills an empty folder. `driver` is the path of a shared object that exports [`attach`](crate::attach).
    pub fn write(&self, folder: &Path, driver: &Path) -> io::Result<()> {
        fs::write(folder.join(SETTINGS), serde_json::to_vec(self)?)?;
        symlink(driver, folder.join(DRIVER_LINK))?;
        let root = Tree(folder.join(ROOT_FOLDER));
        topology::write(&root, self)?;
        devices::write(&root, self)
    }

    /// Reads the settings back from a session's folder.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(SETTINGS))?)?)
    }

    /// Explains why a program's own kernels can't run on this GPU. A file that holds none passes.
    pub fn check_program(&self, program: &Path) -> Result<(), String> {
        let names = wavetank_object::targets_in(program).unwrap_or_default();
        // Any other entry is an intermediate language, which the runtime compiles for the GPU at hand.
        if names.is_empty() || !names.iter().all(|name| name.starts_with("gfx")) {
            return Ok(());
        }
        let known: Vec<_> = names.iter().filter_map(|name| Target::from_name(name)).collect();
        let ours = self.gpu.target;
        if known.iter().any(|target| target.runs_on(ours)) {
            return Ok(());
        }
        let other_gpu = known.first().map(|target| format!("use `--gpu {target}`, or ")).unwrap_or_default();
        Err(format!(
            "{} was built for {}, but the GPU is {ours}\nhelp: {other_gpu}build it with `--offload-arch={ours}`",
            program.display(),
            names.join(", ")
        ))
    }
}

/// A folder that is being filled. Parent folders are made as needed.
struct Tree(PathBuf);

impl Tree {
    fn at(&self, path: impl AsRef<Path>) -> Tree {
        Tree(self.0.join(path))
    }

    fn place(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().expect("the path is inside the tree"))?;
        Ok(path)
    }

    fn folder(&self, path: &str) -> io::Result<()> {
        fs::create_dir_all(self.0.join(path))
    }

    fn file(&self, path: impl AsRef<Path>, line: impl Display) -> io::Result<()> {
        fs::write(self.place(path)?, format!("{line}\n"))
    }

    fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        symlink(target, self.place(path)?)
    }

    /// A file with one name and number a line.
    fn properties(&self, path: impl AsRef<Path>, properties: &[(&str, u64)]) -> io::Result<()> {
        let lines: Vec<_> = properties.iter().map(|(name, value)| format!("{name} {value}")).collect();
        self.file(path, lines.join("\n"))
    }
}
