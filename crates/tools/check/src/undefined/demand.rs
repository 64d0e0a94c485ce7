//! Which lanes of which registers a block needs defined, if it is to run without shadows, and which it then defines.
//!
//! A write under EXEC reads the register's old value only to keep it in the other lanes. That is no use of it.

use rustc_hash::FxHashSet;
use wavetank_ir::{Block, Op, Reg, Shape, Type, Value, operand};
use wavetank_machine::each_lane;

use super::RegisterSets;

/// Further masks count as all lanes.
const MOST_MASKS: usize = 12;
/// A set of masks has a bit for each. The first stands for all lanes.
const ALL: u64 = 1;

/// Some lanes, by a value that is known before the block runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    All,
    Where(Value),
    One(Value),
}

#[derive(Debug)]
pub struct Demand {
    pub masks: Vec<Wanted>,
    pub reads: RegisterSets,
    pub writes: RegisterSets,
    /// Writes whose result is undefined just where one register is: that register, the one written, and the mask.
    pub carries: Vec<(Reg, Reg, usize)>,
    /// The masks that must have every lane, since a shuffle makes the others' values undefined.
    pub full: Vec<usize>,
    /// Whether the block can't run without shadows.
    pub is_impossible: bool,
}

struct Analysis<'a> {
    block: &'a Block,
    is_early: &'a [bool],
    masks: Vec<Wanted>,
    /// For each node, the set of masks in which it is used.
    used: Vec<u64>,
    /// For each `B64`, whether its high word is. Compilers leave that of a 64-bit addend unwritten if they need only the
    /// low word of the sum.
    is_high_used: Vec<bool>,
    carries: Vec<(Value, Reg, usize)>,
}

impl Demand {
    /// `is_early` marks the values that are known before the block runs, `is_followed` the registers that have
    /// shadows, and `shuffled` the masks of lanes that offer their values to shuffles.
    pub fn of(block: &Block, is_early: &[bool], is_followed: impl Fn(Reg) -> bool, shuffled: &[Value]) -> Demand {
        let (used, is_high_used) = (vec![0; block.nodes.len()], vec![false; block.nodes.len()]);
        let mut analysis = Analysis { block, is_early, masks: vec![Wanted::All], used, is_high_used, carries: vec![] };
        let (mut reads, mut writes, mut whole) =
            (RegisterSets::default(), RegisterSets::default(), FxHashSet::default());
        let (mut inputs, mut is_impossible) = (vec![], false);
        for (value, node) in block.values() {
            match node.op {
                Op::Write(reg) if is_followed(reg) => {
                    let masks = analysis.write(reg, node.args[0], block.matrices.is_empty() && block.probes.is_empty());
                    each_lane(masks).for_each(|mask| writes.add(reg, mask));
                    whole.extend((masks == ALL).then_some(reg));
                }
                // EXEC has no shadow, and must be defined.
                Op::Write(Reg::Scalar(number)) if number & !1 == wavetank_ir::scalar::EXEC => {
                    analysis.used[node.args[0].index()] = ALL;
                }
                Op::Read(reg) if is_followed(reg) && !whole.contains(&reg) => inputs.push((reg, value)),
                Op::Matrix(_) => {
                    block
                        .registers_read(node.op)
                        .into_iter()
                        .filter(|reg| !whole.contains(reg))
                        .for_each(|reg| reads.add(reg, 0));
                    for reg in block.registers_changed(node.op) {
                        writes.add(reg, 0);
                        whole.insert(reg);
                    }
                }
                Op::WriteIndexed(_) => is_impossible = true,
                _ => {}
            }
        }
        block.exit.values().for_each(|value| analysis.add_use(value, ALL));
        block.values().rev().for_each(|(value, _)| analysis.pass_on(value));
        for (reg, value) in inputs {
            let used = analysis.used[value.index()];
            let masks = if used & ALL != 0 || used != 0 && block[value].shape == Shape::Wave { ALL } else { used };
            each_lane(masks).for_each(|mask| reads.add(reg, mask));
        }
        let full: Vec<_> = shuffled.iter().filter_map(|&mask| analysis.number(Wanted::Where(mask))).collect();
        let is_impossible = is_impossible || full.len() < shuffled.len();
        let source =
            |value: Value| if let Op::Read(reg) = block[value].op { reg } else { unreachable!("it is a read") };
        let carries = analysis.carries.iter().map(|&(from, to, mask)| (source(from), to, mask)).collect();
        Demand { masks: analysis.masks, reads, writes, carries, full, is_impossible }
    }
}

