//! Instructions to text, in `llvm-objdump`'s syntax.

mod graphics;
mod immediates;
mod memory;
mod operands;
mod scalar;
mod vector;

use std::fmt;

use crate::shape::{Flag, Shape};
use crate::{Encoding, Generation, Instruction, Role};

/// What `llvm-objdump` knows beyond the instruction itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrintContext<'a> {
    /// The label at a relative branch's target, which then replaces the distance.
    pub branch_label: Option<&'a str>,
    /// The low byte of the last `s_set_vgpr_msb`. Registers outside bank 0 get their full number in a comment.
    pub vgpr_banks: u8,
}

impl PrintContext<'_> {
    /// Takes note of an instruction that was just printed. As in `llvm-objdump`, a jump ends what is known of the banks.
    pub fn advance(&mut self, instruction: &Instruction) {
        if !matches!(instruction.encoding, Encoding::Sopp | Encoding::Sop1) {
            return;
        }
        match instruction.name() {
            "s_set_vgpr_msb" => self.vgpr_banks = instruction.modifiers.simm16 as u8,
            "s_endpgm" | "s_endpgm_saved" | "s_setpc_b64" | "s_add_pc_i64" => self.vgpr_banks = 0,
            name if instruction.opcode.is_relative_branch() && name != "s_call_b64" => self.vgpr_banks = 0,
            _ => {}
        }
    }
}

impl Instruction {
    /// Appends its text to `out`. This is faster than `Display`.
    pub fn print(&self, context: PrintContext<'_>, out: &mut String) {
        if let Some([x, y]) = self.components() {
            x.print(context, out);
            out.push_str(" :: ");
            return y.print(context, out);
        }
        out.push_str(self.mnemonic());
        let (shape, generation) = (self.opcode.shape(), self.target.generation());
        let mut printer = Printer { out, instruction: self, shape, generation, context, separator: " " };
        use Encoding::*;
        match self.encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => printer.scalar(),
            Smem => printer.scalar_memory(),
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => printer.vector(),
            Ds => printer.lds(),
            Flat | Global | Scratch => printer.flat(),
            Mubuf | Mtbuf => printer.buffer(),
            Image | Sample => printer.image(),
            Export => printer.export(),
            Vintrp => printer.short_interpolation(),
            Vinterp => printer.interpolation(),
            LdsDirect => printer.lds_direct(),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(64);
        self.print(PrintContext::default(), &mut text);
        f.pad(&text)
    }
}

/// Writes what follows the mnemonic. Each group of encodings adds its methods in its own module.
struct Printer<'a> {
    out: &'a mut String,
    instruction: &'a Instruction,
    shape: &'static Shape,
    generation: Generation,
    context: PrintContext<'a>,
    /// What goes before the next operand.
    separator: &'static str,
}

impl Printer<'_> {
    fn has(&self, flag: Flag) -> bool {
        self.shape.has(flag)
    }

    fn has_slot(&self, role: Role) -> bool {
        self.shape.slot(role).is_some()
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    /// Starts the next comma-separated operand.
    fn next(&mut self) -> &mut Self {
        let separator = std::mem::replace(&mut self.separator, ", ");
        self.text(separator)
    }

    fn decimal(&mut self, value: impl Into<i64>) -> &mut Self {
        let value = value.into();
        if value < 0 {
            self.out.push('-');
        }
        self.digits(value.unsigned_abs());
        self
    }

    fn digits(&mut self, value: u64) {
        if value >= 10 {
            self.digits(value / 10);
        }
        self.out.push(char::from(b'0' + (value % 10) as u8));
    }

    fn hex(&mut self, value: impl Into<u64>) -> &mut Self {
        let value = value.into();
        self.out.push_str("0x");
        for digit in (0..=(value | 1).ilog2() / 4).rev() {
            self.out.push(char::from(b"0123456789abcdef"[(value >> (4 * digit) & 0xf) as usize]));
        }
        self
    }

    /// `word`, if it is set.
    fn switch(&mut self, word: &str, set: bool) {
        if set {
            self.text(" ").text(word);
        }
    }

    /// `name:value`, unless the value is zero.
    fn named(&mut self, name: &str, value: impl Into<i64>) {
        let value = value.into();
        if value != 0 {
            self.text(" ").text(name).text(":").decimal(value);
        }
    }

    /// `name:[a,b,...]`
    fn list(&mut self, name: &str, values: impl IntoIterator<Item = u32>) {
        self.text(" ").text(name).text(":");
        for (index, value) in values.into_iter().enumerate() {
            self.text(if index == 0 { "[" } else { "," }).decimal(value);
        }
        self.text("]");
    }

    /// The low `count` bits as a list.
    fn bit_list(&mut self, name: &str, bits: u8, count: usize) {
        self.list(name, (0..count).map(|index| u32::from(bits >> index & 1)));
    }
}
