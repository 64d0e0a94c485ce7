//! Matrix products on tensor cores.
//!
//! `mma` wants its operands in *fragments*, which no AMD layout matches, so they pass through shared memory. A result
//! stays in fragments until something other than the next product wants its registers.

use std::ops::Range;

use wavetank_ir::Type;
use wavetank_ir::matrix::{Array, Element, Factor, Matrix, Source};

use super::Emitter;
use super::matrix::Staged;
use super::text::{Operand, list, number, put};
use crate::Setup;

const TILE_ROWS: usize = 16;
const TILE_COLUMNS: usize = 8;
/// In a shallower sum, the last truncation alone could exceed the documented bound.
const LEAST_DEPTH: usize = 4;

/// A result that is not yet in its registers: four sums for each tile.
pub(super) struct Fragments {
    array: Array,
    tiles: Vec<[Operand; 4]>,
}

/// The element that each thread wants, from its group of four and its place in that.
type Wanted<'a> = &'a dyn Fn(usize, usize) -> [usize; 3];

/// The addresses that one product's threads have looked up: each pattern of offsets, and its register.
type Patterns = Vec<([u32; 32], Operand)>;

/// The format that `mma` takes an element in. A bf16 holds every 8-bit float exactly.
fn mma_format(element: Element) -> Option<&'static str> {
    use Element::*;
    match element {
        F16 => Some("f16"),
        Bf16 | E4M3 | E5M2 | E4M3Fnuz | E5M2Fnuz => Some("bf16"),
        I8 => Some("s8"),
        U8 => Some("u8"),
        _ => None,
    }
}

pub(super) fn fits_tensor_cores(matrix: &Matrix, setup: Setup) -> bool {
    let [Some(a_format), Some(b_format)] = [&matrix.a, &matrix.b].map(|factor| mma_format(factor.array.element)) else {
        return false;
    };
    let is_plain = matrix.sparsity.or(matrix.a.scale).or(matrix.b.scale).is_none() && !matrix.saturate;
    let is_accurate = matrix.d.element == Element::I32 || setup.float_tensor_cores && a_format == b_format;
    is_plain
        && is_accurate
        && matrix.a.array.layout.extents()[2] >= LEAST_DEPTH
        && matrix.d.layout.extents()[1] >= TILE_ROWS
}

impl Fragments {
    /// In the registers where every block expects them.
    pub fn held(array: Array, lanes: usize) -> Fragments {
        let first = usize::from(array.register) * lanes / 32;
        let tile = |number: usize| [0, 1, 2, 3].map(|part| Operand::Fragment(first + 4 * number + part));
        Fragments { array, tiles: (0..tiles(array).count()).map(tile).collect() }
    }
}

/// The block, first row and first column of each tile.
fn tiles(d: Array) -> impl Iterator<Item = [usize; 3]> {
    let [blocks, rows, columns] = d.layout.extents();
    let rows = (0..blocks).flat_map(move |block| (0..rows).step_by(TILE_ROWS).map(move |row| (block, row)));
    rows.flat_map(move |(block, row)| (0..columns).step_by(TILE_COLUMNS).map(move |column| [block, row, column]))
}

/// The element of C or D that is a thread's `part` of a tile.
fn sum_index([block, row, column]: [usize; 3], part: usize) -> impl Fn(usize, usize) -> [usize; 3] {
    move |group, place| [block, row + group + 8 * (part / 2), column + 2 * place + part % 2]
}

