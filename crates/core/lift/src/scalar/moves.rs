//! Scalar moves, selections and register indexing.

use wavetank_ir::Sign::{Signed, Unsigned};
use wavetank_ir::{Value, scalar};
use wavetank_isa::Role;

use crate::context::mode::GPR_INDEXING;
use crate::integer::Integer;
use crate::{Context, Semantic, semantic};

pub(super) fn lookup(stem: &str, Integer { bits, .. }: Integer) -> Option<Semantic> {
    match stem {
        "mov" => semantic(|c| c.copy()),
        "movrels" | "movreld" | "movrelsd_2" => relative(&stem["movrel".len()..], |c| c.copy()),
        "movk" => semantic(|c| {
            let value = c.immediate(Signed);
            c.result(value);
        }),
        "cselect" => semantic(|c| {
            let [a, b] = c.sources();
            choose(c, a, b);
        }),
        "cmov" => semantic(|c| {
            let (new, old) = (c.source(0), c.raw(Role::Dst));
            choose(c, new, old);
        }),
        "cmovk" => semantic(|c| {
            let (new, old) = (c.immediate(Signed), c.raw(Role::Dst));
            choose(c, new, old);
        }),
        "sext_i32" => semantic(move |c| {
            let a = c.source(0);
            let extended = c.field(Signed, a, 0, bits);
            c.result(extended);
        }),
        "pack_ll_b32" => semantic(|c| pack(c, false, false)),
        "pack_lh_b32" => semantic(|c| pack(c, false, true)),
        "pack_hl_b32" => semantic(|c| pack(c, true, false)),
        "pack_hh_b32" => semantic(|c| pack(c, true, true)),
        _ => None,
    }
}

/// gfx9's indexing of vector registers by M0.
pub(super) fn lookup_indexing(name: &str) -> Option<Semantic> {
    match name.strip_prefix("set_gpr_idx_")? {
        "on" => semantic(|c| {
            set_index_controls(c, 0xf0ff);
            c.update_mode(GPR_INDEXING, !0);
        }),
        "off" => semantic(|c| c.update_mode(GPR_INDEXING, 0)),
        "idx" => semantic(|c| set_index_controls(c, 0x00ff)),
        "mode" => semantic(|c| set_index_controls(c, 0xf000)),
        _ => None,
    }
}

/// An operation whose registers M0 moves: the source (`s`), the destination (`d`), or both, by one distance (`sd`)
/// or by one each (`sd_2`).
pub(crate) fn relative(suffix: &str, operation: fn(&mut Context)) -> Option<Semantic> {
    let (moves_result, moves_source, apart) = (suffix.contains('d'), suffix.contains('s'), suffix.ends_with("_2"));
    semantic(move |c| {
        let m0 = c.m0();
        let [to, from] = [16, 0].map(|offset| if apart { c.field(Unsigned, m0, offset, 10) } else { m0 });
        c.make_relative(moves_result.then_some(to), moves_source.then_some(from));
        operation(c);
    })
}

fn choose(c: &mut Context, if_set: Value, if_clear: Value) {
    let scc = c.scc();
    let chosen = c.select(scc, if_set, if_clear);
    c.result(chosen);
}

fn pack(c: &mut Context, first_high: bool, second_high: bool) {
    let [a, b] = c.sources();
    let halves = [c.half_of(a, first_high), c.half_of(b, second_high)];
    c.packed_result(halves);
}

/// Replaces the bits of M0 in `mask`: the index comes from the source, and the switches from the immediate.
fn set_index_controls(c: &mut Context, mask: u64) {
    let (m0, switches) = (c.m0(), u64::from(c.modifiers().simm16) << 12 & mask);
    let index = if c.has(Role::Src0) { c.source(0) } else { m0 };
    let (kept, index) = (c.and(m0, !mask), c.and(index, mask & 0xff));
    let indexed = c.or(kept, index);
    let new = c.or(indexed, switches);
    c.set_scalars(scalar::M0, new);
}
