//! Hooks for the calls that tell the checker about allocations, and about what the host has waited for.

use crate::link::loaded_driver;
use crate::{Call, Function};

/// The calls of the HSA runtime that only the checker cares about.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum Observed {
    /// `hsa_amd_memory_pool_allocate`
    PoolAllocate,
    /// `hsa_memory_allocate`
    RegionAllocate,
    /// `hsa_amd_memory_pool_free` and `hsa_memory_free`
    Free,
    /// `hsa_amd_pointer_info`
    PointerInfo,
    /// `hsa_amd_ipc_memory_create`
    Export,
    /// `hsa_signal_load_*`
    SignalLoad,
    /// `hsa_amd_signal_async_handler`
    SignalHandler,
    /// `hsa_signal_silent_store_relaxed`, by which HIP readies a signal for its next use
    SignalReset,
    /// `hsa_amd_signal_wait_any` and `hsa_signal_group_wait_any_*`
    WaitForSeveral,
}

runtime_hooks! { "libhsa-runtime64":
    hsa_amd_ipc_memory_create => Observed(Observed::Export),
    hsa_amd_memory_pool_allocate => Observed(Observed::PoolAllocate),
    hsa_amd_memory_pool_free => Observed(Observed::Free),
    hsa_amd_pointer_info => Observed(Observed::PointerInfo),
    hsa_amd_signal_async_handler => Observed(Observed::SignalHandler),
    hsa_amd_signal_wait_any => Observed(Observed::WaitForSeveral),
    hsa_memory_allocate => Observed(Observed::RegionAllocate),
    hsa_memory_free => Observed(Observed::Free),
    hsa_signal_group_wait_any_relaxed => Observed(Observed::WaitForSeveral),
    hsa_signal_group_wait_any_scacquire => Observed(Observed::WaitForSeveral),
    hsa_signal_load_acquire => Observed(Observed::SignalLoad),
    hsa_signal_load_relaxed => Observed(Observed::SignalLoad),
    hsa_signal_load_scacquire => Observed(Observed::SignalLoad),
    hsa_signal_silent_store_relaxed => Observed(Observed::SignalReset),
}

/// The driver hears of these afterwards, since a program's first one is often what loads it.
macro_rules! allocation_hooks {
    ($($name:ident),+) => {$(
        #[cfg_attr(standalone, unsafe(no_mangle))]
        #[allow(non_snake_case, reason = "the runtime chose the name")]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
            // SAFETY: each of these takes at most five integers or pointers, and ignores any more.
            unsafe {
                let status = runtime!($name in "libamdhip64": Function)(a, b, c, d, e, 0, 0, 0);
                if let (0, Some(driver)) = (status as u32, loaded_driver()) {
                    (driver.allocated)(concat!(stringify!($name), "\0").as_ptr().cast(), &[a, b, c, d, e, 0, 0, 0]);
                }
                status
            }
        }
    )+};
}

allocation_hooks!(
    hipExtMallocWithFlags,
    hipHostAlloc,
    hipHostMalloc,
    hipHostRegister,
    hipMalloc,
    hipMallocHost,
    hipMallocManaged,
    hipMallocPitch,
    hipMemAllocHost,
    hipMemAllocPitch
);
