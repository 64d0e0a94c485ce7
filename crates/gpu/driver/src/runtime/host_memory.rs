//! Host memory that the runtime locks for the GPU.
//!
//! Old thunks, such as that of ROCm 5.2, give such memory a second address for the GPU. A process can't map private
//! pages twice, so the runtime is told that the second address is the first. Newer thunks use the first anyway, but
//! never tell the driver when a lock ends.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use wavetank_preload::{Arguments, Function};

use super::function::{SUCCESS, invoke, neighbour};
use crate::host::reentry::in_driver;
use crate::memory::{LOCKING, Locks, Purpose};

/// Whether the thunk has handed out a second address.
static THUNK_MAKES_ALIASES: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What this thread's locks are for.
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Other) };
    /// The device address to give for the next locks, if not their own.
    static DEVICE_ADDRESS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// `hsa_amd_memory_lock` and its like: a pointer and a size come first, and argument `result` gets the device address.
pub(super) unsafe fn lock(locks: &Locks, real: Function, arguments: &Arguments, result: usize) -> usize {
    LOCKING.set(true);
    // SAFETY: the program's own call.
    let status = unsafe { invoke(real, arguments) };
    LOCKING.set(false);
    if status as u32 == SUCCESS {
        in_driver(|| locks.lock(arguments[0] as u64, arguments[1] as u64, PURPOSE.get()));
        // SAFETY: the runtime has just written its own answer there.
        unsafe { *(arguments[result] as *mut usize) = DEVICE_ADDRESS.get().unwrap_or(arguments[0]) };
    }
    status
}

/// Makes a call whose locks, on this thread, have a known purpose.
pub(super) fn with_purpose(purpose: Purpose, call: impl FnOnce() -> usize) -> usize {
    let before = PURPOSE.replace(purpose);
    let status = call();
    PURPOSE.set(before);
    status
}

/// `hsa_amd_memory_unlock`
pub(super) unsafe fn unlock(locks: &Locks, real: Function, pointer: usize) -> usize {
    // SAFETY: it takes one pointer, which it only looks up.
    let status = unsafe { invoke(real, &[pointer]) };
    if status as u32 == SUCCESS {
        in_driver(|| locks.unlock(pointer as u64));
    }
    status
}

/// `hsaKmtMapMemoryToGPU` and its like, which the runtime also calls for copies of its own.
pub(super) unsafe fn thunk_map(real: Function, arguments: &Arguments) -> usize {
    // SAFETY: the runtime's own call. The third argument is null, or where the thunk writes an address or zero.
    let (status, device_address) = unsafe { (invoke(real, arguments), (arguments[2] as *mut usize).as_mut()) };
    if let (SUCCESS, Some(device_address @ 1..)) = (status as u32, device_address)
        && *device_address != arguments[0]
    {
        *device_address = arguments[0];
        THUNK_MAKES_ALIASES.store(true, Ordering::Relaxed);
    }
    status
}

/// `hipHostUnregister`
///
/// The HIP that goes with an old thunk forgets a registration's device address and then its host address, and aborts
/// if the two were one. So a spare byte is registered with `pointer` as its device address, and unregistered instead.
pub(super) unsafe fn unregister(locks: &Locks, real: Function, pointer: usize) -> usize {
    let count = in_driver(|| locks.count(pointer as u64));
    let neighbours = neighbour(real, c"hipHostRegister").zip(neighbour(real, c"hsa_amd_memory_unlock"));
    let is_affected = count != 0 && THUNK_MAKES_ALIASES.load(Ordering::Relaxed);
    let spare_byte = Box::new(0u8);
    let spare = &raw const *spare_byte as usize;
    // SAFETY: each function gets the arguments that it declares, and the spare byte outlives its registration.
    unsafe {
        let Some((register, real_unlock)) = neighbours.filter(|_| is_affected) else { return invoke(real, &[pointer]) };
        DEVICE_ADDRESS.set(Some(pointer));
        let mut status = invoke(register, &[spare, 1, 0]);
        if status as u32 == SUCCESS {
            status = invoke(real, &[spare]);
            for _ in 0..count {
                unlock(locks, real_unlock, pointer);
            }
        }
        DEVICE_ADDRESS.set(None);
        status
    }
}
