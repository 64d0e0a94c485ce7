//! Moves a slice's data, once its addresses have passed their checks.
//!
//! Registers hold one word of every lane, and memory holds all words of one lane, so wide accesses are transposes.
//! Gather instructions would be slower than these loads and shuffles on most AVX2 processors.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, DL, DX, EAX, EDX, RAX, RCX, RDX};
use wavetank_ir::{Access, Op, Space};

use crate::host::{Assembler, Condition, InstructionSet, Label, Mem, Views, Words, emit};
use crate::runtime::layout::staging;

/// The staging vectors from here hold the data words; the one before holds the lanes' offsets.
pub const DATA: usize = 1;

/// Where the lanes are.
#[derive(Clone, Copy)]
pub enum Lanes {
    /// At known offsets from a pointer.
    Fixed(Register, Words),
    /// At the staged offsets from `rcx`.
    Staged,
}

/// An access that may go ahead.
pub struct Transfer<'a, 'b> {
    pub assembler: &'a mut Assembler<'b>,
    pub lanes: Lanes,
    pub access: Access,
    /// From one word of a lane to its next.
    pub word_step: i64,
    /// It has at least one lane. The other lanes' addresses may be read, but not written.
    pub mask: Option<Register>,
    pub vectors: &'a [Register],
    pub general: &'a [Register],
}

impl Transfer<'_, '_> {
    /// How many vector and general temporaries an access needs.
    pub fn temporaries(set: InstructionSet, op: Op, scattered: bool, masked: bool) -> (usize, usize) {
        let (vectors, general) = match op {
            Op::Load(_) if set.is_wide() => (4, 0),
            Op::Load(access) => (1 + usize::from(access.bytes > 4), 0),
            Op::Store(access) => {
                (if access.bytes == 16 { 5 } else { 2 + usize::from(access.bytes == 8) }, usize::from(masked))
            }
            _ => (1, 5),
        };
        (vectors.max(if scattered { 3 } else { 0 }), general)
    }

    /// The lanes of a slice.
    pub(super) fn width(&self) -> usize {
        self.assembler.set().lanes()
    }

    /// A lane's address. It holds until `rax` changes.
    pub(super) fn address(&mut self, lane: usize) -> Mem {
        match self.lanes {
            Lanes::Fixed(pointer, offsets) => Mem::at(pointer, offsets[lane] as usize),
            Lanes::Staged => {
                emit!(self.assembler, Mov_r32_rm32, EAX, staging(0).plus(4 * lane as i64));
                Mem::at(RCX, 0).indexed(RAX, 1)
            }
        }
    }

    /// The first lane's address, if each lane is `stride` bytes above the one before.
    pub(super) fn contiguous(&self, stride: u32) -> Option<Mem> {
        let Lanes::Fixed(pointer, offsets) = self.lanes else { return None };
        let is_even = offsets[..self.width()].windows(2).all(|pair| pair[1] == pair[0] + stride);
        is_even.then(|| Mem::at(pointer, offsets[0] as usize))
    }

    /// Whether two lanes are known to have the same address.
    pub(super) fn coincide(&self, a: usize, b: usize) -> bool {
        a == b || matches!(self.lanes, Lanes::Fixed(_, offsets) if offsets[a] == offsets[b])
    }

    /// The lanes whose addresses no earlier lane is known to have.
    pub(super) fn distinct_lanes(&self) -> Vec<usize> {
        (0..self.width()).filter(|&lane| !(0..lane).any(|earlier| self.coincide(earlier, lane))).collect()
    }

    pub fn load(&mut self, words: &[Register]) {
        if self.assembler.set().is_wide() {
            self.load_wide(words)
        } else {
            self.load_narrow(words)
        }
        if let Some(mask) = self.mask {
            for &word in words {
                self.assembler.keep_lanes(word, word, mask);
            }
        }
    }

