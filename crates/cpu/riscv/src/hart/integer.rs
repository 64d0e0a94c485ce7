//! What the instructions of I, M and A do. The others are passed on from here.

use super::mmu::Access;
use super::{Board, Cause, Hart, Trap};
use crate::isa::{Instruction, Op};

/// The low 32 bits, with their sign.
pub(super) fn word(value: u64) -> u64 {
    value as i32 as u64
}

fn quotient(a: u64, b: u64) -> u64 {
    if b == 0 { u64::MAX } else { (a as i64).wrapping_div(b as i64) as u64 }
}

fn remainder(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { (a as i64).wrapping_rem(b as i64) as u64 }
}

impl Hart {
    /// Gives the next instruction's address.
    #[inline(always)]
    pub(super) fn execute(&mut self, board: &mut Board, it: Instruction, pc: u64) -> Result<u64, Trap> {
        let (a, b, imm) = (self.x[usize::from(it.rs1 % 32)], self.x[usize::from(it.rs2 % 32)], it.imm as u64);
        let (address, mut next) = (a.wrapping_add(imm), pc.wrapping_add(it.size.into()));
        let branch = |is_taken: bool| {
            if !is_taken {
                // A conditional move would keep the host from running ahead.
                std::hint::cold_path();
                return Ok(next);
            }
            Ok(pc.wrapping_add(imm))
        };
        self.x[usize::from(it.rd % 32)] = match it.op {
            Op::Undecoded => return self.decode_and_execute(board),
            Op::Lui => imm,
            Op::Auipc => pc.wrapping_add(imm),
            Op::Jal => std::mem::replace(&mut next, pc.wrapping_add(imm)),
            Op::Jalr => std::mem::replace(&mut next, address & !1),
            Op::Beq => return branch(a == b),
            Op::Bne => return branch(a != b),
            Op::Blt => return branch((a as i64) < b as i64),
            Op::Bge => return branch(a as i64 >= b as i64),
            Op::Bltu => return branch(a < b),
            Op::Bgeu => return branch(a >= b),
            Op::Lb => self.load::<1>(board, address)? as i8 as u64,
            Op::Lh => self.load::<2>(board, address)? as i16 as u64,
            Op::Lw => word(self.load::<4>(board, address)?),
            Op::Ld => self.load::<8>(board, address)?,
            Op::Lbu => self.load::<1>(board, address)?,
            Op::Lhu => self.load::<2>(board, address)?,
            Op::Lwu => self.load::<4>(board, address)?,
            Op::Sb => return self.store::<1>(board, address, b).map(|()| next),
            Op::Sh => return self.store::<2>(board, address, b).map(|()| next),
            Op::Sw => return self.store::<4>(board, address, b).map(|()| next),
            Op::Sd => return self.store::<8>(board, address, b).map(|()| next),
            Op::Addi => address,
            Op::Slti => ((a as i64) < imm as i64).into(),
            Op::Sltiu => (a < imm).into(),
            Op::Xori => a ^ imm,
            Op::Ori => a | imm,
            Op::Andi => a & imm,
            Op::Slli => a << imm,
            Op::Srli => a >> imm,
            Op::Srai => (a as i64 >> imm) as u64,
            Op::Addiw => word(address),
            Op::Slliw => word(a << imm),
            Op::Srliw => word((a as u32 >> imm).into()),
            Op::Sraiw => (a as i32 >> imm) as u64,
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::Sll => a << (b % 64),
            Op::Slt => ((a as i64) < b as i64).into(),
            Op::Sltu => (a < b).into(),
            Op::Xor => a ^ b,
            Op::Srl => a >> (b % 64),
            Op::Sra => (a as i64 >> (b % 64)) as u64,
            Op::Or => a | b,
            Op::And => a & b,
            Op::Addw => word(a.wrapping_add(b)),
            Op::Subw => word(a.wrapping_sub(b)),
            Op::Sllw => word(a << (b % 32)),
            Op::Srlw => word((a as u32 >> (b % 32)).into()),
            Op::Sraw => (a as i32 >> (b % 32)) as u64,
            // Memory is sequentially consistent, and instructions follow stores at once.
            Op::Fence => return Ok(next),
            Op::Mul => a.wrapping_mul(b),
            Op::Mulh => ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            Op::Mulhsu => ((i128::from(a as i64) * i128::from(b)) >> 64) as u64,
            Op::Mulhu => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            Op::Div => quotient(a, b),
            Op::Divu => a.checked_div(b).unwrap_or(u64::MAX),
            Op::Rem => remainder(a, b),
            Op::Remu => a.checked_rem(b).unwrap_or(a),
            Op::Mulw => word(a.wrapping_mul(b)),
            Op::Divw => word(quotient(word(a), word(b))),
            Op::Divuw => word((a as u32).checked_div(b as u32).map_or(u64::MAX, u64::from)),
            Op::Remw => remainder(word(a), word(b)),
            Op::Remuw => word((a as u32).checked_rem(b as u32).map_or(a, u64::from)),
            Op::Lr | Op::Sc => self.reserve(board, it, a, b)?,
            Op::Amoswap => self.update(board, it, |_, b| b)?,
            Op::Amoadd => self.update(board, it, u64::wrapping_add)?,
            Op::Amoxor => self.update(board, it, |a, b| a ^ b)?,
            Op::Amoand => self.update(board, it, |a, b| a & b)?,
            Op::Amoor => self.update(board, it, |a, b| a | b)?,
            Op::Amomin => self.update(board, it, |a, b| (a as i64).min(b as i64) as u64)?,
            Op::Amomax => self.update(board, it, |a, b| (a as i64).max(b as i64) as u64)?,
            Op::Amominu => self.update(board, it, u64::min)?,
            Op::Amomaxu => self.update(board, it, u64::max)?,
            Op::Csrrw | Op::Csrrs | Op::Csrrc => self.access_csr(board, it, a)?,
            Op::Csrrwi | Op::Csrrsi | Op::Csrrci => self.access_csr(board, it, it.rs1.into())?,
            Op::Ecall | Op::Ebreak | Op::Unimp | Op::Sret | Op::Mret | Op::Wfi | Op::SfenceVma => {
                return self.execute_system(it.op, next);
            }
            _ if it.wide == 1 => return self.execute_float::<true>(board, it).map(|()| next),
            _ => return self.execute_float::<false>(board, it).map(|()| next),
        };
        self.x[0] = 0;
        Ok(next)
    }

