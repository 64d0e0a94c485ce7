//! Guesses that the lanes' pointers rise in equal steps, so that only the first lane's need be computed.
//!
//! ```text
//! before:  i = group * 256 + v0;  p = base + widen(i) * 4;  load p              in every lane
//! after:   guard v0 = v0[0] + lane, and i doesn't wrap;     load p[0] + lane * 4
//! ```

use wavetank_interp::Values;
use wavetank_ir::{Block, Node, Op, Reg, Shape, Sign, Space, Type, Value, operand};

use super::sums::{Term, terms};
use super::{Rebuild, is_lane_access, sources};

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
enum Rule {
    /// Always: the operation is linear.
    Linear,
    /// The same, provided that no operand wraps within the wave.
    Unwrapped,
    /// It only ever rises or falls, so if it is the same at both ends, it is the same throughout.
    Monotonic,
    /// An `And` that keeps low bits, which must not overflow.
    LowBits,
    /// An `Or` of a value that lies wholly below the other's lowest bit.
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
        for (value, node) in (0..).map(Value).zip(&block.nodes) {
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
            block
                .nodes
                .iter()
                .zip(marked)
                .filter(|(node, marked)| *marked && node.shape == Shape::Lane)
                .map(|(node, _)| node.op)
        };
        let tests = lane_nodes(this.needed()).filter(|op| matches!(op, Op::Read(_))).count();
        let saved = lane_nodes(sources(block, this.accesses().flat_map(|(_, parts)| parts)))
            .filter(|op| !matches!(op, Op::Read(_) | Op::Pack | Op::Low | Op::High));
        (saved.count() + POINTER_TEST_COST * this.accesses().count() > TEST_COST * tests).then_some(this)
    }

    fn step(&self, value: Value) -> Option<u64> {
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
    fn accesses(&self) -> impl Iterator<Item = (Value, [Value; 2])> {
        let nodes = (0..).map(Value).zip(&self.block.nodes);
        nodes
            .filter(|(_, node)| is_lane_access(node) && has_pointers(self.block, node))
            .map(|(value, node)| (value, [operand::BASE, operand::OFFSET].map(|position| node.args[position])))
            .filter(|&(_, [base, offset])| self.step(base).is_some() && self.step(offset) == Some(0))
    }

    fn needed(&self) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        self.accesses().flat_map(|(_, parts)| parts).for_each(|part| needed[part.index()] = true);
        for (index, node) in self.block.nodes.iter().enumerate().rev() {
            match &self.steps[index] {
                _ if !needed[index] || node.shape == Shape::Wave => {}
                Some((_, Rule::Sum(terms))) => terms.iter().for_each(|term| needed[term.value().index()] = true),
                _ => node.args.iter().for_each(|arg| needed[arg.index()] = true),
            }
        }
        needed
    }

    /// Gives those accesses scalar bases. Returns the registers whose steps that relies on.
    pub fn assume(&self, rebuild: &mut Rebuild<'_>) -> Vec<(Reg, u32)> {
        let (mut firsts, mut registers) = (vec![Value(0); self.steps.len()], vec![]);
        for (index, _) in self.needed().into_iter().enumerate().filter(|&(_, needed)| needed) {
            let (value, node) = (Value(index as u32), &self.block.nodes[index]);
            firsts[index] = match node.op {
                _ if node.shape == Shape::Wave => rebuild.early(value),
                Op::LaneId => rebuild.b.u32(0),
                Op::Read(reg) => {
                    registers.extend(self.step(value).map(|step| (reg, step as u32)));
                    let (lanes, zero) = (rebuild.early(value), rebuild.b.u32(0));
                    rebuild.b.read_lane(lanes, zero)
                }
                _ => self.first_lane(rebuild, value, &firsts),
            };
        }
        for (access, [base, offset]) in self.accesses() {
            let (lane, offset) = (rebuild.b.lane_id(), rebuild.b.widen(Sign::Unsigned, firsts[offset.index()]));
            let parts =
                [rebuild.b.add(firsts[base.index()], offset), rebuild.b.mul(lane, self.step(base).unwrap_or(0))];
            rebuild.readdress(access, parts);
            self.simplify_kept_pointer(rebuild, base, firsts[base.index()]);
        }
        registers
    }

    /// A pointer that stays in registers for a later block is remade from its first lane, which saves the carries.
    fn simplify_kept_pointer(&self, rebuild: &mut Rebuild<'_>, pointer: Value, first: Value) {
        let is_kept =
            |half| self.block.nodes.iter().any(|node| matches!(node.op, Op::Write(_)) && node.args[0] == half);
        let (Op::Pack, &[low, high]) = (self.block[pointer].op, &self.block[pointer].args[..]) else { return };
        if self.block[low].shape == Shape::Lane && is_kept(low) && is_kept(high) {
            let b = &mut rebuild.b;
            let (first_low, first_high, lane) = (b.low(first), b.high(first), b.lane_id());
            let (steps, last_low) =
                (b.mul(lane, self.step(pointer).unwrap_or(0)), b.add(first_low, self.span(pointer)));
            let (lows, changed) = (b.add(first_low, steps), b.xor(first_low, last_low));
            rebuild.forbid_top_bit(changed);
            rebuild.replace(low, lows);
            rebuild.replace(high, first_high);
        }
    }

    /// From a value's first lane to its last.
    fn span(&self, value: Value) -> u64 {
        self.step(value).unwrap_or(0) * (self.block.location.lanes() as u64 - 1)
    }

    /// A value in the last lane, with a test that it hasn't wrapped on the way there.
    fn last_lane(&self, rebuild: &mut Rebuild<'_>, value: Value, firsts: &[Value]) -> Value {
        let last = rebuild.b.add(firsts[value.index()], self.span(value));
        let changed = rebuild.b.xor(firsts[value.index()], last);
        rebuild.forbid_top_bit(changed);
        last
    }

    /// A node's value in the first lane, with the tests that its rule needs.
    fn first_lane(&self, rebuild: &mut Rebuild<'_>, value: Value, firsts: &[Value]) -> Value {
        let (node, (_, rule)) =
            (&self.block[value], self.steps[value.index()].as_ref().expect("a needed node has a step"));
        if let Rule::Sum(terms) = rule {
            return self.first_sum(rebuild, node.ty, terms, firsts);
        }
        let args: Vec<Value> = node.args.iter().map(|arg| firsts[arg.index()]).collect();
        let first = rebuild.b.apply(node.op, &args);
        let may_wrap = matches!(rule, Rule::Linear | Rule::LowBits);
        let lasts: Vec<Value> =
            node.args.iter().filter(|_| !may_wrap).map(|&arg| self.last_lane(rebuild, arg, firsts)).collect();
        let b = &mut rebuild.b;
        let fails = match rule {
            Rule::Monotonic => {
                let last = b.apply(node.op, &lasts);
                if b.ty(last) == Type::Bool { b.xor(first, last) } else { b.not_equal(first, last) }
            }
            Rule::LowBits => {
                let last = b.add(first, self.span(value));
                b.less(Sign::Unsigned, args[1], last)
            }
            Rule::Disjoint => {
                let rising = usize::from(self.span(node.args[0]) == 0);
                let below = b.sub(args[1 - rising], 1);
                let free_bits = b.and_not(below, args[1 - rising]);
                b.less(Sign::Unsigned, free_bits, lasts[rising])
            }
            Rule::Linear | Rule::Unwrapped | Rule::Sum(_) => return first,
        };
        rebuild.forbid(fails);
        first
    }

    fn first_sum(&self, rebuild: &mut Rebuild<'_>, ty: Type, terms: &[Term], firsts: &[Value]) -> Value {
        let (mut sum, zero) = (rebuild.b.constant(ty, 0), rebuild.b.u32(0));
        for &term in terms {
            let first = firsts[term.value().index()];
            let addend = match (term, ty) {
                (Term::Whole(_), Type::B32) => rebuild.b.low(first),
                (Term::Whole(_), _) | (_, Type::B32) => first,
                (Term::High(_), _) => rebuild.b.pack(zero, first),
                (Term::Low(value), _) => {
                    self.last_lane(rebuild, value, firsts);
                    rebuild.b.pack(first, zero)
                }
            };
            sum = rebuild.b.add(sum, addend);
        }
        sum
    }
}