    fn load_narrow(&mut self, words: &[Register]) {
        let distinct = self.distinct_lanes().len();
        match *words {
            // A broadcast needs no shuffle, but could tear a 64-bit flag that another thread is writing.
            _ if self.word_step != 4
                || words.len() == 1
                || distinct <= 2 && (self.access.space == Space::Lds || words.len() > 2) =>
            {
                for (number, &word) in (0..).zip(words) {
                    self.load_word(word, number * self.word_step);
                }
            }
            [a, b, c, d] => self.load_four([a, b, c, d]),
            _ => {
                self.load_two(words[0], words[1]);
                if let Some(&third) = words.get(2) {
                    self.load_word(third, 8);
                }
            }
        }
    }

    /// Fills `into` with elements of `width` words, from the given lanes in order: one broadcast for each address.
    fn gather(&mut self, into: Register, broadcast: Code, lanes: &[usize], offset: i64) {
        let width = self.width() / lanes.len();
        for (position, &lane) in lanes.iter().enumerate() {
            if lanes[..position].iter().any(|&earlier| self.coincide(earlier, lane)) {
                continue;
            }
            let (address, to) = (self.address(lane).plus(offset), if position == 0 { into } else { self.vectors[0] });
            emit!(self.assembler, broadcast, to, address);
            if position > 0 {
                let takers: u8 =
                    (0..self.width()).map(|word| u8::from(self.coincide(lanes[word / width], lane)) << word).sum();
                emit!(self.assembler, VEX_Vpblendd_ymm_ymm_ymmm256_imm8, into, into, to, takers);
            }
        }
    }

    fn load_word(&mut self, word: Register, offset: i64) {
        let bytes = self.access.bytes.min(4);
        let (whole, broadcast) = match bytes {
            1 => (VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpbroadcastb_ymm_xmmm8),
            2 => (VEX_Vpmovzxwd_ymm_xmmm128, VEX_Vpbroadcastw_ymm_xmmm16),
            _ => (VEX_Vmovups_ymm_ymmm256, VEX_Vpbroadcastd_ymm_xmmm32),
        };
        if let Some(first) = self.contiguous(bytes.into()) {
            return emit!(self.assembler, whole, word, first.plus(offset));
        }
        if self.distinct_lanes().len() == self.width() {
            return self.insert_lanes(word, whole, offset);
        }
        self.gather(word, broadcast, &[0, 1, 2, 3, 4, 5, 6, 7], offset);
        if bytes < 4 {
            emit!(self.assembler, VEX_Vpsrld_ymm_ymm_imm8, word, word, 32 - 8 * bytes);
        }
    }

    /// Loads each lane's element into its place, which takes fewer instructions than broadcasts do.
    fn insert_lanes(&mut self, word: Register, widen: Code, offset: i64) {
        let (insert, lanes_in_a_row) = match self.access.bytes {
            1 => (VEX_Vpinsrb_xmm_xmm_r32m8_imm8, 8),
            2 => (VEX_Vpinsrw_xmm_xmm_r32m16_imm8, 8),
            _ => (VEX_Vpinsrd_xmm_xmm_rm32_imm8, 4),
        };
        let rows = [word.half(), self.vectors[0].half()];
        for lane in 0..self.width() {
            let (row, place) = (rows[lane / lanes_in_a_row], (lane % lanes_in_a_row) as u8);
            let from = self.address(lane).plus(offset);
            match (place, lanes_in_a_row) {
                (0, 4) => emit!(self.assembler, VEX_Vmovd_xmm_rm32, row, from),
                (0, _) => {
                    self.assembler.clear(&[word]);
                    emit!(self.assembler, insert, row, row, from, place);
                }
                _ => emit!(self.assembler, insert, row, row, from, place),
            }
        }
        match lanes_in_a_row {
            4 => emit!(self.assembler, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, word, word, rows[1], 1u8),
            _ => emit!(self.assembler, widen, word, rows[0]),
        }
    }

