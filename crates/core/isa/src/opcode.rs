//! Table rows and canonical operations.

use crate::behaviour::Behaviour;
use crate::shape::{Flag, Immediate, NO_BIT, Shape, Slot, Trait};
use crate::{Class, Counter, Encoding, Family, Property, Role, Target, ValueType, WaveSize};

struct Row {
    mnemonic: &'static str,
    operation: u16,
    table: Table,
    shape: u16,
    behaviour: u16,
    numbers: [u16; Family::ALL.len()],
    /// One bit for each target that has it.
    processors: u64,
}

// Also defines `Table`, with a variant for each `[section]` of the tables.
include!(concat!(env!("OUT_DIR"), "/tables.rs"));

impl Table {
    pub(crate) fn encoding(self) -> Encoding {
        ENCODINGS[self as usize]
    }
}

/// A dense number for a canonical name, below [`OperationId::count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(u16);

impl OperationId {
    /// How many canonical names there are, over all targets.
    pub fn count() -> usize {
        OPERATIONS.len()
    }

    /// The number, to index a table with.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The canonical name.
    pub fn name(self) -> &'static str {
        OPERATIONS[self.index()]
    }
}

/// A table row: one mnemonic with one operand shape, in all its forms (`_e32`, `_e64`, DPP, SDWA).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(u16);

impl Opcode {
    pub(crate) const DUAL: Opcode = Opcode(0);

    /// Every row of every target.
    pub fn all() -> impl Iterator<Item = Opcode> {
        (1..ROWS.len() as u16).map(Opcode)
    }

    /// The canonical name, shared by all generations that have the same operation: gfx11's mnemonic where gfx11 has
    /// the operation, else the newest one.
    pub fn name(self) -> &'static str {
        self.operation().name()
    }

    /// A dense number for [`Self::name`].
    pub fn operation(self) -> OperationId {
        OperationId(self.row().operation)
    }

    /// The mnemonic that LLVM prints, with no encoding suffix.
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    /// Its shortest encoding.
    pub fn encoding(self) -> Encoding {
        self.row().table.encoding()
    }

    /// Its number within [`Self::encoding`] on `target`, if the target has it.
    pub fn number(self, target: Target) -> Option<u16> {
        let row = self.row();
        (row.processors >> target.index() & 1 == 1).then(|| row.numbers[target.family() as usize])
    }

    /// Whether `target` has it at that wave size. VOPD is for wave32 only, and WMMA has a row for each size.
    pub fn exists_on(self, target: Target, wave_size: WaveSize) -> bool {
        self.number(target).and_then(|number| Opcode::find(target, wave_size, self.row().table, number.into()))
            == Some(self)
    }

    /// Whether it has a property.
    #[inline]
    pub fn has(self, property: Property) -> bool {
        self.behaviour().properties >> property as u32 & 1 == 1
    }

    /// Whether only graphics shaders use it: export, interpolation, ray tracing, multisampling, and sampling that takes
    /// its level of detail from neighbouring pixels.
    pub fn is_graphics_only(self) -> bool {
        self.shape().has(Flag::Graphics)
    }

    pub(crate) fn is_relative_branch(self) -> bool {
        self.shape().immediate == Some(Immediate::Branch)
    }

    pub(crate) fn find(target: Target, wave_size: WaveSize, table: Table, number: u32) -> Option<Opcode> {
        let set = &SETS[usize::from(SET_OF_TARGET[target.index() * 2 + wave_size as usize])];
        set[table as usize].get(number as usize).map(|&row| Opcode(row)).filter(|&opcode| opcode != Opcode::DUAL)
    }

    pub(crate) fn shape(self) -> &'static Shape {
        &SHAPES[usize::from(self.row().shape)]
    }

    #[inline]
    pub(crate) fn behaviour(self) -> &'static Behaviour {
        &BEHAVIOURS[usize::from(self.row().behaviour)]
    }

    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0)]
    }
}
