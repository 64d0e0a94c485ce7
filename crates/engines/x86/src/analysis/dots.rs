//! Finds the integer dot products that the lifter has spelt out, since x86 has instructions for them.
//!
//! ```text
//! before:  sum + byte0(a) * byte0(b) + byte1(a) * byte1(b) + byte2(a) * byte2(b) + byte3(a) * byte3(b)
//! after:   sum + dot(a, b)
//! ```

use wavetank_ir::{Block, Builder, Op, Pace, Rewriter, Sign, Type, Value};

/// A whole byte or half of a word, extended to 32 bits.
#[derive(Clone, Copy, PartialEq)]
struct Field {
    word: Value,
    sign: Sign,
    width: u64,
    lowest: u64,
}

struct Dot {
    op: Op,
    words: [Value; 2],
    addend: Option<Value>,
}

/// The block with each such sum as one operation.
pub fn join_dots(block: Block) -> Block {
    if block.location.pace() != Pace::Full || block.values().all(|(value, _)| dot(&block, value).is_none()) {
        return block;
    }
    let mut code = Rewriter::new(&block, Builder::new(block.location));
    while let Some((value, _)) = code.next_node() {
        if let Some(Dot { op, words, addend }) = dot(&block, value) {
            let products = code.b.apply(op, &words.map(|word| code.get(word)));
            let sum = addend.map_or(products, |addend| code.b.add(code.get(addend), products));
            code.replace(value, sum);
        }
    }
    code.finish()
}

fn dot(block: &Block, sum: Value) -> Option<Dot> {
    let (last, mut rest) = last_product(block, sum, |_| true).filter(|_| block[sum].op == Op::Add)?;
    let width = last[0].width;
    let op = match last.map(|field| field.sign) {
        _ if last.iter().any(|field| (field.width, field.lowest) != (width, 32 - width)) => return None,
        [first, second] if width == 8 => Op::DotBytes(first, second),
        [Sign::Signed, Sign::Signed] => Op::DotHalves,
        _ => return None,
    };
    for lowest in (0..32 - width).rev().filter(|lowest| lowest % width == 0) {
        let [a, b] = last.map(|field| Field { lowest, ..field });
        (_, rest) = last_product(block, rest?, |fields| fields == [a, b] || fields == [b, a])?;
    }
    Some(Dot { op, words: last.map(|field| field.word), addend: rest })
}

/// A value as a product of two fields, and what is added to that.
fn last_product(block: &Block, sum: Value, fits: impl Fn([Field; 2]) -> bool) -> Option<([Field; 2], Option<Value>)> {
    let factors = |value: Value| match (block[value].op, &block[value].args[..]) {
        (Op::Mul, &[a, b]) => Some([field(block, a)?, field(block, b)?]).filter(|&fields| fits(fields)),
        _ => None,
    };
    match (block[sum].op, &block[sum].args[..]) {
        (Op::Add, &[a, b]) => {
            [(b, a), (a, b)].into_iter().find_map(|(product, rest)| Some((factors(product)?, Some(rest))))
        }
        _ => Some((factors(sum)?, None)),
    }
}

fn field(block: &Block, value: Value) -> Option<Field> {
    let with_constant = |op: Op, value: Value| {
        let node = Some(&block[value]).filter(|node| (node.op, node.ty) == (op, Type::B32))?;
        Some((node.args[0], block.constant(node.args[1])?))
    };
    let field = match block[value].op {
        op @ Op::Shr(sign) => {
            let (at_top, spare) = with_constant(op, value)?;
            let (word, raised) = with_constant(Op::Shl, at_top).filter(|&(_, by)| by <= spare).unwrap_or((at_top, 0));
            Field { word, sign, width: 32u64.checked_sub(spare)?, lowest: spare - raised }
        }
        _ => {
            let (at_bottom, _) = with_constant(Op::And, value).filter(|&(_, mask)| mask == 0xff)?;
            let (word, lowest) = with_constant(Op::Shr(Sign::Unsigned), at_bottom).unwrap_or((at_bottom, 0));
            Field { word, sign: Sign::Unsigned, width: 8, lowest }
        }
    };
    matches!(field.width, 8 | 16).then_some(field)
}
