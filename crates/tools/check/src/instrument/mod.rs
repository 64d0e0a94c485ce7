//! Rewrites each lifted block, with a shadow beside every value and a probe before every access.

mod definedness;
pub mod slot;

use definedness::{Shadowed, any, propagate};
use rustc_hash::FxHashMap;
use wavetank_device::tool::{Lifting, Probed, ToolRegisters};
use wavetank_ir::{
    Access, Block, Exit, File, Node, Op, Reg, Rewriter, SCALAR_REGISTERS, Shape, Sign, Space, Type, VECTOR_WORDS,
    Value, operand, scalar,
};
use wavetank_machine::{Wave, lock};

use crate::control_flow::{BlockStart, Steering, Unfollowed};
use crate::memory::{AccessProbe, Site};
use crate::{Checker, Kind};

/// Sets the shadows of a new wave's registers. Those of further vector registers are set as blocks name them.
pub fn define_inputs(registers: ToolRegisters, wave: &mut Wave, scalars: usize, vectors: usize) {
    let (lanes, (scalar_shadows, vector_shadows)) = (wave.lanes(), registers.of(wave));
    let general = usize::from(scalar::VCC);
    scalar_shadows.fill(0);
    scalar_shadows[scalars.min(general)..general].fill(!0);
    vector_shadows[..vectors * lanes].fill(0);
}

pub fn add_checks(checker: &Checker, block: &Block, lifting: &Lifting) -> Block {
    let shadowing = Shadowing {
        checker,
        registers: lifting.registers,
        new: Rewriter::new(block, lifting.builder.clone()),
        follows_bits: checker.wants(Kind::Uninitialized),
        values: vec![],
        loaded: FxHashMap::default(),
        undefined_exec: ([None; 2], 0),
    };
    shadowing.rewrite(lifting)
}

struct Shadowing<'a> {
    checker: &'a Checker,
    registers: ToolRegisters,
    new: Rewriter<'a>,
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

