//! What an instruction promises about memory besides the scope of its access. The IR leaves that out, because the
//! emulator's memory is coherent. The source is LLVM's `AMDGPUUsage`, "Memory Model".

use wavetank_ir::Scope;
use wavetank_isa::{Counter, Encoding, Family, Generation, Instruction, Property};

use crate::memory::coherence::{named_scope, program_scope};

/// The part that one instruction has in the order of memory accesses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Promise {
    /// It asks caches not to keep the data.
    pub streams: bool,
    /// It goes through the scalar cache, which no store reaches.
    pub is_scalar: bool,
    /// The alignment that its LDS addresses are expected to have, where that is less than the size of the access.
    pub alignment: Option<u8>,
    /// It invalidates caches, so that later loads see what this scope has released.
    pub acquires: Option<Scope>,
    /// It writes caches back, so that this scope can see earlier stores.
    pub releases: Option<Scope>,
    /// It waits until earlier stores have reached this scope, which is all that a release needs on most GPUs.
    pub completes_stores: Option<Scope>,
}

impl Promise {
    /// What `instruction` promises.
    pub fn of(instruction: &Instruction) -> Promise {
        let (name, cache, target) = (instruction.name(), instruction.modifiers.cache, instruction.target);
        let (is_gfx12, is_scalar) = (target.generation() == Generation::Gfx12, instruction.encoding == Encoding::Smem);
        let is_atomic = instruction.has(Property::Atomic);
        let named_scope = program_scope(named_scope(instruction), target);
        Promise {
            streams: !is_atomic && if is_gfx12 { cache.th == 1 } else { cache.slc },
            is_scalar,
            alignment: instruction.bytes_at_each_address(),
            acquires: match name {
                "buffer_wbinvl1" | "buffer_wbinvl1_vol" if target.family() == Family::Gfx90a => Some(Scope::Device),
                "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_gl1_inv" => Some(Scope::System),
                "s_dcache_inv" | "s_dcache_inv_vol" | "s_gl1_inv" => Some(Scope::System),
                "buffer_gl0_inv" => Some(Scope::Workgroup),
                "buffer_inv" | "global_inv" | "global_wbinv" => Some(named_scope.max(Scope::Workgroup)),
                _ => None,
            },
            releases: match name {
                "s_dcache_wb" | "s_dcache_wb_vol" => Some(Scope::System),
                "buffer_wbl2" if !target.is_gfx94x() => Some(Scope::System),
                "buffer_wbl2" | "global_wb" | "global_wbinv" => Some(named_scope.max(Scope::Workgroup)),
                _ => None,
            },
            completes_stores: completed_stores(instruction),
        }
    }
}

fn completed_stores(instruction: &Instruction) -> Option<Scope> {
    let (target, drains) = (instruction.target, |counter| instruction.count_left(counter) == Some(0));
    if drains(Counter::Store) {
        // Where the L2 caches must be written back for the device, a wait alone serves only the workgroup.
        return Some(if target.is_gfx94x() || target.has_clusters() { Scope::Workgroup } else { Scope::Device });
    }
    // A gfx9 compute unit keeps its global accesses in order, so a workgroup's release waits only for LDS.
    (target.generation() == Generation::Gfx9 && drains(Counter::Ds)).then_some(Scope::Workgroup)
}
