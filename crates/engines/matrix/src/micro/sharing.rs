//! Lets the products of a block share panels.
//!
//! A wave that works on 4x4 tiles of a GEMM uses each A and each B four times, and widening one costs a good part of
//! a product. So panels stay in working space from their first use to their last, unless their registers change.

use std::ops::Range;

use wavetank_ir::matrix::Matrix;

use super::chains::Chains;
use super::singles::{Singles, Slot};
use super::{FILE_RUNS, Microkernel, PRODUCT_RUNS};

/// Bounds the search for an earlier use.
const MOST_CANDIDATES: usize = 64;

/// Takes a block's products and register writes, in order.
#[derive(Default)]
pub(crate) struct Sharing<'a> {
    /// Each plan, with the numbers of its two values.
    plans: Vec<(&'a mut Singles, [usize; 2])>,
    /// For each value (a factor while its registers are unchanged), the last plan that uses it.
    last_uses: Vec<usize>,
    candidates: Vec<Candidate>,
    chains: Chains,
}

/// A value that later products may still have.
struct Candidate {
    value: usize,
    /// Its first use.
    plan: usize,
    side: usize,
    /// Those of its elements, and of its scales.
    registers: [Range<u16>; 2],
}

impl<'a> Sharing<'a> {
    pub(crate) fn read(&mut self, registers: Range<u16>) {
        self.chains.end_those_in(registers);
    }

    pub(crate) fn overwrite(&mut self, written: Range<u16>) {
        self.chains.end_those_in(written.clone());
        self.forget(written);
    }

    fn forget(&mut self, written: Range<u16>) {
        let apart = |read: &Range<u16>| read.end <= written.start || written.end <= read.start;
        self.candidates.retain(|candidate| candidate.registers.iter().all(apart));
    }

    pub(crate) fn add(&mut self, matrix: &Matrix, plan: Option<&'a mut Microkernel>) {
        let Some(Microkernel::Singles(singles)) = plan else {
            self.chains.end_those_read_by(matrix);
            return self.overwrite(matrix.writes());
        };
        let plan = self.plans.len();
        self.chains.add(matrix, singles);
        self.plans.push((singles, [0; 2]));
        for (side, factor) in [&matrix.a, &matrix.b].into_iter().enumerate() {
            let registers = [factor.array.registers(), factor.scale.map_or(0..0, |scale| scale.registers())];
            let panels = &self.plans[plan].0.factors[side];
            let same = |it: &&Candidate| it.registers == registers && self.plans[it.plan].0.factors[it.side] == *panels;
            let value = self.candidates.iter().find(same).map_or(self.last_uses.len(), |candidate| candidate.value);
            if value == self.last_uses.len() {
                if self.candidates.len() == MOST_CANDIDATES {
                    self.candidates.remove(0);
                }
                self.candidates.push(Candidate { value, plan, side, registers });
                self.last_uses.push(plan);
            }
            (self.last_uses[value], self.plans[plan].1[side]) = (plan, value);
        }
        self.forget(matrix.writes());
    }

    /// Gives each value a slot. One that finds no room is widened again at its next use, and ends its chain.
    pub(crate) fn finish(mut self) {
        for (number, (_, values)) in self.plans.iter().enumerate() {
            for &value in values {
                self.last_uses[value] = self.last_uses[value].max(self.chains.last_of(number));
            }
        }
        // For each plan, the panels of those that wait for it.
        let mut waiting: Vec<Vec<[usize; 2]>> = vec![vec![]; self.plans.len()];
        let mut previous = None;
        // In order of address.
        let mut held: Vec<(Range<usize>, usize)> = vec![];
        for (number, (plan, values)) in self.plans.into_iter().enumerate() {
            held.retain(|&(_, value)| self.last_uses[value] >= number);
            let mut spare = FILE_RUNS - PRODUCT_RUNS;
            for (side, value) in values.into_iter().enumerate() {
                let len = plan.factors[side].len;
                plan.slots[side] = if let Some((runs, _)) = held.iter().find(|held| held.1 == value) {
                    Slot { first: runs.start, is_ready: true }
                } else if let Some((position, first)) = lowest_gap(&held, len) {
                    held.insert(position, (first..first + len, value));
                    Slot { first, is_ready: false }
                } else {
                    spare += len;
                    Slot { first: spare - len, is_ready: false }
                };
            }
            let mut links = std::mem::take(&mut waiting[number]);
            links.push(plan.slots.map(|slot| slot.first));
            match self.chains.next_after(number).filter(|_| spare == FILE_RUNS - PRODUCT_RUNS) {
                Some(next) => (plan.floats, waiting[next]) = (None, links),
                None => plan.sum_up(&links),
            }
            if let Some(floats) = &mut plan.floats
                && let Some(previous) = previous.replace(floats)
            {
                previous.upcoming = plan.tiles.tiles[0].rows[0] / 16;
            }
        }
    }
}

/// Its position in `held` and its first run. Taking the lowest keeps the working set small.
fn lowest_gap(held: &[(Range<usize>, usize)], len: usize) -> Option<(usize, usize)> {
    let starts = [0].into_iter().chain(held.iter().map(|(runs, _)| runs.end));
    let ends = held.iter().map(|(runs, _)| runs.start).chain([FILE_RUNS - PRODUCT_RUNS]);
    starts.zip(ends).enumerate().find_map(|(position, (start, end))| (end - start >= len).then_some((position, start)))
}
