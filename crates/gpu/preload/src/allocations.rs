//! Hooks for HIP's allocation calls, from which tools learn exact sizes.

use crate::Function;
use crate::link::loaded_driver;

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