    /// Whether each odd lane is 8 bytes above the even one before it.
    pub(super) fn are_pairs_adjacent(&self) -> bool {
        matches!(self.lanes, Lanes::Fixed(_, offsets) if offsets[..self.width()].chunks(2).all(|pair| pair[1] == pair[0] + 8))
    }

    pub(super) fn load_two(&mut self, low: Register, high: Register) {
        let first = self.vectors[1];
        for (into, lanes) in [(first, [0, 1, 4, 5]), (high, [2, 3, 6, 7])] {
            match self.are_pairs_adjacent() {
                true => self.load_row(into, lanes[0]),
                false => self.gather(into, VEX_Vpbroadcastq_ymm_xmmm64, &lanes, 0),
            }
        }
        emit!(self.assembler, VEX_Vshufps_ymm_ymm_ymmm256_imm8, low, first, high, 0x88u8);
        emit!(self.assembler, VEX_Vshufps_ymm_ymm_ymmm256_imm8, high, first, high, 0xddu8);
    }

    /// Loads 16 bytes from every fourth lane.
    fn load_row(&mut self, into: Register, first: usize) {
        emit!(self.assembler, VEX_Vmovups_xmm_xmmm128, into.half(), self.address(first));
        for (part, lane) in (1u8..).zip((first + 4..self.width()).step_by(4)) {
            emit!(self.assembler, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, into, into, self.address(lane), part);
        }
    }

    pub(super) fn load_four(&mut self, words: [Register; 4]) {
        for (lane, row) in words.into_iter().enumerate() {
            self.load_row(row, lane);
        }
        self.transpose_in_place(words);
    }

    /// Transposes each 16 bytes of four vectors.
    pub(super) fn transpose_in_place(&mut self, [a, b, c, d]: [Register; 4]) {
        let (x, y) = (self.vectors[0], self.vectors[1]);
        self.unpack(WORDS, [x, y], a, b);
        self.unpack(WORDS, [b, d], c, d);
        self.unpack(QUADS, [a, b], x, b);
        self.unpack(QUADS, [c, d], y, d);
    }

    /// Interleaves two vectors. The first result must not be one of them.
    pub(super) fn unpack(&mut self, codes: [Code; 2], results: [Register; 2], a: Register, b: Register) {
        for (code, result) in codes.into_iter().zip(results) {
            emit!(self.assembler, code, result, a, b);
        }
    }

