//! The scope and ordering that an instruction's cache bits ask for.
//!
//! This reads the code sequences of LLVM's `AMDGPUUsage`, "Memory Model", backwards. Where one sequence serves two
//! scopes, the wider is taken.

use wavetank_ir::{Address, Ordering, Scope, Value};
use wavetank_isa::{Encoding, Generation, Instruction, Property, Target};

use crate::Context;

/// The scope that the bits of a load, a store or a cache control name.
pub(crate) fn named_scope(instruction: &Instruction) -> Scope {
    let (cache, target) = (instruction.modifiers.cache, instruction.target);
    let is_vector = instruction.encoding != Encoding::Smem;
    match target.generation() {
        Generation::Gfx12 => [Scope::Wave, Scope::ShaderEngine, Scope::Device, Scope::System][usize::from(cache.scope)],
        _ if target.is_gfx94x() && is_vector => match (cache.scc, cache.glc) {
            (false, false) => Scope::Wave,
            (false, true) => Scope::Workgroup,
            (true, false) => Scope::Device,
            (true, true) => Scope::System,
        },
        // Without `dlc`, a load still hits in the cache of its shader array.
        Generation::Gfx10 if cache.glc && !cache.dlc && is_vector && !instruction.has(Property::Store) => {
            Scope::Workgroup
        }
        _ if cache.glc || cache.scc => Scope::System,
        _ => Scope::Wave,
    }
}

/// The scope in a program's terms: a shader engine holds a cluster where there are any, and else a workgroup.
pub fn program_scope(scope: Scope, target: Target) -> Scope {
    match scope {
        Scope::ShaderEngine if target.has_clusters() => Scope::Device,
        Scope::ShaderEngine => Scope::Workgroup,
        _ => scope,
    }
}

fn coherence(instruction: &Instruction) -> (Scope, Ordering) {
    let (cache, target, named) = (instruction.modifiers.cache, instruction.target, named_scope(instruction));
    let is_gfx12 = target.generation() == Generation::Gfx12;
    let has_scope_bits = is_gfx12 || target.is_gfx94x() && instruction.encoding != Encoding::Smem;
    if instruction.has(Property::Atomic) {
        // An atomic's `glc` asks for the old value, and says nothing of its scope.
        let scope = match has_scope_bits {
            true if is_gfx12 => named.max(Scope::Workgroup),
            true if !cache.scc => Scope::Device,
            _ => Scope::System,
        };
        return (scope, Ordering::Relaxed);
    }
    if named > Scope::Wave {
        return (named, if cache.slc { Ordering::Streaming } else { Ordering::Relaxed });
    }
    if has_scope_bits || !instruction.has(Property::Store) {
        return (Scope::Wave, Ordering::Plain);
    }
    // Here every store goes through to the one L2 cache, so an atomic store looks like any other.
    let is_volatile = target.generation() == Generation::Gfx11 && cache.dlc && !cache.slc;
    (Scope::Device, if is_volatile { Ordering::Relaxed } else { Ordering::Plain })
}

impl Context<'_> {
    /// `base + offset` in global memory, with the instruction's scope and ordering.
    pub(super) fn global_address(&mut self, mask: Value, base: Value, offset: Value) -> Address {
        let (scope, ordering) = coherence(self.instruction);
        Address { scope, ordering, ..self.global(mask, base, offset) }
    }
}
