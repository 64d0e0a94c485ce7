//! Cache controls and prefetches.
//!
//! Guest memory is coherent, and a workgroup runs on one host thread, so most of these do nothing. The host may still
//! let a load pass an earlier store. Compilers forbid that between workgroups with an invalidation or a coherent
//! load, so those become fences.

use wavetank_isa::{Encoding, Family, Generation};

use crate::{Context, Semantic, semantic};

pub(super) fn lookup(name: &str) -> Option<Semantic> {
    match name {
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_gl1_inv" => semantic(|c| c.fence()),
        "buffer_inv" | "global_inv" | "global_wbinv" => semantic(|c| {
            if c.reaches_other_workgroups() {
                c.fence();
            }
        }),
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
    pub(super) fn fence_if_coherent(&mut self) {
        // With `slc` it is a streaming load, not an atomic one.
        let may_be_atomic = matches!(self.instruction.encoding, Encoding::Flat | Encoding::Global);
        if may_be_atomic && !self.modifiers().cache.slc && self.reaches_other_workgroups() {
            self.fence();
        }
    }

    /// Whether the scope in the cache policy is wider than a workgroup.
    fn reaches_other_workgroups(&self) -> bool {
        let cache = self.modifiers().cache;
        match self.generation() {
            // The shader engine is a cluster's scope on gfx1250, and a workgroup's before.
            Generation::Gfx12 => cache.scope >= if self.family() == Family::Gfx1250 { 1 } else { 2 },
            _ if self.target().is_gfx94x() => cache.scc,
            _ => cache.glc,
        }
    }
}
