//! Finds values as an early scalar plus a constant for each lane, on demand, and only in the lanes that are asked for.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavetank_ir::eval::evaluate;
use wavetank_ir::{Location, Node, Op, Shape, Sign, Type, Value};
use wavetank_machine::each_lane;

use super::masks::MOST_LOGIC;
use super::scalars::{Code, Slack};
use crate::analysis::tables::Table;

/// Bounds the recursion.
const MOST_DEPTH: u32 = 96;
/// Masks share their operands, so a search through them can take time that doubles with each level.
const MOST_STEPS: u32 = 10_000;
/// Two `B64`s that each move by no more than this have a difference that can't wrap.
const FAR: u64 = 1 << 61;

/// A bit for each lane.
pub type Lanes = u64;

/// `base + offsets[lane]`, in the type of the base. A `Bool` is always a constant.
#[derive(Clone)]
pub struct Form {
    pub base: Value,
    pub offsets: Rc<[u64; 64]>,
}

impl Form {
    /// The offset that all of some lanes have, if they do.
    pub fn common_offset(&self, lanes: Lanes) -> Option<u64> {
        let first = self.offsets[lanes.trailing_zeros() as usize % 64];
        each_lane(lanes).all(|lane| self.offsets[lane] == first).then_some(first)
    }

    /// Those of some lanes in which a constant is not 0.
    pub fn true_lanes(&self, lanes: Lanes) -> Lanes {
        each_lane(lanes).map(|lane| u64::from(self.offsets[lane] != 0) << lane).sum()
    }
}

pub struct Forms {
    pub code: Code,
    /// All lanes of a wave.
    pub all: Lanes,
    pub tables: Vec<Table>,
    table_numbers: FxHashMap<Table, u32>,
    found: FxHashMap<(Value, Lanes), Option<Form>>,
    /// The forms that the present search has found. They rely on conditions that go if it fails.
    tentative: Vec<(Value, Lanes)>,
    depth: u32,
    /// Those of the present search.
    steps: u32,
    pub(super) is_cautious: bool,
}

impl Forms {
    pub fn new(location: Location, is_cautious: bool) -> Forms {
        Forms {
            code: Code::new(location),
            all: u64::MAX >> (64 - location.lanes()),
            tables: vec![],
            table_numbers: FxHashMap::default(),
            found: FxHashMap::default(),
            tentative: vec![],
            depth: 0,
            steps: 0,
            is_cautious,
        }
    }

    /// A value's form in some lanes, of which there is at least one. If it has one, its conditions are in force.
    pub fn find(&mut self, value: Value, lanes: Lanes) -> Option<Form> {
        self.attempt(|this| this.of(value, lanes))
    }

    /// Runs a search, and drops its conditions if it fails.
    pub fn attempt<T>(&mut self, search: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (conditions, tentative) = (self.code.conditions.len(), self.tentative.len());
        let result = search(self);
        if result.is_none() {
            self.code.conditions.truncate(conditions);
            for key in self.tentative.drain(tentative..) {
                self.found.remove(&key);
            }
        }
        result
    }

    /// The form that a value has been found to have in all lanes.
    pub fn settled(&self, value: Value) -> Option<&Form> {
        self.found.get(&(value, self.all))?.as_ref()
    }

    /// Those of some lanes in which a `Bool` is true.
    pub fn true_lanes(&mut self, truth: Value, lanes: Lanes) -> Option<Lanes> {
        if lanes == 0 { Some(0) } else { Some(self.find(truth, lanes)?.true_lanes(lanes)) }
    }

    /// A wave-shaped value as a constant, on condition that it is one.
    pub fn pinned(&mut self, value: Value) -> Option<u64> {
        let form = self.find(value, self.all)?;
        self.code.limit(form.base, Slack::NONE);
        Some(self.seen(&form)[0])
    }

