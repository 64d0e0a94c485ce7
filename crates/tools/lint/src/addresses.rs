//! Where a computed jump or call goes: the arithmetic that follows an `s_getpc`.
//!
//! Code addresses are offsets in an image of under 4 GiB, so the low register of a pair says all.

use wavetank_hazards::scalars_written;
use wavetank_isa::{Instruction, Role, Value};

/// The scalar registers whose values follow from the last `s_getpc`.
#[derive(Clone, Default)]
pub(crate) struct Addresses {
    known: Vec<(u8, u32)>,
    /// Whether that was in this block, so that the values are the same on every path.
    is_fresh: bool,
    /// SCC, if the last instruction was a test of a fresh offset's sign.
    scc: Option<bool>,
    /// What `s_getpc` gave.
    origin: u32,
}

impl Addresses {
    pub(crate) fn advance(&mut self, instruction: &Instruction, next_pc: u64) {
        let result = match instruction.operand(Role::Dst).map(|operand| operand.value) {
            Some(Value::Sgpr(register)) => Some(register),
            _ => None,
        };
        if instruction.name() == "s_getpc_b64" {
            let origin = next_pc as u32;
            *self = Addresses { known: Vec::from_iter(result.zip(Some(origin))), is_fresh: true, scc: None, origin };
        } else if !self.known.is_empty() {
            let value = self.result_of(instruction);
            let sources = self.source(instruction, 0).zip(self.source(instruction, 1));
            let sources = sources.filter(|_| self.is_fresh && instruction.name() == "s_cmp_ge_i32");
            self.scc = sources.map(|(left, right)| left as i32 >= right as i32);
            let written = scalars_written(instruction);
            self.known.retain(|&(register, _)| written >> register & 1 == 0);
            self.known.extend(result.zip(value));
        }
    }

    /// What is known in the blocks that follow.
    pub(crate) fn beyond_block(&self) -> Addresses {
        Addresses { is_fresh: false, scc: None, ..self.clone() }
    }

    /// Which way a branch goes, where a long jump chooses between adding its offset and subtracting it.
    pub(crate) fn is_taken(&self, branch: &Instruction) -> Option<bool> {
        Some(self.scc? == (branch.name().strip_prefix("s_cbranch_scc")? == "1"))
    }

    /// The address in an instruction's first source. An offset of 0 is one that the linker has yet to fill in.
    pub(crate) fn destination(&self, instruction: &Instruction) -> Option<u64> {
        self.source(instruction, 0).filter(|&address| address != self.origin).map(u64::from)
    }

    pub(crate) fn source(&self, instruction: &Instruction, index: usize) -> Option<u32> {
        match instruction.source(index)?.value {
            Value::Sgpr(register) => self.known.iter().find(|known| known.0 == register).map(|known| known.1),
            Value::InlineInt(value) => Some(value as u32),
            Value::Literal(value) => Some(value),
            Value::Literal64(value) => Some(value as u32),
            _ => None,
        }
    }

    fn result_of(&self, instruction: &Instruction) -> Option<u32> {
        let source = |index| self.source(instruction, index);
        match instruction.name() {
            "s_mov_b32" | "s_mov_b64" => source(0),
            "s_abs_i32" => Some((source(0)? as i32).unsigned_abs()),
            "s_add_u32" | "s_add_i32" | "s_add_nc_u64" => Some(source(0)?.wrapping_add(source(1)?)),
            "s_sub_u32" | "s_sub_i32" | "s_sub_nc_u64" => Some(source(0)?.wrapping_sub(source(1)?)),
            _ => None,
        }
    }
}
