//! Atomic operations, lane by lane, once their addresses have passed their checks.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, EAX, EDX, RAX, RCX, RDX};
use wavetank_ir::{Access, Atomic, Sign, Space};

use super::transfer::{DATA, Transfer};
use crate::host::{Condition, Mem, Views, emit};
use crate::runtime::layout::staging;

/// The staging vectors from here take the old words.
const OLD: usize = 5;

impl Transfer<'_, '_> {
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

    /// Applies a [`Self::blind_update`] in each lane. `data` may be a general register, which serves for all.
    pub fn update_blindly(&mut self, code: Code, data: Register) {
        let is_scalar = data < Register::XMM0;
        if is_scalar {
            emit!(self.assembler, Mov_r32_rm32, EDX, data)
        } else {
            self.stage(&[data])
        }
        let update = |this: &mut Self, offset: Register, operand: Mem| {
            if !is_scalar {
                emit!(this.assembler, Mov_r32_rm32, EDX, operand);
            }
            let args = [Mem::at(RCX, 0).indexed(offset, 1).into(), EDX.into()];
            if this.access.space == Space::Global {
                this.assembler.locked(code, &args)
            } else {
                this.assembler.instruction(code, &args)
            }
        };
        if self.mask.is_none() {
            // Many CPUs hold a load back until the stores before it have their addresses, so those are loaded first.
            let pairs = &self.general[..4];
            for first in (0..self.width() as i64).step_by(2 * pairs.len()) {
                let lanes = || pairs.iter().zip((first..).step_by(2));
                for (&pair, lane) in lanes() {
                    emit!(self.assembler, Mov_r64_rm64, pair, staging(0).plus(4 * lane));
                }
                for (&pair, lane) in lanes() {
                    emit!(self.assembler, Mov_r32_rm32, EAX, pair.word());
                    update(self, RAX, staging(DATA).plus(4 * lane));
                    emit!(self.assembler, Shr_rm64_imm8, pair, 32u8);
                    update(self, pair, staging(DATA).plus(4 * lane + 4));
                }
            }
            return;
        }
        let lane = self.general[1];
        let [offset, operand] = [0, DATA].map(|vector| staging(vector).indexed(lane, 4));
        self.for_each_lane(lane, |this| {
            emit!(this.assembler, Mov_r32_rm32, EAX, offset);
            update(this, RAX, operand);
        });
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
                Some(mask) => self.assembler.keep_lanes(word, staging(OLD + number), mask),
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
