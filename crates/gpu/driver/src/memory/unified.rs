//! Unified memory: with XNACK on, a GPU may do with the program's pages what the program may.
#![allow(unsafe_code, reason = "it vouches for the host's pages")]

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;
use wavetank_device::tool::{Life, Toolbox};
use wavetank_machine::{HostPages, Pager};

use super::AddressSpace;
use crate::host::areas::{self, Area};
use crate::host::pages::{self, Access};
use crate::node::Node;

/// One GPU's view of the host.
pub(super) struct Unified {
    pub space: Arc<AddressSpace>,
    pub node: Node,
}

/// Whether an area is the program's ordinary memory, and neither the kernel's nor one of wavetank's own files.
pub(crate) fn is_the_programs(area: &Area) -> bool {
    let is_special = ["[vvar", "[vsyscall", "/memfd:wavetank"].iter().any(|start| area.name.starts_with(start));
    area.access != Access::None && !is_special && !area.name.ends_with(crate::usage::LEDGER)
}

// SAFETY: Linux has just described the pages. Queues review them before each piece of work, and the hook of `munmap`
// pauses the GPUs. Pages that a program takes from under a running kernel in another way end in `crash`.
unsafe impl Pager for Unified {
    fn pages(&self, within: Range<u64>) -> Vec<HostPages> {
        let areas = self.space.is_unified().then(|| areas::overlapping(&within).ok()).flatten().unwrap_or_default();
        let mut joined = RangeMap::new();
        for area in areas.iter().filter(|area| is_the_programs(area)) {
            for (range, pages) in self.space.pieces(&area.range).into_iter().filter(|(_, it)| !it.is_buffer) {
                if let Some(may_write) = pages.svm.writable_on_demand(self.node) {
                    joined.insert(range, (may_write && area.access == Access::Write, pages.svm.is_coherent()));
                }
            }
        }
        let all = joined.into_iter();
        all.map(|(range, (writable, is_fine_grained))| HostPages { range, writable, is_fine_grained }).collect()
    }
}

/// Tells the tools where the host now has memory in place of freed allocations, since a kernel may rightly use that.
pub(crate) fn note_reused_addresses(toolbox: &Toolbox) {
    let allocations = toolbox.allocations();
    if toolbox.needs().guards && allocations.read(|all| all.iter().any(|(_, it)| it.life == Life::Unmapped)) {
        for area in areas::overlapping(&(0..u64::MAX)).unwrap_or_default().iter().filter(|it| is_the_programs(it)) {
            allocations.mapped(&area.range);
        }
    }
}

fn is_buffer(space: &AddressSpace, address: u64) -> bool {
    space.parts(&(address..address.saturating_add(1))).any(|pages| pages.is_buffer)
}

/// Whether XNACK would let a GPU reach an address that is not its own.
pub(crate) fn is_pageable(space: &AddressSpace, address: u64) -> bool {
    let byte = address..address.saturating_add(1);
    let is_ordinary = areas::overlapping(&byte).is_ok_and(|areas| areas.iter().any(is_the_programs));
    is_ordinary && !is_buffer(space, address) && !space.is_reachable(&byte)
}

/// Why a GPU with XNACK on has faulted at an address.
pub(crate) fn why_out_of_reach(space: &AddressSpace, address: u64, write: bool) -> &'static str {
    match pages::access_at(address) {
        _ if is_buffer(space, address) => {
            "XNACK reaches the host's memory, but not a GPU's buffer to which this GPU has no such access"
        }
        Access::None => "XNACK is on, but the program has no memory there either; it may have been freed or unmapped",
        Access::Read if write => "this host memory is read-only for the program, and so for the GPU",
        _ => "XNACK is on, but the attributes of this memory don't let this GPU make that access",
    }
}