    /// A value that needs no more than the form's base.
    pub fn value_of(&mut self, form: &Form) -> Value {
        let ty = self.code.b.ty(form.base);
        let constant = match (form.common_offset(self.all), ty) {
            (Some(offset), _) => self.code.b.constant(ty, offset),
            (None, Type::Bool) => {
                let bits = self.code.b.constant(self.code.b.ballot_type(), form.true_lanes(self.all));
                self.code.b.mask(bits)
            }
            (None, Type::B32) => self.table(|lane| form.offsets[lane] as u32),
            (None, _) => {
                let [low, high] = [0, 32].map(|shift| self.table(|lane| (form.offsets[lane] >> shift) as u32));
                self.code.b.pack(low, high)
            }
        };
        if ty == Type::Bool { constant } else { self.code.b.add(form.base, constant) }
    }

    /// A `B32` with these words.
    pub fn table(&mut self, word: impl Fn(usize) -> u32) -> Value {
        let words: Table = std::array::from_fn(|lane| word(lane % self.code.b.lanes()));
        if words == [words[0]; 64] {
            return self.code.b.u32(words[0]);
        }
        let number = *self.table_numbers.entry(words).or_insert_with(|| {
            self.tables.push(words);
            self.tables.len() as u32 - 1
        });
        self.code.b.apply(Op::Table(number), &[])
    }

    pub fn is_constant(&self, form: &Form) -> bool {
        self.code.b.as_constant(form.base).is_some()
    }

    /// Each lane's value in the sample.
    pub fn seen(&mut self, form: &Form) -> [u64; 64] {
        let (base, ones) = (self.seen_base(form), self.code.b.ty(form.base).ones());
        form.offsets.map(|offset| base.wrapping_add(offset) & ones)
    }

    pub fn seen_base(&mut self, form: &Form) -> u64 {
        self.code.seen(form.base).expect("a base is an early scalar")
    }

    /// A form whose base has no constant left in it, so that neighbours share theirs.
    pub(super) fn form(&mut self, base: Value, offset: impl Fn(usize) -> u64) -> Form {
        let Node { op, ref args, ty, .. } = *self.code.b.node(base);
        let (base, constant) = match op {
            Op::Const(bits) => (self.code.b.constant(ty, 0), bits),
            Op::Add if let Some(bits) = self.code.b.as_constant(args[1]) => (args[0], bits),
            _ => (base, 0),
        };
        Form { base, offsets: Rc::new(std::array::from_fn(|lane| offset(lane).wrapping_add(constant) & ty.ones())) }
    }

    pub(super) fn constant(&mut self, ty: Type, bits: impl Fn(usize) -> u64) -> Form {
        let zero = self.code.b.constant(ty, 0);
        self.form(zero, bits)
    }

    fn scalar(&mut self, early: Value) -> Form {
        if self.code.b.ty(early) != Type::Bool {
            return self.form(early, |_| 0);
        }
        self.code.limit(early, Slack::NONE);
        let truth = self.code.seen(early).expect("the scalar is early");
        self.constant(Type::Bool, |_| truth)
    }

    fn of(&mut self, value: Value, lanes: Lanes) -> Option<Form> {
        let lanes = if self.code.b.shape(value) == Shape::Wave { self.all } else { lanes };
        if let Some(form) = self.settled(value) {
            return Some(form.clone());
        } else if let Some(known) = self.found.get(&(value, lanes)) {
            return known.clone();
        }
        let form = self.step(|this| this.derive(value, lanes));
        self.tentative.extend(form.is_some().then_some((value, lanes)));
        self.found.insert((value, lanes), form.clone());
        form
    }

    /// Goes one operand deeper, unless the search has gone too deep or on too long.
    pub(super) fn step<T>(&mut self, search: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps = if self.depth == 0 { 0 } else { self.steps + 1 };
        self.depth += 1;
        let result = if self.depth < MOST_DEPTH && self.steps < MOST_STEPS { search(self) } else { None };
        self.depth -= 1;
        result
    }

