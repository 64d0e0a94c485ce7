//! Sets of registers.

use wavetank_ir::{File, Reg, SCALAR_REGISTERS, VECTOR_WORDS};

/// A set of registers, a tool's included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterSet([u64; Reg::COUNT.div_ceil(64)]);

impl RegisterSet {
    pub const NONE: RegisterSet = RegisterSet([0; _]);
    pub const ALL: RegisterSet = RegisterSet([!0; _]);

    /// Whether it holds `reg`.
    pub fn contains(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 == 1
    }

    /// Adds some registers.
    pub fn extend(&mut self, registers: impl IntoIterator<Item = Reg>) {
        for reg in registers {
            self.0[reg.index() / 64] |= 1 << (reg.index() % 64);
        }
    }

    /// Adds the guest's registers of one file, in a wave of so many lanes.
    pub(crate) fn extend_by_file(&mut self, file: File, lanes: usize) {
        match file {
            File::Scalar => self.extend((0..SCALAR_REGISTERS as u16).map(Reg::Scalar)),
            File::Vector => self.extend((0..(VECTOR_WORDS / lanes) as u16).map(Reg::Vector)),
        }
    }

    /// Takes `reg` out, and says whether it was there.
    pub fn remove(&mut self, reg: Reg) -> bool {
        let was_there = self.contains(reg);
        self.0[reg.index() / 64] &= !(1 << (reg.index() % 64));
        was_there
    }

    /// The scalar registers and then the vector ones, each in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Reg> + '_ {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let indices =
            words.flat_map(|(at, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * at + bit));
        indices.map(|index| match index.checked_sub(Reg::SCALARS) {
            None => Reg::Scalar(index as u16),
            Some(number) => Reg::Vector(number as u16),
        })
    }

    /// Adds those of another set.
    pub fn add(&mut self, other: &RegisterSet) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own |= other;
        }
    }

    /// Takes out those that are also in `wanted`, and gives them.
    pub fn take(&mut self, wanted: &RegisterSet) -> RegisterSet {
        let mut taken = *wanted;
        for (own, taken) in self.0.iter_mut().zip(&mut taken.0) {
            (*taken, *own) = (*own & *taken, *own & !*taken);
        }
        taken
    }
}
