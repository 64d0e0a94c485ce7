//! The layouts and modifiers of WMMA and SWMMAC, on RDNA 3 and 4 and on gfx1250.

use wavetank_ir::matrix::Digit::{self, Items, Lanes};
use wavetank_ir::matrix::{Element, Layout, Matrix};
use wavetank_isa::{Family, Generation};

use super::name::Signature;
use crate::context::Context;

pub(super) fn factor_layout(
    generation: Generation,
    lanes: usize,
    product: &Signature,
    side: usize,
    element: Element,
) -> Layout {
    let depth = product.stored_depth(side);
    if generation == Generation::Gfx11 {
        return Layout::new([&[], &[Lanes(16, 1)], &[Items(depth, 1)]]);
    }
    let run = depth_run(product, element) * depth / product.depth;
    let split = lanes == 64 && depth / 2 * element.bits() > 32;
    let breadth = [Lanes(16, 1), Items(product.breadth(side) / 16, depth / 2)];
    Layout::new([&[], &breadth, &dealt(depth, run, split)])
}

/// How many consecutive values of a dense `k` a lane of a wave32 holds, from gfx12.
fn depth_run(product: &Signature, element: Element) -> usize {
    match (element, product.sparse) {
        (Element::U4, _) => product.depth / 2,
        (Element::F32, _) => 2,
        (Element::F16 | Element::Bf16, _) => product.depth / 4,
        (Element::E2M3 | Element::E3M2 | Element::E2M1, _) => 32,
        (_, false) if product.inputs.is_some() => 8,
        _ => 16,
    }
}

/// Deals `count` values to lanes 0-15 and 16-31 in turn, `run` at a time. With `split`, the second half of each
/// lane's items moves to the upper 32 lanes of a wave64.
fn dealt(count: usize, run: usize, split: bool) -> [Digit; 4] {
    let turns = count / (2 * run);
    match (split, turns) {
        (false, _) => [Items(run, 1), Lanes(2, 16), Items(turns, run), Items(1, 0)],
        (true, 1) => [Items(run / 2, 1), Lanes(2, 32), Lanes(2, 16), Items(1, 0)],
        (true, _) => [Items(run, 1), Lanes(2, 16), Items(turns / 2, run), Lanes(2, 32)],
    }
}

pub(super) fn result_layout(
    generation: Generation,
    lanes: usize,
    op_sel: u8,
    product: &Signature,
    element: Element,
) -> Layout {
    let (columns, groups) = (&[Lanes(16, 1)], lanes / 16);
    if generation == Generation::Gfx11 {
        // A 16-bit element has a word to itself, and `op_sel` chooses the half.
        let per_word = 32 / element.bits();
        let half = usize::from(op_sel >> 2 & 1) % per_word;
        return Layout::new([&[], &[Lanes(groups, 16), Items(16 / groups, per_word)], columns]).starting_at(half);
    }
    Layout::new([&[], &dealt(product.rows, 8, groups == 4), columns])
}

/// A lane has all the scales of a row. Sixteen rows take the half of the wave that `select` names.
pub(super) fn scale_layout(breadth: usize, count: usize, select: usize) -> Layout {
    let first_lane = if breadth == 16 { 16 * (select & 1) } else { 0 };
    Layout::new([&[], &[Lanes(breadth, 1)], &[Items(count, 1)]]).with_lanes(!0, first_lane)
}

pub(super) fn apply_modifiers(c: &mut Context, product: &Signature, matrix: &mut Matrix) {
    let (neg, neg_hi) = (c.modifiers().neg, c.modifiers().neg_hi);
    if c.generation() == Generation::Gfx11 {
        matrix.copies = c.lanes() / 16;
    }
    for (side, factor) in [&mut matrix.a, &mut matrix.b].into_iter().enumerate() {
        let (low, high) = (neg >> side & 1 != 0, neg_hi >> side & 1 != 0);
        match factor.array.element {
            Element::U8 if low => factor.array.element = Element::I8,
            Element::U4 if low => factor.array.element = Element::I4,
            Element::F16 | Element::Bf16 => factor.negate = [low, high],
            Element::F32 => factor.negate = [low; 2],
            _ => {}
        }
    }
    if product.result == Element::I32 {
        matrix.saturate = c.clamp() || c.family() == Family::Gfx1250 && c.fp16_overflow();
        return;
    }
    // gfx11 sums as its dot products do, and so flushes the denormals of bf16 and f32.
    if c.generation() == Generation::Gfx11 {
        let is_bfloat = matrix.a.array.element == Element::Bf16;
        (matrix.a.flush, matrix.b.flush, matrix.flush_result) = (is_bfloat, is_bfloat, product.result != Element::F16);
    }
    // gfx1201 negates B's elements by their place among those chosen, and has no modifiers for the sums of bytes.
    let is_rdna4 = c.family() == Family::Gfx120x;
    if is_rdna4 && product.sparse {
        let of_b = std::mem::take(&mut matrix.b.negate);
        matrix.a.negate = [0, 1].map(|parity| matrix.a.negate[parity] != of_b[parity]);
    }
    let modifies_addend = if is_rdna4 { matrix.a.array.element.bits() == 16 } else { !product.sparse };
    if modifies_addend {
        (matrix.c.negate, matrix.c.absolute) = (neg & 4 != 0, neg_hi & 4 != 0);
    }
    matrix.saturate = c.fp16_overflow()
        && (product.result == Element::F16 || product.result == Element::Bf16 && c.family() == Family::Gfx1250);
}
