//! The stage of a block that computes a shadow beside every value: a 1 for each undefined bit.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use wavetank_device::tool::{Lifting, ToolRegisters};
use wavetank_ir::{
    Block, Exit, File, FloatOp, Node, Op, Reg, Rewriter, SCALAR_REGISTERS, Shape, Sign, Space, Type, VECTOR_WORDS,
    Value, operand,
};
use wavetank_machine::lock;

use super::listing::{Listing, is_exec};
use super::operands::Operands;
use super::{Files, Operand, check_replicas, slot};
use crate::context::Context;
use crate::undefined::rules::{Shadowed, any, propagate, spread};
use crate::undefined::{Origin, ProductShadow, Sources, Stored, Transfer};
use crate::watch::Watch;
use crate::{Checker, Kind};

/// Stores this close, from the same address, may be of one struct.
const NEIGHBOURHOOD: u32 = 16;

/// What is followed of a value.
#[derive(Clone, Copy)]
struct Followed {
    bits: Shadowed,
    /// Its shadow without the bits from inactive lanes. Those are 0 on hardware, which is harmless in a sum.
    in_sums: Option<Shadowed>,
    sources: Sources,
}

struct Shadowing<'a> {
    checker: &'a Checker,
    listing: &'a Listing<'a>,
    lifting: &'a Lifting<'a>,
    new: Rewriter<'a>,
    operands: Operands,
    /// If not, every shadow is the constant 0 and folds away.
    follows_bits: bool,
    /// For each node so far that has a plain value.
    values: Vec<Option<Followed>>,
    /// The words of each load and atomic.
    loaded: FxHashMap<Value, Vec<Followed>>,
    /// Those of each register's present value.
    sources: FxHashMap<Reg, Sources>,
    source_count: usize,
    written: Vec<Reg>,
    /// The shadows of the halves of EXEC that the block writes, and the instruction that they come from.
    undefined_exec: ([Option<Value>; 2], Sources, u64),
}

pub fn shadow_of(registers: ToolRegisters, reg: Reg, lanes: usize) -> Reg {
    match reg {
        Reg::Scalar(number) => registers.scalar(number.into()),
        Reg::Vector(number) => registers.vector(number.into(), lanes),
    }
}

pub fn rewrite(checker: &Checker, listing: &Listing, lifting: &Lifting) -> Block {
    let mut shadowing = Shadowing {
        checker,
        listing,
        lifting,
        new: Rewriter::new(listing.block, lifting.builder.clone()),
        operands: Operands::new(lifting.registers, false),
        follows_bits: checker.wants(Kind::Uninitialized),
        values: vec![],
        loaded: FxHashMap::default(),
        sources: FxHashMap::default(),
        source_count: 0,
        written: vec![],
        undefined_exec: Default::default(),
    };
    shadowing.begin();
    while let Some((value, node)) = shadowing.new.next_node() {
        let followed = shadowing.node(value, node);
        shadowing.values.push(followed);
    }
    shadowing.finish()
}

/// Whether an operation only moves its operands' bits, or masks them.
fn moves(op: Op) -> bool {
    use Op::*;
    matches!(op, And | Or | Shl | Shr(_) | Pack | Low | High | Select | ReadLane | Shuffle | Scatter)
}

