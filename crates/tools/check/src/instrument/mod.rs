//! Rewrites each lifted block, with a shadow beside every value and a probe before every access.

mod definedness;
pub mod slot;

use std::sync::Arc;

use definedness::{Shadowed, any, propagate};
use rustc_hash::FxHashMap;
use wavetank_ir::{
    Access, Address, Block, Builder, Exit, File, Frontend, Node, Op, Probe, ProbeCall, Reg, SCALAR_REGISTERS, Shape,
    Sign, Space, Type, VECTOR_WORDS, Value, operand, scalar,
};
use wavetank_isa::Target;
use wavetank_machine::Wave;

use crate::memory::{AccessProbe, Site};
use crate::progress::{BlockStart, Steering, Unfollowed};
use crate::{Checker, Kind, lock};

/// The lifter, with checks.
pub struct Instrumenter {
    checker: Arc<Checker>,
    target: Target,
    lifter: Arc<dyn Frontend>,
}

/// Sets the shadows of a new wave's registers. Those of further vector registers are set as blocks name them.
pub fn define_inputs(wave: &mut Wave, scalars: usize, vectors: usize) {
    let (lanes, (scalar_shadows, vector_shadows)) = (wave.lanes(), wave.tool_registers());
    let general = usize::from(scalar::VCC);
    scalar_shadows.fill(0);
    scalar_shadows[scalars.min(general)..general].fill(!0);
    vector_shadows[..vectors * lanes].fill(0);
}

impl Instrumenter {
    pub fn new(checker: Arc<Checker>, target: Target, lifter: Arc<dyn Frontend>) -> Instrumenter {
        Instrumenter { checker, target, lifter }
    }
}

impl Frontend for Instrumenter {
    fn lift(&self, code: &[u8], builder: Builder) -> Block {
        let block = self.lifter.lift(code, builder.clone());
        let (values, loaded, undefined_exec) = Default::default();
        let follows_bits = self.checker.wants(Kind::Uninitialized);
        Rewriter { tool: self, block: &block, code, b: builder, follows_bits, values, loaded, undefined_exec }.rewrite()
    }
}

struct Rewriter<'a> {
    tool: &'a Instrumenter,
    block: &'a Block,
    code: &'a [u8],
    b: Builder,
    /// If not, every shadow is the constant 0 and folds away.
    follows_bits: bool,
    /// For each node so far that has a plain value.
    values: Vec<Option<Shadowed>>,
    /// The words of each load and atomic.
    loaded: FxHashMap<Value, Vec<Shadowed>>,
    /// The shadows of the halves of EXEC that the block writes, and the instruction that they come from.
    undefined_exec: ([Option<Value>; 2], u64),
}

fn is_exec(reg: Reg) -> bool {
    matches!(reg, Reg::Scalar(number) if number & !1 == scalar::EXEC)
}