    fn derive(&mut self, value: Value, lanes: Lanes) -> Option<Form> {
        let Node { op, args, ty, .. } = self.code.b.node(value).clone();
        Some(match op {
            _ if matches!(ty, Type::Unit | Type::Words(_)) => return None,
            _ if self.code.seen(value).is_some() => self.scalar(value),
            Op::LaneId => self.constant(ty, |lane| lane as u64),
            Op::Table(number) => {
                let words = self.tables[number as usize];
                self.constant(ty, |lane| words[lane].into())
            }
            Op::Mask => {
                let bits = self.bits(args[0], lanes)?;
                self.constant(ty, |lane| bits >> lane & 1)
            }
            _ if self.is_made_of_ballots(value, MOST_LOGIC) => {
                let bits = self.bits(value, ty.ones())?;
                self.constant(ty, |_| bits)
            }
            Op::ReadLane | Op::Shuffle => {
                let sources = self.lane_numbers(args[1], lanes)?;
                let source = self.of(args[0], each_lane(lanes).fold(0, |all, lane| all | 1 << sources[lane]))?;
                self.form(source.base, |lane| source.offsets[sources[lane]])
            }
            Op::Select => {
                let chosen = self.true_lanes(args[0], lanes)?;
                self.merge(chosen, lanes, |this, is_chosen, part| this.of(args[2 - usize::from(is_chosen)], part))?
            }
            Op::And | Op::Or if ty == Type::Bool => {
                let truths = self.both_or_either(op, [args[0], args[1]], lanes, Self::true_lanes)?;
                self.constant(ty, |lane| truths >> lane & 1)
            }
            // RDNA code feeds a high word that it never wrote into such sums.
            Op::Low if self.code.b.node(args[0]).op == Op::Add => {
                let parts = self.code.b.node(args[0]).args.clone();
                let [a, b] = [0, 1].map(|position| self.code.b.low(parts[position]));
                let (a, b) = (self.of(a, lanes)?, self.of(b, lanes)?);
                self.linear(Op::Add, &a, &b)
            }
            Op::Pack if let Some((sign, factors)) = self.wide_product(args[0], args[1]) => {
                let (a, b) = (self.of(factors[0], lanes)?, self.of(factors[1], lanes)?);
                let (a, b) = (self.widened(&a, sign, lanes), self.widened(&b, sign, lanes));
                self.apply(Op::Mul, &[a, b], lanes)?
            }
            _ if op.is_elementwise() => {
                let args: Vec<Form> = args.iter().map(|&arg| self.of(arg, lanes)).collect::<Option<_>>()?;
                if !args.iter().all(|arg| self.is_constant(arg)) {
                    return self.apply(op, &args, lanes);
                }
                let first = self.code.b.ty(args[0].base);
                let operands = |lane: usize| std::array::from_fn(|at| args.get(at).map_or(0, |arg| arg.offsets[lane]));
                self.constant(ty, |lane| if lanes >> lane & 1 == 0 { 0 } else { evaluate(op, first, operands(lane)) })
            }
            _ => return None,
        })
    }

    /// The lanes that a value names, on condition that it is a constant.
    pub fn lane_numbers(&mut self, value: Value, lanes: Lanes) -> Option<[usize; 64]> {
        let form = self.find(value, lanes)?;
        self.code.limit(form.base, Slack::NONE);
        Some(self.seen(&form).map(|number| number as usize % self.code.b.lanes()))
    }

    fn wide_product(&self, low: Value, high: Value) -> Option<(Sign, [Value; 2])> {
        match (self.code.b.node(low), self.code.b.node(high)) {
            (Node { op: Op::Mul, args, .. }, Node { op: Op::MulHigh(sign), args: same, .. }) if args == same => {
                Some((*sign, [args[0], args[1]]))
            }
            _ => None,
        }
    }

