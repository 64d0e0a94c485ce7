//! The GPUs of this process.

use std::sync::Mutex;

use crate::kernel::KernelCache;
use crate::{Result, lock, runtime};

/// One GPU. Copies are cheap, and share the kernels loaded on it.
#[derive(Clone, Copy)]
pub struct Device(&'static State);

struct State {
    ordinal: i32,
    properties: runtime::DeviceProp,
    target_id: String,
    compute_units: u32,
    wave_size: u32,
    kernels: KernelCache,
}

/// Devices live as long as the process: HIP may already be shut down when destructors run.
static KNOWN: Mutex<Vec<Device>> = Mutex::new(Vec::new());

impl Device {
    /// The calling thread's current device.
    pub fn current() -> Result<Self> {
        Self::new(runtime::current_device()?)
    }

    /// The device with HIP's number `ordinal`.
    pub fn new(ordinal: i32) -> Result<Self> {
        let mut known = lock(&KNOWN);
        if let Some(device) = known.iter().find(|device| device.ordinal() == ordinal) {
            return Ok(*device);
        }
        let (properties, target_id) = runtime::properties(ordinal)?;
        let device = Self(Box::leak(Box::new(State {
            ordinal,
            compute_units: runtime::attribute(ordinal, runtime::MULTIPROCESSOR_COUNT)?,
            wave_size: runtime::attribute(ordinal, runtime::WARP_SIZE)?,
            properties,
            target_id,
            kernels: KernelCache::default(),
        })));
        known.push(device);
        Ok(device)
    }

    /// HIP's number for this device.
    pub fn ordinal(self) -> i32 {
        self.0.ordinal
    }

    /// The processor, such as `gfx90a`.
    pub fn target(self) -> &'static str {
        self.target_id().split(':').next().unwrap_or_default()
    }

    /// The processor with its features, such as `gfx90a:sramecc+:xnack-`.
    pub fn target_id(self) -> &'static str {
        &self.0.target_id
    }

    /// The `hipDeviceProp_t` of the process's HIP, aligned for C code to read.
    pub fn properties(self) -> &'static [u8] {
        &self.0.properties.0
    }

    /// HIP's count of multiprocessors: compute units, or pairs of them on RDNA.
    pub fn compute_units(self) -> u32 {
        self.0.compute_units
    }

    /// The lanes in a wave.
    pub fn wave_size(self) -> u32 {
        self.0.wave_size
    }

    /// Whether this is the calling thread's current device.
    pub fn is_current(self) -> Result<bool> {
        Ok(runtime::current_device()? == self.ordinal())
    }

    /// Runs `work` with this device current, and then goes back to the one that was.
    pub fn while_current<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = runtime::current_device()?;
        if before == self.ordinal() {
            return work();
        }
        runtime::set_device(self.ordinal())?;
        let result = work();
        runtime::set_device(before)?;
        result
    }

    pub(crate) fn kernels(self) -> &'static KernelCache {
        &self.0.kernels
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal() == other.ordinal()
    }
}

impl Eq for Device {}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "device {} ({})", self.ordinal(), self.target_id())
    }
}
