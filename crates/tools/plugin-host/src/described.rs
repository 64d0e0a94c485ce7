//! An instruction as plugins see it.

use std::ffi::CString;

use wavetank_ir::{FIRST_ACCUMULATOR, Location};
use wavetank_isa::{Class, Counter, Instruction, Role, Value, ValueType};
use wavetank_plugin::{self as plugin, Operand, Type, c_string};

/// An instruction, with all that its [view](Self::view) points to.
pub struct Described {
    /// Its address.
    pub pc: u64,
    /// As the decoder gives it.
    pub decoded: Instruction,
    name: CString,
    text: CString,
    class: plugin::Class,
    operands: Vec<Operand>,
}

impl Described {
    pub(crate) fn new(decoded: &Instruction, location: Location) -> Self {
        let banks = wavetank_lift::banks(decoded.target.family(), location.mode());
        let halves = decoded.components();
        let parts = halves.as_ref().map_or(std::slice::from_ref(decoded), |halves| halves);
        let operands = parts.iter().flat_map(|part| vector_operands(part, banks)).collect();
        let class = match decoded.class() {
            Class::Matrix => plugin::Class::Matrix,
            Class::VectorAlu => plugin::Class::VectorAlu,
            Class::VectorMemory => plugin::Class::VectorMemory,
            Class::Lds => plugin::Class::Lds,
            Class::ScalarMemory => plugin::Class::ScalarMemory,
            Class::ScalarAlu => plugin::Class::ScalarAlu,
            Class::Branch => plugin::Class::Branch,
            Class::Barrier => plugin::Class::Barrier,
            Class::Wait => plugin::Class::Wait,
        };
        let (name, text) = (c_string(decoded.name()), c_string(&decoded.to_string()));
        Self { pc: location.pc, decoded: *decoded, name, text, class, operands }
    }

    /// In C's layout.
    #[inline]
    pub fn view(&self) -> plugin::Instruction<'_> {
        plugin::Instruction::new(self.pc, (&*self.name).into(), (&*self.text).into(), self.class, &self.operands)
    }
}

fn vector_operands(instruction: &Instruction, banks: u8) -> impl Iterator<Item = Operand> {
    instruction.operands().iter().filter_map(move |operand| {
        let first = match operand.value {
            Value::Vgpr(number) => instruction.bank_start(operand, banks) + u16::from(number),
            Value::Agpr(number) => FIRST_ACCUMULATOR + u16::from(number),
            _ => return None,
        };
        let ty = match operand.ty {
            ValueType::F16 | ValueType::PackedF16 => Type::F16,
            ValueType::Bf16 | ValueType::PackedBf16 => Type::Bf16,
            ValueType::F32 | ValueType::PackedF32 => Type::F32,
            ValueType::F64 => Type::F64,
            _ => Type::Bits,
        };
        // The LDS address of an asynchronous load is in the result's field.
        let is_result = operand.role == Role::Dst && !instruction.raises(Counter::Async);
        Some(Operand::new(is_result, first.into(), operand.dwords.into(), ty))
    })
}