impl Analysis<'_> {
    fn number(&mut self, mask: Wanted) -> Option<usize> {
        let (Wanted::Where(value) | Wanted::One(value)) = mask else { return Some(0) };
        let known = self.masks.iter().position(|&known| known == mask);
        known.or_else(|| {
            (self.is_early[value.index()] && self.masks.len() < MOST_MASKS).then(|| self.masks.push(mask))?;
            Some(self.masks.len() - 1)
        })
    }

    /// The set with just this mask.
    fn only(&mut self, mask: Wanted) -> Option<u64> {
        self.number(mask).map(|number| 1 << number)
    }

    /// The same for a condition that is EXEC or like it.
    fn if_predicate(&mut self, condition: Value) -> Option<u64> {
        let is_predicate = self.block[condition].op == Op::Mask || self.masks.contains(&Wanted::Where(condition));
        is_predicate.then(|| self.only(Wanted::Where(condition)))?
    }

    fn add_use(&mut self, value: Value, masks: u64) {
        self.used[value.index()] |= masks;
        self.is_high_used[value.index()] = true;
    }

    /// Gives the masks in which a register gets a new value. `is_final` says that nothing in the block reads it back.
    fn write(&mut self, reg: Reg, value: Value, is_final: bool) -> u64 {
        let (block, mut merges, mut rest) = (self.block, vec![], value);
        while block[rest].op == Op::Select && block[block[rest].args[0]].shape == Shape::Lane {
            merges.push(&block[rest].args);
            rest = block[rest].args[2];
        }
        let is_merge = block[rest].op == Op::Read(reg) && !merges.is_empty();
        let parts: Option<Vec<(usize, Value)>> = merges
            .iter()
            .map(|args| Some((is_merge.then(|| self.number(Wanted::Where(args[0])))??, args[1])))
            .collect();
        let parts = parts.filter(|_| is_merge).inspect(|_| merges.iter().for_each(|args| self.add_use(args[0], ALL)));
        let (parts, mut masks) = (parts.unwrap_or_else(|| vec![(0, value)]), 0);
        for &(mask, part) in &parts {
            // A later write has hidden one under the same mask.
            if masks >> mask & 1 == 0 && !(is_final && parts.len() == 1 && self.carry(part, reg, mask)) {
                self.add_use(part, 1 << mask);
            }
            masks |= 1 << mask;
        }
        masks
    }

    /// Tells whether a value is a vector register, or that plus a carry as the high word of a sum. It is then no use of
    /// that register to write the value to another.
    fn carry(&mut self, value: Value, to: Reg, mask: usize) -> bool {
        let block = self.block;
        let is_register = |value: Value| matches!(block[value].op, Op::Read(Reg::Vector(_)));
        let operand = |value: Value, op: Op| (block[value].op == op).then(|| &block[value].args);
        if is_register(value) {
            self.carries.push((value, to, mask));
            return true;
        }
        let Some(sum) = operand(value, Op::High).and_then(|args| operand(args[0], Op::Add)) else { return false };
        let packed = |side: usize| Some((side, operand(sum[side], Op::Pack).filter(|halves| is_register(halves[1]))?));
        let Some((side, halves)) = packed(0).or_else(|| packed(1)) else { return false };
        [halves[0], sum[1 - side]].into_iter().for_each(|other| self.add_use(other, 1 << mask));
        self.carries.push((halves[1], to, mask));
        true
    }

    /// Hands a node's uses on to its operands.
    fn pass_on(&mut self, value: Value) {
        let (node, used) = (&self.block[value], self.used[value.index()]);
        let is_mask = node.ty == Type::Bool && node.shape == Shape::Lane;
        let mut uses = [used; 6];
        match node.op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
                let mask = node.args[operand::MASK];
                let lanes = (self.block[mask].shape == Shape::Lane).then(|| self.only(Wanted::Where(mask))).flatten();
                uses = [lanes.unwrap_or(ALL); 6];
                uses[operand::MASK] = ALL;
            }
            _ if used == 0 => return,
            Op::Word(_) => return,
            Op::ReadLane => uses[..2].copy_from_slice(&[self.only(Wanted::One(node.args[1])).unwrap_or(ALL), ALL]),
            Op::Shuffle => uses[0] = ALL,
            Op::Select if let Some(mask) = self.if_predicate(node.args[0]) => (uses[1], uses[2]) = (mask, used & !mask),
            Op::And if is_mask && let Some(mask) = self.if_predicate(node.args[0]) => uses[1] = mask,
            Op::And if is_mask && let Some(mask) = self.if_predicate(node.args[1]) => uses[0] = mask,
            Op::Words => {}
            Op::Pack if !self.is_high_used[value.index()] => uses[1] = 0,
            op if !op.is_elementwise() => uses = [ALL; 6],
            _ => {}
        }
        let is_low = node.op == Op::Low
            || matches!(node.op, Op::Add | Op::Sub | Op::Mul | Op::Shl) && !self.is_high_used[value.index()];
        for (arg, uses) in node.args.iter().zip(uses) {
            self.used[arg.index()] |= uses;
            self.is_high_used[arg.index()] |= !is_low;
        }
    }
}
