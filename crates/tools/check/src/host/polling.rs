//! Tells a flag that the host may poll from data that it must wait for.

use std::ops::Range;

use wavetank_device::Running;
use wavetank_ir::Scope;
use wavetank_isa::{Generation, Instruction, LONGEST_INSTRUCTION, decode};
use wavetank_lift::ordering::{acquires, completes_stores, releases};

use crate::sites::Site;

/// How many bytes of code may lie between a flag's store and its fence.
const FENCE_REACH: u64 = 96;
/// A kernel with more code before an update is taken to have a fence there.
const LONGEST_SEARCH: u64 = 16 << 10;

/// Whether a write may be of a flag.
pub(super) fn may_set_flag(site: &Site, running: &Running) -> bool {
    let (target, plan, memory) = (running.device.gpu().target, running.planned(), running.device.memory().pin());
    let decode = |at| decode(target, plan.wave_size, &memory.code(at, LONGEST_INSTRUCTION)?).ok();
    // A literal may pass for an instruction, which errs towards a flag.
    let within = |code: Range<u64>| code.step_by(4).filter_map(decode);
    if site.is_update() && site.scope < Scope::System {
        // One that isn't meant for the host, and has no fence to help it, only adds up a result.
        let is_fence = |it: Instruction| releases(&it).max(acquires(&it)) >= Some(Scope::Device);
        let is_near = site.pc.wrapping_sub(plan.entry.pc) <= LONGEST_SEARCH;
        return !is_near || within(plan.entry.pc..site.pc + FENCE_REACH).any(is_fence);
    }
    // Before gfx940 an atomic or volatile store has no bits of its own. What tells is a release shortly before it, or a
    // wait for it straight after. gfx90a, which came with unified registers, has a write-back in every such release.
    let marks_scopes = target.is_gfx94x() || target.generation() == Generation::Gfx12;
    let waits = |it: &Instruction| !marks_scopes && completes_stores(it) >= Some(Scope::Device);
    let is_release = |it: Instruction| releases(&it).is_some() || !target.has_unified_vgprs() && waits(&it);
    site.class().is_atomic()
        || within(site.pc.saturating_sub(FENCE_REACH)..site.pc).any(is_release)
        || decode(site.pc).and_then(|store| decode(site.pc + u64::from(store.size))).is_some_and(|it| waits(&it))
}
