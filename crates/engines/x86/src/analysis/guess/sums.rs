//! Recovers 64-bit sums from the pairs of 32-bit additions that guest code makes of them.

use wavetank_ir::{Block, Node, Op, Shape, Sign, Value};

/// Bounds the search, and with that its recursion.
const MOST_ADDENDS: usize = 12;

/// A part of a sum.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    /// A `B64`.
    Whole(Value),
    /// A `B32`, as the low word of a `B64`.
    Low(Value),
    /// A `B32`, as the high word.
    High(Value),
}

impl Term {
    pub fn value(self) -> Value {
        let (Term::Whole(value) | Term::Low(value) | Term::High(value)) = self;
        value
    }
}

/// Terms whose sum is a `Pack`, or whose sum's low word is a `Low`.
pub fn terms(block: &Block, node: &Node) -> Option<Vec<Term>> {
    match node.op {
        Op::Pack => {
            let (mut highs, mut terms) = (addends(block, node.args[1]), vec![]);
            expand(block, node.args[0], &mut highs, &mut terms);
            terms.extend(highs.into_iter().map(Term::High));
            Some(terms)
        }
        // RDNA code feeds a high word that it never wrote into such sums.
        Op::Low if block[node.args[0]].op == Op::Add => {
            let term =
                |&arg: &Value| if block[arg].op == Op::Pack { Term::Low(block[arg].args[0]) } else { Term::Whole(arg) };
            Some(block[node.args[0]].args.iter().map(term).collect())
        }
        _ => None,
    }
}

fn addends(block: &Block, sum: Value) -> Vec<Value> {
    let mut all = vec![sum];
    let is_sum = |&value: &Value| block[value].op == Op::Add && block[value].shape == Shape::Lane;
    while let Some(position) = all.iter().position(is_sum).filter(|_| all.len() < MOST_ADDENDS) {
        let sum = all.swap_remove(position);
        all.extend(block[sum].args.iter().copied());
    }
    all
}

/// Adds the terms of a low word, and takes what belongs with them out of `highs`.
fn expand(block: &Block, low: Value, highs: &mut Vec<Value>, terms: &mut Vec<Term>) {
    let node = &block[low];
    let belongs = |&high: &Value| match node.op {
        Op::Add => is_carry(block, high, low),
        Op::Low => block[high].op == Op::High && block[high].args == node.args,
        _ => false,
    };
    let Some(position) = highs.iter().position(belongs) else { return terms.push(Term::Low(low)) };
    highs.swap_remove(position);
    match node.op {
        Op::Add => {
            for &arg in &node.args {
                expand(block, arg, highs, terms);
            }
        }
        _ => terms.push(Term::Whole(node.args[0])),
    }
}

fn is_carry(block: &Block, value: Value, sum: Value) -> bool {
    let (Op::Select, &[condition, one, zero]) = (block[value].op, &block[value].args[..]) else { return false };
    let test = &block[condition];
    (block.constant(one), block.constant(zero), test.op) == (Some(1), Some(0), Op::Less(Sign::Unsigned))
        && test.args[0] == sum
        && block[sum].args.contains(&test.args[1])
}
