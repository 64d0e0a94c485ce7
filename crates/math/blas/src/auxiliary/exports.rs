//! The few exported functions that don't fit the table. `rocblas.h` declares them.
#![allow(unsafe_code, reason = "they are exported under their C names")]

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::handle::Handle;
use crate::status::{NAMES, Status, guarded};
use crate::workspace::{NEXT_SIZE, Owner};

#[unsafe(no_mangle)]
extern "C" fn rocblas_create_handle(handle: Option<&mut MaybeUninit<Box<Handle>>>) -> Status {
    guarded(|| {
        handle.ok_or(Status::InvalidHandle)?.write(Box::new(Handle::new()?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_destroy_handle(handle: Option<Box<Handle>>) -> Status {
    guarded(|| handle.map(drop).ok_or(Status::InvalidHandle))
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_status_to_string(status: u32) -> *const c_char {
    NAMES.get(status as usize).copied().unwrap_or(c"<undefined rocblas_status value>").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_pointer_to_mode(pointer: u64) -> i32 {
    wavetank_hip_client::is_device_address(pointer).into()
}

/// Starts HIP. There is no library of kernels to load.
#[unsafe(no_mangle)]
extern "C" fn rocblas_initialize() {
    guarded(|| Ok(wavetank_hip_client::Device::current().map(drop)?));
}

/// Nothing outlives the handles but kernels, which HIP unloads at exit.
#[unsafe(no_mangle)]
extern "C" fn rocblas_shutdown() {}

#[unsafe(no_mangle)]
extern "C" fn rocblas_abort() -> ! {
    std::process::abort()
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_is_device_memory_size_query(handle: Option<&Handle>) -> bool {
    handle.is_some_and(|handle| handle.workspace().query.is_some())
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_is_managing_device_memory(handle: Option<&Handle>) -> bool {
    handle.is_some_and(|handle| handle.workspace().owner == Owner::Library)
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_is_user_managing_device_memory(handle: Option<&Handle>) -> bool {
    handle.is_some_and(|handle| handle.workspace().owner == Owner::FixedSize)
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_device_malloc_set_default_memory_size(size: usize) {
    NEXT_SIZE.set(size);
}
