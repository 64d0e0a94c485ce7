//! Guesses that the lanes' pointers rise in equal steps, so that only the first lane's need be computed.
//!
//! ```text
//! before:  i = group * 256 + v0;  p = base + widen(i) * 4;  load p              in every lane
//! after:   guard v0 = v0[0] + lane, and i doesn't wrap;     load p[0] + lane * 4
//! ```

use wavetank_interp::Values;
use wavetank_ir::{Block, Node, Op, Shape, Space, Value, operand};

use super::is_lane_access;
use super::sums::{Term, terms};

/// A whole wave then spans far less than 2^31, so a value whose top bit is the same at both ends hasn't wrapped.
const MOST_STEP: u64 = 1 << 20;
/// Testing a register costs about as much as this many vector operations.
const TEST_COST: usize = 2;
/// And finding that the pointers of an access are evenly spaced, in each slice as it comes, this many.
const POINTER_TEST_COST: usize = 5;

pub fn has_pointers(block: &Block, access: &Node) -> bool {
    access.op.access().is_some_and(|access| access.space == Space::Global)
        && block[access.args[operand::BASE]].shape == Shape::Lane
}

/// How a node's lanes come to be evenly spaced, given that its operands' are.
#[derive(PartialEq)]
pub(super) enum Rule {
    /// Always: the operation is linear.
    Linear,
    /// The same, provided that no operand wraps within the wave.
    Unwrapped,
    /// It only ever rises or falls, so if it is the same at both ends, it is the same throughout.
    Monotonic,
    /// An `And` that keeps low bits, which must not overflow.
    LowBits,
    /// An `Or` of two values that share no bit in any lane, which is their sum.
    Disjoint,
    /// It is the sum of these, rather than what its operands suggest.
    Sum(Vec<Term>),
}

/// The step from lane to lane of each value that has one.
pub struct Steps<'a> {
    block: &'a Block,
    steps: Vec<Option<(u64, Rule)>>,
}

impl<'a> Steps<'a> {
    /// `None` unless that saves work.
    pub fn of(block: &'a Block, early: &[bool], seen: &Values) -> Option<Steps<'a>> {
        let mut this = Steps { block, steps: Vec::with_capacity(block.nodes.len()) };
        for (value, node) in block.values() {
            let above_first = |lane: usize| seen.get(value, lane).wrapping_sub(seen.get(value, 0)) & node.ty.ones();
            let is_seen = |&(step, _): &(u64, Rule)| {
                step <= MOST_STEP && (1..block.location.lanes()).all(|lane| above_first(lane) == step * lane as u64)
            };
            this.steps.push(match node.op {
                _ if !early[value.index()] => None,
                _ if node.shape == Shape::Wave => Some((0, Rule::Linear)),
                Op::Read(_) | Op::LaneId => Some((above_first(1), Rule::Linear)).filter(is_seen),
                _ => this.sum(node).filter(is_seen).or_else(|| this.derive(node).filter(is_seen)),
            });
        }
        let lane_nodes = |marked: Vec<bool>| {
            let is_wanted = move |(value, node): &(Value, &Node)| marked[value.index()] && node.shape == Shape::Lane;
            block.values().filter(is_wanted).map(|(_, node)| node.op)
        };
        let tests = lane_nodes(this.needed()).filter(|op| matches!(op, Op::Read(_))).count();
        let saved = lane_nodes(block.sources(this.accesses().flat_map(|(_, parts)| parts)))
            .filter(|op| !matches!(op, Op::Read(_) | Op::Pack | Op::Low | Op::High));
        (saved.count() + POINTER_TEST_COST * this.accesses().count() > TEST_COST * tests).then_some(this)
    }

    pub(super) fn step(&self, value: Value) -> Option<u64> {
        self.steps[value.index()].as_ref().map(|&(step, _)| step)
    }

    fn derive(&self, node: &Node) -> Option<(u64, Rule)> {
        if node.args.iter().try_fold(0, |any, &arg| Some(any | self.step(arg)?))? == 0 {
            return Some((0, Rule::Linear));
        }
        let last = *node.args.last()?;
        let (a, b, constant) = (self.step(node.args[0])?, self.step(last)?, self.block.constant(last));
        Some(match node.op {
            Op::Add => (a + b, Rule::Linear),
            Op::Sub => (a.checked_sub(b)?, Rule::Linear),
            Op::Mul => (a.checked_mul(constant?)?, Rule::Linear),
            Op::Shl => (a.checked_mul(1 << (constant? & u64::from(node.ty.bits() - 1)))?, Rule::Linear),
            Op::Low => (a, Rule::Linear),
            Op::Less(_) if a == b => (0, Rule::Unwrapped),
            Op::Less(_) | Op::MulHigh(_) if a == 0 || b == 0 => (0, Rule::Monotonic),
            Op::Shr(_) if b == 0 => (0, Rule::Monotonic),
            Op::High => (0, Rule::Monotonic),
            Op::And if constant?.checked_add(1)?.is_power_of_two() && constant? < 1 << 31 => (a, Rule::LowBits),
            Op::Or if a == 0 || b == 0 => (a + b, Rule::Disjoint),
            _ => return None,
        })
    }

    fn sum(&self, node: &Node) -> Option<(u64, Rule)> {
        let terms = terms(self.block, node)?;
        let step = |&term: &Term| self.step(term.value()).filter(|&step| step == 0 || !matches!(term, Term::High(_)));
        Some((terms.iter().map(step).sum::<Option<u64>>()?, Rule::Sum(terms)))
    }

    /// The accesses whose addresses have steps.
    pub(super) fn accesses(&self) -> impl Iterator<Item = (Value, [Value; 2])> {
        self.block
            .values()
            .filter(|(_, node)| is_lane_access(node) && has_pointers(self.block, node))
            .map(|(value, node)| (value, [operand::BASE, operand::OFFSET].map(|position| node.args[position])))
            .filter(|&(_, [base, offset])| self.step(base).is_some() && self.step(offset) == Some(0))
    }

    /// The values that those addresses are made of.
    pub(super) fn needed(&self) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        let mut pending: Vec<Value> = self.accesses().flat_map(|(_, parts)| parts).collect();
        while let Some(value) = pending.pop() {
            let is_done = std::mem::replace(&mut needed[value.index()], true);
            match &self.steps[value.index()] {
                _ if is_done || self.block[value].shape == Shape::Wave => {}
                Some((_, Rule::Sum(terms))) => pending.extend(terms.iter().map(|term| term.value())),
                _ => pending.extend(&self.block[value].args),
            }
        }
        needed
    }

    /// From a value's first lane to its last.
    pub(super) fn span(&self, value: Value) -> u64 {
        self.step(value).unwrap_or(0) * (self.block.location.lanes() as u64 - 1)
    }

    pub(super) fn rule(&self, value: Value) -> &Rule {
        &self.steps[value.index()].as_ref().expect("a needed node has a step").1
    }
}