    /// One form for the chosen lanes and another for the rest. They must have the same base.
    fn merge(
        &mut self,
        chosen: Lanes,
        lanes: Lanes,
        mut part: impl FnMut(&mut Self, bool, Lanes) -> Option<Form>,
    ) -> Option<Form> {
        if chosen == 0 || chosen == lanes {
            return part(self, chosen != 0, lanes);
        }
        let (a, b) = (part(self, true, chosen)?, part(self, false, lanes & !chosen)?);
        (a.base == b.base).then(|| self.form(a.base, |lane| [&b, &a][(chosen >> lane & 1) as usize].offsets[lane]))
    }

    /// An elementwise operation.
    pub(super) fn apply(&mut self, op: Op, args: &[Form], lanes: Lanes) -> Option<Form> {
        let (a, b) = (&args[0], &args[args.len() - 1]);
        let constant = b.common_offset(lanes).filter(|_| self.is_constant(b));
        let bits = u64::from(self.code.b.ty(a.base).bits());
        Some(match (op, constant) {
            (Op::Add | Op::Sub, _) => self.linear(op, a, b),
            (Op::Mul, Some(factor)) => self.scaled(a, factor),
            (Op::Shl, Some(count)) => self.scaled(a, 1 << (count % bits)),
            (Op::Low, _) => {
                let base = self.code.b.low(a.base);
                self.form(base, |lane| a.offsets[lane])
            }
            (Op::Equal | Op::Less(_), _) => {
                let truths = self.compare(op, a, b, lanes);
                self.constant(Type::Bool, |lane| truths >> lane & 1)
            }
            _ if args.iter().all(|arg| arg.common_offset(lanes).is_some()) => {
                let whole = |arg: &Form| self.code.b.add(arg.base, arg.offsets[lanes.trailing_zeros() as usize]);
                let args: Vec<Value> = args.iter().map(whole).collect();
                let result = self.code.b.apply(op, &args);
                self.scalar(result)
            }
            (Op::Pack, _) => {
                let (low, zero) = (self.widened(a, Sign::Unsigned, lanes), self.code.b.u32(0));
                let high = self.code.b.pack(zero, b.base);
                let high = self.form(high, |lane| b.offsets[lane] << 32);
                self.linear(Op::Add, &low, &high)
            }
            (Op::Mul, None) => {
                let mut orders = [(a, b), (b, a)].into_iter();
                let (rising, factor) = orders.find_map(|(rising, other)| Some((rising, self.factor(other, lanes)?)))?;
                self.scaled(rising, factor)
            }
            (Op::MulHigh(sign), _) => {
                let factors = [a, b].map(|factor| self.widened(factor, sign, lanes));
                let product = self.apply(Op::Mul, &factors, lanes)?;
                self.apply(Op::High, &[product], lanes)?
            }
            (Op::High, _) => {
                let high = self.shifted_right(a, Sign::Unsigned, 32, lanes)?;
                self.apply(Op::Low, &[high], lanes)?
            }
            (Op::Shr(sign), Some(count)) => self.shifted_right(a, sign, count % bits, lanes)?,
            (Op::Min(sign) | Op::Max(sign), _) => {
                let (less, is_min) = (self.compare(Op::Less(sign), a, b, lanes), op == Op::Min(sign));
                self.merge(less, lanes, |_, is_less, _| Some(if is_less == is_min { a } else { b }.clone()))?
            }
            (Op::Not, _) => {
                let base = self.code.b.not(a.base);
                self.form(base, |lane| a.offsets[lane].wrapping_neg())
            }
            (Op::And | Op::Or | Op::Xor, _) => self.bitwise(op, a, b, lanes)?,
            _ => return None,
        })
    }

    pub(super) fn linear(&mut self, op: Op, a: &Form, b: &Form) -> Form {
        let base = self.code.b.apply(op, &[a.base, b.base]);
        self.form(base, |lane| evaluate(op, Type::B64, [a.offsets[lane], b.offsets[lane], 0, 0]))
    }

