//! What each family's caches ask of a value that passes from one wave to another, after LLVM's `AMDGPUUsage`.

use wavetank_ir::Scope;
use wavetank_isa::{Generation, Target};

use super::Queue;
use crate::sites::Site;

/// What keeps a write from another wave that is ordered after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lack {
    /// The write may not have got far enough.
    pub release: bool,
    /// The reader's cache may hold an older value.
    pub acquire: bool,
}

#[derive(Clone, Copy)]
pub struct Caches {
    pub target: Target,
    /// Whether each die has an L2 cache of its own, which holds writes back.
    pub has_dies: bool,
    /// Whether a workgroup's waves can miss each other's writes that have not finished.
    pub workgroup_waits: bool,
    /// Whether they have two first-level caches between them.
    pub workgroup_invalidates: bool,
}

impl Caches {
    pub fn new(target: Target, is_in_wgp_mode: bool) -> Caches {
        let is_split = is_in_wgp_mode && target.generation() != Generation::Gfx9 && !target.has_clusters();
        Caches {
            target,
            has_dies: target.is_gfx94x() || target.has_clusters(),
            workgroup_waits: is_split || target.has_clusters(),
            workgroup_invalidates: is_split,
        }
    }

    /// Whether a write needs a write-back before other workgroups can see it.
    pub fn holds_back(&self, write: &Site) -> bool {
        self.has_dies && write.scope < Scope::Device
    }

    /// Whether an atomic store would be this very instruction.
    pub fn may_be_atomic(&self, write: &Site, within_workgroup: bool) -> bool {
        let needs_no_bits = self.target.generation() == Generation::Gfx12 && !self.workgroup_invalidates;
        write.scope >= Scope::Device || within_workgroup && needs_no_bits
    }

    /// The instructions of a release fence that covers a write.
    pub fn release(&self, write: &Site, within_workgroup: bool) -> String {
        let wait = write.queue.unwrap_or(Queue::Store).wait(self.target);
        match (self.holds_back(write) && !within_workgroup, self.target.has_clusters()) {
            (false, _) => format!("`{wait}`"),
            (true, false) => format!("`buffer_wbl2 sc1`, then `{wait}`"),
            (true, true) => format!("`global_wb scope:SCOPE_DEV`, then `{wait}`"),
        }
    }

    /// The instructions of an acquire fence.
    pub fn acquire(&self, within_workgroup: bool) -> &'static str {
        match (self.target.generation(), within_workgroup) {
            (Generation::Gfx9, _) if self.has_dies => "`buffer_inv sc1`",
            (Generation::Gfx9, _) => "`buffer_wbinvl1_vol`",
            (Generation::Gfx12, true) => "`global_inv scope:SCOPE_SE`",
            (Generation::Gfx12, false) => "`global_inv scope:SCOPE_DEV`",
            (_, true) => "`buffer_gl0_inv`",
            (_, false) => "`buffer_gl1_inv` and `buffer_gl0_inv`",
        }
    }
}
