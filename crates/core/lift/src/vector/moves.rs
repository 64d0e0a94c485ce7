//! Vector moves, selections and swaps.

use wavetank_isa::Role;

use crate::integer::Integer;
use crate::scalar::relative;
use crate::{Context, Semantic, semantic};

pub(super) fn lookup(stem: &str, _: Integer) -> Option<Semantic> {
    match stem {
        "mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write" => semantic(|c| c.copy()),
        "movrels" | "movreld" | "movrelsd" | "movrelsd_2" => relative(&stem["movrel".len()..], |c| c.copy()),
        "swap" => semantic(swap),
        "swaprel" => relative("sd_2", swap),
        "cndmask" => semantic(|c| {
            let [if_clear, if_set, mask] = c.sources();
            let chosen = c.select(mask, if_set, if_clear);
            c.result(chosen);
        }),
        // Each source gives one result, so only `op_sel` matters.
        "pk_mov" => semantic(|c| {
            c.refuse_negation();
            let words = [0, 1].map(|index| c.packed_source(index)[0]);
            c.packed_result(words);
        }),
        _ => None,
    }
}

fn swap(c: &mut Context) {
    let (destination, source, old) = (c.operand(Role::Dst), c.source_operand(0), c.raw(Role::Dst));
    let Some(place) = c.vector_number(&source).and_then(|_| c.place(&source, 0)) else {
        return c.illegal("it needs two vector registers");
    };
    c.copy();
    if source.is_16_bit() {
        let half = c.half_of(old, destination.op_sel);
        c.set_field(place, half, if source.op_sel { 16 } else { 0 }, 16);
    } else {
        c.set(place, old);
    }
}