    #[inline(never)]
    fn reserve(&mut self, board: &mut Board, it: Instruction, address: u64, value: u64) -> Result<u64, Trap> {
        if it.op == Op::Lr {
            let old = self.load_aligned(board, address, it, Access::Load)?;
            self.reservation = Some(address);
            return Ok(old);
        }
        self.load_aligned(board, address, it, Access::Store)?;
        let fails = self.reservation.take() != Some(address);
        if !fails {
            self.write(board, address, 4 << it.wide, value)?;
        }
        Ok(fails.into())
    }

    #[inline(never)]
    fn update(&mut self, board: &mut Board, it: Instruction, combine: fn(u64, u64) -> u64) -> Result<u64, Trap> {
        let (address, operand) = (self.x[usize::from(it.rs1)], self.x[usize::from(it.rs2)]);
        let old = self.load_aligned(board, address, it, Access::Store)?;
        self.write(board, address, 4 << it.wide, combine(old, if it.wide == 1 { operand } else { word(operand) }))?;
        Ok(old)
    }

    fn load_aligned(&mut self, board: &mut Board, address: u64, it: Instruction, access: Access) -> Result<u64, Trap> {
        if !address.is_multiple_of(4 << it.wide) {
            let cause = if access == Access::Load { Cause::MisalignedLoad } else { Cause::MisalignedStore };
            return Err(Trap { cause, value: address, reason: "an atomic access must be aligned" });
        }
        self.read(board, address, 4 << it.wide, access).map(|old| if it.wide == 1 { old } else { word(old) })
    }
}
