//! Instructions that move data between lanes.

use wavetank_ir::Sign::Unsigned;
use wavetank_ir::{Builder, Value, scalar};
use wavetank_isa::{Family, Role};

use super::plain;
use crate::integer::{Integer, trailing_zeros};
use crate::{Context, Semantic, semantic};

/// Where a lane stands in an aligned group of lanes whose size is a power of two.
#[derive(Clone, Copy)]
struct LaneGroup {
    lane: Value,
    first: Value,
    size: Value,
}

pub(super) fn lookup(stem: &str, ty: Integer) -> Option<Semantic> {
    match stem {
        "readlane" => semantic(|c| {
            let lane = c.source(1);
            read_lane(c, lane);
        }),
        // With no lane active, the count wraps round to lane 0.
        "readfirstlane" => semantic(|c| {
            let exec = c.mask_bits(scalar::EXEC);
            let lane = c.whole(&crate::whole::FIRST_LANE, &[exec]).unwrap_or_else(|| trailing_zeros(c, exec));
            read_lane(c, lane);
        }),
        "writelane" => semantic(write_lane),
        "permlane16" | "permlane16_var" => semantic(|c| gather_in_row(c, 0)),
        "permlanex16" | "permlanex16_var" => semantic(|c| gather_in_row(c, 16)),
        "permlane64" => semantic(|c| {
            if c.lanes() == 64 {
                let lane = c.lane_id();
                let from = c.xor(lane, 32);
                gather(c, from);
            }
        }),
        "permlane16_swap" => semantic(|c| swap_rows(c, 16)),
        "permlane32_swap" => semantic(|c| swap_rows(c, 32)),
        "permlane_bcast" => gather_in_group(member),
        "permlane_up" => gather_in_group(|c, LaneGroup { lane, first, .. }, distance| {
            let (room, below) = (c.sub(lane, first), c.sub(lane, distance));
            let falls_out = c.less(Unsigned, room, distance);
            c.select(falls_out, lane, below)
        }),
        "permlane_down" => gather_in_group(|c, LaneGroup { lane, first, size }, distance| {
            let (end, above) = (c.add(first, size), c.add(lane, distance));
            let room = c.sub(end, lane);
            let stays_in = c.less(Unsigned, distance, room);
            c.select(stays_in, above, lane)
        }),
        // A partner in an earlier group may be read, but not one in a later group.
        "permlane_xor" => gather_in_group(|c, LaneGroup { lane, first, size }, mask| {
            let (end, partner) = (c.add(first, size), c.xor(lane, mask));
            let reachable = c.less(Unsigned, partner, end);
            c.select(reachable, partner, lane)
        }),
        "permlane_idx_gen" => plain(
            |c, _, [position, size, _]| {
                let group = group_of(c, size);
                let lane = member(c, group, position);
                c.shl(lane, 2)
            },
            ty,
        ),
        _ => None,
    }
}

fn read_lane(c: &mut Context, lane: Value) {
    let lanes = c.whole_word(Role::Src0, 0);
    let value = c.read_lane(lanes, lane);
    c.result(value);
}

fn write_lane(c: &mut Context) {
    let ([value, chosen], lane, last) = (c.sources(), c.lane_id(), c.lanes() as u64 - 1);
    let chosen = c.and(chosen, last);
    let is_chosen = c.equal(lane, chosen);
    if let Some(place) = c.place(&c.operand(Role::Dst), 0) {
        c.set_where(is_chosen, place, value);
    }
}

/// Each active lane takes the first source from the lane that it names, active or not.
fn gather(c: &mut Context, from: Value) {
    let lanes = c.whole_word(Role::Src0, 0);
    let value = c.shuffle(lanes, from);
    c.result(value);
}

/// The lanes in `mask` copy a register from the lanes that they name, as `fi` and `bound_ctrl` allow.
fn fetch(c: &mut Context, mask: Value, [to, register]: [Role; 2], from: Value, fetch_inactive: bool) {
    let (lanes, exec) = (c.whole_word(register, 0), c.exec());
    let (mut value, mut written) = (c.shuffle(lanes, from), c.and(exec, mask));
    let usable = if fetch_inactive { c.bool(true) } else { c.is_active(from) };
    if c.modifiers().bound_ctrl {
        value = c.select(usable, value, 0);
    } else {
        written = c.and(written, usable);
    }
    match c.vector_number(&c.operand(to)).and_then(|_| c.place(&c.operand(to), 0)) {
        Some(place) => c.set_where(written, place, value),
        None => c.illegal("it needs two vector registers"),
    }
}

/// Picks from the lane's own row of 16, or with `flip` from its partner: by a table of 16 digits, or lane by lane.
fn gather_in_row(c: &mut Context, flip: u64) {
    let mut position = c.source(1);
    if c.has(Role::Src2) {
        let (lane, upper_table) = (c.lane_id(), c.source(2));
        let (half, start) = (c.and(lane, 8), c.shl(lane, 2));
        let in_lower_half = c.equal(half, 0);
        let table = c.select(in_lower_half, position, upper_table);
        position = c.shr(table, start);
    }
    let (in_row, all) = (c.lane_in_group(16, position), c.bool(true));
    let from = c.xor(in_row, flip);
    fetch(c, all, [Role::Dst, Role::Src0], from, c.modifiers().fetch_inactive);
}

/// Swaps the odd groups of `size` lanes of the destination with the even groups of the source.
fn swap_rows(c: &mut Context, size: u32) {
    let (lane, odd) = (c.lane_id(), c.lanes_where(|lane| lane & size != 0));
    let (partner, even) = (c.xor(lane, u64::from(size)), c.not(odd));
    let fetch_inactive = c.modifiers().fetch_inactive || c.family() == Family::Gfx1250;
    fetch(c, odd, [Role::Dst, Role::Src0], partner, fetch_inactive);
    fetch(c, even, [Role::Src0, Role::Dst], partner, fetch_inactive);
}

/// `choose` names a lane, given the second source; the third is the size of the groups.
fn gather_in_group(choose: fn(&mut Builder, LaneGroup, Value) -> Value) -> Option<Semantic> {
    semantic(move |c| {
        let (control, size) = (c.source(1), c.source(2));
        let group = group_of(c, size);
        let from = choose(c, group, control);
        gather(c, from);
    })
}

fn group_of(c: &mut Builder, size: Value) -> LaneGroup {
    let (lane, within) = (c.lane_id(), c.sub(size, 1));
    LaneGroup { lane, first: c.and_not(lane, within), size }
}

fn member(c: &mut Builder, group: LaneGroup, position: Value) -> Value {
    let (within, position) = (c.sub(group.size, 1), c.and(position, 63));
    let position = c.and(position, within);
    c.add(group.first, position)
}
