//! One executed instruction, with the registers that it reads and writes.

use std::fmt;

use arrayvec::ArrayVec;
use wavetank_isa::{
    Class, Counter, Encoding, Family, Generation, Instruction, Operand, Property, Role, SdwaSelect, Special, Value,
    sgpr,
};
use wavetank_lift::{GPR_INDEXING, VECTOR_SKIP, banks};

const MODE_REGISTER: u16 = 1;

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum File {
    Scalar,
    Vector,
    Accumulator,
    /// What `s_setreg` writes.
    Hardware,
}

/// A run of registers, counted in halves: two 16-bit loads may share a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) file: File,
    start: u16,
    end: u16,
}

impl Span {
    pub(crate) const VCC: Span = Span::new(File::Scalar, sgpr::VCC_LO as u16, 2);
    pub(crate) const EXEC: Span = Span::new(File::Scalar, sgpr::EXEC_LO as u16, 2);
    pub(crate) const M0: Span = Span::new(File::Scalar, sgpr::M0 as u16, 1);

    pub(crate) const fn new(file: File, first: u16, count: u16) -> Span {
        Span { file, start: 2 * first, end: 2 * (first + count) }
    }

    /// The part that two spans share.
    pub(crate) fn shared(self, other: Span) -> Option<Span> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (self.file == other.file && start < end).then_some(Span { start, end, ..self })
    }

    pub(crate) fn overlaps(self, other: Span) -> bool {
        self.shared(other).is_some()
    }

    pub(crate) fn covers(self, other: Span) -> bool {
        self.shared(other) == Some(other)
    }

    pub(crate) fn last(self) -> u16 {
        (self.end - 1) / 2
    }

    pub(crate) fn halves(self) -> u16 {
        self.end - self.start
    }

    fn half(self, high: bool) -> Span {
        let start = self.start + u16::from(high);
        Span { start, end: start + 1, ..self }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.start / 2, self.last());
        let prefix = match self.file {
            File::Scalar if Span::VCC.covers(*self) => return f.write_str("vcc"),
            File::Scalar if Span::EXEC.covers(*self) => return f.write_str("exec"),
            File::Scalar if Span::M0.covers(*self) => return f.write_str("m0"),
            File::Hardware => return write!(f, "hwreg({first})"),
            File::Scalar => 's',
            File::Vector => 'v',
            File::Accumulator => 'a',
        };
        if first == last { write!(f, "{prefix}{first}") } else { write!(f, "{prefix}[{first}:{last}]") }
    }
}

/// A read or a write of registers.
#[derive(Clone, Copy)]
pub(crate) struct RegisterUse {
    pub(crate) span: Span,
    pub(crate) writes: bool,
    /// None for a register that no operand names.
    pub(crate) operand: Option<Operand>,
}

impl RegisterUse {
    pub(crate) fn has_role(&self, role: Role) -> bool {
        self.operand.is_some_and(|operand| operand.role == role)
    }

    pub(crate) fn verb(&self) -> &'static str {
        if self.writes { "overwrites" } else { "reads" }
    }
}

/// An instruction in its place.
pub(crate) struct Step<'a> {
    pub(crate) instruction: &'a Instruction,
    pub(crate) name: &'static str,
    pub(crate) pc: u64,
    /// Whether gfx9's VSKIP turns it into no operation.
    pub(crate) is_skipped: bool,
    /// Reads come first. Registers that are chosen at run time are left out.
    pub(crate) accesses: ArrayVec<RegisterUse, 16>,
}