impl Shadowing<'_> {
    fn rewrite(mut self, lifting: &Lifting) -> Block {
        let (block, checker) = (self.new.old, self.checker);
        let named = block.nodes.iter().flat_map(|node| match node.op {
            Op::Read(reg) | Op::Write(reg) => vec![reg],
            op => block.registers_changed(op),
        });
        let vectors = named
            .filter(|&reg| self.is_guest(reg))
            .filter_map(|reg| if let Reg::Vector(number) = reg { Some(usize::from(number) + 1) } else { None })
            .max();
        let wants_hazards =
            [Kind::MissingWait, Kind::MissingNop, Kind::RegisterOverrun].iter().any(|&it| checker.wants(it));
        let code = wants_hazards.then(|| &lifting.code[..block.code_bytes()]);
        let start = BlockStart::new(lifting.target, block.location, code, vectors.unwrap_or(0));
        self.probe(vec![], vec![], move |probed| start.run(probed));

        while let Some((value, node)) = self.new.next_node() {
            let shadowed = self.node(value, node);
            self.values.push(shadowed);
        }
        self.finish()
    }

    fn get(&self, value: Value) -> Shadowed {
        self.values[value.index()].expect("operands have values")
    }

    fn defined(&mut self, value: Value) -> Shadowed {
        Shadowed { value, shadow: self.new.b.constant(self.new.b.ty(value), 0), whole: true }
    }

    /// The others belong to other tools.
    fn is_guest(&self, reg: Reg) -> bool {
        match reg {
            Reg::Scalar(number) => usize::from(number) < SCALAR_REGISTERS,
            Reg::Vector(number) => usize::from(number) < VECTOR_WORDS / self.new.b.lanes(),
        }
    }

    /// The register that holds another's shadow. EXEC has none: it is checked where it is written.
    fn shadow_register(&self, reg: Reg) -> Option<Reg> {
        let shadow = match reg {
            Reg::Scalar(number) => self.registers.scalar(number.into()),
            Reg::Vector(number) => self.registers.vector(number.into(), self.new.b.lanes()),
        };
        (self.follows_bits && self.is_guest(reg) && !is_exec(reg)).then_some(shadow)
    }

    /// `value`, with its shadow in a register.
    fn shadowed_by(&mut self, value: Value, register: Option<Reg>) -> Shadowed {
        match register {
            Some(register) => Shadowed { value, shadow: self.new.b.read(register), whole: false },
            None => self.defined(value),
        }
    }

    fn probe(&mut self, reads: Vec<Reg>, writes: Vec<Reg>, run: impl Fn(Probed) + Send + Sync + 'static) {
        self.new.b.probe(self.registers.probe(reads, writes, run));
    }

    /// Puts a `B32` or a `B64` into slots, and adds them to `reads`.
    fn pass(&mut self, reads: &mut Vec<Reg>, shape: Shape, first: usize, value: Value) {
        let words = if self.new.b.ty(value) == Type::B64 {
            vec![self.new.b.low(value), self.new.b.high(value)]
        } else {
            vec![value]
        };
        for (slot, word) in (first..).zip(words) {
            reads.push(slot::register(self.registers, slot, shape, self.new.b.lanes()));
            self.new.b.write(reads[reads.len() - 1], word);
        }
    }

    /// A `Bool` as a `B64` with a bit for each lane, or with one bit if `shape` is the wave's.
    fn bits(&mut self, truth: Value, shape: Shape) -> Value {
        let bits = if shape == Shape::Lane { self.new.b.ballot(truth) } else { self.new.b.bool_to_word(truth) };
        if self.new.b.ty(bits) == Type::B64 { bits } else { self.new.b.widen(Sign::Unsigned, bits) }
    }

    /// Copies a node along with what follows its bits.
    fn node(&mut self, value: Value, node: &Node) -> Option<Shadowed> {
        match node.op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => self.access(value, node, access),
            Op::WriteIndexed(file) if self.follows_bits => self.write_indexed(value, file),
            _ => self.new.copy(value),
        }
        match node.op {
            Op::Read(reg) => return Some(self.shadowed_by(self.new.get(value), self.shadow_register(reg))),
            Op::Const(_) | Op::ReadIndexed(_) | Op::Clock => return Some(self.defined(self.new.get(value))),
            Op::Word(word) => return Some(self.loaded[&node.args[0]][usize::from(word)]),
            Op::Write(reg) => self.write_shadow(reg, node.args[0]),
            Op::Matrix(_) => {
                // GEMMs multiply whole tiles of which they keep only part, so products count as defined.
                let zero = self.new.b.u32(0);
                for reg in self.new.old.registers_changed(node.op) {
                    if let Some(shadow) = self.shadow_register(reg) {
                        self.new.b.write(shadow, zero);
                    }
                }
            }
            op if op.has_effect() || op == Op::Words => {}
            op => {
                let args: Vec<Shadowed> = node.args.iter().map(|&arg| self.get(arg)).collect();
                let result = self.new.get(value);
                let all_defined = args.iter().all(|arg| self.new.b.as_constant(arg.shadow) == Some(0));
                return Some(if all_defined {
                    self.defined(result)
                } else {
                    propagate(&mut self.new.b, op, result, &args)
                });
            }
        }
        None
    }

    fn write_shadow(&mut self, reg: Reg, source: Value) {
        let shadow = self.get(source).shadow;
        match (self.shadow_register(reg), reg) {
            (Some(register), _) => self.new.b.write(register, shadow),
            (None, Reg::Scalar(number)) if is_exec(reg) => {
                self.undefined_exec.0[usize::from(number & 1)] = Some(shadow);
                self.undefined_exec.1 = self.new.old.pc_of(&self.new.old[source]);
            }
            _ => {}
        }
    }

    fn write_indexed(&mut self, value: Value, file: File) {
        let mut reads = vec![];
        self.pass(&mut reads, Shape::Wave, slot::STEP, self.new.args(value)[0]);
        // The builder stores and forgets the whole file around an indexed write, shadows included.
        self.new.copy(value);
        let write = if file == File::Scalar { Unfollowed::Scalar } else { Unfollowed::Vector };
        self.probe(reads, vec![], move |probed| write.run(probed));
    }

    fn access(&mut self, value: Value, node: &Node, access: Access) {
        let [mask, base, offset, room, step] = std::array::from_fn(|position| self.get(node.args[position]));
        let data: Vec<Shadowed> = node
            .args
            .get(operand::DATA)
            .map_or(vec![], |&data| self.new.old[data].args.iter().map(|&word| self.get(word)).collect());
        let (shape, mut reads) = (node.shape, vec![]);

        let wide_offset = self.new.b.widen(Sign::Unsigned, offset.value);
        let start = if access.space == Space::Global { self.new.b.add(base.value, wide_offset) } else { offset.value };
        self.pass(&mut reads, shape, slot::ADDRESS, start);
        let is_ranged = self.new.b.as_constant(room.value) != Some(0xffff_ffff);
        if is_ranged {
            self.pass(&mut reads, shape, slot::ROOM, room.value);
        }
        for (word, data) in data.iter().enumerate().take(access.words()) {
            self.pass(&mut reads, shape, slot::DATA + word, data.value);
            self.pass(&mut reads, shape, slot::SHADOW + word, data.shadow);
        }
        let [base_unknown, offset_unknown] = [base, offset].map(|part| any(&mut self.new.b, part.shadow));
        let unknown = self.new.b.or(base_unknown, offset_unknown);
        let unknown = self.new.b.and(unknown, mask.value);
        // Which lanes load is harmless, as long as what they load goes unused.
        let unknown = if data.is_empty() { unknown } else { self.new.b.or(unknown, mask.shadow) };
        for (slot, truth) in [(slot::MASK, mask.value), (slot::UNDEFINED, unknown)] {
            let bits = self.bits(truth, shape);
            self.pass(&mut reads, Shape::Wave, slot, bits);
        }
        self.pass(&mut reads, Shape::Wave, slot::STEP, step.value);

        let (pc, lanes) = (self.new.old.pc_of(node), self.new.b.lanes());
        let is_used = self.new.old.nodes[value.index()..].iter().any(|user| user.args.first() == Some(&value));
        let results = if matches!(node.op, Op::Store(_)) { 0 } else { access.words() };
        let shadows: Vec<Reg> =
            (0..results).map(|word| slot::register(self.registers, slot::SHADOW + word, shape, lanes)).collect();
        let site = Site { pc, bytes: access.bytes, action: node.op.into() };
        let number = lock(&self.checker.sites).number(site);
        let probe = AccessProbe { site, number, access, shape, is_ranged, is_used };
        self.probe(reads, shadows.clone(), move |probed| probe.run(probed));

        self.new.copy(value);
        let mut words = vec![];
        for (word, shadow) in (0..).zip(shadows) {
            let word = self.new.b.apply(Op::Word(word), &[self.new.get(value)]);
            words.push(self.shadowed_by(word, self.follows_bits.then_some(shadow)));
        }
        self.loaded.insert(value, words);
    }

    fn check_steering(&mut self, undefined: Value, probe: Steering) {
        if self.new.b.as_constant(undefined) != Some(0) {
            let mut reads = vec![];
            self.pass(&mut reads, Shape::Wave, slot::UNDEFINED, undefined);
            self.probe(reads, vec![], move |probed| probe.run(probed));
        }
    }

    fn finish(mut self) -> Block {
        let ((halves, exec_pc), zero) = (self.undefined_exec, self.new.b.u32(0));
        let high = halves[1].filter(|_| self.new.b.lanes() == 64).unwrap_or(zero);
        let undefined_exec = self.new.b.pack(halves[0].unwrap_or(zero), high);
        self.check_steering(undefined_exec, Steering { pc: exec_pc, is_exec: true });

        let exit = &self.new.old.exit;
        if let Exit::Branch { condition: steering, .. } | Exit::Indirect { pc: steering, .. } = *exit {
            let shadow = self.get(steering).shadow;
            // A branch on EXEC adds nothing to the finding about EXEC.
            let (undefined, is_new) = (any(&mut self.new.b, shadow), self.new.b.equal(undefined_exec, 0));
            let undefined = self.new.b.and(undefined, is_new);
            let undefined = self.bits(undefined, Shape::Wave);
            self.check_steering(undefined, Steering { pc: self.new.old.last_pc(), is_exec: false });
        }
        if let Exit::Service { .. } = exit {
            self.probe(vec![], vec![], |probed| Unfollowed::Lds.run(probed));
        }
        self.new.finish()
    }
}
