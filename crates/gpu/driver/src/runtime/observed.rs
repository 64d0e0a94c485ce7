//! The calls that only tools care about: allocations, and the host's waits. With no tool they pass straight through.
//!
//! Where a tool needs guards, each of HSA's allocations gets a margin behind it, so that an overrun doesn't land in a
//! neighbour. HIP's calls then give exact sizes.

use wavetank_device::tool::{Allocation, HostEvent, Life, Notice, QueueEvent};
use wavetank_machine::lock;
use wavetank_preload::{Arguments, Call, Function};

use super::function::{SUCCESS, invoke, neighbour};
use crate::abi::allocation::{COHERENT, VRAM};
use crate::host::pages::PAGE;
use crate::host::reentry::in_driver;
use crate::process::Process;
use crate::queue::QUEUE_READ_INDEX;

const LARGEST_MARGIN: u64 = 1 << 20;
const INVALID_ALLOCATION: usize = 0x1003;
/// The offset of the value in `amd_signal_t`.
pub(super) const SIGNAL_VALUE: u64 = 8;

/// # Safety
/// As for [`super::call`].
pub(super) unsafe fn call(process: &'static Process, call: Call, real: Function, arguments: &Arguments) -> usize {
    // SAFETY: the caller's promise.
    let original = || unsafe { invoke(real, arguments) };
    let [first, second, third, fourth, ..] = *arguments;
    let (toolbox, start, signal) = (process.toolbox(), first as u64, (first as u64).wrapping_add(SIGNAL_VALUE));
    let (allocations, needs) = (toolbox.allocations(), toolbox.needs());
    let starting_at =
        |start| in_driver(|| allocations.around(start)).filter(|it| it.pool.start == start && !it.is_mapping);
    let then = |event| {
        let result = original();
        process.announce(event);
        result
    };
    match call {
        // SAFETY: each gets the call that it is written for.
        Call::PoolAllocate if needs.allocations => unsafe { allocate(process, real, arguments, fourth) },
        // SAFETY: as above.
        Call::RegionAllocate if needs.allocations => unsafe { allocate(process, real, arguments, third) },
        Call::Free if needs.guards => match starting_at(start) {
            Some(Allocation { life: Life::Live, pool, .. }) => {
                let starts = in_driver(|| lock(&process.quarantine).admit(allocations, pool));
                // SAFETY: the program has freed each of these. HSA's two ways to free are one and the same.
                unsafe { free_all(real, starts) }
            }
            Some(Allocation { life: Life::Freed, .. }) => INVALID_ALLOCATION,
            _ => original(),
        },
        Call::Free if needs.allocations => {
            in_driver(|| allocations.free(&(start..start.saturating_add(1))));
            original()
        }
        Call::PointerInfo if needs.guards => {
            let status = original();
            // SAFETY: the call has filled an `hsa_amd_pointer_info_t`, whose second and fourth words these are.
            if let (SUCCESS, Some([_, start, _, size])) = (status as u32, unsafe { (second as *mut [u64; 4]).as_mut() })
            {
                *size = size.saturating_sub(starting_at(*start).map_or(0, |it| it.margin));
            }
            status
        }
        Call::Export if let Some(Allocation { margin: margin @ 1.., .. }) = starting_at(start) => {
            in_driver(|| toolbox.announce(Notice::Written(start..start.saturating_add(second as u64))));
            // SAFETY: the runtime wants the size that it was asked to allocate.
            unsafe { invoke(real, &[first, second.saturating_add(margin as usize), third]) }
        }
        Call::ReservePackets => {
            let index = original();
            if let Some(serial) = super::hip::current_call() {
                let event = QueueEvent::Reserved { serial, first: index as u64, count: second as u64 };
                in_driver(|| toolbox.announce(Notice::Queue(start.wrapping_add(QUEUE_READ_INDEX), event)));
            }
            index
        }
        Call::SignalLoad => then(HostEvent::Saw(signal)),
        Call::SignalHandler => {
            process.announce(HostEvent::Handles(signal, true));
            original()
        }
        Call::SignalReset => then(HostEvent::Handles(signal, false)),
        Call::WaitForSeveral => then(HostEvent::SawSeveral),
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
    let (allocations, is_guarded) = (process.toolbox().allocations(), process.toolbox().needs().guards && size != 0);
    // Whole pages leave the runtime's rounding as it was.
    let wanted = (size / 8).clamp(1, LARGEST_MARGIN).next_multiple_of(PAGE);
    let (mut status, mut margin) = attempt(if is_guarded { wanted } else { 0 });
    if is_guarded && status as u32 != SUCCESS {
        if let Some(free) = neighbour(real, c"hsa_amd_memory_pool_free") {
            // SAFETY: the program has freed each of these.
            unsafe { free_all(free, in_driver(|| lock(&process.quarantine).shrink_to(allocations, 0))) };
        }
        (status, margin) = attempt(0);
    }
    if status as u32 == SUCCESS {
        // SAFETY: the runtime has just written the address there.
        let start = unsafe { *(result as *const u64) };
        in_driver(|| {
            let flags = process.buffers().flags_at(start);
            let (is_device_memory, is_fine_grained) = (flags & VRAM != 0, flags & COHERENT != 0);
            let label =
                if is_device_memory { "an allocation of device memory" } else { "an allocation of host memory" };
            let new = Allocation::new(start..start + size, start..start + size + margin, label);
            let new = Allocation { is_open_to_host: process.session.gpu.integrated, ..new };
            allocations.add(Allocation { is_claimed: false, is_device_memory, is_fine_grained, margin, ..new });
            if is_device_memory {
                super::hip::note_device_memory(start, size);
            }
        });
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
