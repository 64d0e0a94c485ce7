//! Cache controls and prefetches.
//!
//! Guest memory is coherent, and a workgroup runs on one host thread, so most of these do nothing. The host may still
//! let a load pass an earlier store. Compilers forbid that between workgroups with an invalidation or a coherent
//! load, so those become fences.

use wavetank_ir::{Address, Ordering, Scope};
use wavetank_isa::Encoding;

use super::coherence::{named_scope, program_scope};
use crate::{Context, Semantic, semantic};

pub(super) fn lookup(name: &str) -> Option<Semantic> {
    match name {
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_gl1_inv" => semantic(|c| c.fence()),
        "buffer_inv" | "global_inv" | "global_wbinv" => {
            semantic(|c| c.fence_beyond_workgroup(named_scope(c.instruction)))
        }
        "buffer_gl0_inv" | "buffer_wbl2" | "global_wb" | "s_gl1_inv" => semantic(|_| {}),
        "s_dcache_inv" | "s_dcache_inv_vol" | "s_dcache_wb" | "s_dcache_wb_vol" => semantic(|_| {}),
        "s_dcache_discard" | "s_dcache_discard_x2" | "s_atc_probe" | "s_atc_probe_buffer" => semantic(|_| {}),
        "s_prefetch_data" | "s_prefetch_data_pc_rel" | "s_prefetch_inst" | "s_prefetch_inst_pc_rel" => semantic(|_| {}),
        "s_buffer_prefetch_data" | "flat_prefetch_b8" | "global_prefetch_b8" => semantic(|_| {}),
        _ => None,
    }
}

impl Context<'_> {
    /// Call it before a load. A sequentially consistent one has only a wait between it and the last store.
    pub(super) fn fence_if_atomic(&mut self, address: Address) {
        let is_by_pointer = matches!(self.instruction.encoding, Encoding::Flat | Encoding::Global);
        if is_by_pointer && address.ordering == Ordering::Relaxed {
            self.fence_beyond_workgroup(address.scope);
        }
    }

    fn fence_beyond_workgroup(&mut self, scope: Scope) {
        if program_scope(scope, self.target()) > Scope::Workgroup {
            self.fence();
        }
    }
}
