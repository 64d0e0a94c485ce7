//! The DS instructions that move data between lanes and touch no memory.

use wavetank_ir::{Op, Value};
use wavetank_isa::{Generation, Role, Target};

use crate::{Context, Semantic, semantic};

/// `operation` is what follows `ds_`.
pub(super) fn lookup(operation: &str, target: Target) -> Option<Semantic> {
    // On these, the halves of a wave64 permute apart.
    let reach = if matches!(target.generation(), Generation::Gfx10 | Generation::Gfx11) { 32 } else { 64 };
    match operation {
        "swizzle_b32" => semantic(|c| {
            let from = swizzle_source(c, c.modifiers().offset as u16);
            fetch_from_active(c, Role::Addr, from);
        }),
        "bpermute_b32" => semantic(move |c| {
            let from = addressed_lane(c, reach);
            fetch_from_active(c, Role::Data, from);
        }),
        "bpermute_fi_b32" => semantic(move |c| {
            let (from, data) = (addressed_lane(c, reach), c.whole_word(Role::Data, 0));
            let fetched = c.shuffle(data, from);
            c.result(fetched);
        }),
        "permute_b32" => semantic(move |c| {
            let (to, data, exec) = (addressed_lane(c, reach), c.raw(Role::Data), c.exec());
            let received = c.apply(Op::Scatter, &[data, to, exec]);
            c.result(received);
        }),
        _ => None,
    }
}

/// The lane that a byte address names, among a group of `reach`.
fn addressed_lane(c: &mut Context, reach: u64) -> Value {
    let (register, offset) = (c.raw(Role::Addr), c.modifiers().offset as u64);
    let address = c.add(register, offset);
    let position = c.shr(address, 2);
    c.lane_in_group(reach, position)
}

/// An inactive lane supplies 0.
fn fetch_from_active(c: &mut Context, role: Role, from: Value) {
    let (exec, data) = (c.exec(), c.raw(role));
    let offered = c.select(exec, data, 0);
    let fetched = c.shuffle(offered, from);
    c.result(fetched);
}

fn swizzle_source(c: &mut Context, pattern: u16) -> Value {
    let lane = c.lane_id();
    let [low, middle, high] = [0, 5, 10].map(|shift| u64::from(pattern >> shift & 31));
    let position = match pattern {
        // For FFTs: the bits of `low` stay, and the others are reversed.
        0xe000.. => {
            let reversed = c.bit_reverse(lane);
            let reversed = c.shr(reversed, 27);
            let (moved, kept) = (c.shr(reversed, u64::from(low.count_ones())), c.and(lane, low));
            c.or(moved, kept)
        }
        // A rotation of the bits outside `low`.
        0xc000.. => {
            let rotated = c.add(lane, if high & 1 == 0 { middle } else { 32 - middle });
            let (moved, kept) = (c.and(rotated, !low), c.and(lane, low));
            c.or(moved, kept)
        }
        // Two bits for each lane of a quad.
        0x8000.. => {
            let (selectors, in_quad) = (c.u32(pattern.into()), c.and(lane, 3));
            let shift = c.shl(in_quad, 1);
            let position = c.shr(selectors, shift);
            return c.lane_in_group(4, position);
        }
        _ => {
            let position = c.and(lane, low);
            let position = c.or(position, middle);
            c.xor(position, high)
        }
    };
    c.lane_in_group(32, position)
}
