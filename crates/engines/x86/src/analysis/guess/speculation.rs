//! A block that is being rewritten under guesses, and the guard that tests them.

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Op, Rewriter, Sign, Type, Value, operand};

use super::addends::addend;

/// First come the guard's operands, and then, in [`Speculation::finish`], the guard and the rest of the block.
pub struct Speculation<'a> {
    pub code: Rewriter<'a>,
    /// For some old accesses: a new base and offset, and what to add to the displacement.
    pub addresses: FxHashMap<Value, ([Value; 2], i32)>,
    /// For some old reads: the scalar that atomics add in their place.
    pub addends: FxHashMap<Value, Value>,
    /// The guard fails if this `Bool` is true, or this word has its top bit set.
    fails: Value,
    top_bits: Value,
}

impl<'a> Speculation<'a> {
    pub fn new(old: &'a Block) -> Speculation<'a> {
        let mut code = Rewriter::new(old, Builder::new(old.location));
        let (fails, top_bits) = (code.b.bool(false), code.b.u32(0));
        Speculation { code, addresses: FxHashMap::default(), addends: FxHashMap::default(), fails, top_bits }
    }

    /// Makes the guard fail if a `Bool` is true.
    pub fn forbid(&mut self, fails: Value) {
        self.fails = self.code.b.or(self.fails, fails);
    }

    /// Makes the guard fail if two values differ in their top bit. Many such tests cost little more than one.
    pub fn require_same_top_bit(&mut self, first: Value, second: Value) {
        let b = &mut self.code.b;
        let changed = b.xor(first, second);
        let word = if b.ty(changed) == Type::B64 { b.high(changed) } else { changed };
        self.top_bits = b.or(self.top_bits, word);
    }

    /// The new block.
    pub fn finish(mut self) -> Block {
        let is_set = self.code.b.less(Sign::Signed, self.top_bits, 0);
        self.forbid(is_set);
        let holds = self.code.b.not(self.fails);
        self.code.b.guard(holds);
        while let Some((value, node)) = self.code.next_node() {
            let mut op = node.op;
            if let Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) = &mut op
                && let Some(&([base, offset], further)) = self.addresses.get(&value)
            {
                let mut args = self.code.args(value);
                (args[operand::BASE], args[operand::OFFSET]) = (base, offset);
                access.displacement = access.displacement.wrapping_add(further);
                self.code.copy_as(value, op, &args);
            } else if let Some(&first) = addend(self.code.old, node).and_then(|read| self.addends.get(&read)) {
                let mut args = self.code.args(value);
                args[operand::DATA] = self.code.b.apply(Op::Words, &[first]);
                self.code.copy_as(value, op, &args);
            }
        }
        self.code.finish()
    }
}
