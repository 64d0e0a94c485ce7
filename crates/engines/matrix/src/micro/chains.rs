//! Joins the products of a block that add to the same D.
//!
//! One product is only a few steps of `k` deep, so loading and storing D costs about as much as its arithmetic. If
//! nothing looks at D in between, the earlier products only widen their factors, and the last does all the sums.

use std::ops::Range;

use wavetank_ir::matrix::{Array, Element, Matrix};

use super::singles::Singles;
use super::tiles::Ending;

/// A chain's most steps of `k`. More would gain nothing, and keep more panels in the cache.
const MOST_DEPTH: usize = 64;

/// Finds the chains among a block's products, which it numbers in the order that they are added.
#[derive(Default)]
pub(super) struct Chains {
    next: Vec<Option<usize>>,
    open: Vec<Open>,
}

/// A chain that may still grow.
struct Open {
    last: usize,
    depth: usize,
    registers: Range<u16>,
    kind: Kind,
}

/// What the products of a chain have in common: D, the factors' formats, their depth, and the ending.
type Kind = (Array, [Element; 2], usize, Ending);

impl Chains {
    /// Something reads or writes these registers.
    pub(super) fn end_those_in(&mut self, used: Range<u16>) {
        self.open.retain(|open| open.registers.end <= used.start || used.end <= open.registers.start);
    }

    pub(super) fn end_those_read_by(&mut self, matrix: &Matrix) {
        self.open.retain(|open| !matrix.reads().any(|register| open.registers.contains(&register)));
    }

    pub(super) fn add(&mut self, matrix: &Matrix, plan: &Singles) {
        let (number, mut depth, factors) = (self.next.len(), plan.tiles.depth, [matrix.a.array, matrix.b.array]);
        let kind = (matrix.d, factors.map(|array| array.element), depth, plan.tiles.ending);
        self.next.push(None);
        for array in factors {
            self.end_those_in(array.registers());
        }
        if !(plan.can_wait() && plan.is_in_place()) {
            self.end_those_read_by(matrix);
        } else if let Some(open) = self.open.iter().find(|open| open.kind == kind && open.depth + depth <= MOST_DEPTH) {
            (self.next[open.last], depth) = (Some(number), open.depth + depth);
        }
        self.end_those_in(matrix.writes());
        if plan.can_wait() {
            self.open.push(Open { last: number, depth, registers: matrix.writes(), kind });
        }
    }

    pub(super) fn next_after(&self, product: usize) -> Option<usize> {
        self.next[product]
    }

    /// The product that ends another's chain.
    pub(super) fn last_of(&self, product: usize) -> usize {
        std::iter::successors(Some(product), |&earlier| self.next[earlier]).last().unwrap_or(product)
    }
}
