//! Plans a block's accesses: what is proved of each, and which can share a test.
//!
//! A branch keeps `ptxas` from overlapping what lies on its two sides. So neighbouring loads, or stores, form a *group*
//! with one branch to the slow path. Within it, those at fixed distances from one address form a *span* with one test.

use wavetank_ir::{Block, KnownBits, Node, Op, Shape, Space, Type, operand};

use super::module::Module;
use crate::abi::{self, input};
use crate::arguments;
use crate::fact::Fact;

/// How many nodes may lie between two members of a group.
const REACH: usize = 48;
/// Each global access holds some registers until its group's branch.
const MOST_GLOBAL: usize = 4;
const MOST_LOCAL: usize = 16;
const WIDEST_SPAN: i64 = 1 << 16;
/// An address this close to [`abi::SCRATCH`] can only be the wave's own scratch, or else a fault.
const SCRATCH_ZONE: u64 = 1 << 40;

pub(super) enum Step {
    Node(usize),
    Accesses(Vec<usize>),
}

/// How an address becomes one of the card's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Slots,
    Lds,
    Scratch,
    /// The wave's scratch, through a buffer descriptor.
    Swizzled,
}

/// What is known of one access.
#[derive(Clone, Copy)]
pub(super) struct AccessPlan {
    pub route: Route,
    /// The window to try in place of the slot.
    pub window: Option<u8>,
    /// The bytes that one instruction moves.
    pub unit: u32,
    /// The alignment that the test demands. If it is below `unit`, words move one by one where that is not met.
    pub alignment: u32,
    /// The distance between its words, in the guest's addresses.
    pub step: u32,
    pub tests_alignment: bool,
    pub tests_bounds: bool,
    pub tests_room: bool,
    pub tests_step: bool,
}

fn address(node: &Node, facts: &[Fact]) -> KnownBits {
    let access = node.op.access().expect("a memory operation");
    let ty = if access.space == Space::Global { Type::B64 } else { Type::B32 };
    let start = facts[node.args[operand::BASE].index()].bits.plus(facts[node.args[operand::OFFSET].index()].bits, ty);
    start.plus(KnownBits::exactly(i64::from(access.displacement) as u64 & ty.ones()), ty)
}

impl AccessPlan {
    pub fn of(module: &Module, node: &Node, facts: &[Fact]) -> AccessPlan {
        let (access, address) = (node.op.access().expect("a memory operation"), address(node, facts));
        let (bytes, step) = (u32::from(access.bytes), facts[node.args[operand::STEP].index()].bits.constant());
        let is_private = address.least >= abi::SCRATCH && address.most < abi::SCRATCH + SCRATCH_ZONE;
        let route = match access.space {
            Space::Global if is_private => Route::Swizzled,
            Space::Global => Route::Slots,
            Space::Lds => Route::Lds,
            Space::Scratch => Route::Scratch,
        };
        let is_atomic = matches!(node.op, Op::Atomic(..));
        let known_step = step.filter(|&step| step % 4 == 0 && step <= 1 << 12 && !is_atomic).map(|step| step as u32);
        let is_strided = route == Route::Scratch || known_step.is_some_and(|step| step != 4);
        let mut unit = (1 << bytes.trailing_zeros()).min(if is_strided { 4 } else { 16 });
        let is_aligned = |unit: u32| address.remainder(unit.into()).map(|remainder| remainder == 0);
        // Scalar loads are often aligned to words only.
        while !is_atomic && unit > 4 && is_aligned(unit).map_or(node.shape == Shape::Wave && bytes > 8, |is| !is) {
            unit /= 2;
        }
        let has_choice = route != Route::Lds && !is_atomic && is_aligned(unit).is_none();
        let alignment = if has_choice { unit.min(4) } else { unit };
        let mut plan = AccessPlan {
            route,
            window: facts[node.args[operand::BASE].index()].window.filter(|_| route == Route::Slots && !is_strided),
            unit,
            alignment,
            step: known_step.unwrap_or(4),
            tests_alignment: is_aligned(alignment) != Some(true),
            tests_bounds: true,
            tests_room: facts[node.args[operand::ROOM].index()].bits.least < bytes.into(),
            tests_step: bytes > 4 && !is_atomic && known_step.is_none(),
        };
        if let Some((first, size)) = plan.segment(module) {
            plan.tests_bounds = address.most - first + u64::from(plan.extent(bytes)) > size;
        }
        plan
    }

