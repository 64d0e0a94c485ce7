//! Kernels from source: compiled once, kept on disk, and loaded once on each device.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use wavetank_disk_cache::Cache;

use crate::runtime::{self, LoadedKernel, Module};
use crate::{Device, Result, lock};

static DISK: LazyLock<Cache> = LazyLock::new(|| Cache::for_user("kernels"));

/// HIP source, and which of its kernels is wanted. Its other kernels need no further compilation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The name and version of what wrote it.
    pub generator: String,
    /// The name of the `extern "C"` kernel.
    pub name: String,
    /// The source. hiprtc supplies HIP's device declarations, and no standard headers.
    pub text: String,
}

impl Source {
    /// The kernel `name` of `text`.
    pub fn new(generator: impl Into<String>, name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { generator: generator.into(), name: name.into(), text: text.into() }
    }
}

/// The shape and arguments of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Workgroups. If any count is 0, nothing runs.
    pub grid: [u32; 3],
    /// Threads in a workgroup.
    pub block: [u32; 3],
    /// Dynamic LDS.
    pub lds_bytes: u32,
    /// All the kernel's arguments, laid out as the fields of a C struct.
    pub arguments: &'a [u8],
}

/// A code object, with all that it depends on.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// Generator, compiler, target, options and source.
    pub key: [Vec<u8>; 5],
    /// The code object.
    pub code: Vec<u8>,
}

/// The kernels of one device.
#[derive(Default)]
pub(crate) struct KernelCache {
    /// Each has a lock of its own, so that a compilation holds up only those who need its result.
    by_source: Mutex<HashMap<Source, Arc<Mutex<Option<Module>>>>>,
    /// What was loaded or imported. HIP may read a code object for as long as its module lives.
    code: Mutex<Vec<&'static Compiled>>,
}

impl KernelCache {
    fn find(&self, key: &[Vec<u8>; 5]) -> Option<&'static Compiled> {
        lock(&self.code).iter().copied().find(|compiled| compiled.key == *key)
    }

    fn keep(&self, compiled: Compiled) -> &'static Compiled {
        let compiled = &*Box::leak(Box::new(compiled));
        lock(&self.code).push(compiled);
        compiled
    }
}

impl Device {
    /// The kernel of `source`: from memory, else from the disk cache, else from hiprtc.
    pub fn kernel(self, source: &Source) -> Result<LoadedKernel> {
        let nameless = Source { name: String::new(), ..source.clone() };
        let slot = Arc::clone(lock(&self.kernels().by_source).entry(nameless).or_default());
        let mut slot = lock(&slot);
        self.while_current(|| {
            let module = match *slot {
                Some(module) => module,
                None => *slot.insert(Module::load(&self.compile(source)?.code)?),
            };
            module.function(&source.name)
        })
    }

    /// The code object of `source` for this device.
    pub fn compile(self, source: &Source) -> Result<&'static Compiled> {
        let options = [format!("--gpu-architecture={}", self.target_id()), "-O3".into(), "-std=c++17".into()];
        let key =
            [&source.generator, runtime::compiler_identity()?, self.target_id(), &options.join("\0"), &source.text]
                .map(|part: &str| part.as_bytes().to_vec());
        if let Some(compiled) = self.kernels().find(&key) {
            return Ok(compiled);
        }
        let build = || runtime::compile(source, self.target_id(), &options);
        let code = DISK.get_or_build(&key.each_ref().map(Vec::as_slice), build)?;
        Ok(self.kernels().keep(Compiled { key, code }))
    }

    /// Every code object that this process has for the device.
    pub fn export_kernels(self) -> Vec<&'static Compiled> {
        lock(&self.kernels().code).clone()
    }

    /// Adds a code object that was exported earlier. It is used when a kernel has exactly its key.
    pub fn import_kernel(self, compiled: Compiled) {
        if self.kernels().find(&compiled.key).is_none() {
            self.kernels().keep(compiled);
        }
    }
}
