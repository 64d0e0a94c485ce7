//! Computes evenly spaced values for their first lanes alone, with the tests that their [`Rule`]s need.
//!
//! Constants are carried along apart, and end as displacements. So `p[i]` and `p[i + 1]` share a base and its check.

use wavetank_ir::{Block, Op, Reg, Shape, Sign, Type, Value};

use super::Speculation;
use super::affine::{Rule, Steps};
use super::sums::Term;

/// The largest constant, of either sign, that is kept apart.
const MOST_APART: u64 = 1 << 24;

/// `value + constant`, in the value's type.
#[derive(Clone, Copy)]
struct First {
    value: Value,
    constant: i64,
}

impl From<Value> for First {
    fn from(value: Value) -> First {
        First { value, constant: 0 }
    }
}

/// A value, and the least and the most that may be added to it without a wrap.
struct Headroom {
    value: Value,
    ends: [i64; 2],
}

struct FirstLanes<'a, 'b> {
    block: &'a Block,
    steps: &'a Steps<'a>,
    new: &'a mut Speculation<'b>,
    firsts: Vec<First>,
    headrooms: Vec<Headroom>,
    /// Old values that rise, each with all the bits of the constants that it must be disjoint from.
    free_bits: Vec<(Value, u64)>,
}

/// Gives the accesses that have steps scalar bases. Returns the registers whose steps that relies on.
pub fn assume(block: &Block, steps: &Steps<'_>, new: &mut Speculation<'_>) -> Vec<(Reg, u32)> {
    let firsts = vec![Value(0).into(); block.nodes.len()];
    let (mut this, mut registers) =
        (FirstLanes { block, steps, new, firsts, headrooms: vec![], free_bits: vec![] }, vec![]);
    for (value, _) in (0..).map(Value).zip(steps.needed()).filter(|&(_, needed)| needed) {
        let node = &block[value];
        this.firsts[value.index()] = match node.op {
            Op::Const(bits) if node.ty != Type::Bool => {
                let zero = this.new.code.b.constant(node.ty, 0);
                this.plus(zero, bits)
            }
            _ if node.shape == Shape::Wave => this.new.code.hoist(value).into(),
            Op::LaneId => this.new.code.b.u32(0).into(),
            Op::Read(reg) => {
                registers.extend(steps.step(value).map(|step| (reg, step as u32)));
                let (lanes, zero) = (this.new.code.hoist(value), this.new.code.b.u32(0));
                this.new.code.b.read_lane(lanes, zero).into()
            }
            _ => this.derive(value),
        };
    }
    for (access, [base, offset]) in steps.accesses() {
        let (first, offset, b) = (this.firsts[base.index()], this.whole(offset), &mut this.new.code.b);
        let (lane, offset) = (b.lane_id(), b.widen(Sign::Unsigned, offset));
        let parts = [b.add(first.value, offset), b.mul(lane, steps.step(base).unwrap_or(0))];
        this.new.addresses.insert(access, (parts, first.constant as i32));
        this.simplify_kept_pointer(base);
    }
    for (rising, bits) in std::mem::take(&mut this.free_bits) {
        let fixed = this.new.code.b.constant(block[rising].ty, bits);
        this.require_disjoint(rising, fixed);
    }
    for Headroom { value, ends } in this.headrooms {
        for end in ends {
            let moved = this.new.code.b.add(value, end as u64);
            this.new.require_same_top_bit(value, moved);
        }
    }
    registers
}

impl FirstLanes<'_, '_> {
    fn plus(&mut self, value: Value, constant: u64) -> First {
        let unused = 64 - self.new.code.b.ty(value).bits();
        match (constant << unused) as i64 >> unused {
            constant if constant.unsigned_abs() <= MOST_APART => First { value, constant },
            _ => self.new.code.b.add(value, constant).into(),
        }
    }

    fn sum(&mut self, a: First, b: First) -> First {
        let value = self.new.code.b.add(a.value, b.value);
        self.plus(value, (a.constant + b.constant) as u64)
    }

    /// An old value in its first lane.
    fn whole(&mut self, old: Value) -> Value {
        match self.firsts[old.index()] {
            First { value, constant: 0 } => value,
            First { value, constant } => self.new.code.b.add(value, constant as u64),
        }
    }

    /// An old value in its last lane, with a test that it hasn't wrapped on the way there.
    fn last(&mut self, old: Value) -> Value {
        let first = self.whole(old);
        let last = self.new.code.b.add(first, self.steps.span(old));
        self.new.require_same_top_bit(first, last);
        last
    }

    /// An old `B32` as a `B64`, on condition that neither its constant nor its steps make it wrap.
    fn widened(&mut self, old: Value) -> First {
        let First { value, constant } = self.firsts[old.index()];
        if let (Some(bits), 0) = (self.new.code.b.as_constant(value), self.steps.span(old)) {
            let zero = self.new.code.b.u64(0);
            return self.plus(zero, u64::from((bits as i64 + constant) as u32));
        }
        let (least, most) = (constant.min(0), (constant + self.steps.span(old) as i64).max(0));
        match self.headrooms.iter_mut().find(|headroom| headroom.value == value) {
            Some(Headroom { ends, .. }) => *ends = [ends[0].min(least), ends[1].max(most)],
            None => self.headrooms.push(Headroom { value, ends: [least, most] }),
        }
        First { value: self.new.code.b.widen(Sign::Unsigned, value), constant }
    }

