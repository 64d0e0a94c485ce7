//! A device with its plan cache.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use wavetank_disk_cache::record::Format;
use wavetank_hip_client::{Compiled, Device, Event, Launch, LoadedKernel, Source, Stream, lock};
use wavetank_kernels::Kernel;

use crate::plan_cache::{read_file, write_file};
use crate::{Error, PlanCache, Result, Target};

const GENERATOR: &str = concat!("wavetank ", env!("CARGO_PKG_VERSION"));
/// Each kernel is six fields: the five of its key, and its code.
const KERNEL_FILE: Format = Format { magic: *b"WTKERNS\n", version: 1 };

/// Where operations run. Clones share the plan cache, and any thread may use them.
#[derive(Clone, Debug)]
pub struct Context {
    device: Device,
    target: Target,
    plan_cache: Arc<Mutex<PlanCache>>,
}

impl Context {
    /// A context on the calling thread's current device.
    pub fn new() -> Result<Self> {
        let device = Device::current()?;
        let mut target = Target::new(device.target());
        // Where waves have 32 lanes, HIP counts pairs of compute units.
        target.compute_units = device.compute_units().max(1) * if device.wave_size() == 32 { 2 } else { 1 };
        Ok(Self { device, target, plan_cache: Arc::default() })
    }

    /// Its device.
    pub fn device(&self) -> Device {
        self.device
    }

    /// What the generators know of its device.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The plan cache. Planning and execution wait while the guard lives.
    pub fn plan_cache(&self) -> MutexGuard<'_, PlanCache> {
        lock(&self.plan_cache)
    }

    /// Saves every kernel that this process has for the device, so that another machine need not compile them.
    pub fn write_kernels(&self, path: &Path) -> Result<()> {
        let kernels = self.device.export_kernels().into_iter();
        let fields = kernels.flat_map(|kernel| kernel.key.iter().chain([&kernel.code]).map(Vec::as_slice));
        write_file(path, KERNEL_FILE, &fields.collect::<Vec<_>>())
    }

    /// Adds saved kernels. They are code, so the file must be as trusted as a library.
    pub fn read_kernels(&self, path: &Path) -> Result<()> {
        read_file(path, KERNEL_FILE, |fields| {
            let (kernels, []) = fields.as_chunks::<6>() else { return None };
            for [key @ .., code] in kernels {
                self.device.import_kernel(Compiled { key: key.map(<[u8]>::to_vec), code: code.to_vec() });
            }
            Some(())
        })
    }

    /// Fails unless its device is the calling thread's current one.
    pub fn check_current(&self) -> Result<()> {
        if self.device.is_current()? { Ok(()) } else { Err(Error::OtherDevice(self.device)) }
    }

    /// Compiles and loads whichever of `kernels` are new.
    pub(crate) fn load(&self, kernels: Vec<Kernel>) -> Result<Launches> {
        let load = |mut kernel: Kernel| {
            let source = Source::new(GENERATOR, &kernel.name, std::mem::take(&mut kernel.source));
            Ok((self.device.kernel(&source)?, kernel))
        };
        kernels.into_iter().map(load).collect::<Result<_>>().map(Launches)
    }
}

/// Kernels that are ready to run.
pub(crate) struct Launches(Vec<(LoadedKernel, Kernel)>);

impl Launches {
    pub fn queue(&self, stream: Stream) -> Result<()> {
        for (loaded, kernel) in &self.0 {
            let arguments = &kernel.argument_bytes();
            loaded.launch(&Launch { grid: kernel.grid, block: kernel.block, lds_bytes: 0, arguments }, stream)?;
        }
        Ok(())
    }

    /// Runs them, waits, and gives their time in milliseconds.
    pub fn time(&self, stream: Stream) -> Result<f32> {
        let start = Event::record(stream)?;
        self.queue(stream)?;
        Ok(Event::record(stream)?.milliseconds_since(&start)?)
    }
}
