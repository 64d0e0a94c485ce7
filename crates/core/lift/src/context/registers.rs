//! Which register an operand means: accumulators, gfx1250's banks and gfx9's indexing.

use wavetank_ir::{FIRST_ACCUMULATOR, File, Reg, Sign, VECTOR_WORDS, Value, scalar};
use wavetank_isa::{Operand, Role, Value as Where, sgpr};

use super::Context;
use super::mode::banks;

/// A register, which may be known only when the code runs.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Fixed(Reg),
    /// A wave-shaped register number.
    Indexed(File, Value),
}

impl Context<'_> {
    /// The IR's number for the first register of a VGPR or AGPR operand, with its bank.
    pub(crate) fn vector_number(&self, operand: &Operand) -> Option<u16> {
        let banks = banks(self.family(), self.mode());
        match operand.value {
            Where::Vgpr(number) => Some(self.instruction.bank_start(operand, banks) + u16::from(number)),
            Where::Agpr(number) => Some(FIRST_ACCUMULATOR + u16::from(number)),
            _ => None,
        }
    }

    /// The IR's number for the first register of a scalar operand. `null` has none.
    pub(crate) fn scalar_number(&self, operand: &Operand) -> Option<u16> {
        match operand.value {
            Where::Sgpr(number) if number != sgpr::NULL => Some(number.into()),
            Where::FlatScratch(half) => Some(scalar::FLAT_SCRATCH + u16::from(half)),
            Where::XnackMask(half) => Some(scalar::XNACK_MASK + u16::from(half)),
            _ => None,
        }
    }

    /// The register that holds one word of an operand, if any does.
    pub(crate) fn place(&mut self, operand: &Operand, word: u8) -> Option<Place> {
        let place = Place::Fixed(match self.vector_number(operand) {
            Some(first) => Reg::Vector(first + u16::from(word)),
            None => Reg::Scalar(self.scalar_number(operand)? + u16::from(word)),
        });
        let distance = match (operand.role, self.relative) {
            (Role::Dst, [Some(distance), _]) | (Role::Src0, [_, Some(distance)]) => Some(distance),
            _ => self.gpr_index(operand),
        };
        Some(distance.map_or(place, |distance| self.offset_place(place, distance)))
    }

    /// Adds wave-shaped distances to the register numbers of the result and of the first source.
    pub(crate) fn make_relative(&mut self, result: Option<Value>, source: Option<Value>) {
        self.relative = [result, source];
    }

    /// M0 has the index in its low byte, and from bit 12 a switch for each source and then for the result.
    fn gpr_index(&mut self, operand: &Operand) -> Option<Value> {
        if !(self.indexes_registers() && self.is_vector_alu() && self.vector_number(operand).is_some()) {
            return None;
        }
        let (control, m0) = (self.instruction.control_of(operand)?, self.m0());
        let switch = self.and(m0, 1 << (12 + (control + 3) % 4));
        let (index, on) = (self.and(m0, 0xff), self.not_equal(switch, 0));
        Some(self.select(on, index, 0))
    }

    /// The register `distance` (a wave-shaped `B32`) after another.
    fn offset_place(&mut self, place: Place, distance: Value) -> Place {
        let (file, number) = match place {
            Place::Fixed(Reg::Scalar(number)) => (File::Scalar, self.add(distance, u64::from(number))),
            Place::Fixed(Reg::Vector(number)) => (File::Vector, self.add(distance, u64::from(number))),
            Place::Indexed(file, number) => (file, self.add(distance, number)),
        };
        match (file, self.as_constant(number)) {
            (File::Vector, Some(number)) if number < self.vector_registers() as u64 => {
                Place::Fixed(Reg::Vector(number as u16))
            }
            (File::Vector, _) => Place::Indexed(file, number),
            (File::Scalar, _) => {
                // An index never reaches past VCC, into the slots that are not guest registers.
                let inside = self.less(Sign::Unsigned, number, u64::from(scalar::TTMP));
                Place::Indexed(file, self.select(inside, number, u64::from(u16::MAX)))
            }
        }
    }

    /// A register's value in the active lanes.
    pub(crate) fn read_place(&mut self, place: Place) -> Value {
        match place {
            Place::Fixed(Reg::Vector(number)) => self.read_active(number),
            _ => self.read_all_lanes(place),
        }
    }

    /// A register's value in the inactive lanes too.
    pub(crate) fn read_all_lanes(&mut self, place: Place) -> Value {
        match place {
            Place::Fixed(reg) => self.read(reg),
            Place::Indexed(file, number) => self.read_indexed(file, number),
        }
    }

    pub(crate) fn m0(&mut self) -> Value {
        self.read(Reg::Scalar(scalar::M0))
    }

    /// SCC, as a `Bool`.
    pub(crate) fn scc(&mut self) -> Value {
        let word = self.read(Reg::Scalar(scalar::SCC));
        self.not_equal(word, 0)
    }

    /// A lane mask in scalar registers, as a number of the wave's width.
    pub(crate) fn mask_bits(&mut self, first: u16) -> Value {
        if self.lanes() == 64 { self.read_scalar_pair(first) } else { self.read(Reg::Scalar(first)) }
    }

    fn vector_registers(&self) -> usize {
        VECTOR_WORDS / self.lanes()
    }

    /// Only a run that starts in the last bank can pass the end of the file.
    pub(super) fn registers_exist(&self) -> bool {
        let end = |operand: &Operand| usize::from(self.vector_number(operand).unwrap_or(0) + u16::from(operand.dwords));
        banks(self.family(), self.mode()) == 0
            || self.instruction.operands().iter().all(|operand| end(operand) <= self.vector_registers())
    }
}