    /// The first address and the size of the memory that it must lie in.
    pub fn segment(self, module: &Module) -> Option<(u64, u64)> {
        match self.route {
            Route::Slots => None,
            Route::Lds => Some((0, module.options.setup.lds_bytes.into())),
            Route::Scratch => Some((0, module.options.setup.scratch_per_lane.into())),
            Route::Swizzled => Some((abi::SCRATCH, module.wave_scratch())),
        }
    }

    /// The distance from its first byte to past its last.
    pub fn extent(self, bytes: u32) -> u32 {
        (bytes.div_ceil(4) - 1) * self.step + bytes.min(4)
    }

    /// Whether the slow path may be needed.
    pub fn is_tested(self) -> bool {
        self.tests_alignment || self.tests_bounds || self.tests_room || self.tests_step
    }
}

/// How many tests a block's accesses take.
pub(super) fn tests(module: &Module, block: &Block, facts: &[Fact]) -> usize {
    let is_tested = |node: &&Node| is_member(node, facts) && AccessPlan::of(module, node, facts).is_tested();
    block.nodes.iter().filter(is_tested).count() * module.lanes / 32
}

fn is_member(node: &Node, facts: &[Fact]) -> bool {
    matches!(node.op, Op::Load(_) | Op::Store(_)) && arguments::offset(node, facts).is_none()
}

/// The block's nodes in an order that puts each group together. What uses a member's result moves behind the group.
pub(super) fn steps(module: &Module, block: &Block, facts: &[Fact], is_bypassed: &[bool]) -> Vec<Step> {
    let (mut steps, mut next, mut waits) = (vec![], 0, vec![false; block.nodes.len()]);
    let kind = |node: &Node| (AccessPlan::of(module, node, facts).route, matches!(node.op, Op::Store(_)));
    while let Some(first) = block.nodes.get(next) {
        if !is_member(first, facts) || is_bypassed[next] {
            steps.push(Step::Node(next));
            next += 1;
            continue;
        }
        let most = match kind(first) {
            (Route::Slots, true) if module.options.communicates => 1,
            (Route::Slots, _) => MOST_GLOBAL,
            _ => MOST_LOCAL,
        };
        let (mut members, mut last) = (vec![next], next);
        waits[next] = true;
        for (index, node) in block.nodes.iter().enumerate().skip(next + 1) {
            waits[index] = node.args.iter().any(|arg| arg.index() >= next && waits[arg.index()]);
            if is_member(node, facts)
                && !is_bypassed[index]
                && kind(node) == kind(first)
                && !waits[index]
                && members.len() < most
            {
                (waits[index], last) = (true, index);
                members.push(index);
            } else if node.op.has_effect() || index > last + REACH {
                break;
            }
        }
        let others = |waiting| {
            (next..last).filter(|index| waits[*index] == waiting && !members.contains(index)).collect::<Vec<_>>()
        };
        let (before, after) = (others(false), others(true));
        steps.extend(before.into_iter().map(Step::Node));
        steps.push(Step::Accesses(members));
        steps.extend(after.into_iter().map(Step::Node));
        next = last + 1;
    }
    steps
}

/// Accesses that differ only in their displacements.
pub(super) struct Span<'a> {
    /// The first of them, whose plan is widened to test what any needs.
    pub node: &'a Node,
    pub plan: AccessPlan,
    /// The least displacement, and the end of the bytes that they touch.
    pub start: i64,
    pub end: i64,
}

impl<'a> Span<'a> {
    pub fn new(node: &'a Node, plan: AccessPlan) -> Span<'a> {
        let access = node.op.access().expect("a memory operation");
        let start = i64::from(access.displacement);
        Span { node, plan, start, end: start + i64::from(plan.extent(access.bytes.into())) }
    }

    pub fn extent(&self) -> u64 {
        (self.end - self.start) as u64
    }

    /// Takes another in, if one test can cover both.
    pub fn absorb(&mut self, other: &Span) -> bool {
        let (own, its, distance) = (self.plan, other.plan, other.start - self.start);
        let grain = if own.route == Route::Scratch { 4 } else { own.alignment };
        let widest = if own.window.is_some() { input::LEAST_WINDOW as i64 } else { WIDEST_SPAN };
        let fits = self.node.args[..operand::DATA] == other.node.args[..operand::DATA]
            && self.node.shape == other.node.shape
            && !(own.tests_room || own.tests_step || its.tests_room || its.tests_step)
            && its.alignment <= own.alignment
            && distance % i64::from(grain) == 0
            && self.end.max(other.end) - self.start.min(other.start) <= widest;
        if fits {
            (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
            self.plan.tests_bounds |= its.tests_bounds;
        }
        fits
    }
}
