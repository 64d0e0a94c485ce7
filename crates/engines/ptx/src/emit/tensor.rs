//! Matrix products on tensor cores.
//!
//! `mma` wants its operands in *fragments*, which no AMD layout matches, so they pass through shared memory. A result
//! stays in fragments until something other than the next product wants its registers.

use std::array::from_fn;
use std::ops::Range;

use wavetank_ir::Type;
use wavetank_ir::matrix::{Array, Element, Matrix, Source};

use super::factor::Words;
use super::matrix::Staged;
use super::text::{Operand, list, put};
use super::tiling::{Tile, mma_format, per_word, tiles};
use super::{Emitter, held};

/// Four sums for each tile.
pub(super) type Sums = Vec<[Operand; 4]>;

/// A result that is not yet in its registers.
pub(super) struct Fragments {
    array: Array,
    tiles: Sums,
}

impl Fragments {
    /// In the registers where every block expects them.
    pub fn held(array: Array, lanes: usize) -> Fragments {
        let first = usize::from(array.register) * lanes / 32;
        let tile = |number: usize| [0, 1, 2, 3].map(|part| Operand::Fragment(first + 4 * number + part));
        Fragments { array, tiles: (0..tiles(array).count()).map(tile).collect() }
    }
}

impl<'a> Emitter<'a> {
    /// Does the product of a node. `factors` are the positions of A and B among the origins.
    pub(super) fn on_tensor_cores(&mut self, index: usize, matrix: &'a Matrix, factors: [usize; 2]) {
        let product = (matrix, factors.map(|position| self.factor_words(position)));
        let earlier = self.postponed.remove(&matrix.d.register);
        if earlier.is_none() && self.can_postpone(index, matrix) {
            self.postponed.insert(matrix.d.register, product);
            return;
        }
        let products: Vec<_> = earlier.into_iter().chain([product]).collect();
        let mut sums = self.addend_fragments(matrix);
        for (tile, sums) in tiles(matrix.d).zip(&mut sums) {
            for (matrix, factors) in &products {
                *sums = self.multiply(matrix, factors, tile, *sums);
                if matrix.flush_result {
                    *sums = sums.map(|sum| self.text.word("add.rn.ftz.f32", &[sum, Operand::ZERO_SINGLE]));
                }
            }
        }
        if !self.park_fragments(matrix.d, &sums) {
            self.fragments.push(Fragments { array: matrix.d, tiles: sums });
        }
        if matrix.d.element.bits() < 32 {
            self.settle(matrix.writes());
        }
    }

    /// A thread's even parts are in one row and its odd parts in another, and each row has its copy of B.
    fn multiply(&mut self, matrix: &Matrix, [a, b]: &[Words; 2], tile: Tile, addends: [Operand; 4]) -> [Operand; 4] {
        let [even, odd] = [0, 1].map(|within| self.module.row_bands.line(tile.row_band, within) % b.copies());
        let mut with_copy = |copy: usize| {
            let columns = [0, 1].map(|band| b.of(copy, tile.block, tile.column_band + band));
            self.accumulate(matrix, columns, a.of(0, tile.block, tile.row_band), addends)
        };
        let first = with_copy(even);
        let second = if odd == even { first } else { with_copy(odd) };
        [first[0], second[1], first[2], second[3]]
    }

    fn accumulate(
        &mut self,
        matrix: &Matrix,
        [left, right]: [&[Operand]; 2],
        rows: &[Operand],
        mut sums: [Operand; 4],
    ) -> [Operand; 4] {
        let [a_format, b_format] = [&matrix.a, &matrix.b].map(|it| mma_format(it.array.element).expect("it fits"));
        let (words, format) = if matrix.d.element == Element::I32 { (1, "s32") } else { (rows.len().min(2), "f32") };
        let depth = 4 * words * per_word(matrix.a.array.element);
        let name = format!("mma.sync.aligned.m16n8k{depth}.row.col.{format}.{b_format}.{a_format}.{format}");
        for first in (0..rows.len()).step_by(words) {
            let columns: Vec<Operand> = (first..first + words).flat_map(|word| [left[word], right[word]]).collect();
            let (columns, rows) = (list(&columns), list(&rows[first..first + words]));
            let new = [(); 4].map(|()| self.text.fresh(Type::B32));
            put!(self.text, "{name} {{{}}}, {{{columns}}}, {{{rows}}}, {{{}}}", list(&new), list(&sums));
            sums = new;
        }
        sums
    }

