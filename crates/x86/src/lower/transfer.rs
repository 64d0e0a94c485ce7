//! Moves a slice's data, once its addresses have passed their checks.
//!
//! Registers hold one word of every lane, and memory holds all words of one lane, so wide accesses are transposes.
//! Gather instructions would be slower than these loads and shuffles on most AVX2 processors.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, EAX, EDX, RAX, RCX, RDX};
use wavetank_ir::{Access, Atomic, Op, Sign, Space};

use crate::SLICE;
use crate::host::{Assembler, Condition, Label, Mem, Views, emit};
use crate::runtime::layout::staging;

/// The staging vectors from here hold the data words; the one before holds the lanes' offsets.
const DATA: usize = 1;
/// Those from here take an atomic's old words.
const OLD: usize = 5;

/// Where the lanes are.
#[derive(Clone, Copy)]
pub enum Lanes {
    /// At known offsets from a pointer.
    Fixed(Register, [u32; SLICE]),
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
    pub fn temporaries(op: Op, scattered: bool, masked: bool) -> (usize, usize) {
        let (vectors, general) = match op {
            Op::Load(access) => (1 + usize::from(access.bytes > 4), 0),
            Op::Store(access) => (if access.bytes == 16 { 5 } else { 1 }, usize::from(masked)),
            _ => (1, 5),
        };
        (vectors.max(if scattered { 3 } else { 0 }), general)
    }

    /// A lane's address. It holds until `rax` changes.
    fn address(&mut self, lane: usize) -> Mem {
        match self.lanes {
            Lanes::Fixed(pointer, offsets) => Mem::at(pointer, offsets[lane] as usize),
            Lanes::Staged => {
                emit!(self.assembler, Mov_r32_rm32, EAX, staging(0).plus(4 * lane as i64));
                Mem::at(RCX, 0).indexed(RAX, 1)
            }
        }
    }

    /// The first lane's address, if each lane is `stride` bytes above the one before.
    fn contiguous(&self, stride: u32) -> Option<Mem> {
        let Lanes::Fixed(pointer, offsets) = self.lanes else { return None };
        offsets.windows(2).all(|pair| pair[1] == pair[0] + stride).then(|| Mem::at(pointer, offsets[0] as usize))
    }

    /// Whether two lanes are known to have the same address.
    fn coincide(&self, a: usize, b: usize) -> bool {
        a == b || matches!(self.lanes, Lanes::Fixed(_, offsets) if offsets[a] == offsets[b])
    }

    pub fn load(&mut self, words: &[Register]) {
        let distinct = (0..SLICE).filter(|&lane| !(0..lane).any(|earlier| self.coincide(earlier, lane))).count();
        match *words {
            // A broadcast needs no shuffle, but could tear a 64-bit flag that another thread is writing.
            _ if self.word_step != 4
                || words.len() == 1
                || distinct <= 2 && (self.access.space == Space::Lds || words.len() > 2) =>
            {
                (0..).zip(words).for_each(|(number, &word)| self.load_word(word, number * self.word_step));
            }
            [a, b, c, d] => self.load_four([a, b, c, d]),
            _ => {
                self.load_two(words[0], words[1]);
                words.get(2).into_iter().for_each(|&third| self.load_word(third, 8));
            }
        }
        if let Some(mask) = self.mask {
            words.iter().for_each(|&word| emit!(self.assembler, VEX_Vpand_ymm_ymm_ymmm256, word, word, mask));
        }
    }