    fn scaled(&mut self, form: &Form, factor: u64) -> Form {
        let base = self.code.b.mul(form.base, factor);
        self.form(base, |lane| form.offsets[lane].wrapping_mul(factor))
    }

    /// A stride as a constant, if it is the same throughout the dispatch.
    fn factor(&mut self, form: &Form, lanes: Lanes) -> Option<u64> {
        let offset = form.common_offset(lanes).filter(|_| !self.code.varies(form.base))?;
        self.code.limit(form.base, Slack::NONE);
        Some(self.seen_base(form).wrapping_add(offset))
    }

    /// The sample's lanes and base as integers, on condition that none of them wraps.
    pub(super) fn unwrapped(&mut self, form: &Form, sign: Sign, lanes: Lanes) -> ([i128; 64], i128) {
        let ones = self.code.b.ty(form.base).ones();
        let bias = if sign == Sign::Signed { ones / 2 + 1 } else { 0 };
        let (seen, base) = (self.seen(form).map(|bits| bits ^ bias), self.seen_base(form) ^ bias);
        let (least, most) = each_lane(lanes).fold((base, base), |(a, b), lane| (a.min(seen[lane]), b.max(seen[lane])));
        self.code.limit(form.base, Slack { below: least, above: ones - most });
        let unbiased = |bits: u64| i128::from(bits) - i128::from(bias);
        (seen.map(unbiased), unbiased(base))
    }

    /// A `B32` as a `B64`.
    pub fn widened(&mut self, form: &Form, sign: Sign, lanes: Lanes) -> Form {
        let (seen, base) = self.unwrapped(form, sign, lanes);
        let wide = self.code.b.widen(sign, form.base);
        self.form(wide, |lane| (seen[lane] - base) as u64)
    }

    /// The lanes in which a comparison is true, on condition that it stays so.
    pub fn compare(&mut self, op: Op, a: &Form, b: &Form, lanes: Lanes) -> Lanes {
        let ty = self.code.b.ty(a.base);
        let (left, right) = (self.seen(a), self.seen(b));
        let truths: Lanes =
            each_lane(lanes).map(|lane| evaluate(op, ty, [left[lane], right[lane], 0, 0]) << lane).sum();
        let (difference, slack) = match op {
            Op::Less(sign) => {
                let ((left, _), (right, _)) = (self.unwrapped(a, sign, lanes), self.unwrapped(b, sign, lanes));
                let room = |lanes: Lanes, room: &dyn Fn(usize) -> i128| {
                    each_lane(lanes).map(room).fold(i128::from(FAR), i128::min) as u64
                };
                let below = room(lanes & !truths, &|lane| left[lane] - right[lane]);
                let above = room(truths, &|lane| right[lane] - left[lane] - 1);
                match (self.is_constant(a), self.is_constant(b), ty) {
                    (_, true, _) => (a.base, Slack { below, above }),
                    (true, ..) => (b.base, Slack { below: above, above: below }),
                    (.., Type::B32) => {
                        let [a, b] = [a, b].map(|form| self.code.b.widen(sign, form.base));
                        (self.code.b.sub(a, b), Slack { below, above })
                    }
                    _ => {
                        self.code.limit(a.base, Slack { below: FAR, above: FAR });
                        self.code.limit(b.base, Slack { below: FAR, above: FAR });
                        (self.code.b.sub(a.base, b.base), Slack { below, above })
                    }
                }
            }
            _ => {
                let gap = |from: &[u64; 64], to: &[u64; 64]| {
                    let least = each_lane(lanes).map(|lane| to[lane].wrapping_sub(from[lane]) & ty.ones()).min();
                    least.unwrap_or(0).saturating_sub(1)
                };
                (self.code.b.sub(a.base, b.base), Slack { below: gap(&right, &left), above: gap(&left, &right) })
            }
        };
        self.code.limit(difference, slack);
        truths
    }
}
