//! What all processes under one `wavetank run` share: a folder with their settings and a stand-in for sysfs.

mod devices;
mod topology;
mod tree;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use wavetank_device::{Device, Gpu};
use wavetank_isa::Target;
use wavetank_object::Build;
use wavetank_preload::{DRIVER_LINKS, ROOT_FOLDER};

use self::tree::Tree;
use crate::host::log::LogTopics;
use crate::verdict::FAILED_LIST;

const SETTINGS: &str = "session.json";

/// Makes a process's GPUs, which share one toolbox, or says why it can't.
pub type MakeDevices = fn(&Session) -> Result<Vec<Device>, String>;

/// The emulated machine, and how to run its kernels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// What every GPU is.
    pub gpu: Gpu,
    /// How many there are, from 1 to [`MOST_GPUS`](crate::MOST_GPUS).
    pub gpus: usize,
    /// The engine flags, which only the command understands.
    pub flags: serde_json::Value,
    /// Whether a process whose GPU work has failed keeps its own exit status.
    pub allows_faults: bool,
    /// The library that its processes preload.
    #[serde(default)]
    pub preload: PathBuf,
    /// Whether that is the observing one.
    #[serde(default)]
    pub is_observed: bool,
    /// What `WAVETANK_LOG` asks for.
    #[serde(default)]
    pub log: LogTopics,
}

impl Session {
    /// Fills an empty folder. `driver` has two paths of a shared object that exports [`attach`](crate::attach).
    pub fn write(&self, folder: &Path, driver: [&Path; 2]) -> io::Result<()> {
        fs::write(folder.join(SETTINGS), serde_json::to_vec(self)?)?;
        // A child may have become another user.
        fs::File::create(folder.join(FAILED_LIST))?.set_permissions(fs::Permissions::from_mode(0o666))?;
        for (path, name) in driver.iter().zip(DRIVER_LINKS) {
            symlink(path, folder.join(name))?;
        }
        let root = Tree(folder.join(ROOT_FOLDER));
        topology::write(&root, &self.gpu, self.gpus)?;
        devices::write(&root, &self.gpu, self.gpus)
    }

    /// Reads the settings back from a session's folder.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(SETTINGS))?)?)
    }

    /// Explains why the kernels of a program or library can't run on this GPU. A file that holds none passes.
    pub fn check_program(&self, program: &Path) -> Result<(), String> {
        let ours = self.gpu.target;
        let is_ours = |build: &Build| Target::from_name(&build.processor).is_some_and(|target| target.runs_on(ours));
        // Any other entry is an intermediate language, which the runtime compiles for the GPU at hand.
        let fits = |build: &Build| !build.processor.starts_with("gfx") || is_ours(build) && build.unmet.is_none();
        // A library may have built each source file for other targets. The first mostly settles it.
        let builds = |bundles| wavetank_object::builds_in(program, bundles).unwrap_or_default();
        if builds(1).iter().any(fits) {
            return Ok(());
        }
        let (builds, shown) = (builds(usize::MAX), program.display());
        if builds.is_empty() || builds.iter().any(fits) {
            return Ok(());
        } else if let Some((processor, feature)) =
            builds.iter().filter(|it| is_ours(it)).find_map(|it| Some((&it.processor, it.unmet?)))
        {
            let state = if feature == "xnack+" { "has no XNACK mode" } else { "has ECC on" };
            return Err(format!(
                "{shown} was built for {processor}:{feature}, but the emulated GPU {state}\n\
                 help: build it with `--offload-arch={ours}`"
            ));
        }
        let names: Vec<&str> = builds.iter().map(|build| &*build.processor).collect();
        let known = names.iter().find_map(|name| Target::from_name(name));
        let other_gpu = known.map(|target| format!("use `--gpu {target}`, or ")).unwrap_or_default();
        Err(format!(
            "{shown} was built for {}, but the GPU is {ours}\nhelp: {other_gpu}build it with `--offload-arch={ours}`",
            names.join(", ")
        ))
    }
}