impl Rewriter<'_> {
    fn rewrite(mut self) -> Block {
        let (block, checker) = (self.block, &self.tool.checker);
        let named = block.nodes.iter().flat_map(|node| match node.op {
            Op::Read(reg) | Op::Write(reg) => vec![reg],
            op => block.registers_changed(op),
        });
        let vectors = named
            .filter(|&reg| self.is_guest(reg))
            .filter_map(|reg| if let Reg::Vector(number) = reg { Some(usize::from(number) + 1) } else { None })
            .max();
        let wants_hazards = checker.wants(Kind::MissingWait) || checker.wants(Kind::MissingNop);
        let code = wants_hazards.then(|| &self.code[..block.code_bytes()]);
        self.probe(BlockStart::new(self.tool.target, block.location, code, vectors.unwrap_or(0)), vec![], vec![]);

        let mut begun = 0;
        for (value, node) in (0..).map(Value).zip(&block.nodes) {
            let end = (node.origin as usize + 1).clamp(begun, block.instructions.len());
            block.instructions[std::mem::replace(&mut begun, end)..end]
                .iter()
                .for_each(|&next| self.b.begin_instruction(next));
            let rewritten = self.node(value, node);
            self.values.push(rewritten);
        }
        block.instructions[begun..].iter().for_each(|&next| self.b.begin_instruction(next));
        self.finish()
    }

    fn get(&self, value: Value) -> Shadowed {
        self.values[value.index()].expect("operands have values")
    }

    fn defined(&mut self, value: Value) -> Shadowed {
        Shadowed { value, shadow: self.b.constant(self.b.ty(value), 0), whole: true }
    }

    /// The others belong to a tool whose blocks these are.
    fn is_guest(&self, reg: Reg) -> bool {
        match reg {
            Reg::Scalar(number) => usize::from(number) < SCALAR_REGISTERS,
            Reg::Vector(number) => usize::from(number) < VECTOR_WORDS / self.b.lanes(),
        }
    }

    /// The register that holds another's shadow. EXEC has none: it is checked where it is written.
    fn shadow_register(&self, reg: Reg) -> Option<Reg> {
        let shadow = match reg {
            Reg::Scalar(number) => Reg::Scalar(number + SCALAR_REGISTERS as u16),
            Reg::Vector(number) => Reg::Vector(number + (VECTOR_WORDS / self.b.lanes()) as u16),
        };
        (self.follows_bits && self.is_guest(reg) && !is_exec(reg)).then_some(shadow)
    }

    /// `value`, with its shadow in a register.
    fn shadowed_by(&mut self, value: Value, register: Option<Reg>) -> Shadowed {
        match register {
            Some(register) => Shadowed { value, shadow: self.b.read(register), whole: false },
            None => self.defined(value),
        }
    }

    fn probe(&mut self, probe: impl Probe + 'static, reads: Vec<Reg>, writes: Vec<Reg>) {
        self.b.probe(ProbeCall { probe: Arc::new(probe), reads, writes });
    }

    /// Puts a `B32` or a `B64` into slots, and adds them to `reads`.
    fn pass(&mut self, reads: &mut Vec<Reg>, shape: Shape, first: usize, value: Value) {
        let words =
            if self.b.ty(value) == Type::B64 { vec![self.b.low(value), self.b.high(value)] } else { vec![value] };
        for (slot, word) in (first..).zip(words) {
            reads.push(slot::register(slot, shape, self.b.lanes()));
            self.b.write(reads[reads.len() - 1], word);
        }
    }

    /// A `Bool` as a `B64` with a bit for each lane, or with one bit if `shape` is the wave's.
    fn bits(&mut self, truth: Value, shape: Shape) -> Value {
        let bits = if shape == Shape::Lane { self.b.ballot(truth) } else { self.b.bool_to_word(truth) };
        if self.b.ty(bits) == Type::B64 { bits } else { self.b.widen(Sign::Unsigned, bits) }
    }

    fn node(&mut self, value: Value, node: &Node) -> Option<Shadowed> {
        match node.op {
            Op::Const(bits) => {
                let constant = self.b.constant(node.ty, bits);
                return Some(self.defined(constant));
            }
            Op::Read(reg) => {
                let read = self.b.read(reg);
                return Some(self.shadowed_by(read, self.shadow_register(reg)));
            }
            Op::ReadIndexed(file) => {
                let read = self.b.read_indexed(file, self.get(node.args[0]).value);
                return Some(self.defined(read));
            }
            Op::Clock => {
                let now = self.b.clock();
                return Some(self.defined(now));
            }
            Op::Word(word) => return Some(self.loaded[&node.args[0]][usize::from(word)]),
            Op::Write(reg) => self.write(reg, node.args[0]),
            Op::WriteIndexed(file) => self.write_indexed(file, node),
            Op::Matrix(number) => {
                self.b.matrix(self.block.matrices[number as usize].clone());
                // GEMMs multiply whole tiles of which they keep only part, so products count as defined.
                let zero = self.b.u32(0);
                for reg in self.block.registers_changed(node.op) {
                    self.shadow_register(reg).into_iter().for_each(|shadow| self.b.write(shadow, zero));
                }
            }
            Op::Probe(number) => self.b.probe(self.block.probes[number as usize].clone()),
            Op::Fence => self.b.fence(),
            Op::Words => {}
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => self.access(value, node, access),
            op => {
                let args: Vec<Shadowed> = node.args.iter().map(|&arg| self.get(arg)).collect();
                let result = self.b.apply(op, &args.iter().map(|arg| arg.value).collect::<Vec<_>>());
                let all_defined = args.iter().all(|arg| self.b.as_constant(arg.shadow) == Some(0));
                return Some(if all_defined {
                    self.defined(result)
                } else {
                    propagate(&mut self.b, op, result, &args)
                });
            }
        }
        None
    }

    fn write(&mut self, reg: Reg, source: Value) {
        let Shadowed { value, shadow, .. } = self.get(source);
        self.b.write(reg, value);
        match (self.shadow_register(reg), reg) {
            (Some(register), _) => self.b.write(register, shadow),
            (None, Reg::Scalar(number)) if is_exec(reg) => {
                self.undefined_exec.0[usize::from(number & 1)] = Some(shadow);
                self.undefined_exec.1 = self.block.pc_of(&self.block[source]);
            }
            _ => {}
        }
    }

    fn write_indexed(&mut self, file: File, node: &Node) {
        let (number, mut reads) = (self.get(node.args[0]).value, vec![]);
        if self.follows_bits {
            self.pass(&mut reads, Shape::Wave, slot::STEP, number);
            // The builder stores and forgets the whole file around an indexed write, shadows included.
            self.b.write_indexed(file, number, self.get(node.args[1]).value);
            self.probe(if file == File::Scalar { Unfollowed::Scalar } else { Unfollowed::Vector }, reads, vec![]);
        } else {
            self.b.write_indexed(file, number, self.get(node.args[1]).value);
        }
    }

    fn access(&mut self, value: Value, node: &Node, access: Access) {
        let [mask, base, offset, room, step] = std::array::from_fn(|position| self.get(node.args[position]));
        let data: Vec<Shadowed> = node
            .args
            .get(operand::DATA)
            .map_or(vec![], |&data| self.block[data].args.iter().map(|&word| self.get(word)).collect());
        let (shape, mut reads) = (node.shape, vec![]);

        let wide_offset = self.b.widen(Sign::Unsigned, offset.value);
        let start = if access.space == Space::Global { self.b.add(base.value, wide_offset) } else { offset.value };
        self.pass(&mut reads, shape, slot::ADDRESS, start);
        let is_ranged = self.b.as_constant(room.value) != Some(0xffff_ffff);
        if is_ranged {
            self.pass(&mut reads, shape, slot::ROOM, room.value);
        }
        for (word, data) in data.iter().enumerate().take(access.words()) {
            self.pass(&mut reads, shape, slot::DATA + word, data.value);
            self.pass(&mut reads, shape, slot::SHADOW + word, data.shadow);
        }
        let [base_unknown, offset_unknown] = [base, offset].map(|part| any(&mut self.b, part.shadow));
        let unknown = self.b.or(base_unknown, offset_unknown);
        let unknown = self.b.and(unknown, mask.value);
        // Which lanes load is harmless, as long as what they load goes unused.
        let unknown = if data.is_empty() { unknown } else { self.b.or(unknown, mask.shadow) };
        for (slot, truth) in [(slot::MASK, mask.value), (slot::UNDEFINED, unknown)] {
            let bits = self.bits(truth, shape);
            self.pass(&mut reads, Shape::Wave, slot, bits);
        }
        self.pass(&mut reads, Shape::Wave, slot::STEP, step.value);

        let (pc, lanes) = (self.block.pc_of(node), self.b.lanes());
        let is_used = self.block.nodes[value.index()..]
            .iter()
            .take(access.words() + 1)
            .any(|user| user.args.first() == Some(&value));
        let results = if matches!(node.op, Op::Store(_)) { 0 } else { access.words() };
        let shadows: Vec<Reg> = (0..results).map(|word| slot::register(slot::SHADOW + word, shape, lanes)).collect();
        let site = Site { pc, bytes: access.bytes, action: node.op.into() };
        let number = lock(&self.tool.checker.sites).number(site);
        self.probe(AccessProbe { site, number, access, shape, is_ranged, is_used }, reads, shadows.clone());

        let [mask, base, offset, room, step] = [mask, base, offset, room, step].map(|part| part.value);
        let address = access.address([mask, base, offset, room, step]);
        let words = self.repeat_access(node, address, access, &data.iter().map(|word| word.value).collect::<Vec<_>>());
        let words = words
            .into_iter()
            .zip(shadows)
            .map(|(word, shadow)| self.shadowed_by(word, self.follows_bits.then_some(shadow)))
            .collect();
        self.loaded.insert(value, words);
    }

    /// Makes the access itself, and gives the words that it reads.
    fn repeat_access(&mut self, node: &Node, address: Address, access: Access, data: &[Value]) -> Vec<Value> {
        let b = &mut self.b;
        match node.op {
            Op::Atomic(_, atomic) if access.bytes == 8 => {
                let operands: Vec<Value> = data.chunks(2).map(|pair| b.pack(pair[0], pair[1])).collect();
                let old = b.atomic(node.shape, address, atomic, &operands);
                vec![b.low(old), b.high(old)]
            }
            Op::Atomic(_, atomic) => vec![b.atomic(node.shape, address, atomic, data)],
            Op::Store(_) => {
                b.store(node.shape, address, access.bytes, data);
                vec![]
            }
            _ => b.load(node.shape, address, access.bytes).to_vec(),
        }
    }

    fn check_steering(&mut self, undefined: Value, probe: Steering) {
        if self.b.as_constant(undefined) != Some(0) {
            let mut reads = vec![];
            self.pass(&mut reads, Shape::Wave, slot::UNDEFINED, undefined);
            self.probe(probe, reads, vec![]);
        }
    }

    fn finish(mut self) -> Block {
        let ((halves, exec_pc), zero) = (self.undefined_exec, self.b.u32(0));
        let high = halves[1].filter(|_| self.b.lanes() == 64).unwrap_or(zero);
        let undefined_exec = self.b.pack(halves[0].unwrap_or(zero), high);
        self.check_steering(undefined_exec, Steering { pc: exec_pc, is_exec: true });

        let mut exit = self.block.exit.clone();
        if let Exit::Branch { condition: steering, .. } | Exit::Indirect { pc: steering, .. } = exit {
            let shadow = self.get(steering).shadow;
            // A branch on EXEC adds nothing to the finding about EXEC.
            let (undefined, is_new) = (any(&mut self.b, shadow), self.b.equal(undefined_exec, 0));
            let undefined = self.b.and(undefined, is_new);
            let undefined = self.bits(undefined, Shape::Wave);
            self.check_steering(undefined, Steering { pc: self.block.last_pc(), is_exec: false });
        }
        if let Exit::Service { .. } = exit {
            self.probe(Unfollowed::Lds, vec![], vec![]);
        }
        exit.values_mut().into_iter().flatten().for_each(|value| *value = self.get(*value).value);
        self.b.finish(exit)
    }
}
