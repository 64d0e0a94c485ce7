//! Operations between lanes. An earlier loop has left their sources in memory, whole.

use iced_x86::Code::*;
use iced_x86::Register::{self, EAX, ECX, EDX, RAX, RDX};
use wavetank_ir::{Op, Value};

use super::Lowering;
use crate::host::{Condition, Home, Mem, Operands, Width, emit};
use crate::runtime::layout::staging;

impl Lowering<'_> {
    /// The first lane of a value in memory. In a loop, that must not be a guest register.
    pub(super) fn whole(&self, value: Value) -> Mem {
        self.home(value)[0].indexed(Register::None, 1)
    }

    /// Before their loop: makes room for the results that all slices add to, and zeroes it.
    pub(super) fn clear_accumulated(&mut self, value: Value) {
        match self.node(value).op {
            Op::Ballot => {
                let home = self.storage.scalar(8);
                self.set_scalar_home(value, home);
                self.first_ballot.get_or_insert(value);
                let gathered = self.ballot_so_far(value);
                self.program.fixed(move |assembler| emit!(assembler, Mov_rm64_imm32, gathered, 0i32));
            }
            Op::Scatter => {
                self.homes[value.index()] =
                    Some([self.storage.temporary(self.schedule.nodes[value.index()].last_use); 2]);
                let (home, lanes) = (self.whole(value), self.lanes as i64);
                self.program.fixed(move |assembler| {
                    for pair in 0..lanes / 2 {
                        emit!(assembler, Mov_rm64_imm32, home.plus(8 * pair), 0i32);
                    }
                });
            }
            _ => {}
        }
    }

    pub(super) fn read_lane(&mut self, value: Value) {
        let args = &self.node(value).args;
        let (source, last_lane) = (self.whole(args[0]), self.lanes as u32 - 1);
        let result = if let Some(lane) = self.block.constant(args[1]) {
            self.program.var(Width::Word, Home::Memory(source.plus(4 * i64::from(lane as u32 & last_lane))))
        } else {
            let (lane, result) = (self.general(args[1]), self.program.var(Width::Word, Home::None));
            self.program.sequence(Operands::of(&[lane], &[result]).pure(), move |assembler, at| {
                emit!(assembler, Mov_r32_rm32, EAX, at.register(lane));
                emit!(assembler, And_rm32_imm32, EAX, last_lane);
                emit!(assembler, Mov_r32_rm32, at.register(result), source.indexed(RAX, 4));
            });
            result
        };
        self.forms(value).general = Some(result);
    }

    /// Permutes every slice of the source, then picks among them by the higher bits of the lane number.
    pub(super) fn shuffle(&mut self, value: Value) {
        let args = &self.node(value).args;
        if let Some(words) = self.shuffle_by_table(args[0], args[1]) {
            return self.define_words(value, words);
        }
        let (source, lane) = (self.whole(args[0]), self.words(args[1]));
        let mut candidates: Vec<_> = (0..self.lanes as i64)
            .step_by(self.set.lanes())
            .map(|first| {
                let slice = self.program.var(Width::Vector, Home::Memory(source.plus(4 * first)));
                self.binary(VEX_Vpermd_ymm_ymm_ymmm256, lane, slice)
            })
            .collect();
        for bit in self.set.lanes().ilog2()..self.lanes.ilog2() {
            // A blend looks only at the top bit.
            let top = self.shl(lane, 31 - bit as u8);
            let upper = self.mask_of_words(top);
            candidates = candidates.chunks(2).map(|pair| self.blend(upper, pair[1], pair[0])).collect();
        }
        self.define_words(value, candidates[0]);
    }

    pub(super) fn scatter(&mut self, value: Value) {
        let args = &self.node(value).args;
        let (data, lane, mask) = (self.words(args[0]), self.words(args[1]), self.mask(args[2]));
        let (lane, mask, result) =
            (self.and_with(lane, self.lanes as u32 - 1), self.mask_words(mask), self.whole(value));
        self.program.sequence(Operands::of(&[data, lane, mask], &[]), move |assembler, at| {
            for (number, vector) in [data, lane, mask].into_iter().enumerate() {
                emit!(assembler, VEX_Vmovups_ymmm256_ymm, staging(number), at.register(vector));
            }
            for offset in (0..4 * assembler.set().lanes() as i64).step_by(4) {
                let skip = assembler.label();
                emit!(assembler, Cmp_rm32_imm32, staging(2).plus(offset), 0u32);
                assembler.jump_if(Condition::Equal, skip);
                emit!(assembler, Mov_r32_rm32, ECX, staging(0).plus(offset));
                emit!(assembler, Mov_r32_rm32, EDX, staging(1).plus(offset));
                emit!(assembler, Mov_rm32_r32, result.indexed(RDX, 4), ECX);
                assembler.bind(skip);
            }
        });
    }
}
