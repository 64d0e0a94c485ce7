//! Puts together again the 64-bit sums that guest code makes of two additions and a carry.
//!
//! ```text
//! before:  low = a + b;  high = c + d + (low < a);  pack(low, high)
//! after:   pack(a, c) + pack(b, d)
//! ```

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Op, Shape, Sign, Value};

/// The `B64` that each pair of new values are the halves of.
#[derive(Default)]
pub struct WideSums(FxHashMap<[Value; 2], Value>);

impl WideSums {
    pub fn pack(&self, b: &mut Builder, halves: [Value; 2]) -> Value {
        match (self.0.get(&halves), written_under_one_mask(b, halves)) {
            (Some(&whole), _) => whole,
            (None, Some((mask, new, old))) => {
                let (new, old) = (self.pack(b, new), b.pack(old[0], old[1]));
                b.select(mask, new, old)
            }
            (None, None) => b.pack(halves[0], halves[1]),
        }
    }

    /// The copy of an old value, if it is the high word of a sum. `new` holds the copies of the earlier ones.
    pub fn high_word(&mut self, b: &mut Builder, old: &Block, value: Value, new: &[Value]) -> Option<Value> {
        let (low, rest) = match (old[value].op, &old[value].args[..]) {
            (Op::Add, &[x, y]) => {
                [(x, y), (y, x)].into_iter().find_map(|(carry, rest)| Some((carried(old, carry)?, rest)))?
            }
            _ => return None,
        };
        let (lows, zero) = ([0, 1].map(|position| new[old[low].args[position].index()]), b.u32(0));
        let mut choices = vec![[new[rest.index()], zero], [zero, new[rest.index()]]];
        if let (Op::Add, &[x, y]) = (old[rest].op, &old[rest].args[..]) {
            choices.extend([[x, y], [y, x]].map(|highs| highs.map(|high| new[high.index()])));
        }
        // Any choice gives the same sum, but only the right one gives the pointers that it was made of.
        let fit = |highs: &[Value; 2]| self.fit(b, [lows[0], highs[0]]) + self.fit(b, [lows[1], highs[1]]);
        let highs = choices.into_iter().max_by_key(fit)?;
        let [x, y] = [0, 1].map(|position| self.pack(b, [lows[position], highs[position]]));
        let sum = b.add(x, y);
        let high = b.high(sum);
        self.0.insert([new[low.index()], high], sum);
        Some(high)
    }

    /// How much two words look like the halves of one value.
    fn fit(&self, b: &Builder, halves: [Value; 2]) -> u32 {
        let [low, high] = halves.map(|half| b.node(half));
        match (low.op, high.op) {
            _ if self.0.contains_key(&halves) => 6,
            _ if let Some((_, new, _)) = written_under_one_mask(b, halves) => self.fit(b, new),
            (Op::Low, Op::High) | (Op::Mul, Op::MulHigh(_)) | (Op::Word(_), Op::Word(_)) if low.args == high.args => 6,
            (Op::Const(_), Op::Const(_)) => 3,
            (_, Op::Const(0)) => 1 + u32::from(low.shape == Shape::Lane),
            _ => 2 * u32::from(low.shape == high.shape),
        }
    }
}

/// The mask, the new halves and the old ones.
fn written_under_one_mask(b: &Builder, halves: [Value; 2]) -> Option<(Value, [Value; 2], [Value; 2])> {
    let [low, high] = halves.map(|half| b.node(half));
    let operands = |position: usize| [low.args[position], high.args[position]];
    ((low.op, high.op) == (Op::Select, Op::Select) && low.args[0] == high.args[0])
        .then(|| (low.args[0], operands(1), operands(2)))
}

/// The sum whose carry a value is.
fn carried(block: &Block, value: Value) -> Option<Value> {
    let (Op::Select, &[condition, one, zero]) = (block[value].op, &block[value].args[..]) else { return None };
    let (Op::Less(Sign::Unsigned), &[sum, addend]) = (block[condition].op, &block[condition].args[..]) else {
        return None;
    };
    let is_bit = (block.constant(one), block.constant(zero)) == (Some(1), Some(0));
    (is_bit && block[sum].op == Op::Add && block[sum].args.contains(&addend)).then_some(sum)
}
