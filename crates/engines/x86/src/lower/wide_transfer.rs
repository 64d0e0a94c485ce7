//! The ways of moving a slice's data that only AVX-512 has: permutes across whole vectors, masks, and fast gathers.

use std::ops::Range;

use iced_x86::Code::*;
use iced_x86::Register::{self, EDX, K0, K7, RAX, RCX, RDX};
use wavetank_ir::Space;

use super::transfer::{Lanes, Transfer};
use crate::host::{Arg, Condition, Mem, Views, Words, emit};
use crate::runtime::layout::staging;

const VECTOR_BYTES: u32 = 64;
const PAGE_BYTES: u32 = 4096;
/// For more than this many, a gather is quicker than a broadcast from each.
const FEW_ADDRESSES: usize = 6;

impl Transfer<'_, '_> {
    pub(super) fn load_wide(&mut self, words: &[Register]) {
        let is_uniform = (0..self.width()).all(|lane| self.coincide(0, lane));
        match *words {
            [word] if self.access.bytes < 4 => self.load_short(word),
            // Word by word, a 64-bit flag that another thread is writing could tear.
            _ if self.word_step != 4 || is_uniform && (self.access.space == Space::Lds || words.len() != 2) => {
                for (number, &word) in (0..).zip(words) {
                    self.load_wide_word(word, number * self.word_step);
                }
            }
            [word] if matches!(self.lanes, Lanes::Staged) => self.load_unless_nearby(word),
            [word] if self.contiguous(4).is_some() => self.load_wide_word(word, 0),
            _ if self.load_nearby(words) => {}
            [word] => self.load_wide_word(word, 0),
            [low, high] if self.are_pairs_adjacent() => self.load_two(low, high),
            [a, b, c, d] => self.load_wide_four([a, b, c, d]),
            _ => {
                self.gather_pairs(words[0], words[1]);
                if let Some(&third) = words.get(2) {
                    self.load_wide_word(third, 8);
                }
            }
        }
    }