    pub(super) fn stage(&mut self, words: &[Register]) {
        for (number, &word) in words.iter().enumerate() {
            emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, staging(DATA + number), word);
        }
    }

    /// Lanes store in order, so the highest wins where they overlap. It may end by jumping to `done`.
    pub fn store(&mut self, words: &[Register], done: Label) {
        if self.assembler.set().is_wide() && self.store_under_mask(words) {
            return;
        }
        if let Some(mask) = self.mask {
            let full = self.assembler.label();
            self.assembler.test_covers(mask, None);
            self.assembler.jump_if(Condition::Below, full);
            self.store_some(words, mask);
            self.assembler.jump(done);
            self.assembler.bind(full);
        }
        match (words, self.contiguous_words(words)) {
            (_, Some(first)) => {
                for (number, &word) in (0..).zip(words) {
                    emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, first.plus(number * self.word_step), word);
                }
            }
            (&[word], _) if let Some(first) = self.contiguous(self.access.bytes.into()) => {
                self.store_packed(word, first)
            }
            (&[a, b, c, d], _) if self.word_step == 4 => self.store_four([a, b, c, d]),
            (&[low, high], _) if self.word_step == 4 => self.store_two(low, high),
            _ => self.store_lanes(words, !0),
        }
    }

    /// Stores each lane's low byte or half, side by side.
    fn store_packed(&mut self, word: Register, first: Mem) {
        let (packed, upper) = (self.vectors[0], self.vectors[1].half());
        let (order, store) = match self.access.bytes {
            1 => ([0x0c08_0400; 2], VEX_Vmovd_rm32_xmm),
            _ => ([0x0504_0100, 0x0d0c_0908], VEX_Vmovq_xmmm64_xmm),
        };
        self.load_constant(packed, std::array::from_fn(|word| order[word % 2]));
        emit!(self.assembler, VEX_Vpshufb_ymm_ymm_ymmm256, packed, word, packed);
        emit!(self.assembler, VEX_Vextractf128_xmmm128_ymm_imm8, upper, packed, 1u8);
        emit!(self.assembler, store, first, packed.half());
        emit!(self.assembler, store, first.plus(4 * i64::from(self.access.bytes)), upper);
    }

    /// Stores the lanes that have a bit, one by one.
    pub fn store_lanes(&mut self, words: &[Register], lanes: u32) {
        if let (&[word], 4) = (words, self.access.bytes) {
            return self.extract_lanes(word, lanes);
        }
        self.stage(words);
        for lane in (0..self.width()).filter(|lane| lanes >> lane & 1 != 0) {
            let address = self.address(lane);
            self.store_lane(address, |word| staging(DATA + word).plus(4 * lane as i64));
        }
    }

    fn extract_lanes(&mut self, word: Register, lanes: u32) {
        let (mut part, mut held) = (word.half(), 0);
        for lane in (0..self.width()).filter(|lane| lanes >> lane & 1 != 0) {
            if lane / 4 != held {
                (part, held) = (self.vectors[1].half(), lane / 4);
                emit!(self.assembler, VEX_Vextractf128_xmmm128_ymm_imm8, part, word, held as u8);
            }
            match lane % 4 {
                0 => emit!(self.assembler, VEX_Vmovd_rm32_xmm, self.address(lane), part),
                element => emit!(self.assembler, VEX_Vextractps_rm32_xmm_imm8, self.address(lane), part, element as u8),
            }
        }
    }

    /// The first lane's address, if each register is one vector in memory.
    pub(super) fn contiguous_words(&self, words: &[Register]) -> Option<Mem> {
        self.contiguous(4).filter(|_| self.access.bytes >= 4 && (words.len() == 1 || self.word_step != 4))
    }

    fn store_some(&mut self, words: &[Register], mask: Register) {
        if let Some(first) = self.contiguous_words(words) {
            for (number, &word) in (0..).zip(words) {
                let to = first.plus(number * self.word_step);
                if self.access.space == Space::Global {
                    emit!(self.assembler, VEX_Vpmaskmovd_m256_ymm_ymm, to, mask, word);
                } else {
                    // No other thread reaches these bytes, so the other lanes' may be written back.
                    let merged = self.vectors[0];
                    emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, merged, to);
                    emit!(self.assembler, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, merged, merged, word, mask);
                    emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, to, merged);
                }
            }
            return;
        }
        self.stage(words);
        if let Lanes::Fixed(pointer, offsets) = self.lanes {
            emit!(self.assembler, Mov_r64_rm64, RCX, pointer);
            self.load_constant(self.vectors[0], offsets);
            emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, staging(0), self.vectors[0]);
        }
        self.for_each_lane(RDX, |this| {
            emit!(this.assembler, Mov_r32_rm32, EAX, staging(0).indexed(RDX, 4));
            this.store_lane(Mem::at(RCX, 0).indexed(RAX, 1), |word| staging(DATA + word).indexed(RDX, 4));
        });
    }

    /// A loop over the mask's lanes, with each one's number in `lane`.
    pub(super) fn for_each_lane(&mut self, lane: Register, body: impl FnOnce(&mut Self)) {
        let remaining = self.general[0].word();
        match self.mask {
            Some(mask) => self.assembler.mask_bits(remaining, mask),
            None => emit!(self.assembler, Mov_r32_imm32, remaining, (1u32 << self.width()) - 1),
        }
        let again = self.assembler.label_here();
        emit!(self.assembler, Tzcnt_r32_rm32, lane.word(), remaining);
        body(self);
        emit!(self.assembler, VEX_Blsr_r32_rm32, remaining, remaining);
        self.assembler.jump_if(Condition::NotEqual, again);
    }

    fn store_lane(&mut self, to: Mem, staged: impl Fn(usize) -> Mem) {
        let (row, words) = (self.vectors[0].half(), self.access.words());
        if words == 1 {
            let (store, data) = match self.access.bytes {
                1 => (Mov_rm8_r8, DL),
                2 => (Mov_rm16_r16, DX),
                _ => (Mov_rm32_r32, EDX),
            };
            emit!(self.assembler, Mov_r32_rm32, EDX, staged(0));
            return emit!(self.assembler, store, to, data);
        }
        let mut word = 0;
        while word < words {
            let to = to.plus(word as i64 * self.word_step);
            emit!(self.assembler, VEX_Vmovd_xmm_rm32, row, staged(word));
            if self.word_step == 4 && word + 1 < words {
                word += 1;
                emit!(self.assembler, VEX_Vpinsrd_xmm_xmm_rm32_imm8, row, row, staged(word), 1u8);
                emit!(self.assembler, VEX_Vmovq_xmmm64_xmm, to, row);
            } else {
                emit!(self.assembler, VEX_Vmovd_rm32_xmm, to, row);
            }
            word += 1;
        }
    }

    fn store_four(&mut self, [a, b, c, d]: [Register; 4]) {
        let &[v, w, x, y, z, ..] = self.vectors else { unreachable!("wide stores have five temporaries") };
        self.unpack(WORDS, [w, y], a, b);
        self.unpack(WORDS, [x, z], c, d);
        self.unpack(QUADS, [v, w], w, x);
        self.unpack(QUADS, [x, y], y, z);
        let rows = [v, w, x, y];
        for lane in 0..self.width() {
            self.store_part(rows[lane % 4], lane);
        }
    }

    /// Stores the 16 bytes of a vector that belong to a lane's group of four, at that lane's address.
    fn store_part(&mut self, row: Register, lane: usize) {
        match lane / 4 {
            0 => emit!(self.assembler, VEX_Vmovups_xmmm128_xmm, self.address(lane), row.half()),
            part => emit!(self.assembler, VEX_Vextractf128_xmmm128_ymm_imm8, self.address(lane), row, part as u8),
        }
    }

    fn store_two(&mut self, low: Register, high: Register) {
        let pairs = [self.vectors[0], self.vectors[1]];
        self.unpack(WORDS, pairs, low, high);
        if self.are_pairs_adjacent() {
            for lane in (0..self.width()).step_by(2) {
                self.store_part(pairs[lane / 2 % 2], lane);
            }
            return;
        }
        let mut parts = pairs.map(Register::half);
        for lane in 0..self.width() {
            let (which, quarter) = (lane / 2 % 2, lane / 4);
            if quarter != 0 && lane % 2 == 0 {
                parts[which] = self.vectors[2].half();
                emit!(self.assembler, VEX_Vextractf128_xmmm128_ymm_imm8, parts[which], pairs[which], quarter as u8);
            }
            let store = if lane % 2 == 0 { VEX_Vmovq_xmmm64_xmm } else { VEX_Vmovhps_m64_xmm };
            emit!(self.assembler, store, self.address(lane), parts[which]);
        }
    }
}

const WORDS: [Code; 2] = [VEX_Vunpcklps_ymm_ymm_ymmm256, VEX_Vunpckhps_ymm_ymm_ymmm256];
const QUADS: [Code; 2] = [VEX_Vunpcklpd_ymm_ymm_ymmm256, VEX_Vunpckhpd_ymm_ymm_ymmm256];
