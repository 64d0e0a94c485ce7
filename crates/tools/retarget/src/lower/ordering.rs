//! Where fences go.
//!
//! A cache invalidation becomes an acquire, and a write-back a release. On most GPUs a release is only a wait for the
//! earlier stores, which looks like any other wait. So a wait that finds stores outstanding leaves a release owing,
//! and that is paid before the next store, atomic or barrier, which could tell another wave to look.
//!
//! The lanes of a wave also talk through memory with no fence at all, so LLVM must keep accesses in their order.

use wavetank_flow::Kernel as Flow;
use wavetank_ir::{Block, Exit, Node, Op, Scope, Space};
use wavetank_isa::Generation;
use wavetank_lift::whole::Promise;

use super::{Lowering, Setting};
use crate::llvm::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fence {
    /// Only for LLVM: it makes no instruction.
    KeepOrder,
    Acquire(Scope),
    Release(Scope),
    /// Waits for earlier stores to reach a scope.
    Complete(Scope),
}

/// The wave's global stores at a point in the code.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stores {
    /// How far all of them are known to have got.
    reached: Scope,
    /// How far the original has waited for them to get, if that is further.
    owed: Scope,
}

const NO_STORES: Stores = Stores { reached: Scope::System, owed: Scope::Wave };

pub(super) struct Order {
    /// For each instruction of each block.
    promises: Vec<Vec<Promise>>,
    entering: Vec<Stores>,
    /// Whether a store may be what a release to the device is for.
    pub(super) releases_by_waiting: bool,
    /// Whether the kernel manages the scalar cache itself, so that what it loads through it may change.
    pub(super) has_changing_scalars: bool,
}

impl Order {
    pub(super) fn new(setting: &Setting, flow: &Flow) -> Order {
        let promise =
            |pc| setting.source.instruction(setting.kernel, pc).map(|it| Promise::of(&it)).unwrap_or_default();
        let of_block = |code: &Block| code.instructions.iter().map(|instruction| promise(instruction.pc)).collect();
        let promises: Vec<Vec<Promise>> = flow.blocks.iter().map(|block| of_block(&block.code)).collect();
        let manages = |it: &Promise| it.is_scalar && it.acquires.or(it.releases).is_some();
        let has_changing_scalars = flow.blocks.iter().zip(&promises).any(|(block, promises)| {
            let has_scope = |node: &&Node| node.op.access().is_some_and(|access| access.scope > Scope::Wave);
            let mut scoped = block.code.nodes.iter().filter(has_scope);
            promises.iter().any(manages) || scoped.any(|node| promises[node.origin as usize].is_scalar)
        });
        let mut order = Order {
            promises,
            entering: vec![NO_STORES; flow.blocks.len()],
            releases_by_waiting: false,
            has_changing_scalars,
        };
        let mut stale = std::collections::BTreeSet::from_iter(0..flow.blocks.len());
        while let Some(block) = stale.pop_first() {
            let (fences, leaving) = order.walk(block, &flow.blocks[block].code);
            order.releases_by_waiting |= fences.iter().any(|&(_, fence)| fence == Fence::Complete(Scope::Device));
            for &next in &flow.blocks[block].successors {
                let Stores { reached, owed } = order.entering[next];
                let merged = Stores { reached: reached.min(leaving.reached), owed: owed.max(leaving.owed) };
                stale.extend((std::mem::replace(&mut order.entering[next], merged) != merged).then_some(next));
            }
        }
        order
    }

    pub(super) fn promise(&self, block: usize, instruction: u32) -> Promise {
        self.promises[block][instruction as usize]
    }

    /// A block's fences, each with the node that it comes before.
    pub(super) fn fences(&self, block: usize, code: &Block) -> Vec<(usize, Fence)> {
        self.walk(block, code).0
    }