    pub(super) fn load_constant(&mut self, into: Register, words: Words) {
        emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, into, self.assembler.memory.constant(words));
    }

    /// Puts the lanes' offsets in a vector as signed numbers, and gives the address that they are measured from.
    fn indexes(&mut self, into: Register) -> Mem {
        if let Lanes::Fixed(pointer, offsets) = self.lanes {
            self.load_constant(into, offsets);
            return Mem::at(pointer, 0);
        }
        emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, into, self.assembler.splat(1 << 31));
        emit!(self.assembler, VEX_Vpxor_ymm_ymm_ymmm256, into, into, staging(0));
        emit!(self.assembler, Lea_r64_m, RAX, Mem::at(RCX, 1 << 30));
        Mem::at(RAX, 1 << 30)
    }

    /// A gather merges into its result, so zeroing that first spares it a wait.
    fn gather_all(&mut self, code: iced_x86::Code, into: Register, from: Mem) {
        self.assembler.clear(&[into]);
        emit!(self.assembler, VEX_Kxnorw_kr_kr_kr, K7, K0, K0);
        emit!(self.assembler, code, into, from, Arg::Merging(K7));
    }

    fn load_wide_word(&mut self, word: Register, offset: i64) {
        if let Some(first) = self.contiguous(4) {
            emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, word, first.plus(offset));
        } else if !self.broadcast_few(VEX_Vpbroadcastd_ymm_xmmm32, 1, word, offset) {
            let from = self.indexes(self.vectors[0]).indexed(self.vectors[0], 1);
            self.gather_all(EVEX_Vpgatherdd_zmm_k1_vm32z, word, from.plus(offset));
        }
    }

    /// Gathers a word, unless the lanes turn out to lie within a vector of the first, as most slices of an irregular
    /// access do. A plain load is quicker, and the CPU prefetches what follows it.
    fn load_unless_nearby(&mut self, word: Register) {
        let (distances, gather, done) = (self.vectors[0], self.assembler.label(), self.assembler.label());
        emit!(self.assembler, VEX_Vpbroadcastd_ymm_xmmm32, word, staging(0));
        emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, distances, staging(0));
        emit!(self.assembler, VEX_Vpsubd_ymm_ymm_ymmm256, distances, distances, word);
        let too_far = self.assembler.splat(!(VECTOR_BYTES - 4));
        let test = [K7.into(), distances.into(), too_far.into()].into_iter().chain(self.mask.map(Arg::Merging));
        self.assembler.instruction(EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, &Vec::from_iter(test));
        self.assembler.test_empty(K7);
        self.assembler.jump_if(Condition::NotEqual, gather);
        // The vector may reach past the lanes' own bytes, but not into another page.
        let first = self.address(0);
        emit!(self.assembler, Lea_r64_m, RDX, first);
        emit!(self.assembler, And_rm32_imm32, EDX, PAGE_BYTES - 1);
        emit!(self.assembler, Cmp_rm32_imm32, EDX, PAGE_BYTES - VECTOR_BYTES);
        self.assembler.jump_if(Condition::Above, gather);
        emit!(self.assembler, VEX_Vpsrld_ymm_ymm_imm8, distances, distances, 2u8);
        emit!(self.assembler, VEX_Vpermd_ymm_ymm_ymmm256, word, distances, first);
        self.assembler.jump(done);
        self.assembler.bind(gather);
        self.load_wide_word(word, 0);
        self.assembler.bind(done);
    }

    /// If the lanes have few addresses between them, broadcasts an element from each. A word has `parts` of those.
    fn broadcast_few(&mut self, code: iced_x86::Code, parts: usize, word: Register, offset: i64) -> bool {
        let distinct = self.distinct_lanes();
        for &lane in distinct.iter().filter(|_| distinct.len() <= FEW_ADDRESSES) {
            let takers =
                (0..self.width()).map(|taker| u64::from(self.coincide(lane, taker)) << (parts * taker)).sum::<u64>();
            let halves = self.assembler.memory.constant(std::array::from_fn(|half| (takers >> (half % 2 * 32)) as u32));
            let from = self.address(lane).plus(offset);
            if (lane, parts) == (0, 1) {
                emit!(self.assembler, code, word, from);
            } else {
                emit!(self.assembler, VEX_Kmovq_kr_km64, K7, halves);
                emit!(self.assembler, code, word, from, if lane == 0 { Arg::Zeroing(K7) } else { Arg::Merging(K7) });
            }
        }
        distinct.len() <= FEW_ADDRESSES
    }

    fn gather_pairs(&mut self, low: Register, high: Register) {
        let &[first, second, lower, upper, ..] = self.vectors else { unreachable!("wide loads have four temporaries") };
        let base = self.indexes(first);
        emit!(self.assembler, VEX_Vextracti128_xmmm128_ymm_imm8, second.half(), first, 1u8);
        for (into, indexes) in [(lower, first), (upper, second)] {
            self.gather_all(EVEX_Vpgatherdq_zmm_k1_vm32y, into, base.indexed(indexes.half(), 1));
        }
        for (half, word) in (0..).zip([low, high]) {
            self.load_constant(word, std::array::from_fn(|lane| 2 * lane as u32 + half));
            emit!(self.assembler, EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, word, lower, upper);
        }
    }

    fn load_short(&mut self, word: Register) {
        let (insert, extend, broadcast) = match self.access.bytes {
            1 => (EVEX_Vpinsrb_xmm_xmm_r32m8_imm8, VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpbroadcastb_zmm_k1z_xmmm8),
            _ => (EVEX_Vpinsrw_xmm_xmm_r32m16_imm8, VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpbroadcastw_zmm_k1z_xmmm16),
        };
        if let Some(first) = self.contiguous(self.access.bytes.into()) {
            return emit!(self.assembler, extend, word, first);
        } else if self.broadcast_few(broadcast, 4 / usize::from(self.access.bytes), word, 0) {
            return;
        }
        let (parts, per_part) = ([word, self.vectors[0]], 16 / usize::from(self.access.bytes));
        self.assembler.clear(&parts);
        for lane in 0..self.width() {
            let part = parts[lane / per_part].half();
            emit!(self.assembler, insert, part, part, self.address(lane), (lane % per_part) as u8);
        }
        if per_part < self.width() {
            emit!(self.assembler, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, word, word, parts[1].half(), 1u8);
        }
        emit!(self.assembler, extend, word, word.half());
    }

    /// If one or two vectors of memory hold all that the lanes want, loads those and permutes them.
    fn load_nearby(&mut self, words: &[Register]) -> bool {
        let Lanes::Fixed(pointer, offsets) = self.lanes else { return false };
        let bytes = u32::from(self.access.bytes);
        let Some(chunks) = cover(offsets, bytes) else { return false };
        for (chunk, &into) in chunks.iter().zip(self.vectors) {
            let from = Mem::at(pointer, chunk.start as usize);
            match chunk.len() as u32 {
                VECTOR_BYTES => emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, into, from),
                32 => emit!(self.assembler, VEX_Vmovdqu_ymm_ymmm256, into, from),
                16 => emit!(self.assembler, VEX_Vmovups_xmm_xmmm128, into.half(), from),
                length => {
                    emit!(self.assembler, VEX_Kmovw_kr_km16, K7, self.assembler.splat((1 << (length / 4)) - 1));
                    emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, into, from, Arg::Zeroing(K7));
                }
            }
        }
        let first_words = offsets.map(|offset| {
            let chunk = usize::from(offset + bytes > chunks[0].end);
            16 * chunk as u32 + (offset - chunks[chunk].start) / 4
        });
        for (number, &word) in (0..).zip(words) {
            self.load_constant(word, first_words.map(|first| first + number));
            match chunks.len() {
                1 => emit!(self.assembler, VEX_Vpermd_ymm_ymm_ymmm256, word, word, self.vectors[0]),
                _ => {
                    emit!(self.assembler, EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, word, self.vectors[0], self.vectors[1])
                }
            }
        }
        true
    }

    fn load_wide_four(&mut self, words: [Register; 4]) {
        let is_row = |quad: &[u32]| quad.windows(2).all(|pair| pair[1] == pair[0] + 16);
        if !matches!(self.lanes, Lanes::Fixed(_, offsets) if offsets.chunks(4).all(is_row)) {
            return self.load_four(words);
        }
        for (quad, row) in words.into_iter().enumerate() {
            emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, row, self.address(4 * quad));
        }
        self.transpose_in_place(words);
        let order = self.vectors[0];
        self.load_constant(order, std::array::from_fn(|lane| (lane % 4 * 4 + lane / 4) as u32));
        for word in words {
            emit!(self.assembler, VEX_Vpermd_ymm_ymm_ymmm256, word, order, word);
        }
    }

    /// Stores with instructions that take the mask as it is, and says whether there were any for this access.
    pub(super) fn store_under_mask(&mut self, words: &[Register]) -> bool {
        let (bytes, mask) = (self.access.bytes, self.mask.map(Arg::Merging));
        let whole = if bytes < 4 { self.contiguous(bytes.into()) } else { self.contiguous_words(words) };
        if let Some(first) = whole {
            let code = match bytes {
                1 => EVEX_Vpmovdb_xmmm128_k1z_zmm,
                2 => EVEX_Vpmovdw_ymmm256_k1z_zmm,
                _ => VEX_Vmovups_ymmm256_ymm,
            };
            for (number, &word) in (0..).zip(words) {
                let args: Vec<Arg> =
                    [first.plus(number * self.word_step).into(), word.into()].into_iter().chain(mask).collect();
                self.assembler.instruction(code, &args);
            }
        } else if bytes == 4 {
            let to = self.indexes(self.vectors[0]).indexed(self.vectors[0], 1);
            match self.mask {
                Some(mask) => emit!(self.assembler, VEX_Kmovw_kr_km16, K7, mask),
                None => emit!(self.assembler, VEX_Kxnorw_kr_kr_kr, K7, K0, K0),
            }
            emit!(self.assembler, EVEX_Vpscatterdd_vm32z_k1_zmm, to, words[0], Arg::Merging(K7));
        }
        whole.is_some() || bytes == 4
    }
}

/// At most two ranges of up to a vector each that hold every lane's bytes whole. They are as short as can be, since
/// a neighbouring cache line may be far away.
fn cover(mut offsets: Words, bytes: u32) -> Option<Vec<Range<u32>>> {
    offsets.sort_unstable();
    let mut chunks: Vec<Range<u32>> = vec![];
    for offset in offsets {
        match chunks.last_mut() {
            Some(chunk) if offset + bytes <= chunk.start + VECTOR_BYTES && (offset - chunk.start).is_multiple_of(4) => {
                chunk.end = offset + bytes;
            }
            _ => chunks.push(offset..offset + bytes),
        }
    }
    (chunks.len() <= 2).then_some(chunks)
}
