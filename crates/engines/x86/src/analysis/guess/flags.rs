//! Guesses that a buffer descriptor keeps its stride and its flags.
//!
//! The lifter spells out swizzling and every rule of range checking, since a descriptor is known only at run time. With
//! its bit fields as constants, most of that folds away.

use wavetank_interp::Values;
use wavetank_ir::{Block, Node, Op, Shape, Sign, Type, Value, operand};

use super::{Speculation, is_lane_access};

/// A node that takes some bits of a scalar word.
pub struct Field {
    node: Value,
    word: Value,
    bits: u64,
}

pub fn is_buffer(block: &Block, access: &Node) -> bool {
    block.constant(access.args[operand::ROOM]).is_none()
}

/// The fields that shape the addresses, of each word whose flags decide a range check or a swizzle.
pub fn fields(block: &Block, early: &[bool]) -> Vec<Field> {
    let feeding = |positions: &[usize]| {
        let buffers = block.nodes.iter().filter(|node| is_lane_access(node) && is_buffer(block, node));
        block.sources(buffers.flat_map(|node| positions.iter().map(|&position| node.args[position])))
    };
    let (deciding, shaping) = (feeding(&[operand::ROOM, operand::STEP]), feeding(&[operand::OFFSET]));
    let candidates = (0..block.nodes.len()).filter(|&index| early[index]).map(|index| Value(index as u32));
    // A flag is a field in the upper half of its word that is compared with a constant.
    let flag_word = |value: Value| {
        let test = Some(&block[value]).filter(|node| node.op == Op::Equal && deciding[value.index()])?;
        block.constant(test.args[1])?;
        field(block, test.args[0]).filter(|field| field.bits >> 16 != 0).map(|field| field.word)
    };
    let words: Vec<Value> = candidates.clone().filter_map(flag_word).collect();
    let used = candidates.filter(|value| deciding[value.index()] || shaping[value.index()]);
    used.filter_map(|value| field(block, value)).filter(|field| words.contains(&field.word)).collect()
}

fn field(block: &Block, value: Value) -> Option<Field> {
    let with_constant = |op: Op, value: Value| {
        let node = Some(&block[value]).filter(|node| (node.op, node.ty, node.shape) == (op, Type::B32, Shape::Wave))?;
        Some((node.args[0], block.constant(node.args[1])?))
    };
    let (shifted, mask) = with_constant(Op::And, value)?;
    let (word, count) = with_constant(Op::Shr(Sign::Unsigned), shifted).unwrap_or((shifted, 0));
    Some(Field { node: value, word, bits: mask << (count & 31) & 0xffff_ffff })
}

/// Makes the fields constants, with one test for each word.
pub fn assume(new: &mut Speculation<'_>, fields: &[Field], seen: &Values) {
    for (position, field) in fields.iter().enumerate() {
        if fields[..position].iter().all(|earlier| earlier.word != field.word) {
            let bits = fields.iter().filter(|it| it.word == field.word).fold(0, |all, it| all | it.bits);
            let word = new.code.hoist(field.word);
            let actual = new.code.b.and(word, bits);
            let differs = new.code.b.not_equal(actual, seen.get(field.word, 0) & bits);
            new.forbid(differs);
        }
    }
    for field in fields {
        let constant = new.code.b.u32(seen.get(field.node, 0) as u32);
        new.code.replace(field.node, constant);
    }
}
