//! Rearranging, averaging and narrowing the parts of a word.

use arrayvec::ArrayVec;
use wavetank_ir::Sign::{self, Signed, Unsigned};
use wavetank_ir::Value;
use wavetank_isa::Role;

use super::bits::funnel;
use super::plain;
use crate::integer::{Integer, saturate};
use crate::{Context, Semantic, semantic};

const BYTE: Integer = Integer { sign: Unsigned, bits: 8 };

pub(super) fn lookup(stem: &str, ty: Integer) -> Option<Semantic> {
    match stem {
        "perm" => plain(permute, ty),
        "perm_pk16_b4" => semantic(|c| look_up(c, 4)),
        "perm_pk16_b6" => semantic(|c| look_up(c, 6)),
        "perm_pk16_b8" => semantic(|c| look_up(c, 8)),
        "lerp" => plain(average, ty),
        "cvt_pk_i16" | "cvt_pk_u16" => {
            plain(|c, ty, [a, b, _]| narrow(c, ty.sign, &[a, b], Integer { bits: 16, ..ty }), ty)
        }
        "sat_pk_u8" => plain(|c, ty, [a, ..]| narrow_fields(c, ty, a, BYTE), ty),
        "sat_pk4_i4" | "sat_pk4_u4" => plain(|c, ty, [a, ..]| narrow_fields(c, ty, a, Integer { bits: 4, ..ty }), ty),
        "ashr_pk_i8" => semantic(|c| shift_and_narrow(c, Signed)),
        "ashr_pk_u8" => semantic(|c| shift_and_narrow(c, Unsigned)),
        _ => None,
    }
}

/// Each byte of the selector picks a byte of `high:low` (0 to 7), the sign of a half (8 to 11), 0 (12) or 0xff.
fn permute(c: &mut Context, _: Integer, [high, low, selector]: [Value; 3]) -> Value {
    if let Some(selectors) = c.as_constant(selector).map(|bits| (bits as u32).to_le_bytes())
        && selectors.iter().all(|&selector| selector < 8 || selector == 12)
    {
        return move_bytes(c, [low, high], selectors);
    }
    // All that depends only on the selector stays wave-shaped if the selector is.
    let bytes = [0, 8, 16, 24].map(|offset| {
        let selector = c.field(Unsigned, selector, offset, 8);
        let (is_byte, is_data, is_ones) =
            (c.less(Signed, selector, 8), c.less(Signed, selector, 12), c.greater(Signed, selector, 12));
        let doubled = c.shl(selector, 1);
        let upper_byte = c.or(doubled, 1);
        let byte = c.select(is_byte, selector, upper_byte);
        let (word, from_top, byte_shift) = (c.and(byte, 4), c.not(byte), c.u32(24));
        let (in_low, left) = (c.equal(word, 0), c.shl(from_top, 3));
        let (right, all) = (c.select(is_byte, byte_shift, 31), c.u32(0xff));
        let (kept, filled) = (c.select(is_data, all, 0), c.select(is_ones, all, 0));

        let word = c.select(in_low, low, high);
        let at_top = c.shl(word, left);
        let extended = c.sar(at_top, right);
        let data = c.and(extended, kept);
        c.or(data, filled)
    });
    c.join_fields(8, &bytes)
}

/// A permutation that is known now. Bytes that move together take one shift and one mask.
fn move_bytes(c: &mut Context, words: [Value; 2], selectors: [u8; 4]) -> Value {
    let mut moves = ArrayVec::<((Value, i32), u64), 4>::new();
    for (to, from) in (0..).zip(selectors).filter(|&(_, from)| from < 8) {
        let (movement, mask) = ((words[usize::from(from / 4)], 8 * (to - i32::from(from % 4))), 0xff << (8 * to));
        match moves.iter_mut().find(|(other, _)| *other == movement) {
            Some((_, bytes)) => *bytes |= mask,
            None => moves.push((movement, mask)),
        }
    }
    let zero = c.u32(0);
    moves.into_iter().fold(zero, |result, ((word, left), mask)| {
        let count = u64::from(left.unsigned_abs());
        let moved = if left < 0 { c.shr(word, count) } else { c.shl(word, count) };
        let bytes = c.and(moved, mask);
        c.or(result, bytes)
    })
}

/// Looks up sixteen 4-bit indices in a table of sixteen entries of `width` bits.
fn look_up(c: &mut Context, width: u32) {
    let mut table = c.words(Role::Src1);
    table.extend(c.words(Role::Src0));
    let (indices, zero) = (c.words(Role::Src2), c.u32(0));
    let mut result = vec![zero; table.len() + 1];
    for position in 0..16 {
        let index = c.field(Unsigned, indices[position as usize / 8], position % 8 * 4, 4);
        let start = c.mul(index, u64::from(width));
        let word = c.shr(start, 5);
        let [low, high] = [0, 1].map(|skipped| {
            table[skipped..].iter().zip(0..).fold(zero, |chosen, (&candidate, number)| {
                let is_it = c.equal(word, number);
                c.select(is_it, candidate, chosen)
            })
        });
        let entry = funnel(c, high, low, start);
        let entry = c.field(Unsigned, entry, 0, width);
        let (word, offset) = ((position * width / 32) as usize, u64::from(position * width % 32));
        let (inside, spilled) = (c.shl(entry, offset), if offset == 0 { zero } else { c.shr(entry, 32 - offset) });
        (result[word], result[word + 1]) = (c.or(result[word], inside), c.or(result[word + 1], spilled));
    }
    c.result_words(&result[..table.len()]);
}

/// The mean of each pair of bytes, rounded up where the third source's byte is odd.
fn average(c: &mut Context, _: Integer, [a, b, rounding]: [Value; 3]) -> Value {
    let (common, differing) = (c.and(a, b), c.xor(a, b));
    let (halved, ties) = (c.shr(differing, 1), c.and(differing, rounding));
    let (halved, ups) = (c.and(halved, 0x7f7f_7f7f), c.and(ties, 0x0101_0101));
    let rounded_down = c.add(common, halved);
    c.add(rounded_down, ups)
}

/// Saturates each value to `range`, and packs them.
fn narrow(c: &mut Context, sign: Sign, values: &[Value], range: Integer) -> Value {
    let limited: ArrayVec<Value, 4> = values.iter().map(|&value| saturate(c, sign, value, range)).collect();
    c.join_fields(range.bits, &limited)
}

fn narrow_fields(c: &mut Context, ty: Integer, word: Value, range: Integer) -> Value {
    let fields = c.fields(ty, word);
    narrow(c, ty.sign, &fields, range)
}

fn shift_and_narrow(c: &mut Context, sign: Sign) {
    let [a, b, count] = c.sources();
    let shifted = [a, b].map(|value| c.sar(value, count));
    let bytes = narrow(c, Signed, &shifted, Integer { sign, bits: 8 });
    // LLVM relies on zeros above a low result: see docs/reference/errata.md.
    if c.operand(Role::Dst).op_sel { c.result(bytes) } else { c.result_words(&[bytes]) }
}
