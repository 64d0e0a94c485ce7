//! Builds each block again with the constants that [`propagate`] has found, which folds away a full EXEC and most of a
//! buffer descriptor. On the way it spells out the operations that PTX lacks.

use wavetank_flow::FlowGraph;
use wavetank_ir::{Access, Atomic, Block, Builder, Exit, Op, Rewriter, Shape, Space, Type, Value, operand};

use crate::expand;
use crate::fact::Fact;
use crate::propagate::{self, Premises};

pub(crate) fn kernel(kernel: &mut FlowGraph, premises: Premises) {
    let states = propagate::states(kernel, premises);
    let reached: Vec<usize> = (0..states.len()).filter(|&number| states[number].is_some()).collect();
    for (block, state) in kernel.blocks.iter_mut().zip(states) {
        let Some(mut state) = state else { continue };
        let facts = propagate::run(&block.code, &mut state, premises);
        if let Exit::Branch { condition, taken, not_taken } = block.code.exit
            && let Some(truth) = facts[condition.index()].bits.constant()
        {
            block.code.exit = Exit::Jump(if truth == 1 { taken } else { not_taken });
            block.successors = vec![block.successors[1 - truth as usize]];
        }
        block.code = rebuild(&block.code, &facts);
    }
    kernel.keep(&reached);
    kernel.remove_dead_writes();
}

fn rebuild(old: &Block, facts: &[Fact]) -> Block {
    let mut rewriter = Rewriter::new(old, Builder::new(old.location));
    while let Some((value, node)) = rewriter.next_node() {
        let (args, b) = (rewriter.args(value), &mut rewriter.b);
        let new = match node.op {
            _ if let Some(bits) = facts[value.index()].bits.constant() => b.constant(node.ty, bits),
            Op::Float(op, mode) => expand::float(b, op, mode, &args),
            Op::Atomic(access, atomic) if access.space == Space::Scratch => private_atomic(b, access, atomic, &args),
            _ => continue,
        };
        rewriter.replace(value, new);
    }
    let exit = rewriter.exit();
    rewriter.b.finish_unfolded(exit)
}

/// Nothing else reaches a lane's scratch, so a load and a store will do. Gives the old words.
fn private_atomic(b: &mut Builder, access: Access, atomic: Atomic, args: &[Value]) -> Value {
    let join = |b: &mut Builder, words: &[Value]| if let [low, high] = *words { b.pack(low, high) } else { words[0] };
    let (address, data) = (&args[..operand::DATA], b.node(args[operand::DATA]).args.clone());
    let data: Vec<Value> = data.chunks(access.words()).map(|words| join(b, words)).collect();
    let loaded = b.access(Op::Load(access), Shape::Lane, address);
    let words: Vec<Value> = (0..access.words() as u8).map(|word| b.apply(Op::Word(word), &[loaded])).collect();
    let old = join(b, &words);
    let Some(new) = expand::update(b, atomic, old, &data) else {
        return b.access(Op::Atomic(access, atomic), Shape::Lane, args);
    };
    let words = if b.ty(new) == Type::B64 { vec![b.low(new), b.high(new)] } else { vec![new] };
    let stored = b.apply(Op::Words, &words);
    b.access(Op::Store(access), Shape::Lane, &[address, &[stored]].concat());
    loaded
}
