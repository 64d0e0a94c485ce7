//! Guest registers while a block is built. Writes are held back, so only a register's last value is stored.

use super::Builder;
use crate::matrix::Matrix;
use crate::{File, Op, ProbeCall, Reg, SCALAR_REGISTERS, Type, Value, scalar};

#[derive(Clone, Copy, Default)]
struct Slot {
    /// What the guest would read now.
    current: Option<Value>,
    /// What the wave's register file holds.
    stored: Option<Value>,
}

/// The slots of the scalar and of the vector registers. Most blocks use only low numbers, so they grow on demand.
#[derive(Clone, Default)]
struct Slots([Vec<Slot>; 2]);

impl Slots {
    #[inline]
    fn of(&mut self, reg: Reg) -> &mut Slot {
        let (Reg::Scalar(number) | Reg::Vector(number)) = reg;
        let (file, number) = (&mut self.0[reg.file() as usize], usize::from(number));
        if number >= file.len() {
            file.resize((number + 1).max(SCALAR_REGISTERS).next_power_of_two(), Slot::default());
        }
        &mut file[number]
    }
}

#[derive(Clone)]
pub(super) struct Forwarding {
    slots: Slots,
    /// The registers written since they were last stored, in the order of their first writes.
    pending: Vec<Reg>,
    exec: Option<Value>,
}

impl Forwarding {
    pub(super) fn new() -> Forwarding {
        Forwarding { slots: Slots::default(), pending: vec![], exec: None }
    }
}

impl Builder {
    /// Specialises the block to waves that enter it with every lane active.
    pub fn assume_full_exec(&mut self) {
        let ones = Some(self.u32(!0));
        for half in 0..self.lanes() / 32 {
            *self.registers.slots.of(Reg::Scalar(scalar::EXEC + half as u16)) = Slot { current: ones, stored: ones };
        }
    }

    /// A register's value, in all lanes.
    pub fn read(&mut self, reg: Reg) -> Value {
        if let Some(value) = self.registers.slots.of(reg).current {
            return value;
        }
        let value = self.effect(Op::Read(reg), &[]);
        *self.registers.slots.of(reg) = Slot { current: Some(value), stored: Some(value) };
        value
    }

    /// Writes all lanes of a register.
    pub fn write(&mut self, reg: Reg, value: Value) {
        let slot = self.registers.slots.of(reg);
        if slot.current == slot.stored {
            self.registers.pending.push(reg);
        }
        slot.current = Some(value);
        if matches!(reg, Reg::Scalar(number) if number & !1 == scalar::EXEC) {
            self.registers.exec = None;
        }
    }

    /// The `B64` in two scalar registers.
    pub fn read_scalar_pair(&mut self, first: u16) -> Value {
        let (low, high) = (self.read(Reg::Scalar(first)), self.read(Reg::Scalar(first + 1)));
        self.pack(low, high)
    }

    /// Writes a `B32` to one scalar register, or a `B64` to two.
    pub fn write_scalars(&mut self, first: u16, value: Value) {
        if self.ty(value) == Type::B32 {
            return self.write(Reg::Scalar(first), value);
        }
        let (low, high) = (self.low(value), self.high(value));
        self.write(Reg::Scalar(first), low);
        self.write(Reg::Scalar(first + 1), high);
    }

    /// The mask in one scalar register of a wave32, or in two of a wave64.
    pub fn read_mask(&mut self, first: u16) -> Value {
        let bits = if self.lanes() == 64 { self.read_scalar_pair(first) } else { self.read(Reg::Scalar(first)) };
        self.mask(bits)
    }

    /// Writes a mask as it is. A caller that wants zeros in the inactive lanes applies EXEC first.
    pub fn write_mask(&mut self, first: u16, mask: Value) {
        let bits = self.ballot(mask);
        self.write_scalars(first, bits);
    }

    /// The active lanes.
    pub fn exec(&mut self) -> Value {
        let exec = self.registers.exec.unwrap_or_else(|| self.read_mask(scalar::EXEC));
        *self.registers.exec.insert(exec)
    }

    /// A vector register's value in the active lanes; the other lanes hold anything. This is cheaper than
    /// [`Builder::read`], and right for every operand that does not cross lanes.
    pub fn read_active(&mut self, number: u16) -> Value {
        let (exec, mut value) = (self.exec(), self.read(Reg::Vector(number)));
        while self.block[value].op == Op::Select && self.implies(exec, self.block[value].args[0]) {
            value = self.block[value].args[1];
        }
        value
    }

    /// Writes a vector register in the lanes of `mask`.
    pub fn write_where(&mut self, mask: Value, number: u16, value: Value) {
        let merged = if self.as_constant(mask) == Some(1) {
            value
        } else {
            let old = self.read(Reg::Vector(number));
            self.select(mask, value, old)
        };
        self.write(Reg::Vector(number), merged);
    }

    /// All lanes of the register that a wave-shaped number names.
    pub fn read_indexed(&mut self, file: File, number: Value) -> Value {
        self.write_back(|reg| reg.file() == file);
        self.effect(Op::ReadIndexed(file), &[number])
    }

    /// Writes all lanes of the register that a wave-shaped number names.
    pub fn write_indexed(&mut self, file: File, number: Value, value: Value) {
        self.write_back(|reg| reg.file() == file);
        self.effect(Op::WriteIndexed(file), &[number, value]);
        self.registers.slots.0[file as usize].clear();
        self.registers.exec = None;
    }

    /// A matrix product.
    pub fn matrix(&mut self, matrix: Matrix) {
        for number in matrix.reads() {
            self.store_register(Reg::Vector(number));
        }
        for number in matrix.writes() {
            *self.registers.slots.of(Reg::Vector(number)) = Slot::default();
        }
        self.effect(Op::Matrix(self.block.matrices.len() as u32), &[]);
        self.block.matrices.push(matrix);
    }

    /// A call of a tool's host code.
    pub fn probe(&mut self, call: ProbeCall) {
        self.probe_if(None, call);
    }

    /// The same, unless there is a condition and it is false.
    pub fn probe_if(&mut self, condition: Option<Value>, call: ProbeCall) {
        for &reg in call.reads.iter().chain(&call.writes) {
            self.store_register(reg);
        }
        for reg in &call.writes {
            *self.registers.slots.of(*reg) = Slot::default();
        }
        self.effect(Op::Probe(self.block.probes.len() as u32), condition.as_slice());
        self.block.probes.push(call);
    }

    pub(super) fn write_back(&mut self, wanted: impl Fn(Reg) -> bool) {
        for reg in std::mem::take(&mut self.registers.pending) {
            if wanted(reg) { self.store_register(reg) } else { self.registers.pending.push(reg) }
        }
    }

    fn store_register(&mut self, reg: Reg) {
        let slot = self.registers.slots.of(reg);
        if let Some(value) = slot.current
            && slot.stored.replace(value) != Some(value)
        {
            self.effect(Op::Write(reg), &[value]);
        }
    }
}