impl Emitter<'_> {
    /// Does the product, if tensor cores can.
    pub(super) fn on_tensor_cores(&mut self, matrix: &Matrix) -> bool {
        if !fits_tensor_cores(matrix, self.module.options.setup) {
            return false;
        }
        let mut patterns = Patterns::new();
        let addends = self.addend_fragments(matrix, &mut patterns);
        let mut next = 0;
        self.text.sync_warp();
        let staged = [matrix.a.array, matrix.b.array].map(|array| self.stage(array, &mut next));
        self.text.sync_warp();
        let mut results = self.multiply(&matrix.of_copy(0), staged, addends.clone(), &mut patterns);
        for copy in 1..matrix.copies {
            let others = self.multiply(&matrix.of_copy(copy), staged, addends.clone(), &mut patterns);
            // A thread's rows are its group's number, and that plus 8.
            let own = self.text.word("and.b32", &[Operand::LANE, number(4 * (matrix.copies - 1))]);
            let is_own = self.text.test("setp.eq.u32", &[own, number(4 * copy)]);
            for (sum, &other) in results.as_flattened_mut().iter_mut().zip(others.as_flattened()) {
                *sum = self.text.word("selp.b32", &[other, *sum, is_own]);
            }
        }
        if matrix.flush_result {
            for sum in results.as_flattened_mut().iter_mut() {
                *sum = self.flush(Element::F32, *sum);
            }
        }
        self.fragments.push(Fragments { array: matrix.d, tiles: results });
        if matrix.d.element.bits() < 32 {
            self.settle(matrix.writes());
        }
        true
    }

    /// Adds the product of staged factors to each tile's sums.
    fn multiply(
        &mut self,
        matrix: &Matrix,
        staged: [Staged; 2],
        mut results: Vec<[Operand; 4]>,
        patterns: &mut Patterns,
    ) -> Vec<[Operand; 4]> {
        let [a_format, b_format] = [&matrix.a, &matrix.b].map(|it| mma_format(it.array.element).expect("it fits"));
        let (depth, is_integer) = (matrix.a.array.layout.extents()[2], matrix.d.element == Element::I32);
        let step = if is_integer || depth > 8 { 16 } else { 8 };
        let sums = if is_integer { "s32" } else { "f32" };
        let name = format!("mma.sync.aligned.m16n8k{step}.row.col.{sums}.{a_format}.{b_format}.{sums}");
        let per_word = if is_integer { 4 } else { 2 };
        let mut loaded: Vec<([usize; 4], Operand)> = vec![];
        for ([block, row, column], sums) in tiles(matrix.d).zip(&mut results) {
            for first in (0..depth).step_by(step) {
                let mut fragment = |side: usize, lines: &[usize]| {
                    let ks = (first..first + step).step_by(4 * per_word);
                    let words = ks.flat_map(|k| lines.iter().map(move |&line| [side, block, line, k])).map(|key| {
                        loaded.iter().find(|(known, _)| *known == key).map(|&(_, word)| word).unwrap_or_else(|| {
                            let factor = [&matrix.a, &matrix.b][side];
                            let word =
                                self.factor_word(factor, staged[side].seen_as(factor.array), key, per_word, patterns);
                            loaded.push((key, word));
                            word
                        })
                    });
                    list(&words.collect::<Vec<_>>())
                };
                let (a, b) = (fragment(0, &[row, row + 8]), fragment(1, &[column]));
                let new = [(); 4].map(|()| self.text.fresh(Type::B32));
                put!(self.text, "{name} {{{}}}, {{{a}}}, {{{b}}}, {{{}}}", list(&new), list(sums));
                *sums = new;
            }
        }
        results
    }

    /// Also settles whatever else the product reads or overwrites.
    fn addend_fragments(&mut self, matrix: &Matrix, patterns: &mut Patterns) -> Vec<[Operand; 4]> {
        self.settle(matrix.a.array.registers());
        self.settle(matrix.b.array.registers());
        let c = if let Source::Registers(array) = matrix.c.source { Some(array) } else { None };
        let waiting = self.fragments.iter().find(|fragments| Some(fragments.array) == c);
        let bits: Vec<[Option<Operand>; 4]> = match (waiting, c) {
            (Some(fragments), _) => fragments.tiles.iter().map(|tile| tile.map(Some)).collect(),
            (None, None) => tiles(matrix.d).map(|_| [None; 4]).collect(),
            (None, Some(c)) => {
                self.settle(c.registers());
                self.load_fragments(c, patterns).into_iter().map(|tile| tile.map(Some)).collect()
            }
        };
        self.fragments.retain(|fragments| fragments.array != matrix.d);
        self.settle(matrix.writes());
        bits.into_iter().map(|tile| tile.map(|bits| self.addend(&matrix.c, bits))).collect()
    }

    fn load_fragments(&mut self, array: Array, patterns: &mut Patterns) -> Vec<[Operand; 4]> {
        self.text.sync_warp();
        let staged = self.stage(array, &mut 0);
        self.text.sync_warp();
        let mut load = |tile, part| self.load_wanted(staged, &sum_index(tile, part), array.element.bits(), patterns);
        tiles(array).map(|tile| [0, 1, 2, 3].map(|part| load(tile, part))).collect()
    }

    /// Makes exactly these arrays fragments, in the registers where every block expects them.
    pub(super) fn hold(&mut self, arrays: &[Array]) {
        while let Some(other) = self.fragments.iter().find(|fragments| !arrays.contains(&fragments.array)) {
            self.settle(other.array.registers());
        }
        let (present, mut patterns) = (std::mem::take(&mut self.fragments), Patterns::new());
        for &array in arrays {
            let tiles = present.iter().find(|fragments| fragments.array == array).map(|it| it.tiles.clone());
            let tiles = tiles.unwrap_or_else(|| self.load_fragments(array, &mut patterns));
            let held = Fragments::held(array, self.module.lanes);
            for (to, from) in held.tiles.as_flattened().iter().zip(tiles.as_flattened()).filter(|(to, from)| to != from)
            {
                put!(self.text, "mov.b32 {to}, {from}");
            }
            self.fragments.push(held);
        }
    }

    /// Puts the results that overlap some vector registers in their places.
    pub(super) fn settle(&mut self, registers: Range<u16>) {
        let overlaps = |fragments: &Fragments| {
            fragments.array.registers().start < registers.end && registers.start < fragments.array.registers().end
        };
        while let Some(position) = self.fragments.iter().position(overlaps) {
            let (Fragments { array, tiles: sums }, mut patterns) = (self.fragments.remove(position), Patterns::new());
            let (staged, width) = (self.staged(array, 0), array.element.bits());
            self.text.sync_warp();
            if width < 32 {
                self.copy_staged(staged, true);
                self.text.sync_warp();
            }
            for (tile, sums) in tiles(array).zip(sums) {
                for (part, sum) in sums.into_iter().enumerate() {
                    let (address, offset) = self.address_wanted(staged, &sum_index(tile, part), &mut patterns);
                    let bits = self.encode(array.element, sum);
                    put!(self.text, "st.shared.u{width} [{address}+{offset}], {bits}");
                }
            }
            self.text.sync_warp();
            self.copy_staged(staged, false);
        }
    }

    /// A word of a fragment of A or B: `per_word` elements of each of 8 rows or columns, from `k` on.
    fn factor_word(
        &mut self,
        factor: &Factor,
        staged: Staged,
        [_, block, line, k]: [usize; 4],
        per_word: usize,
        patterns: &mut Patterns,
    ) -> Operand {
        let (element, depth) = (factor.array.element, factor.array.layout.extents()[2]);
        if k >= depth {
            return self.text.register(Type::B32, number(0));
        }
        let wanted =
            |part: usize| move |group, place: usize| [block, line + group, (k + per_word * place + part) % depth];
        let is_in_place = |thread: usize| {
            let position = |part| staged.position(factor.array.layout.place(wanted(part)(thread / 4, thread % 4)));
            position(0) % 32 == 0
                && (1..per_word).all(|part| position(part) == position(0) + (part * 32 / per_word) as u32)
        };
        let mut word = number(0);
        if element.bits() * per_word == 32 && !factor.flush && (0..32).all(is_in_place) {
            word = self.load_wanted(staged, &wanted(0), 32, patterns);
        } else {
            for part in 0..per_word {
                let bits = self.load_wanted(staged, &wanted(part), element.bits(), patterns);
                let mut bits = self.flush_factor(factor, bits);
                if element.bits() * per_word < 32 {
                    let single = self.decode(element, bits);
                    bits = self.text.word("shr.u32", &[single, number(16)]);
                }
                word = self.text.word("mad.lo.u32", &[bits, number(1_u32 << (part * 32 / per_word)), word]);
            }
        }
        if factor.negate != [false; 2] {
            let signs = u32::from(factor.negate[0]) << 15 | u32::from(factor.negate[1]) << 31;
            word = self.text.word("xor.b32", &[word, number(signs)]);
        }
        if k + 4 * per_word > depth {
            let place = self.text.word("and.b32", &[Operand::LANE, number(3)]);
            let is_inside = self.text.test("setp.lt.u32", &[place, number((depth - k) / per_word)]);
            word = self.text.word("selp.b32", &[word, number(0), is_inside]);
        }
        word
    }

    fn load_wanted(&mut self, staged: Staged, wanted: Wanted, bits: usize, patterns: &mut Patterns) -> Operand {
        let (address, offset) = self.address_wanted(staged, wanted, patterns);
        self.text.load(Type::B32, &format!("ld.shared.u{bits}"), address, offset as usize)
    }

    /// Each thread's address of the element that it wants, as a register and a displacement.
    fn address_wanted(&mut self, staged: Staged, wanted: Wanted, patterns: &mut Patterns) -> (Operand, u32) {
        let byte = |thread: usize| staged.position(staged.array.layout.place(wanted(thread / 4, thread % 4))) / 8;
        let least = (0..32).map(byte).min().expect("a warp has threads");
        let pattern: [u32; 32] = std::array::from_fn(|thread| byte(thread) - least);
        let known = patterns.iter().find(|(known, _)| *known == pattern).map(|&(_, address)| address);
        let address = known.unwrap_or_else(|| {
            let offset = self.module.look_up(self.text, &pattern, Operand::LANE);
            let address = self.text.word("add.u32", &[offset, Operand::Named("%staging")]);
            patterns.push((pattern, address));
            address
        });
        (address, least)
    }
}