impl<'a> Step<'a> {
    pub(crate) fn new(instruction: &'a Instruction, pc: u64, mode: u32) -> Step<'a> {
        let is_gfx9 = instruction.target.generation() == Generation::Gfx9;
        let is_skipped = is_gfx9 && mode & VECTOR_SKIP != 0 && instruction.class().has_lanes();
        let mut step = Step { instruction, name: instruction.name(), pc, is_skipped, accesses: ArrayVec::new() };
        if is_skipped {
            return step;
        }
        let banks = banks(step.family(), mode);
        let halves = instruction.components();
        for part in halves.as_ref().map_or(std::slice::from_ref(instruction), |halves| halves) {
            step.add_operands(part, banks);
        }
        if is_gfx9 && mode & GPR_INDEXING != 0 && step.is_valu() {
            step.accesses.retain(|access| access.span.file == File::Scalar);
        }
        step.add_unnamed();
        step.accesses.sort_by_key(|access| access.writes);
        step
    }

    fn add_operands(&mut self, instruction: &Instruction, banks: u8) {
        for operand in instruction.operands().iter().filter(|operand| !is_indexed(instruction, operand.role)) {
            let (file, first) = match operand.value {
                Value::Sgpr(number) if number != sgpr::NULL => (File::Scalar, number.into()),
                Value::Vgpr(number) => (File::Vector, instruction.bank_start(operand, banks) + u16::from(number)),
                Value::Agpr(number) => (File::Accumulator, number.into()),
                _ => continue,
            };
            let whole = Span::new(file, first, operand.dwords.into());
            let half = half_used(instruction, operand).filter(|_| file != File::Scalar && operand.dwords == 1);
            let span = half.map_or(whole, |high| whole.half(high));
            // The LDS address of an asynchronous load is in the result's field.
            let writes = matches!(operand.role, Role::Dst | Role::Sdst) && !instruction.raises(Counter::Async);
            self.accesses.push(RegisterUse { span, writes, operand: Some(*operand) });
            let is_smfmac = instruction.has(Property::Sparse) && instruction.passes().is_some();
            if instruction.has(Property::Swaps) || writes && is_smfmac {
                self.accesses.push(RegisterUse { span, writes: !writes, operand: Some(*operand) });
            }
        }
    }

    fn add_unnamed(&mut self) {
        let hardware = Span::new(File::Hardware, self.instruction.modifiers.simm16 & 0x3f, 1);
        let vcc = Span::new(File::Scalar, sgpr::VCC_LO.into(), self.instruction.wave_size.lanes() as u16 / 32);
        let reads = |special| self.instruction.operands().iter().any(|it| it.value == Value::Special(special));
        let (span, writes) = match self.name {
            "s_cbranch_vccz" | "s_cbranch_vccnz" => (vcc, false),
            "s_getreg_b32" => (hardware, false),
            "s_setreg_b32" | "s_setreg_imm32_b32" => (hardware, true),
            "s_setvskip" => (Span::new(File::Hardware, MODE_REGISTER, 1), true),
            _ if self.has(Property::WritesExec) => (Span::EXEC, true),
            _ if reads(Special::Vccz) => (vcc, false),
            _ if reads(Special::Execz) => (Span::EXEC, false),
            _ => return,
        };
        self.accesses.push(RegisterUse { span, writes, operand: None });
    }

    pub(crate) fn family(&self) -> Family {
        self.instruction.target.family()
    }

    pub(crate) fn has(&self, property: Property) -> bool {
        self.instruction.has(property)
    }

    pub(crate) fn is_valu(&self) -> bool {
        matches!(self.instruction.class(), Class::VectorAlu | Class::Matrix)
    }

    /// Whether it goes through the vector memory unit.
    pub(crate) fn is_vmem(&self) -> bool {
        self.instruction.class() == Class::VectorMemory
    }

    /// The registers that its main result goes to.
    pub(crate) fn result(&self) -> Option<Span> {
        self.accesses.iter().find(|access| access.writes && access.has_role(Role::Dst)).map(|access| access.span)
    }

    /// The registers that one of its operands reads.
    pub(crate) fn source(&self, role: Role) -> Option<Span> {
        self.accesses.iter().find(|access| !access.writes && access.has_role(role)).map(|access| access.span)
    }
}

/// Whether M0 decides which of the operand's registers are used.
fn is_indexed(instruction: &Instruction, role: Role) -> bool {
    match role {
        Role::Dst => instruction.has(Property::IndexedResult),
        Role::Src0 | Role::Data => instruction.has(Property::IndexedSource),
        _ => false,
    }
}

/// Where only one half of a register is used, whether it is the high one.
fn half_used(instruction: &Instruction, operand: &Operand) -> Option<bool> {
    let is_high = instruction.has(Property::HighHalf);
    if matches!(operand.role, Role::Dst | Role::Data) && (is_high || instruction.has(Property::LowHalf)) {
        return Some(is_high);
    } else if instruction.encoding >= Encoding::Ds {
        return None;
    }
    if let Some(sdwa) = instruction.modifiers.sdwa {
        let select = match operand.role {
            Role::Dst => sdwa.dst_sel,
            Role::Src0 => sdwa.src_sel[0],
            Role::Src1 => sdwa.src_sel[1],
            _ => SdwaSelect::Dword,
        };
        match select {
            SdwaSelect::Byte(byte) => return Some(byte >= 2),
            SdwaSelect::Word(word) => return Some(word == 1),
            SdwaSelect::Dword => {}
        }
    }
    match operand.role {
        Role::Dst => operand.is_16_bit().then_some(operand.op_sel),
        _ if instruction.has(Property::Mix) => operand.op_sel_hi.then_some(operand.op_sel),
        _ if instruction.has(Property::Packed) => (operand.op_sel == operand.op_sel_hi).then_some(operand.op_sel),
        _ => operand.is_16_bit().then_some(operand.op_sel),
    }
}
