//! The project's own kernels, compiled by clang, on whole devices.

mod faults;
mod gpus;
mod scheduling;
mod start;
mod stops;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use wavetank_api::setup::Engines;
use wavetank_device::{Buffer, Device, Failure, Gpu, Launch, Module, Stats};
use wavetank_object::{CodeObject, clang};

/// `kernels.hip` for a build such as `gfx1100 -mwavefrontsize64`.
fn compile(build: &str) -> CodeObject {
    static BUILT: LazyLock<Mutex<HashMap<String, CodeObject>>> = LazyLock::new(Mutex::default);
    let build_it = || {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(clang().unwrap());
        command.args("-x hip -nogpuinc -nogpulib -O2 -g --cuda-device-only --no-gpu-bundle-output".split(' '));
        command.args(format!("--offload-arch={build}").split(' ')).arg("tests/device/kernels.hip");
        assert!(command.arg("-o").arg(file.path()).status().unwrap().success());
        CodeObject::parse(std::fs::read(file.path()).unwrap()).unwrap()
    };
    BUILT.lock().unwrap().entry(build.into()).or_insert_with(build_it).clone()
}

/// A device with the kernels loaded.
struct Bench {
    device: Device,
    module: Module,
}

impl Bench {
    fn new(build: &str, threads: usize) -> Self {
        // The limit turns a scheduler's hang into a failure.
        let timeout = Some(Duration::from_secs(20));
        Self::with(compile(build), &Engines { threads: NonZeroUsize::new(threads), timeout, ..Engines::default() })
    }

    fn with(object: CodeObject, options: &Engines) -> Self {
        let device = options.plain_device(Gpu::for_target(object.target())).unwrap();
        Self { module: Module::load(&device, object).unwrap(), device }
    }

    fn buffer(&self, words: u32) -> Buffer {
        Buffer::new(&self.device, 4 * u64::from(words), "the test's buffer").unwrap()
    }

    fn launch(&self, kernel: &str, launch: &Launch) -> Result<Stats, Failure> {
        self.module.launch(self.module.object().find_kernel(kernel).unwrap(), launch)
    }

    fn run(&self, kernel: &str, groups: u32, items: u32, arguments: Vec<Vec<u8>>) -> Stats {
        let launch = Launch::new([groups, 1, 1], [items, 1, 1], arguments);
        self.launch(kernel, &launch).unwrap_or_else(|failure| panic!("{failure}"))
    }
}

fn pointer(buffer: &Buffer) -> Vec<u8> {
    buffer.address().to_le_bytes().to_vec()
}

fn number(value: u32) -> Vec<u8> {
    value.to_le_bytes().to_vec()
}

fn words(buffer: &Buffer) -> Vec<u32> {
    buffer.bytes().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}
