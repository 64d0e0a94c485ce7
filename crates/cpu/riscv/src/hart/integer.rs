//! What the instructions of I, M and A do. The others are passed on from here.

use super::mmu::Access;
use super::{Board, Cause, Hart, RA, Trap};
use crate::code::Step;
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
    /// Gives where to go on, if that isn't in the block.
    #[inline(always)]
    pub(super) fn execute(&mut self, board: &mut Board, step: &Step) -> Result<Option<u64>, Trap> {
        let (it, pc) = (&step.it, self.pc.wrapping_add(step.bytes.into()));
        let leave_if = |must: bool| must.then(|| pc.wrapping_add(it.size.into()));
        let (a, b, imm) = (self.x[usize::from(it.rs1 % 32)], self.x[usize::from(it.rs2 % 32)], it.imm as u64);
        let (address, mut target) = (a.wrapping_add(imm), None);
        let branch = |is_taken: bool| Ok(is_taken.then(|| pc.wrapping_add(imm)));
        self.x[usize::from(it.rd % 32)] = match it.op {
            Op::End => return Ok(Some(pc)),
            Op::Lui => imm,
            Op::Auipc => pc.wrapping_add(imm),
            Op::Jal | Op::Jalr => {
                if it.rd == RA {
                    self.note_call(pc);
                }
                target = Some(if it.op == Op::Jal { pc.wrapping_add(imm) } else { address & !1 });
                pc.wrapping_add(it.size.into())
            }
            Op::Beq => return branch(a == b),
            Op::Bne => return branch(a != b),
            Op::Blt => return branch((a as i64) < b as i64),
            Op::Bge => return branch(a as i64 >= b as i64),
            Op::Bltu => return branch(a < b),
            Op::Bgeu => return branch(a >= b),
            Op::Lb => self.load(board, address, 1)? as i8 as u64,
            Op::Lh => self.load(board, address, 2)? as i16 as u64,
            Op::Lw => word(self.load(board, address, 4)?),
            Op::Ld => self.load(board, address, 8)?,
            Op::Lbu => self.load(board, address, 1)?,
            Op::Lhu => self.load(board, address, 2)?,
            Op::Lwu => self.load(board, address, 4)?,
            Op::Sb => return self.store(board, address, 1, b).map(leave_if),
            Op::Sh => return self.store(board, address, 2, b).map(leave_if),
            Op::Sw => return self.store(board, address, 4, b).map(leave_if),
            Op::Sd => return self.store(board, address, 8, b).map(leave_if),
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
            // Memory is sequentially consistent, and `fence.i` ends its block.
            Op::Fence => return Ok(None),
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
            Op::Lr | Op::Sc | Op::Amoswap | Op::Amoadd | Op::Amoxor | Op::Amoand | Op::Amoor => {
                self.atomic(board, it)?
            }
            Op::Amomin | Op::Amomax | Op::Amominu | Op::Amomaxu => self.atomic(board, it)?,
            Op::Csrrw | Op::Csrrs | Op::Csrrc => self.access_csr(board, it, a)?,
            Op::Csrrwi | Op::Csrrsi | Op::Csrrci => self.access_csr(board, it, it.rs1.into())?,
            Op::Ecall | Op::Ebreak | Op::Unimp | Op::Sret | Op::Mret => return self.execute_system(it.op),
            Op::Wfi | Op::SfenceVma | Op::Dret => return self.execute_system(it.op),
            _ if it.wide == 1 => return self.execute_float::<true>(board, it).map(leave_if),
            _ => return self.execute_float::<false>(board, it).map(leave_if),
        };
        self.x[0] = 0;
        Ok(target)
    }

    /// Gives what goes to `rd`.
    #[inline(never)]
    fn atomic(&mut self, board: &mut Board, it: &Instruction) -> Result<u64, Trap> {
        let (address, size) = (self.x[usize::from(it.rs1)], 4 << it.wide);
        let (access, cause) = if it.op == Op::Lr {
            (Access::Load, Cause::MisalignedLoad)
        } else {
            (Access::Store, Cause::MisalignedStore)
        };
        if !address.is_multiple_of(size as u64) {
            return Err(Trap { cause, value: address, reason: "an atomic access must be aligned" });
        }
        let both = [self.read(board, address, size, access)?, self.x[usize::from(it.rs2)]];
        let [old, operand] = if it.wide == 1 { both } else { both.map(word) };
        let new = match it.op {
            Op::Lr => {
                self.reservation = Some(address);
                return Ok(old);
            }
            Op::Sc if self.reservation.take() != Some(address) => return Ok(1),
            Op::Amoadd => old.wrapping_add(operand),
            Op::Amoxor => old ^ operand,
            Op::Amoand => old & operand,
            Op::Amoor => old | operand,
            Op::Amomin => (old as i64).min(operand as i64) as u64,
            Op::Amomax => (old as i64).max(operand as i64) as u64,
            Op::Amominu => old.min(operand),
            Op::Amomaxu => old.max(operand),
            _ => operand,
        };
        self.write(board, address, size, new).map(|()| if it.op == Op::Sc { 0 } else { old })
    }
}