    /// Fills `into` with elements of `width` words, from the given lanes in order: one broadcast for each address.
    fn gather(&mut self, into: Register, broadcast: Code, lanes: &[usize], offset: i64) {
        let width = SLICE / lanes.len();
        for (position, &lane) in lanes.iter().enumerate() {
            if lanes[..position].iter().any(|&earlier| self.coincide(earlier, lane)) {
                continue;
            }
            let (address, to) = (self.address(lane).plus(offset), if position == 0 { into } else { self.vectors[0] });
            emit!(self.assembler, broadcast, to, address);
            if position > 0 {
                let takers: u8 =
                    (0..SLICE).map(|word| u8::from(self.coincide(lanes[word / width], lane)) << word).sum();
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
        self.gather(word, broadcast, &[0, 1, 2, 3, 4, 5, 6, 7], offset);
        if bytes < 4 {
            emit!(self.assembler, VEX_Vpsrld_ymm_ymm_imm8, word, word, 32 - 8 * bytes);
        }
    }

    fn load_two(&mut self, low: Register, high: Register) {
        let first = self.vectors[1];
        for (into, lanes) in [(first, [0, 1, 4, 5]), (high, [2, 3, 6, 7])] {
            match self.contiguous(8) {
                Some(_) => self.load_halves(into, lanes[0], lanes[2]),
                None => self.gather(into, VEX_Vpbroadcastq_ymm_xmmm64, &lanes, 0),
            }
        }
        emit!(self.assembler, VEX_Vshufps_ymm_ymm_ymmm256_imm8, low, first, high, 0x88u8);
        emit!(self.assembler, VEX_Vshufps_ymm_ymm_ymmm256_imm8, high, first, high, 0xddu8);
    }

    /// Loads 16 bytes from each of two lanes.
    fn load_halves(&mut self, into: Register, lower: usize, upper: usize) {
        emit!(self.assembler, VEX_Vmovups_xmm_xmmm128, into.half(), self.address(lower));
        emit!(self.assembler, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, into, into, self.address(upper), 1u8);
    }

    fn load_four(&mut self, words @ [a, b, c, d]: [Register; 4]) {
        words.into_iter().enumerate().for_each(|(lane, row)| self.load_halves(row, lane, lane + 4));
        let (x, y) = (self.vectors[0], self.vectors[1]);
        self.unpack(WORDS, [x, y], a, b);
        self.unpack(WORDS, [b, d], c, d);
        self.unpack(QUADS, [a, b], x, b);
        self.unpack(QUADS, [c, d], y, d);
    }

    /// Interleaves two vectors. The first result must not be one of them.
    fn unpack(&mut self, codes: [Code; 2], results: [Register; 2], a: Register, b: Register) {
        codes.into_iter().zip(results).for_each(|(code, result)| emit!(self.assembler, code, result, a, b));
    }

    fn stage(&mut self, words: &[Register]) {
        for (number, &word) in words.iter().enumerate() {
            emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, staging(DATA + number), word);
        }
    }

    /// Lanes store in order, so the highest wins where they overlap. It may end by jumping to `done`.
    pub fn store(&mut self, words: &[Register], done: Label) {
        if let Some(mask) = self.mask {
            let full = self.assembler.label();
            emit!(self.assembler, VEX_Vtestps_ymm_ymmm256, mask, self.assembler.splat(!0));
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
            (&[a, b, c, d], _) if self.word_step == 4 => self.store_four([a, b, c, d]),
            _ => {
                self.stage(words);
                for lane in 0..SLICE {
                    let address = self.address(lane);
                    self.store_lane(address, |word| staging(DATA + word).plus(4 * lane as i64));
                }
            }
        }
    }

    /// The first lane's address, if each register is one vector in memory.
    fn contiguous_words(&self, words: &[Register]) -> Option<Mem> {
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
                    emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, self.vectors[0], to);
                    emit!(
                        self.assembler,
                        VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                        self.vectors[0],
                        self.vectors[0],
                        word,
                        mask
                    );
                    emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, to, self.vectors[0]);
                }
            }
            return;
        }
        self.stage(words);
        if let Lanes::Fixed(pointer, offsets) = self.lanes {
            emit!(self.assembler, Mov_r64_rm64, RCX, pointer);
            emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, self.vectors[0], self.assembler.memory.constant(offsets));
            emit!(self.assembler, VEX_Vmovups_ymmm256_ymm, staging(0), self.vectors[0]);
        }
        self.for_each_lane(RDX, |this| {
            emit!(this.assembler, Mov_r32_rm32, EAX, staging(0).indexed(RDX, 4));
            this.store_lane(Mem::at(RCX, 0).indexed(RAX, 1), |word| staging(DATA + word).indexed(RDX, 4));
        });
    }

    /// A loop over the mask's lanes, with each one's number in `lane`.
    fn for_each_lane(&mut self, lane: Register, body: impl FnOnce(&mut Self)) {
        let remaining = self.general[0].word();
        match self.mask {
            Some(mask) => emit!(self.assembler, VEX_Vmovmskps_r32_ymm, remaining, mask),
            None => emit!(self.assembler, Mov_r32_imm32, remaining, (1u32 << SLICE) - 1),
        }
        let again = self.assembler.label_here();
        emit!(self.assembler, Tzcnt_r32_rm32, lane.word(), remaining);
        body(self);
        emit!(self.assembler, VEX_Blsr_r32_rm32, remaining, remaining);
        self.assembler.jump_if(Condition::NotEqual, again);
    }

    fn store_lane(&mut self, to: Mem, staged: impl Fn(usize) -> Mem) {
        let (row, words) = (self.vectors[0].half(), self.access.words());
        let mut word = 0;
        while word < words {
            let to = to.plus(word as i64 * self.word_step);
            emit!(self.assembler, VEX_Vmovd_xmm_rm32, row, staged(word));
            match self.access.bytes {
                1 => emit!(self.assembler, VEX_Vpextrb_r32m8_xmm_imm8, to, row, 0u8),
                2 => emit!(self.assembler, VEX_Vpextrw_r32m16_xmm_imm8, to, row, 0u8),
                _ if self.word_step == 4 && word + 1 < words => {
                    word += 1;
                    emit!(self.assembler, VEX_Vpinsrd_xmm_xmm_rm32_imm8, row, row, staged(word), 1u8);
                    emit!(self.assembler, VEX_Vmovq_xmmm64_xmm, to, row);
                }
                _ => emit!(self.assembler, VEX_Vmovd_rm32_xmm, to, row),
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
        for (lane, row) in rows.into_iter().enumerate() {
            emit!(self.assembler, VEX_Vmovups_xmmm128_xmm, self.address(lane), row.half());
        }
        for (lane, row) in rows.into_iter().enumerate() {
            emit!(self.assembler, VEX_Vextractf128_xmmm128_ymm_imm8, self.address(lane + 4), row, 1u8);
        }
    }

    /// The one instruction for a 32-bit atomic whose old value nobody wants, if there is one.
    pub fn blind_update(atomic: Atomic, access: Access) -> Option<Code> {
        let codes = [
            (Atomic::Add, Add_rm32_r32),
            (Atomic::And, And_rm32_r32),
            (Atomic::Or, Or_rm32_r32),
            (Atomic::Xor, Xor_rm32_r32),
        ];
        codes.into_iter().find(|pair| pair.0 == atomic && access.bytes == 4).map(|pair| pair.1)
    }

    /// Applies a [`Self::blind_update`] in each lane.
    pub fn update_blindly(&mut self, code: Code, data: Register) {
        self.stage(&[data]);
        let update = |this: &mut Self, offset: Mem, operand: Mem| {
            emit!(this.assembler, Mov_r32_rm32, EAX, offset);
            emit!(this.assembler, Mov_r32_rm32, EDX, operand);
            let args = [Mem::at(RCX, 0).indexed(RAX, 1).into(), EDX.into()];
            if this.access.space == Space::Global {
                this.assembler.locked(code, &args)
            } else {
                this.assembler.instruction(code, &args)
            }
        };
        if self.mask.is_none() {
            return (0..SLICE as i64)
                .for_each(|lane| update(self, staging(0).plus(4 * lane), staging(DATA).plus(4 * lane)));
        }
        let lane = self.general[1];
        self.for_each_lane(lane, |this| update(this, staging(0).indexed(lane, 4), staging(DATA).indexed(lane, 4)));
    }

    /// An atomic operation, lane by lane. In LDS, no other thread can come between a load and a store.
    pub fn update(&mut self, atomic: Atomic, data: &[Register], old: &[Register]) {
        let &[_, lane, base, operand, expected] = self.general else { unreachable!("atomics have five temporaries") };
        let (words, shared) = (old.len(), self.access.space == Space::Global);
        let sized = move |register: Register| if words == 2 { register } else { register.word() };
        let pick = move |codes: [Code; 2]| codes[words - 1];
        let (load, cell) = (pick([Mov_r32_rm32, Mov_r64_rm64]), Mem::at(RCX, 0));
        self.stage(data);
        emit!(self.assembler, Mov_r64_rm64, base, RCX);
        self.for_each_lane(lane, |this| {
            for (register, first) in [operand, expected].into_iter().zip((0..data.len()).step_by(words)) {
                emit!(this.assembler, Mov_r32_rm32, register.word(), staging(DATA + first).indexed(lane, 4));
                if words == 2 {
                    emit!(this.assembler, Mov_r32_rm32, EDX, staging(DATA + first + 1).indexed(lane, 4));
                    emit!(this.assembler, Shl_rm64_imm8, RDX, 32u8);
                    emit!(this.assembler, Or_r64_rm64, register, RDX);
                }
            }
            emit!(this.assembler, Mov_r32_rm32, RCX.word(), staging(0).indexed(lane, 4));
            emit!(this.assembler, Add_r64_rm64, RCX, base);
            if shared && atomic == Atomic::Add {
                emit!(this.assembler, load, sized(RAX), sized(operand));
                this.assembler.locked(pick([Xadd_rm32_r32, Xadd_rm64_r64]), &[cell.into(), sized(RAX).into()]);
            } else {
                emit!(this.assembler, load, sized(RAX), cell);
                let retry = this.assembler.label_here();
                this.new_value(atomic, [RDX, RAX, operand, expected].map(sized), pick);
                if shared {
                    this.assembler
                        .locked(pick([Cmpxchg_rm32_r32, Cmpxchg_rm64_r64]), &[cell.into(), sized(RDX).into()]);
                    this.assembler.jump_if(Condition::NotEqual, retry);
                } else {
                    emit!(this.assembler, pick([Mov_rm32_r32, Mov_rm64_r64]), cell, sized(RDX));
                }
            }
            emit!(this.assembler, Mov_rm32_r32, staging(OLD).indexed(lane, 4), EAX);
            if words == 2 {
                emit!(this.assembler, Shr_rm64_imm8, RAX, 32u8);
                emit!(this.assembler, Mov_rm32_r32, staging(OLD + 1).indexed(lane, 4), EAX);
            }
        });
        for (number, &word) in old.iter().enumerate() {
            match self.mask {
                Some(mask) => emit!(self.assembler, VEX_Vpand_ymm_ymm_ymmm256, word, mask, staging(OLD + number)),
                None => emit!(self.assembler, VEX_Vmovups_ymm_ymmm256, word, staging(OLD + number)),
            }
        }
    }

    fn new_value(
        &mut self,
        atomic: Atomic,
        [new, old, operand, expected]: [Register; 4],
        pick: impl Fn([Code; 2]) -> Code,
    ) {
        emit!(self.assembler, pick([Mov_r32_rm32, Mov_r64_rm64]), new, operand);
        let (codes, compared_with) = match atomic {
            Atomic::Swap => return,
            Atomic::Add => ([Add_r32_rm32, Add_r64_rm64], None),
            Atomic::And => ([And_r32_rm32, And_r64_rm64], None),
            Atomic::Or => ([Or_r32_rm32, Or_r64_rm64], None),
            Atomic::Xor => ([Xor_r32_rm32, Xor_r64_rm64], None),
            Atomic::Min(Sign::Signed) => ([Cmovl_r32_rm32, Cmovl_r64_rm64], Some(operand)),
            Atomic::Min(Sign::Unsigned) => ([Cmovb_r32_rm32, Cmovb_r64_rm64], Some(operand)),
            Atomic::Max(Sign::Signed) => ([Cmovg_r32_rm32, Cmovg_r64_rm64], Some(operand)),
            Atomic::Max(Sign::Unsigned) => ([Cmova_r32_rm32, Cmova_r64_rm64], Some(operand)),
            Atomic::CompareSwap => ([Cmovne_r32_rm32, Cmovne_r64_rm64], Some(expected)),
            Atomic::FloatAdd(_) => {
                let (a, b, insert) =
                    (self.vectors[0].half(), self.vectors[1].half(), pick([VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64]));
                emit!(self.assembler, insert, a, old);
                emit!(self.assembler, insert, b, operand);
                emit!(self.assembler, pick([VEX_Vaddss_xmm_xmm_xmmm32, VEX_Vaddsd_xmm_xmm_xmmm64]), a, a, b);
                return emit!(self.assembler, pick([VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm]), new, a);
            }
            Atomic::Routine(_) => unreachable!("routines have no fast path"),
        };
        if let Some(other) = compared_with {
            emit!(self.assembler, pick([Cmp_r32_rm32, Cmp_r64_rm64]), old, other);
        }
        emit!(self.assembler, pick(codes), new, old);
    }
}

const WORDS: [Code; 2] = [VEX_Vunpcklps_ymm_ymm_ymmm256, VEX_Vunpckhps_ymm_ymm_ymmm256];
const QUADS: [Code; 2] = [VEX_Vunpcklpd_ymm_ymm_ymmm256, VEX_Vunpckhpd_ymm_ymm_ymmm256];
