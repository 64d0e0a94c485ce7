//! What the instructions of F and D do.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::integer::word;
use super::{Board, Hart, Trap};
use crate::float::{INEXACT, NEAREST_AWAY, NEAREST_EVEN, Unit};
use crate::isa::{Instruction, Op};

/// What fills a register above an f32. Without it, the register holds a NaN.
const BOX: u64 = u64::MAX << 32;
const DYNAMIC_ROUNDING: u8 = 7;

/// The host's result, rounded to the nearest.
macro_rules! on_host {
    ($float:ty, $op:expr, $operands:expr) => {{
        let [a, b, c] = $operands.map(|bits| <$float>::from_bits(bits as _));
        match $op {
            Op::Fadd | Op::Fsub => Some(a + b),
            Op::Fmul => Some(a * b),
            Op::Fdiv => Some(a / b),
            Op::Fsqrt => Some(a.sqrt()),
            Op::Fmadd | Op::Fmsub | Op::Fnmsub | Op::Fnmadd => Some(a.mul_add(b, c)),
            _ => None,
        }
        .map(|result| u64::from(result.to_bits()))
    }};
}

impl Hart {
    /// Tells whether the block must end.
    #[inline(never)]
    pub(super) fn execute_float<const WIDE: bool>(
        &mut self,
        board: &mut Board,
        it: &Instruction,
    ) -> Result<bool, Trap> {
        self.csr.check_floats()?;
        let rounding = if it.rm == DYNAMIC_ROUNDING { self.csr.rounding } else { it.rm };
        if rounding > NEAREST_AWAY {
            return Err(Trap::illegal("`frm` holds no rounding mode"));
        }
        let (x, raw) = (self.x[usize::from(it.rs1 % 32)], |register: u8| self.f[usize::from(register % 32)]);
        let (address, stored, moved) = (x.wrapping_add(it.imm as u64), raw(it.rs2), raw(it.rs1));
        let unbox = |bits: u64| if WIDE { bits } else { bits.checked_sub(BOX).unwrap_or(Unit::<WIDE>::NAN) };
        let (sign, [a, b, c]) = (Unit::<WIDE>::SIGN, [moved, stored, raw(it.rs3)].map(unbox));
        let [a, b, c] = match it.op {
            Op::Fsub | Op::Fsgnjn => [a, b ^ sign, c],
            Op::Fsgnjx => [a, a ^ b, c],
            Op::Fmsub => [a, b, c ^ sign],
            Op::Fnmsub => [a ^ sign, b, c],
            Op::Fnmadd => [a ^ sign, b, c ^ sign],
            _ => [a, b, c],
        };
        // Once a program has raised `INEXACT`, an ordinary result has no flag to add.
        if rounding == NEAREST_EVEN
            && self.csr.flags & INEXACT != 0
            && let Some(result) = if WIDE { on_host!(f64, it.op, [a, b, c]) } else { on_host!(f32, it.op, [a, b, c]) }
            && Unit::<WIDE>::is_ordinary(result)
        {
            self.set_float(it.rd, result, WIDE);
            return Ok(false);
        }
        let mut unit = Unit::<WIDE> { rounding, flags: 0 };
        let integer = match it.op {
            Op::Fs if WIDE => return self.store(board, address, 8, stored),
            Op::Fs => return self.store(board, address, 4, stored),
            Op::Fle => Some(matches!(unit.compare(a, b, false), Some(Less | Equal)).into()),
            Op::Flt => Some((unit.compare(a, b, false) == Some(Less)).into()),
            Op::Feq => Some((unit.compare(a, b, true) == Some(Equal)).into()),
            Op::Fclass => Some(Unit::<WIDE>::class(a)),
            Op::FmvX => Some(if WIDE { moved } else { word(moved) }),
            Op::FcvtW => Some(unit.round_to_integer(a, i32::MIN.into(), i32::MAX as u64)),
            Op::FcvtWu => Some(word(unit.round_to_integer(a, 0, u32::MAX.into()))),
            Op::FcvtL => Some(unit.round_to_integer(a, i64::MIN, i64::MAX as u64)),
            Op::FcvtLu => Some(unit.round_to_integer(a, 0, u64::MAX)),
            _ => None,
        };
        if let Some(integer) = integer {
            self.x[usize::from(it.rd % 32)] = integer;
            self.x[0] = 0;
        } else {
            let result = match it.op {
                Op::Fl if WIDE => self.load(board, address, 8)?,
                Op::Fl => self.load(board, address, 4)?,
                Op::Fmadd | Op::Fmsub | Op::Fnmsub | Op::Fnmadd => unit.multiply_add(a, b, c),
                Op::Fadd | Op::Fsub => unit.multiply_add(a, Unit::<WIDE>::ONE, b),
                Op::Fmul => unit.multiply(a, b),
                Op::Fdiv => unit.divide(a, b),
                Op::Fsqrt => unit.square_root(a),
                Op::Fsgnj | Op::Fsgnjn | Op::Fsgnjx => a & !sign | b & sign,
                Op::Fmin => unit.extreme(a, b, Less),
                Op::Fmax => unit.extreme(a, b, Greater),
                Op::FmvFromX => x,
                Op::FcvtSD => unit.convert::<false>(a),
                Op::FcvtDS => unit.convert::<true>(a),
                Op::FcvtFromW => unit.round_integer((x as i32).into()),
                Op::FcvtFromWu => unit.round_integer((x as u32).into()),
                Op::FcvtFromL => unit.round_integer((x as i64).into()),
                Op::FcvtFromLu => unit.round_integer(x.into()),
                _ => return Err(Trap::illegal("wavetank doesn't implement it")),
            };
            self.set_float(it.rd, result, WIDE != matches!(it.op, Op::FcvtSD | Op::FcvtDS));
        }
        if unit.flags != 0 {
            self.csr.flags |= unit.flags;
            self.csr.mark_floats();
        }
        Ok(false)
    }

    fn set_float(&mut self, register: u8, bits: u64, is_wide: bool) {
        self.f[usize::from(register % 32)] = if is_wide { bits } else { bits | BOX };
        self.csr.mark_floats();
    }
}
