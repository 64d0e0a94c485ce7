//! The hidden arguments that lead to services which a launch without a runtime can't have.
//!
//! Many kernels declare them unused. Each gets an address that no host has, so a fault there names what was wanted.

use crate::Device;

const FIRST: u64 = 0xa000_0000_0000;
const SPACING: u64 = 1 << 32;

/// Each argument's name after `hidden_`, and what a kernel that uses it has done.
const SERVICES: [(&str, &str); 2] = [("heap_v1", "called malloc or free"), ("default_queue", "enqueued a kernel")];

pub(crate) fn address_for(argument: &str) -> Option<u64> {
    SERVICES.iter().position(|(name, _)| *name == argument).map(|index| FIRST + index as u64 * SPACING)
}

/// What a kernel that faults at this address was doing, if it is in a stand-in. Under a runtime's loader there are none.
pub(crate) fn wanted_at(device: &Device, address: u64) -> Option<&'static str> {
    let (_, doing) = SERVICES.get((address.checked_sub(FIRST)? / SPACING) as usize)?;
    (!device.has_loader()).then_some(doing)
}
