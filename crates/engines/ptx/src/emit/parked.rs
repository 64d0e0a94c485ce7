//! Accumulators that live in shared memory, because a warp's registers cannot hold them all.
//!
//! AMD's register file is up to twice as large as NVIDIA's. `ptxas` would spill word by word, and through to the
//! second-level cache. A *parked* array lies in the order of its fragments, so a tile moves with one instruction.

use std::array::from_fn;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wavetank_flow::FlowGraph;
use wavetank_ir::matrix::{Addend, Array, Matrix, Place, Source};
use wavetank_ir::{Op, Reg, Type};

use super::tensor::Sums;
use super::text::{Operand, list, number, put};
use super::tiling::{Bands, fits_tensor_cores, tiles};
use super::{Emitter, held};
use crate::Setup;

const TILE_BYTES: usize = 32 * 16;
const PARKING: Operand = Operand::Named("%parking");

/// The parked arrays of one wave.
#[derive(Default)]
pub(super) struct Parking {
    /// Each with its offset.
    arrays: Vec<(Array, usize)>,
    /// The offset of each word of their registers, by register and lane.
    words: FxHashMap<(u16, usize), u32>,
    pub bytes: usize,
}

/// The two ways to reach a parked array. They give a word to different threads, so the warp must meet between them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Registers,
    Fragments,
}

/// The arrays that could be parked, from the last register down.
pub(super) fn candidates(kernel: &FlowGraph, setup: Setup) -> Vec<Array> {
    let matrices = || kernel.blocks.iter().flat_map(|block| &block.code.matrices);
    let mut arrays: Vec<Array> = matrices().map(|matrix| matrix.d).filter(|d| d.element.bits() == 32).collect();
    arrays.sort_by_key(|array| Reverse(array.register));
    arrays.dedup();
    // The start of a wave sets only real registers.
    let is_set_later = |array: &Array| array.registers().all(|it| !kernel.blocks[0].live_in.contains(Reg::Vector(it)));
    arrays.retain(|&array| is_set_later(&array) && matrices().all(|matrix| takes_whole(matrix, array, setup)));
    arrays
}

/// Whether a product touches the array's registers only as a whole C or D on tensor cores.
fn takes_whole(matrix: &Matrix, array: Array, setup: Setup) -> bool {
    let overlaps = |other: Array| other.registers().any(|number| array.registers().contains(&number));
    if !fits_tensor_cores(matrix, setup) {
        return !matrix.reads().chain(matrix.writes()).any(|number| array.registers().contains(&number));
    }
    let c = if let Source::Registers(c) = matrix.c.source { c } else { matrix.d };
    [c, matrix.d].into_iter().all(|sums| sums == array || !overlaps(sums))
        && !overlaps(matrix.a.array)
        && !overlaps(matrix.b.array)
}

impl Parking {
    /// Parks arrays until they make up `words` of each thread, or there is no more room in `most_bytes`.
    pub fn new(candidates: &[Array], row_bands: Bands, words: usize, most_bytes: usize) -> Parking {
        let mut parking = Parking::default();
        for &array in candidates {
            let (start, bytes) = (parking.bytes, tiles(array).count() * TILE_BYTES);
            if start >= words * 128 || start + bytes > most_bytes {
                break;
            }
            for (position, tile) in tiles(array).enumerate() {
                for (thread, part) in (0..32).flat_map(|thread| (0..4).map(move |part| (thread, part))) {
                    let Place { lane, item } = array.layout.place(row_bands.sum_index(tile, part, thread));
                    let offset = start + position * TILE_BYTES + 16 * thread + 4 * part;
                    parking.words.insert((array.register + item as u16, lane), offset as u32);
                }
            }
            parking.arrays.push((array, start));
            parking.bytes += bytes;
        }
        parking
    }

    pub fn start_of(&self, array: Array) -> Option<usize> {
        self.arrays.iter().find(|(parked, _)| *parked == array).map(|&(_, start)| start)
    }
}

impl Emitter<'_> {
    fn take_view(&mut self, view: View) {
        if self.view.replace(view) != Some(view) {
            self.text.sync_warp();
        }
    }

    /// Whether a product can wait for the next that adds to the same parked array, so that the two share its moves.
    pub(super) fn can_postpone(&self, index: usize, matrix: &Matrix) -> bool {
        let plain = Addend { source: Source::Registers(matrix.d), absolute: false, negate: false };
        let only_adds = |matrix: &Matrix| matrix.c == plain && Source::Registers(matrix.d) == plain.source;
        let next = || self.block.nodes[index + 1..].iter().find(|node| held::touches(self.block, node, matrix.d));
        self.module.parking.start_of(matrix.d).is_some()
            && only_adds(matrix)
            && next()
                .is_some_and(|node| matches!(node.op, Op::Matrix(it) if only_adds(&self.block.matrices[it as usize])))
    }

    /// Where one half of a register is, as an address and a displacement, if it is parked.
    pub(super) fn parked_register(&mut self, reg: Reg, half: usize) -> Option<(Operand, usize)> {
        let (Reg::Vector(register), words) = (reg, &self.module.parking.words) else { return None };
        words.get(&(register, 0))?;
        let offsets = from_fn(|thread| words[&(register, 32 * half + thread)]);
        self.take_view(View::Registers);
        Some(self.spread_from(PARKING, &offsets))
    }

    /// The addresses of a thread's tiles, if the array is parked.
    fn parked_tiles(&mut self, array: Array) -> Option<Vec<String>> {
        let start = self.module.parking.start_of(array)?;
        self.take_view(View::Fragments);
        let own = self.text.word("mad.lo.u32", &[Operand::LANE, number(16), PARKING]);
        Some((0..tiles(array).count()).map(|tile| format!("[{own}+{}]", start + tile * TILE_BYTES)).collect())
    }

    pub(super) fn parked_fragments(&mut self, array: Array) -> Option<Sums> {
        let addresses = self.parked_tiles(array)?;
        let load = |address: &String| {
            let sums = [(); 4].map(|()| self.text.fresh(Type::B32));
            put!(self.text, "ld.shared.v4.u32 {{{}}}, {address}", list(&sums));
            sums
        };
        Some(addresses.iter().map(load).collect())
    }

    /// Stores a result if its array is parked, and says whether it is.
    pub(super) fn park_fragments(&mut self, array: Array, sums: &Sums) -> bool {
        let Some(addresses) = self.parked_tiles(array) else { return false };
        for (address, sums) in addresses.iter().zip(sums) {
            put!(self.text, "st.shared.v4.u32 {address}, {{{}}}", list(sums));
        }
        true
    }
}
