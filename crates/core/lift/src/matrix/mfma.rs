//! The layouts and modifiers of CDNA 1 to 4's MFMA and SMFMAC.

use wavetank_ir::matrix::Digit::{Items, Lanes};
use wavetank_ir::matrix::{Element, Layout, Matrix};
use wavetank_isa::Family;

use super::illegal;
use super::name::Signature;
use crate::context::Context;

/// A lane holds part of one row of A, or of one column of B.
pub(super) fn factor_layout(product: &Signature, side: usize, element: Element) -> Layout {
    let (breadth, blocks) = (product.breadth(side), product.blocks);
    let groups = 64 / (breadth * blocks);
    let items = product.stored_depth(side) / groups;
    // An operand of eight registers is two of four, each with half of `k`.
    let run = if items * element.bits() == 256 { items / 2 } else { items };
    let depth = [Items(run, 1), Lanes(groups, breadth * blocks), Items(items / run, run)];
    Layout::new([&[Lanes(blocks, breadth)], &[Lanes(breadth, 1)], &depth])
}

/// A lane holds part of one column, in runs of four rows unless they are f64.
pub(super) fn result_layout(product: &Signature) -> Layout {
    let (blocks, columns) = (product.blocks, &[Lanes(product.columns, 1)]);
    match (product.rows, product.result) {
        (4, Element::F64) => Layout::new([&[Lanes(blocks, 4)], &[Lanes(4, 16)], columns]),
        (_, Element::F64) => Layout::new([&[], &[Lanes(4, 16), Items(4, 1)], columns]),
        (4, _) => Layout::new([&[Lanes(blocks, 4)], &[Items(4, 1)], columns]),
        (16, _) => Layout::new([&[Items(blocks, 4)], &[Items(4, 1), Lanes(4, 16)], columns]),
        _ => Layout::new([&[Items(blocks, 16)], &[Items(4, 1), Lanes(2, 32), Items(4, 4)], columns]),
    }
}

/// Each lane has one scale, in the byte that `select` names.
pub(super) fn scale_layout(breadth: usize, select: usize) -> Layout {
    Layout::new([&[], &[Lanes(breadth, 1)], &[Lanes(64 / breadth, breadth)]]).starting_at(select)
}

/// Which of the index register's `sets` a sparse product uses.
pub(super) fn index_set(c: &Context, sets: usize) -> usize {
    let controls = c.modifiers().matrix;
    if controls.cbsz & 3 == 0 { usize::from(controls.abid) % sets } else { 0 }
}

pub(super) fn apply_modifiers(c: &mut Context, product: &Signature, matrix: &mut Matrix) -> Option<()> {
    let (controls, family) = (c.modifiers().matrix, c.family());
    let input = matrix.a.array.element;
    if input == Element::F64 {
        if family != Family::Gfx90a {
            let [a, b, addend] = [1, 2, 4].map(|bit| controls.blgp & bit != 0);
            (matrix.a.negate, matrix.b.negate, matrix.c.negate) = ([a; 2], [b; 2], addend);
        }
        return Some(());
    }
    if !product.sparse && product.inputs.is_some() {
        broadcast(c, product, matrix)?;
    }
    let (mode, is_gfx94x) = (c.single_mode(), c.target().is_gfx94x());
    let (flush_inputs, flush_result) = match input {
        Element::F32 => (mode.flush_inputs, mode.flush_results && !is_gfx94x),
        Element::F16 | Element::Bf16 if family == Family::Gfx90a => (true, true),
        _ => (false, false),
    };
    (matrix.a.flush, matrix.b.flush, matrix.flush_result) = (flush_inputs, flush_inputs, flush_result);
    matrix.saturate = is_gfx94x && c.fp16_overflow();
    Some(())
}

fn broadcast(c: &mut Context, product: &Signature, matrix: &mut Matrix) -> Option<()> {
    let controls = c.modifiers().matrix;
    // Each run of `sharing` blocks uses the A of one of them.
    let (sharing, chosen) = (1 << controls.cbsz, usize::from(controls.abid));
    if sharing > 1 {
        if sharing > product.blocks || chosen >= sharing {
            return illegal(c, "cbsz and abid name a block that it doesn't have");
        }
        let a = &mut matrix.a.array.layout;
        *a = a.with_lanes(!((sharing - 1) * product.rows), chosen * product.rows);
    }
    let patterns = [(63, 0), (31, 0), (31, 32), (63, 16), (15, 0), (15, 16), (15, 32), (15, 48)];
    let (mask, shift) = patterns[usize::from(controls.blgp)];
    matrix.b.array.layout = matrix.b.array.layout.with_lanes(mask, shift);
    Some(())
}