impl Shadowing<'_> {
    fn get(&self, value: Value) -> Followed {
        self.values[value.index()].expect("operands have values")
    }

    fn defined(&mut self, value: Value) -> Followed {
        let bits = Shadowed { value, shadow: self.new.b.constant(self.new.b.ty(value), 0), whole: true };
        Followed { bits, in_sums: None, sources: Sources::default() }
    }

    fn shadow(&self, reg: Reg) -> Option<Reg> {
        (self.follows_bits && self.listing.is_followed(reg))
            .then(|| shadow_of(self.lifting.registers, reg, self.new.b.lanes()))
    }

    /// `value`, with its shadow in a register.
    fn shadowed_by(&mut self, value: Value, register: Option<Reg>, sources: Sources) -> Followed {
        let Some(register) = register else { return self.defined(value) };
        Followed { bits: Shadowed { value, shadow: self.new.b.read(register), whole: false }, in_sums: None, sources }
    }

    fn new_source(&mut self) -> usize {
        self.source_count += 1;
        (self.source_count - 1) % 64
    }

    fn call(
        &mut self,
        when: Option<Value>,
        writes: Vec<Reg>,
        run: impl Fn(&mut Watch, &mut Files) + Send + Sync + 'static,
    ) {
        self.operands.call(&mut self.new.b, when, writes, move |probed| Context::probe(probed, &run));
    }

    /// Spells out the shadows of the registers that the block reads.
    fn begin(&mut self) {
        let (block, mut inputs) = (self.listing.block, vec![]);
        for node in &block.nodes {
            let read = match node.op {
                Op::Read(reg) => vec![reg],
                Op::Matrix(_) => block.registers_read(node.op),
                _ => continue,
            };
            for reg in read {
                if self.shadow(reg).is_some() && !self.sources.contains_key(&reg) {
                    let source = self.new_source();
                    self.sources.insert(reg, Sources::one(source));
                    inputs.push((reg, source));
                }
            }
        }
        let shadows = inputs.iter().filter_map(|&(reg, _)| self.shadow(reg)).collect();
        self.call(None, shadows, move |watch, files| {
            watch.thread.origins.clear();
            for &(reg, source) in &inputs {
                if let Some(origin) = watch.wave.registers.spell_out(reg, files.shadow(reg)) {
                    watch.thread.origins.add(source, origin);
                }
            }
        });
    }

    /// Copies a node along with what follows its bits.
    fn node(&mut self, value: Value, node: &Node) -> Option<Followed> {
        match node.op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => self.access(value, node),
            Op::WriteIndexed(file) if self.follows_bits => self.write_indexed(value, file),
            Op::Matrix(number) => self.product(node, number),
            _ => self.new.copy(value),
        }
        match node.op {
            Op::Read(reg) => {
                let sources = self.sources.get(&reg).copied().unwrap_or_default();
                return Some(self.shadowed_by(self.new.get(value), self.shadow(reg), sources));
            }
            Op::Const(_) | Op::ReadIndexed(_) | Op::Clock => return Some(self.defined(self.new.get(value))),
            Op::Word(word) => return Some(self.loaded[&node.args[0]][usize::from(word)]),
            Op::Write(reg) => self.write(reg, node.args[0]),
            op if op.has_effect() || op == Op::Words => {}
            _ => {
                let result = self.compute(value, node);
                let active = self.listing.active_in_shuffle(node).filter(|_| self.follows_bits);
                return Some(active.map_or(result, |active| self.add_inactive_lanes(node, result, active)));
            }
        }
        None
    }

    fn compute(&mut self, value: Value, node: &Node) -> Followed {
        let (op, result) = (node.op, self.new.get(value));
        let args: ArrayVec<Followed, 6> = node.args.iter().map(|&arg| self.get(arg)).collect();
        if args.iter().all(|arg| self.new.b.as_constant(arg.bits.shadow) == Some(0)) {
            return self.defined(result);
        }
        let [all, in_sums]: [ArrayVec<Shadowed, 6>; 2] = [false, true]
            .map(|in_sums| args.iter().map(|arg| arg.in_sums.filter(|_| in_sums).unwrap_or(arg.bits)).collect());
        let is_carry = op == Op::Less(Sign::Unsigned) && node.args.iter().any(|&arg| self.new.old[arg].op == Op::Add);
        let is_sum = is_carry
            || matches!(
                op,
                Op::Add | Op::Or | Op::Xor | Op::Max(Sign::Unsigned) | Op::Float(FloatOp::Add | FloatOp::Fma, _)
            );
        let widens = matches!(op, Op::Float(FloatOp::HalfToSingle | FloatOp::SingleToDouble, _));
        let b = &mut self.new.b;
        let bits = propagate(b, op, result, if is_sum { &in_sums } else { &all });
        let passes_on = !is_sum && (moves(op) || widens) && args.iter().any(|arg| arg.in_sums.is_some());
        let steers = |position| match op {
            Op::Select => position == 0,
            Op::Shl | Op::Shr(_) | Op::ReadLane | Op::Shuffle | Op::Scatter => position != 0,
            _ => !moves(op),
        };
        let sources = args
            .iter()
            .enumerate()
            .map(|(position, arg)| if steers(position) { arg.sources.computed() } else { arg.sources });
        let in_sums = passes_on.then(|| propagate(b, op, result, &in_sums));
        Followed { bits, in_sums, sources: sources.fold(Sources::default(), Sources::and) }
    }

    fn add_inactive_lanes(&mut self, node: &Node, result: Followed, active: Value) -> Followed {
        let (active, from) = (self.get(active).bits.value, self.get(node.args[1]).bits.value);
        let b = &mut self.new.b;
        let inactive = b.not(active);
        let offered = spread(b, inactive, Type::B32);
        let fetched = b.shuffle(offered, from);
        let (shadow, is_fetched) = (b.or(result.bits.shadow, fetched), any(b, fetched));
        let is_fetched = b.and(is_fetched, active);
        let lanes = b.ballot(is_fetched);
        let has_any = any(b, lanes);
        let (source, site) = (self.new_source(), lock(&self.checker.sites).number(self.listing.site(node)));
        self.call(Some(has_any), vec![], move |watch, _| watch.thread.origins.add(source, Origin::of_site(site)));
        let bits = Shadowed { shadow, whole: false, ..result.bits };
        Followed { bits, in_sums: Some(result.bits), sources: result.sources.and(Sources::one(source)) }
    }

    fn write(&mut self, reg: Reg, source: Value) {
        let Followed { bits, sources, .. } = self.get(source);
        if let Some(register) = self.shadow(reg) {
            self.new.b.write(register, bits.shadow);
            self.sources.insert(reg, sources);
            self.written.push(reg);
        } else if let (Reg::Scalar(number), true) = (reg, is_exec(reg)) {
            let (halves, all, pc) = &mut self.undefined_exec;
            halves[usize::from(number & 1)] = Some(bits.shadow);
            (*all, *pc) = (all.and(sources), self.new.old.pc_of(&self.new.old[source]));
        }
    }

    fn product(&mut self, node: &Node, number: u32) {
        let block = self.listing.block;
        check_replicas(self.checker, &mut self.new, self.lifting, number, block.pc_of(node), self.follows_bits);
        if !self.follows_bits {
            return;
        }
        let (mut reads, results) = (block.registers_read(node.op), block.registers_changed(node.op));
        let sources =
            reads.iter().filter_map(|reg| self.sources.get(reg)).fold(Sources::default(), |all, it| all.and(*it));
        let [shadows, writes] =
            [&reads, &results].map(|all| all.iter().filter_map(|&reg| self.shadow(reg)).collect::<Vec<_>>());
        reads.extend(shadows);
        let product = ProductShadow::new(&block.matrices[number as usize]);
        self.new.b.probe(self.lifting.registers.probe(reads, writes, move |probed| product.run(probed)));
        self.sources.extend(results.iter().map(|&reg| (reg, sources.computed())));
        self.written.extend(results);
    }

    /// What is written by index counts as defined.
    fn write_indexed(&mut self, value: Value, file: File) {
        // The builder stores and forgets the whole file around an indexed write, shadows included.
        self.new.copy(value);
        self.sum_up();
        let number = self.new.args(value)[0];
        let number = self.operands.word(&mut self.new.b, number);
        self.call(None, vec![], move |watch, files| {
            let reg = match (file, number.at(files, 0) as usize) {
                (File::Scalar, number @ ..SCALAR_REGISTERS) => Reg::Scalar(number as u16),
                (File::Vector, number) if number < VECTOR_WORDS / files.lanes => Reg::Vector(number as u16),
                _ => return,
            };
            files.shadow(reg).fill(0);
            watch.wave.registers.sum_up(reg, files.shadow(reg), Origin::default);
        });
    }

    fn access(&mut self, value: Value, node: &Node) {
        let (block, access, args) = (self.listing.block, self.listing.accesses[&value], self.new.args(value));
        let operation = node.op.access().expect("it is one");
        let place = self.operands.place(&mut self.new.b, operation, node.shape, &args);
        let data = node.args.get(operand::DATA).map_or(&[][..], |&data| &block[data].args[..]);
        let old = match node.op {
            Op::Store(_) if operation.space == Space::Lds => {
                Some(self.new.b.access(Op::Load(operation), node.shape, &args[..operand::DATA]))
            }
            _ => None,
        };
        let mut stored = ArrayVec::new();
        for (word, &data) in (0..).zip(data.iter().take(operation.words())) {
            let (Followed { bits, sources, .. }, b) = (self.get(data), &mut self.new.b);
            let old = old.map_or(bits.value, |old| b.apply(Op::Word(word), &[old]));
            let [value, undefined, old] = [bits.value, bits.shadow, old].map(|it| self.operands.word(b, it));
            stored.push(Stored { value, undefined, sources, old });
        }
        let is_near = |other: &Node| {
            let distance = other.op.access().map_or(0, |it| it.displacement.abs_diff(operation.displacement));
            let address = operand::BASE..=operand::OFFSET;
            matches!(other.op, Op::Store(_))
                && (1..=NEIGHBOURHOOD).contains(&distance)
                && other.args[address.clone()] == node.args[address]
        };
        let is_global_store = matches!(node.op, Op::Store(_)) && operation.space == Space::Global;
        let announces = |(other, node): (Value, &Node)| match node.op {
            Op::Store(_) => self.listing.accesses[&other].class.is_atomic(),
            op => op == Op::Fence,
        };
        let is_announced = is_global_store && block.values().skip(value.index()).any(announces);
        let transfer = Transfer {
            access,
            place,
            stored,
            lost: self.lost_lanes(node, !data.is_empty()),
            source: self.new_source(),
            is_announced,
            has_neighbour: is_global_store && block.nodes.iter().any(is_near),
            may_save: is_global_store && data.iter().all(|&word| matches!(block[word].op, Op::Read(_))),
        };
        let (words, sources) =
            (if matches!(node.op, Op::Store(_)) { 0 } else { operation.words() }, Sources::one(transfer.source));
        let shadows: Vec<Reg> = (0..words)
            .map(|word| slot::result(self.lifting.registers, word, access.has_lanes, self.new.b.lanes()))
            .collect();
        self.call(None, shadows.clone(), move |watch, files| transfer.run(watch, files));

        self.new.copy(value);
        let mut words = vec![];
        for (word, shadow) in (0..).zip(shadows) {
            let word = self.new.b.apply(Op::Word(word), &[self.new.get(value)]);
            words.push(self.shadowed_by(word, self.follows_bits.then_some(shadow), sources));
        }
        self.loaded.insert(value, words);
    }

    /// The lanes of an access whose address is undefined, or whether they take part.
    fn lost_lanes(&mut self, node: &Node, writes: bool) -> ([Operand; 2], Sources) {
        let ([mask, base, offset], b) =
            (std::array::from_fn(|position| self.get(node.args[position])), &mut self.new.b);
        let [base_unknown, offset_unknown] = [base, offset].map(|part| any(b, part.bits.shadow));
        let unknown = b.or(base_unknown, offset_unknown);
        let unknown = b.and(unknown, mask.bits.value);
        // Which lanes load is harmless, as long as what they load goes unused.
        let unknown = if writes { b.or(unknown, mask.bits.shadow) } else { unknown };
        (self.operands.mask(b, unknown, node.shape == Shape::Lane), mask.sources.and(base.sources).and(offset.sources))
    }

    /// `undefined` has the bits of a value that steers the wave: a branch's condition, or EXEC.
    fn check_steering(&mut self, undefined: Value, sources: Sources, pc: u64, has_lanes: bool) {
        let is_undefined = any(&mut self.new.b, undefined);
        if self.new.b.as_constant(is_undefined) == Some(0) {
            return;
        }
        let lanes = has_lanes.then(|| self.operands.pair(&mut self.new.b, undefined));
        self.call(Some(is_undefined), vec![], move |watch, files| {
            watch.dispatch.report(Kind::Uninitialized, [pc, 0], || {
                let party =
                    watch.wave.party(pc, "branch", lanes.map(|lanes| Operand::pair(lanes, files).trailing_zeros()));
                watch.undefined_bug(party, "a branch depends on", watch.thread.origins.of(sources))
            });
        });
    }

    /// Takes the shadows that have been written into the wave's summary.
    fn sum_up(&mut self) {
        let mut written = std::mem::take(&mut self.written);
        written.sort_unstable();
        written.dedup();
        self.operands.read(written.iter().filter_map(|&reg| self.shadow(reg)).collect::<Vec<_>>());
        let written: Vec<_> = written.into_iter().map(|reg| (reg, self.sources[&reg])).collect();
        self.call(None, vec![], move |watch, files| {
            for &(reg, sources) in &written {
                watch.wave.registers.sum_up(reg, files.shadow(reg), || watch.thread.origins.of(sources));
            }
        });
    }

    fn finish(mut self) -> Block {
        let ((halves, sources, exec_pc), zero) = (self.undefined_exec, self.new.b.u32(0));
        let high = halves[1].filter(|_| self.new.b.lanes() == 64).unwrap_or(zero);
        let undefined_exec = self.new.b.pack(halves[0].unwrap_or(zero), high);
        self.check_steering(undefined_exec, sources, exec_pc, true);
        if let Exit::Branch { condition: steering, .. } | Exit::Indirect { pc: steering, .. } = self.new.old.exit {
            let (steering, b) = (self.get(steering), &mut self.new.b);
            // A branch on EXEC adds nothing to the finding about EXEC.
            let (undefined, is_new) = (any(b, steering.bits.shadow), b.equal(undefined_exec, 0));
            let undefined = b.and(undefined, is_new);
            self.check_steering(undefined, steering.sources, self.new.old.last_pc(), false);
        }
        self.sum_up();
        self.new.finish()
    }
}
