//! `rocblas_handle`.

use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use wavetank_hip_client::{Device, Stream, lock};

use crate::host;
use crate::shared_pointer::SharedPointer;
use crate::status::Result;
use crate::workspace::Workspace;

/// A handle. The type is opaque, but AMD's own clients are built with its private definition: `rocblas-test` reads the
/// stream and the architecture, and sets two flags. So it starts as rocBLAS 4.4's and 5.2's do. They differ only
/// in where the GPU is described, and both places are filled.
#[repr(C)]
pub struct Handle {
    /// `hipEvent_t`s to record before and after each routine.
    pub events: [AtomicU64; 2],
    pub pointer_mode: AtomicI32,
    layer_mode: i32,
    pub atomics_mode: AtomicI32,
    pub performance_metric: AtomicI32,
    unused_check_numerics: AtomicI32,
    pub math_mode: AtomicI32,
    unused_logs_and_memory: UnsafeCell<[u64; 13]>,
    /// The `hipStream_t`.
    pub stream: AtomicU64,
    pub gpu: Gpu,
    unused_properties: UnsafeCell<[u64; 182]>,
    gpu_in_release_5: Gpu,
    unused_tail: UnsafeCell<[u64; 6]>,
    pub device: Device,
    /// Whether `gemm_ex3` runs on GPUs where rocBLAS refuses it.
    pub has_fp8_anywhere: bool,
    workspace: Mutex<Workspace>,
    /// For internal functions. When rocSOLVER calls them, it may have borrowed all of the other.
    pub internal_workspace: Mutex<Workspace>,
    pub solver_data: Mutex<SharedPointer>,
    /// Held throughout a call, so that the kernels of two calls that share the workspace are never interleaved.
    pub turn: Mutex<()>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gpu {
    ordinal: i32,
    /// 942, 9 and 94 for gfx942.
    pub architecture: [i32; 3],
}

const _: () = assert!(offset_of!(Handle, stream) == 144 && offset_of!(Handle, gpu_in_release_5) == 1624);

impl Handle {
    /// A handle for the current device.
    pub fn new() -> Result<Handle> {
        let device = Device::current()?;
        let architecture = architecture_number(device.target());
        let gpu =
            Gpu { ordinal: device.ordinal(), architecture: [architecture, architecture / 100, architecture / 10] };
        Ok(Handle {
            events: Default::default(),
            pointer_mode: 0.into(),
            layer_mode: number_in_environment("ROCBLAS_LAYER") as i32,
            atomics_mode: i32::from(cfg!(rocblas4)).into(),
            performance_metric: 0.into(),
            unused_check_numerics: 0.into(),
            math_mode: 0.into(),
            unused_logs_and_memory: Default::default(),
            stream: 0.into(),
            gpu,
            unused_properties: [0; _].into(),
            gpu_in_release_5: gpu,
            unused_tail: Default::default(),
            device,
            has_fp8_anywhere: number_in_environment("WAVETANK_ROCBLAS_FP8") != 0,
            turn: Mutex::default(),
            internal_workspace: Mutex::default(),
            solver_data: Mutex::default(),
            workspace: Mutex::new(Workspace::new(number_in_environment("ROCBLAS_DEVICE_MEMORY_SIZE"))?),
        })
    }

    pub fn stream(&self) -> Stream {
        host::stream(self.stream.load(Relaxed))
    }

    /// Whether scalars and results are in device memory.
    pub fn has_device_pointers(&self) -> bool {
        self.pointer_mode.load(Relaxed) == 1
    }

    /// Whether each call is logged.
    pub fn traces(&self) -> bool {
        self.layer_mode & 1 != 0
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        lock(&self.workspace)
    }
}

/// 942 for gfx942. The last digit is hexadecimal, so gfx90a is 910.
fn architecture_number(target: &str) -> i32 {
    let digits = target.trim_start_matches("gfx").chars().map_while(|digit| digit.to_digit(16));
    digits.fold(0, |number, digit| number * 10 + digit as i32)
}

/// A decimal or hexadecimal setting, or 0.
fn number_in_environment(name: &str) -> usize {
    let text = std::env::var(name).unwrap_or_default();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16)).unwrap_or(0)
}
