//! The calls that only `--check`, `--poison` and `--capture` care about. Without those they pass straight through.

use wavetank_device::Recorder;
use wavetank_preload::{Arguments, Function, Observed};

use super::function::{SUCCESS, invoke, neighbour};
use crate::check::{Allocations, Release, poison};
use crate::host::reentry::in_driver;
use crate::process::Process;

const INVALID_ALLOCATION: usize = 0x1003;
/// The offset of the value in `amd_signal_t`.
pub(super) const SIGNAL_VALUE: u64 = 8;

/// # Safety
/// As for [`super::call`].
pub(super) unsafe fn call(process: &'static Process, call: Observed, real: Function, arguments: &Arguments) -> usize {
    // SAFETY: the caller's promise.
    let original = || unsafe { invoke(real, arguments) };
    let [first, second, third, fourth, ..] = *arguments;
    let (order, signal) = (&process.order, (first as u64).wrapping_add(SIGNAL_VALUE));
    let then = |after: &dyn Fn()| {
        let result = original();
        in_driver(after);
        result
    };
    let is_wanted = process.checking().is_some() || process.session.options.poison || process.recorder().is_some();
    if let (Observed::Free, Some(recorder)) = (call, process.recorder()) {
        in_driver(|| recorder.freed(&(first as u64..(first as u64).saturating_add(1))));
    }
    match (call, process.checking()) {
        // SAFETY: each gets the call that it is written for.
        (Observed::PoolAllocate, _) if is_wanted => unsafe { allocate(process, real, arguments, fourth) },
        // SAFETY: as above.
        (Observed::RegionAllocate, _) if is_wanted => unsafe { allocate(process, real, arguments, third) },
        (Observed::Free, Some(checking)) => {
            match in_driver(|| process.allocations.release(&checking.heap, first as u64)) {
                Release::Unknown => original(),
                Release::Twice => INVALID_ALLOCATION,
                // SAFETY: the program has freed each of these. HSA's two ways to free are one and the same.
                Release::Instead(starts) => unsafe { free_all(real, starts) },
            }
        }
        (Observed::PointerInfo, Some(_)) => {
            let status = original();
            // SAFETY: the call has filled an `hsa_amd_pointer_info_t`, whose second and fourth words these are.
            if let (SUCCESS, Some([_, start, _, size])) = (status as u32, unsafe { (second as *mut [u64; 4]).as_mut() })
            {
                *size = size.saturating_sub(in_driver(|| process.allocations.margin_of(*start)));
            }
            status
        }
        (Observed::Export, Some(checking)) => {
            let start = first as u64;
            let margin = in_driver(|| {
                // Another process's writes aren't seen.
                let margin = process.allocations.margin_of(start);
                if margin != 0 {
                    checking.checker.define(start..start.saturating_add(second as u64));
                }
                margin
            });
            // SAFETY: the runtime wants the size that it was asked to allocate.
            unsafe { invoke(real, &[first, second.saturating_add(margin as usize), third]) }
        }
        (Observed::SignalLoad, Some(_)) => then(&|| order.host_sees(signal)),
        (Observed::SignalHandler, Some(_)) => {
            in_driver(|| order.set_handler(signal, true));
            original()
        }
        (Observed::SignalReset, Some(_)) => then(&|| order.set_handler(signal, false)),
        (Observed::WaitForSeveral, Some(_)) => then(&|| order.host_learns(&order.signalled())),
        _ => original(),
    }
}

/// HSA's allocation calls: the size is the second argument, and the address goes to `result`.
unsafe fn allocate(process: &Process, real: Function, arguments: &Arguments, result: usize) -> usize {
    let size = arguments[1] as u64;
    let attempt = |margin: u64| {
        let mut arguments = *arguments;
        arguments[1] = size.saturating_add(margin) as usize;
        // SAFETY: the program's own call, with a size that may be larger.
        (unsafe { invoke(real, &arguments) }, margin)
    };
    let checking = process.checking().filter(|_| size != 0);
    let (mut status, mut margin) = attempt(checking.map_or(0, |_| Allocations::margin_for(size)));
    if let Some(checking) = checking.filter(|_| status as u32 != SUCCESS) {
        if let Some(free) = neighbour(real, c"hsa_amd_memory_pool_free") {
            // SAFETY: the program has freed each of these.
            unsafe { free_all(free, in_driver(|| process.allocations.release_all(&checking.heap))) };
        }
        (status, margin) = attempt(0);
    }
    if status as u32 == SUCCESS {
        // SAFETY: the runtime has just written the address there.
        let start = unsafe { *(result as *const u64) };
        in_driver(|| {
            let is_device_memory = process.buffers().is_device_memory(start);
            if process.session.options.poison && is_device_memory {
                poison(&process.devices, start, size);
            }
            if let Some(checking) = process.checking() {
                process.allocations.add(&checking.heap, start, size, margin, is_device_memory);
            }
        });
        if let Some(recorder) = process.recorder() {
            in_driver(|| recorder.allocated(start..start + size, Recorder::UNCLAIMED));
        }
    }
    status
}

/// # Safety
/// `free` is HSA's, and nothing uses the allocations any more.
unsafe fn free_all(free: Function, starts: Vec<u64>) -> usize {
    for start in starts {
        // SAFETY: the caller's promise.
        unsafe { invoke(free, &[start as usize]) };
    }
    SUCCESS as usize
}

/// One of HIP's allocation calls has succeeded.
///
/// # Safety
/// `arguments` were those of the call that `name` names.
pub(crate) unsafe fn hip_allocated(process: &Process, name: &str, arguments: &Arguments) {
    // SAFETY: the first argument is where the call wrote the address, and a pitched one wrote the pitch to its second.
    let word = |index: usize| unsafe { (arguments[index] as *const u64).as_ref().copied().unwrap_or(0) };
    let size = if name.ends_with("Pitch") { word(1).saturating_mul(arguments[3] as u64) } else { arguments[1] as u64 };
    if word(0) != 0 && size != 0 {
        let range = word(0)..word(0).saturating_add(size);
        if let Some(recorder) = process.recorder() {
            recorder.renamed(range.clone(), &format!("{name}({size})"));
        }
        if let Some(checking) = process.checking() {
            let is_device_memory = process.buffers().is_device_memory(range.start);
            process.allocations.claim(&checking.heap, range, name, is_device_memory);
        }
    }
}