    /// A pointer that stays in registers for a later block is remade from its first lane, which saves the carries.
    fn simplify_kept_pointer(&mut self, pointer: Value) {
        let is_kept =
            |half| self.block.nodes.iter().any(|node| matches!(node.op, Op::Write(_)) && node.args[0] == half);
        let (Op::Pack, &[low, high]) = (self.block[pointer].op, &self.block[pointer].args[..]) else { return };
        if self.block[low].shape == Shape::Lane && is_kept(low) && is_kept(high) {
            let (first, b) = (self.whole(pointer), &mut self.new.code.b);
            let (first_low, first_high, lane) = (b.low(first), b.high(first), b.lane_id());
            let steps = b.mul(lane, self.steps.step(pointer).unwrap_or(0));
            let last_low = b.add(first_low, self.steps.span(pointer));
            let lows = b.add(first_low, steps);
            self.new.require_same_top_bit(first_low, last_low);
            self.new.code.replace(low, lows);
            self.new.code.replace(high, first_high);
        }
    }

    fn derive(&mut self, old: Value) -> First {
        let (node, rule) = (&self.block[old], self.steps.rule(old));
        let [a, b] = [0, node.args.len() - 1].map(|position| self.firsts[node.args[position].index()]);
        match (rule, node.op, self.block.constant(node.args[node.args.len() - 1])) {
            (Rule::Sum(terms), ..) => self.sum_of_terms(node.ty, terms),
            (Rule::Linear, Op::Add, _) => self.sum(a, b),
            (Rule::Linear, Op::Mul | Op::Shl, Some(bits)) => {
                let factor = if node.op == Op::Mul { bits } else { 1 << (bits & u64::from(node.ty.bits() - 1)) };
                let product = self.new.code.b.mul(a.value, factor);
                self.plus(product, (a.constant as u64).wrapping_mul(factor))
            }
            (Rule::Disjoint, ..) => {
                let rises = usize::from(self.steps.span(node.args[0]) == 0);
                let (rising, fixed) = (node.args[rises], self.whole(node.args[1 - rises]));
                // An unrolled loop has many such constants, and one test serves for all.
                match (self.new.code.b.as_constant(fixed), self.free_bits.iter_mut().find(|(it, _)| *it == rising)) {
                    (Some(bits), Some((_, all))) => *all |= bits,
                    (Some(bits), None) => self.free_bits.push((rising, bits)),
                    (None, _) => self.require_disjoint(rising, fixed),
                }
                self.sum(a, b)
            }
            _ => self.apply(old).into(),
        }
    }

    /// The bits of an old value from the lowest of a new one upward must stay the same, and be clear where that is set.
    fn require_disjoint(&mut self, rising: Value, fixed: Value) {
        let (span, first, b) = (self.steps.span(rising), self.whole(rising), &mut self.new.code.b);
        let (last, below) = (b.add(first, span), b.sub(fixed, 1));
        let (changed, free_bits) = (b.xor(first, last), b.and_not(below, fixed));
        let (carried, shared) = (b.and_not(changed, free_bits), b.and(first, fixed));
        let either = b.or(carried, shared);
        let fails = b.not_equal(either, 0);
        self.new.forbid(fails);
    }

    /// A node's own operation, on its operands' first lanes.
    fn apply(&mut self, old: Value) -> Value {
        let (node, rule) = (&self.block[old], self.steps.rule(old));
        let args: Vec<Value> = node.args.iter().map(|&arg| self.whole(arg)).collect();
        let first = self.new.code.b.apply(node.op, &args);
        let may_wrap = matches!(rule, Rule::Linear | Rule::LowBits);
        let lasts: Vec<Value> = node.args.iter().filter(|_| !may_wrap).map(|&arg| self.last(arg)).collect();
        let b = &mut self.new.code.b;
        let fails = match rule {
            Rule::Monotonic => {
                let last = b.apply(node.op, &lasts);
                if b.ty(last) == Type::Bool { b.xor(first, last) } else { b.not_equal(first, last) }
            }
            Rule::LowBits => {
                let last = b.add(first, self.steps.span(old));
                b.less(Sign::Unsigned, args[1], last)
            }
            _ => return first,
        };
        self.new.forbid(fails);
        first
    }

    fn sum_of_terms(&mut self, ty: Type, terms: &[Term]) -> First {
        if ty == Type::B32 {
            let zero = self.new.code.b.u32(0).into();
            return terms.iter().fold(zero, |sum, term| {
                let First { value, constant } = self.firsts[term.value().index()];
                let value = if matches!(term, Term::Whole(_)) { self.new.code.b.low(value) } else { value };
                self.sum(sum, First { value, constant })
            });
        }
        // A low word that is the same in all lanes mostly belongs with the high words, as the halves of a pointer.
        let is_variable = |low: Value| self.block[low].shape == Shape::Wave && self.block.constant(low).is_none();
        let is_scalar = |term: &Term| matches!(*term, Term::Low(low) if is_variable(low));
        let (scalar, mut high) = (terms.iter().position(is_scalar), self.new.code.b.u32(0));
        for term in terms.iter().filter(|term| matches!(term, Term::High(_))) {
            let word = self.whole(term.value());
            high = self.new.code.b.add(high, word);
        }
        let low = match scalar {
            Some(position) => self.whole(terms[position].value()),
            None => self.new.code.b.u32(0),
        };
        let mut sum = self.new.code.b.pack(low, high).into();
        for (_, &term) in terms.iter().enumerate().filter(|&(position, _)| Some(position) != scalar) {
            let addend = match term {
                Term::Whole(whole) => self.firsts[whole.index()],
                Term::Low(low) => self.widened(low),
                Term::High(_) => continue,
            };
            sum = self.sum(sum, addend);
        }
        sum
    }
}
