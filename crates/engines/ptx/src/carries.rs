//! Makes one 64-bit sum of an addition and the one that takes its carry. `ptxas` spends five instructions on the pair.

use wavetank_flow::FlowGraph;
use wavetank_ir::{Block, Builder, Op, Rewriter, Sign, Type, Value};

pub(crate) fn kernel(kernel: &mut FlowGraph) {
    for block in &mut kernel.blocks {
        if block.code.values().any(|(value, _)| carried(&block.code, value).is_some()) {
            block.code = rebuild(&block.code);
        }
    }
}

/// If a node adds the carry of a sum of words to something: that sum, and the something.
fn carried(block: &Block, value: Value) -> Option<(Value, Value)> {
    let args_of = |op: Op, value: Value| (block[value].op == op).then(|| &block[value].args[..]);
    let low_sum = |carry: Value| {
        let &[overflows, one, zero] = args_of(Op::Select, carry)? else { return None };
        let &[sum, term] = args_of(Op::Less(Sign::Unsigned), overflows)? else { return None };
        let is_bit = (block.constant(one), block.constant(zero)) == (Some(1), Some(0));
        (is_bit && block[sum].ty == Type::B32 && args_of(Op::Add, sum)?.contains(&term)).then_some(sum)
    };
    let &[x, y] = args_of(Op::Add, value).filter(|_| block[value].ty == Type::B32)? else { return None };
    [(x, y), (y, x)].into_iter().find_map(|(carry, rest)| Some((low_sum(carry)?, rest)))
}

fn rebuild(old: &Block) -> Block {
    let mut rewriter = Rewriter::new(old, Builder::new(old.location));
    while let Some((value, _)) = rewriter.next_node() {
        let Some((low, rest)) = carried(old, value) else { continue };
        let lows = rewriter.args(low);
        let highs = match old[rest].op {
            Op::Add if carried(old, rest).is_none() => [0, 1].map(|position| rewriter.args(rest)[position]),
            _ => [rewriter.get(rest), rewriter.b.u32(0)],
        };
        let b = &mut rewriter.b;
        // A pair that was taken apart is best put together as it was.
        let is_pair = |low: Value, high: Value| {
            (b.node(low).op, b.node(high).op) == (Op::Low, Op::High) && b.node(low).args == b.node(high).args
        };
        let first = usize::from(is_pair(lows[0], highs[1]) || is_pair(lows[1], highs[0]));
        let (x, y) = (b.pack(lows[0], highs[first]), b.pack(lows[1], highs[1 - first]));
        let sum = b.add(x, y);
        let (new_low, new_high) = (b.low(sum), b.high(sum));
        rewriter.replace(value, new_high);
        // A low word that all lanes share must not become each lane's own.
        if old[low].shape == old[value].shape {
            rewriter.replace(low, new_low);
        }
    }
    let exit = rewriter.exit();
    rewriter.b.finish_unfolded(exit)
}