    /// Also settles whatever else the product overwrites.
    fn addend_fragments(&mut self, matrix: &Matrix) -> Sums {
        let bits: Vec<[Option<Operand>; 4]> = match matrix.c.source {
            Source::Registers(c) => self.fragments_of(c).into_iter().map(|tile| tile.map(Some)).collect(),
            Source::Constant(..) => tiles(matrix.d).map(|_| [None; 4]).collect(),
        };
        self.fragments.retain(|fragments| fragments.array != matrix.d);
        self.settle(matrix.writes());
        bits.into_iter().map(|tile| tile.map(|bits| self.addend(&matrix.c, bits))).collect()
    }

    fn fragments_of(&mut self, array: Array) -> Sums {
        if let Some(waiting) = self.fragments.iter().find(|fragments| fragments.array == array) {
            return waiting.tiles.clone();
        } else if let Some(parked) = self.parked_fragments(array) {
            return parked;
        }
        self.settle(array.registers());
        let (staged, name) = (self.staged_sums(array), format!("ld.shared.u{}", array.element.bits()));
        self.text.sync_warp();
        self.copy_staged(staged, true);
        self.text.sync_warp();
        let mut load = |tile, part| {
            let (address, displacement) = self.sum_address(staged, tile, part);
            self.text.load(Type::B32, &name, address, displacement)
        };
        tiles(array).map(|tile| from_fn(|part| load(tile, part))).collect()
    }

    /// Makes exactly these arrays fragments, in the registers where every block expects them.
    pub(super) fn hold(&mut self, arrays: &[Array]) {
        while let Some(other) = self.fragments.iter().find(|fragments| !arrays.contains(&fragments.array)) {
            self.settle(other.array.registers());
        }
        let held: Vec<Fragments> = arrays.iter().map(|&array| Fragments::held(array, self.module.lanes)).collect();
        for Fragments { array, tiles } in &held {
            let present = match held::final_constant(self.block, *array) {
                Some(bits) => vec![[self.constant(Type::B32, bits); 4]; tiles.len()],
                None => self.fragments_of(*array),
            };
            for (to, from) in tiles.as_flattened().iter().zip(present.as_flattened()).filter(|(to, from)| to != from) {
                put!(self.text, "mov.b32 {to}, {from}");
            }
        }
        self.fragments = held;
    }

    /// Puts the results that overlap some vector registers in their places.
    pub(super) fn settle(&mut self, registers: Range<u16>) {
        let overlaps = |fragments: &Fragments| {
            fragments.array.registers().start < registers.end && registers.start < fragments.array.registers().end
        };
        while let Some(position) = self.fragments.iter().position(overlaps) {
            let Fragments { array, tiles: sums } = self.fragments.remove(position);
            let (staged, width) = (self.staged_sums(array), array.element.bits());
            self.text.sync_warp();
            if width < 32 {
                self.copy_staged(staged, true);
                self.text.sync_warp();
            }
            for (tile, sums) in tiles(array).zip(sums) {
                for (part, sum) in sums.into_iter().enumerate() {
                    let (address, displacement) = self.sum_address(staged, tile, part);
                    let bits = self.encode(array.element, sum);
                    put!(self.text, "st.shared.u{width} [{address}+{displacement}], {bits}");
                }
            }
            self.text.sync_warp();
            self.copy_staged(staged, false);
        }
    }

    fn sum_address(&mut self, staged: Staged, tile: Tile, part: usize) -> (Operand, usize) {
        let index = |thread| self.module.row_bands.sum_index(tile, part, thread);
        let places = from_fn(|thread| staged.array.layout.place(index(thread)));
        self.staged_address(staged, &places)
    }
}
