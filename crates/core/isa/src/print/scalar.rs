//! Scalar instructions.

use super::Printer;
use crate::shape::{Flag, Immediate};
use crate::{Generation, Role};

impl Printer<'_> {
    pub(super) fn scalar(&mut self) {
        // `s_setreg` names its destination, the hardware register, first.
        let leads = self.shape.immediate == Some(Immediate::Hwreg) && !self.has_slot(Role::Dst);
        if leads {
            self.immediate();
        }
        self.operands();
        if !leads {
            self.immediate();
        }
    }

    pub(super) fn scalar_memory(&mut self) {
        let instruction = self.instruction;
        self.immediate();
        for role in [Role::Dst, Role::Data, Role::Saddr] {
            self.role(role);
        }
        let (register, offset) = (instruction.operand(Role::Soffset), instruction.modifiers.offset);
        if self.has(Flag::Prefetch) {
            self.next().signed_hex(offset);
            match register {
                Some(register) => self.operand(register),
                None => _ = self.next().text("null"),
            }
            self.next().integer(instruction.modifiers.simm16.into());
        } else if let Some(register) = register {
            self.operand(register);
            let shows_offset = match self.generation {
                Generation::Gfx9 => instruction.bit(17),
                Generation::Gfx10 | Generation::Gfx11 => offset != 0,
                Generation::Gfx12 => true,
            };
            if shows_offset {
                self.text(" offset:").signed_hex(offset);
            }
        } else if self.has_slot(Role::Soffset) {
            if offset == 0 && matches!(self.generation, Generation::Gfx10 | Generation::Gfx11) {
                self.next().text("null");
            } else {
                self.next().signed_hex(offset);
            }
        }
        self.cache_policy();
    }

    fn signed_hex(&mut self, value: i32) {
        self.text(if value < 0 { "-" } else { "" }).hex(value.unsigned_abs());
    }
}
