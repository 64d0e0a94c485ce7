//! Builds each block again with the constants that [`propagate`] has found, which folds away a full EXEC and most of a
//! buffer descriptor. On the way it spells out the operations that PTX lacks.

use wavetank_flow::Kernel;
use wavetank_ir::{Block, Builder, Exit, Node, Op, Space, Type, Value, operand};

use crate::fact::Fact;
use crate::{Setup, expand, propagate};

pub(crate) fn kernel(kernel: &mut Kernel, setup: Setup, is_saved: bool) {
    let states = propagate::states(kernel, setup, is_saved);
    let count_reached = |reached: &mut usize, state: &Option<_>| {
        *reached += usize::from(state.is_some());
        Some(*reached - 1)
    };
    let positions: Vec<usize> = states.iter().scan(0, count_reached).collect();
    for (mut block, state) in std::mem::take(&mut kernel.blocks).into_iter().zip(states) {
        let Some(mut state) = state else { continue };
        let facts = propagate::run(&block.code, &mut state);
        if let Exit::Branch { condition, taken, not_taken } = block.code.exit
            && let Some(truth) = facts[condition.index()].constant()
        {
            block.code.exit = Exit::Jump(if truth == 1 { taken } else { not_taken });
            block.successors = vec![block.successors[1 - truth as usize]];
        }
        block.code = rebuild(&block.code, &facts);
        block.successors.iter_mut().for_each(|next| *next = positions[*next]);
        kernel.blocks.push(block);
    }
    kernel.remove_dead_writes();
}

struct Rebuilder<'a> {
    old: &'a Block,
    builder: Builder,
    /// The new value of each old node; a load or an atomic has one for each word.
    values: Vec<Vec<Value>>,
}

fn rebuild(old: &Block, facts: &[Fact]) -> Block {
    let mut rebuilder = Rebuilder { old, builder: Builder::new(old.location), values: vec![] };
    let mut begun = 0;
    let mut begin_up_to = |builder: &mut Builder, count: usize| {
        old.instructions.iter().take(count).skip(begun).for_each(|&instruction| builder.begin_instruction(instruction));
        begun = begun.max(count);
    };
    for (node, fact) in old.nodes.iter().zip(facts) {
        begin_up_to(&mut rebuilder.builder, node.origin as usize + 1);
        let values = match fact.constant() {
            Some(bits) => vec![rebuilder.builder.constant(node.ty, bits)],
            None => rebuilder.node(node),
        };
        rebuilder.values.push(values);
    }
    begin_up_to(&mut rebuilder.builder, old.instructions.len());
    let mut exit = old.exit.clone();
    exit.values_mut().into_iter().flatten().for_each(|value| *value = rebuilder.values[value.index()][0]);
    // The exit must keep its successors, so the builder is not shown that it could fold it.
    let values: Vec<Value> = exit.values().collect();
    let is_foldable = |value: &Value| rebuilder.builder.as_constant(*value).is_some();
    if matches!(exit, Exit::Branch { .. } | Exit::Indirect { .. }) && values.iter().all(is_foldable) {
        return with_constant_exit(rebuilder.builder, exit);
    }
    rebuilder.builder.finish(exit)
}

fn with_constant_exit(builder: Builder, mut exit: Exit) -> Block {
    let constants: Vec<Node> = exit.values().map(|value| builder.node(value).clone()).collect();
    let mut block = builder.finish(Exit::End);
    for (value, node) in exit.values_mut().into_iter().flatten().zip(constants) {
        *value = Value(block.nodes.len() as u32);
        block.nodes.push(node);
    }
    Block { exit, ..block }
}

impl Rebuilder<'_> {
    fn node(&mut self, node: &Node) -> Vec<Value> {
        if node.op.access().is_some() {
            return self.access(node);
        }
        let args: Vec<Value> = node.args.iter().map(|arg| self.values[arg.index()][0]).collect();
        let builder = &mut self.builder;
        vec![match node.op {
            Op::Words => return args,
            Op::Word(word) => self.values[node.args[0].index()][usize::from(word)],
            Op::Read(reg) => builder.read(reg),
            Op::Clock => builder.clock(),
            Op::LaneId => builder.lane_id(),
            Op::Float(op, mode) => expand::float(builder, op, mode, &args),
            op if !op.has_effect() => builder.apply(op, &args),
            op => {
                match op {
                    Op::Write(reg) => builder.write(reg, args[0]),
                    Op::Fence => builder.fence(),
                    Op::Matrix(number) => builder.matrix(self.old.matrices[number as usize].clone()),
                    Op::Probe(number) => builder.probe(self.old.probes[number as usize].clone()),
                    _ => unreachable!("indexing has been expanded"),
                }
                return vec![];
            }
        }]
    }

    fn access(&mut self, node: &Node) -> Vec<Value> {
        let access = node.op.access().expect("a memory operation");
        let [mask, base, offset, room, step] =
            std::array::from_fn(|position| self.values[node.args[position].index()][0]);
        let address = access.address([mask, base, offset, room, step]);
        let builder = &mut self.builder;
        let Some(data) = node.args.get(operand::DATA).map(|data| &self.values[data.index()]) else {
            return builder.load(node.shape, address, access.bytes).to_vec();
        };
        let Op::Atomic(_, atomic) = node.op else {
            builder.store(node.shape, address, access.bytes, data);
            return vec![];
        };
        let join = |builder: &mut Builder, words: &[Value]| match *words {
            [low, high] => builder.pack(low, high),
            _ => words[0],
        };
        let split = |builder: &mut Builder, value| match builder.ty(value) {
            Type::B64 => vec![builder.low(value), builder.high(value)],
            _ => vec![value],
        };
        let data: Vec<Value> = data.chunks(access.words()).map(|words| join(builder, words)).collect();
        // Nothing else reaches a lane's scratch.
        if access.space == Space::Scratch {
            let words = builder.load(node.shape, address, access.bytes);
            let old = join(builder, &words);
            if let Some(new) = expand::update(builder, atomic, old, &data) {
                let new = split(builder, new);
                builder.store(node.shape, address, access.bytes, &new);
                return words.to_vec();
            }
        }
        let old = builder.atomic(node.shape, address, atomic, &data);
        split(builder, old)
    }
}