    fn walk(&self, block: usize, code: &Block) -> (Vec<(usize, Fence)>, Stores) {
        let (promises, mut stores, mut fences) = (&self.promises[block], self.entering[block], vec![]);
        // For LDS and for global memory: the instruction of the last access, and whether one since the last fence wrote.
        let (mut passed, mut last): (_, [Option<(u32, bool)>; 2]) = (0, [Some((u32::MAX, true)); 2]);
        for (index, node) in code.nodes.iter().enumerate() {
            let Some(access) = node.op.access().filter(|access| access.space != Space::Scratch) else { continue };
            let (promise, writes) = (promises[node.origin as usize], !matches!(node.op, Op::Load(_)));
            stores.pass(&promises[passed..node.origin as usize], index, &mut fences);
            passed = node.origin as usize;
            if writes || access.scope > Scope::Wave {
                stores.pay(index, &mut fences);
            }
            if writes && access.space == Space::Global {
                stores.reached = Scope::Wave;
            }
            if promise.is_scalar && !self.has_changing_scalars {
                continue;
            }
            let is_flat = code[node.args[wavetank_ir::operand::BASE]].op == Op::Routine(&wavetank_lift::whole::FLAT);
            let spaces = if is_flat {
                0..2
            } else if access.space == Space::Lds {
                0..1
            } else {
                1..2
            };
            let is_coherent = access.scope > Scope::Wave;
            if last[spaces.clone()]
                .iter()
                .flatten()
                .any(|&(origin, wrote)| origin != node.origin && (wrote || writes || is_coherent))
            {
                fences.push((index, Fence::KeepOrder));
                last = [None; 2];
            }
            last[spaces].fill(Some((node.origin, writes)));
        }
        stores.pass(&promises[passed..], code.nodes.len(), &mut fences);
        if matches!(code.exit, Exit::Yield { .. }) {
            stores.pay(code.nodes.len(), &mut fences);
        }
        (fences, stores)
    }
}

impl Stores {
    fn pass(&mut self, instructions: &[Promise], before: usize, fences: &mut Vec<(usize, Fence)>) {
        for promise in instructions {
            if let Some(scope) = promise.completes_stores.filter(|&scope| scope > self.reached) {
                self.owed = self.owed.max(scope);
            }
            if let Some(scope) = promise.releases {
                fences.push((before, Fence::Release(scope.max(self.owed))));
                *self = Stores { reached: self.reached.max(scope), owed: Scope::Wave };
            }
            if let Some(scope) = promise.acquires {
                // Several caches are invalidated one after the other, and one fence does them all.
                let earlier = fences.pop_if(|last| matches!(*last, (at, Fence::Acquire(_)) if at == before));
                let scope = if let Some((_, Fence::Acquire(earlier))) = earlier { scope.max(earlier) } else { scope };
                self.pay(before, fences);
                fences.push((before, Fence::Acquire(scope)));
            }
        }
    }

    fn pay(&mut self, before: usize, fences: &mut Vec<(usize, Fence)>) {
        if self.owed > Scope::Wave {
            fences.push((before, Fence::Complete(self.owed)));
            *self = Stores { reached: self.owed, owed: Scope::Wave };
        }
    }
}

/// What follows an atomic instruction's operands, before its ordering.
pub(super) fn sync_scope(scope: Scope) -> &'static str {
    ["syncscope(\"wavefront\")", "syncscope(\"workgroup\")", "syncscope(\"agent\")", ""][scope_number(scope) as usize]
}

/// From 0 for the wave to 3 for the system, as gfx12 encodes it.
pub(super) fn scope_number(scope: Scope) -> u32 {
    match scope {
        Scope::Wave => 0,
        Scope::Workgroup | Scope::ShaderEngine => 1,
        Scope::Device => 2,
        Scope::System => 3,
    }
}

impl Lowering<'_> {
    pub(super) fn fence(&mut self, ordering: &str, scope: Scope) {
        self.body.line(format_args!("fence {} {ordering}", sync_scope(scope)));
    }

    pub(super) fn place_fence(&mut self, fence: Fence) {
        /// `s_waitcnt vmcnt(0)`.
        const ALL_VECTOR_MEMORY: u32 = 0x0f70;
        let is_gfx9 = self.target.generation() == Generation::Gfx9;
        match fence {
            Fence::KeepOrder => self.fence("seq_cst", Scope::Wave),
            Fence::Acquire(scope) => self.fence("acquire", scope),
            Fence::Complete(Scope::Workgroup) if is_gfx9 => self.fence("seq_cst", Scope::Wave),
            // The stores went through the caches already, and a release would write all of L2 back on gfx942.
            Fence::Complete(_) if is_gfx9 => self.body.run("amdgcn.s.waitcnt", &[word(ALL_VECTOR_MEMORY)]),
            Fence::Release(scope) | Fence::Complete(scope) => self.fence("release", scope),
        }
    }
}
