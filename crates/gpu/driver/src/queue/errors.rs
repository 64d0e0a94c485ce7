//! How a client hears that its queue has halted.
//!
//! The packet is never completed. The reason is printed in full, and then raised as the kernel driver would raise it.

use std::sync::atomic::Ordering;

use wavetank_device::{Failure, FailureKind, say};

use super::aql;
use super::halt::Halt;
use super::state::{Format, Queue, Services};
use crate::events::EventKind;
use crate::memory::{BadAddress, unified};
use crate::verdict;

/// A queue's error, as a `kfd_dbg_trap_exception_code` and as a value of the queue's inactive signal.
#[derive(Clone, Copy)]
struct QueueError(u32, u64);

const TRAP: QueueError = QueueError(2, 0x8000_0000);
const ILLEGAL_INSTRUCTION: QueueError = QueueError(4, 0x4000_0000);
const BAD_DISPATCH: QueueError = QueueError(16, 2);
const BAD_SEGMENT_SIZE: QueueError = QueueError(17, 4);
const BAD_PACKET: QueueError = QueueError(20, 32);

/// Offsets in `kfd_context_save_area_header`.
const ERROR_PAYLOAD: u64 = 24;
const ERROR_EVENT: u64 = 32;

pub(super) fn deliver(halt: Halt, queue: &Queue) {
    let (gpu, kind) = (queue.node.0, if queue.format == Format::Sdma { "copy" } else { "compute" });
    if matches!(halt, Halt::Destroyed | Halt::Kernel(Failure { kind: FailureKind::Cancelled, .. })) {
        return;
    }
    // First, since the program may exit as soon as it hears of this.
    verdict::note_failure();
    let heard = match halt {
        Halt::Destroyed => unreachable!("that is no error"),
        Halt::Kernel(failure) => {
            say(&failure);
            match failure.kind {
                FailureKind::Memory { address, write } => memory_fault(queue, BadAddress { address, write }),
                FailureKind::Trap => queue_error(queue, TRAP),
                FailureKind::IllegalInstruction => queue_error(queue, ILLEGAL_INSTRUCTION),
                FailureKind::InvalidDispatch => queue_error(queue, BAD_DISPATCH),
                FailureKind::OutOfResources => queue_error(queue, BAD_SEGMENT_SIZE),
                FailureKind::Deadlock | FailureKind::Timeout | FailureKind::Cancelled => false,
            }
        }
        Halt::Memory(bad) => {
            let (access, lack) = if bad.write { ("wrote to", "can't write") } else { ("read", "can't reach") };
            say(format_args!(
                "error: GPU memory fault: a {kind} queue's packet {access} {:#x}, which GPU {gpu} {lack}\n  \
                     = help: check the pointers and sizes of the program's copies, and that their memory is still allocated",
                bad.address
            ));
            memory_fault(queue, bad)
        }
        Halt::Unknown { what, value, address } => {
            say(format_args!(
                "error: {what} {value:#x} is not implemented (at {address:#x}, in a {kind} queue of GPU {gpu})"
            ));
            queue_error(queue, BAD_PACKET)
        }
    };
    if !heard && !hang(queue) {
        // Nobody listens, so the program would wait for ever.
        std::process::abort();
    }
}

fn memory_fault(queue: &Queue, BadAddress { address, write }: BadAddress) -> bool {
    let Services { space, locks, .. } = queue.services;
    if space.is_unified() {
        say(format_args!("  = note: {}", unified::why_out_of_reach(space, address, write)));
    } else if let Some(reason) = locks.why_out_of_reach(address) {
        say(format_args!("  = note: {reason}"));
    } else if queue.gpu().has_xnack() && unified::is_pageable(space, address) {
        say("  = note: this is the host's ordinary memory, which kernels reach only with HSA_XNACK=1");
    }
    let read_only = write && queue.guest().read::<u8>(address).is_ok();
    let page = address & !0xfff;
    let details =
        [u32::from(!read_only), u32::from(read_only), 0, 0, page as u32, (page >> 32) as u32, queue.node.gpu_id(), 0];
    queue.services.events.raise(EventKind::MemoryFault, details)
}

fn queue_error(queue: &Queue, QueueError(code, inactive_value): QueueError) -> bool {
    let guest = queue.guest();
    let through_save_area = || {
        let payload: u64 = guest.read(queue.save_area.wrapping_add(ERROR_PAYLOAD)).ok()?;
        guest.update(payload, 8, |errors| errors | 1 << (code - 1)).ok()?;
        queue.services.events.set(guest.read(queue.save_area + ERROR_EVENT).ok()?).ok()
    };
    queue.services.runtime_enabled.load(Ordering::Relaxed) && through_save_area().is_some()
        || queue.format == Format::Aql && aql::signal_inactive(queue, inactive_value).unwrap_or(false)
}

/// What the kernel driver says after it has reset a GPU that hung.
fn hang(queue: &Queue) -> bool {
    // The runtimes take no notice unless memory has been lost too.
    let (whole_gpu, hung, memory_lost) = (0, 0, 1);
    queue
        .services
        .events
        .raise(EventKind::HardwareException, [whole_gpu, hung, memory_lost, queue.node.gpu_id(), 0, 0, 0, 0])
}
