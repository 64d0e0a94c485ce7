//! Copies a block through a builder, so that what is substituted folds.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, File, Node, Op, Sign, Type, Value, operand};

/// A copy under way. First come the guard's operands, and then, in [`Rebuild::finish`], the guard and the rest.
pub struct Rebuild<'a> {
    old: &'a Block,
    pub b: Builder,
    /// For each old node that has been copied, its new value. That of a load is unused.
    values: Vec<Option<Value>>,
    /// The words of each load and atomic.
    loaded: FxHashMap<Value, ArrayVec<Value, 16>>,
    addresses: FxHashMap<Value, ([Value; 2], i32)>,
    /// The old origin that each of the builder's stands for.
    origins: Vec<u32>,
    /// The guard fails if this `Bool` is true, or this word has its top bit set.
    fails: Value,
    top_bits: Value,
}

impl<'a> Rebuild<'a> {
    pub fn new(old: &'a Block) -> Rebuild<'a> {
        let mut b = Builder::new(old.location);
        let (fails, top_bits, (loaded, addresses, origins)) = (b.bool(false), b.u32(0), Default::default());
        Rebuild { old, b, values: vec![None; old.nodes.len()], loaded, addresses, origins, fails, top_bits }
    }

    /// Copies an old value now, along with its operands.
    pub fn early(&mut self, value: Value) -> Value {
        let mut stack = vec![value];
        while let Some(&top) = stack.last() {
            match self.old[top].args.iter().find(|arg| self.values[arg.index()].is_none()) {
                Some(&missing) if self.values[top.index()].is_none() => stack.push(missing),
                _ => self.copy(stack.pop().unwrap_or(top)),
            }
        }
        self.new_value(value)
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        self.values[old.index()] = Some(new);
    }

    /// Gives an old access a new base and offset, and adds to its displacement.
    pub fn readdress(&mut self, access: Value, parts: [Value; 2], further: i32) {
        self.addresses.insert(access, (parts, further));
    }

    /// Makes the guard fail unless a `Bool` is true.
    pub fn require(&mut self, holds: Value) {
        let fails = self.b.not(holds);
        self.forbid(fails);
    }

    /// Makes the guard fail if a `Bool` is true.
    pub fn forbid(&mut self, fails: Value) {
        self.fails = self.b.or(self.fails, fails);
    }

    /// Makes the guard fail if a value has its top bit set. Many such tests cost little more than one.
    pub fn forbid_top_bit(&mut self, value: Value) {
        let word = if self.b.ty(value) == Type::B64 { self.b.high(value) } else { value };
        self.top_bits = self.b.or(self.top_bits, word);
    }

    /// The new block.
    pub fn finish(mut self) -> Block {
        let is_set = self.b.less(Sign::Signed, self.top_bits, 0);
        self.forbid(is_set);
        let (holds, nowhere) = (self.b.not(self.fails), self.b.u32(u32::MAX));
        let holds = self.b.bool_to_word(holds);
        self.b.write_indexed(File::Scalar, nowhere, holds);
        (0..self.old.nodes.len() as u32).for_each(|index| self.copy(Value(index)));
        let mut exit = self.old.exit.clone();
        exit.values_mut().into_iter().flatten().for_each(|value| *value = self.new_value(*value));
        let mut block = self.b.finish(exit);
        block.nodes.iter_mut().for_each(|node| node.origin = self.origins[node.origin as usize]);
        block.instructions.clone_from(&self.old.instructions);
        block
    }

    fn new_value(&self, old: Value) -> Value {
        self.values[old.index()].expect("operands are copied first")
    }

    fn copy(&mut self, value: Value) {
        if self.values[value.index()].is_some() {
            return;
        }
        let node = &self.old[value];
        if self.origins.last() != Some(&node.origin) {
            self.origins.push(node.origin);
            self.b.begin_instruction(self.old.instructions[node.origin as usize]);
        }
        let args: ArrayVec<Value, 6> = node.args.iter().map(|&arg| self.new_value(arg)).collect();
        let new = match node.op {
            Op::Const(bits) => self.b.constant(node.ty, bits),
            Op::Read(reg) => self.b.read(reg),
            Op::ReadIndexed(file) => self.b.read_indexed(file, args[0]),
            Op::Word(word) => self.loaded[&node.args[0]][usize::from(word)],
            Op::Clock => self.b.clock(),
            op if op.has_effect() || op == Op::Words => {
                self.copy_effect(value, node, &args);
                self.fails
            }
            op => self.b.apply(op, &args),
        };
        self.replace(value, new);
    }

    fn copy_effect(&mut self, value: Value, node: &Node, args: &[Value]) {
        match node.op {
            Op::Write(reg) => self.b.write(reg, args[0]),
            Op::WriteIndexed(file) => self.b.write_indexed(file, args[0], args[1]),
            Op::Fence => self.b.fence(),
            Op::Matrix(number) => self.b.matrix(self.old.matrices[number as usize].clone()),
            Op::Probe(number) => self.b.probe(self.old.probes[number as usize].clone()),
            _ => self.copy_access(value, node, args),
        }
    }

    fn copy_access(&mut self, value: Value, node: &Node, args: &[Value]) {
        let Some(access) = node.op.access() else { return };
        let ([base, offset], further) =
            self.addresses.get(&value).copied().unwrap_or(([args[operand::BASE], args[operand::OFFSET]], 0));
        let [mask, room, step] = [operand::MASK, operand::ROOM, operand::STEP].map(|position| args[position]);
        let address = access.address([mask, base, offset, room, step]).displaced(further);
        let words = node.args.get(operand::DATA).into_iter().flat_map(|&data| &self.old[data].args);
        let words: Vec<Value> = words.map(|&word| self.new_value(word)).collect();
        let results = match node.op {
            Op::Load(_) => self.b.load(node.shape, address, access.bytes),
            Op::Atomic(_, atomic) if access.bytes == 4 => {
                [self.b.atomic(node.shape, address, atomic, &words)].into_iter().collect()
            }
            Op::Atomic(_, atomic) => {
                let data: Vec<Value> = words.chunks(2).map(|pair| self.b.pack(pair[0], pair[1])).collect();
                let old = self.b.atomic(node.shape, address, atomic, &data);
                [self.b.low(old), self.b.high(old)].into_iter().collect()
            }
            _ => return self.b.store(node.shape, address, access.bytes, &words),
        };
        self.loaded.insert(value, results);
    }
}
