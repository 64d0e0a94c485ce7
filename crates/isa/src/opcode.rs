//! Table rows and canonical operations.

use crate::{Encoding, Target};

struct Row {
    mnemonic: &'static str,
    operation: u16,
    encoding: Encoding,
}

static ROWS: [Row; 1] = [Row { mnemonic: "v_dual", operation: 0, encoding: Encoding::Vopd }];
static OPERATIONS: [&str; 1] = ["v_dual"];

/// A dense number for a canonical name, below [`OperationId::count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(u16);

impl OperationId {
    /// How many canonical names there are, over all targets.
    pub fn count() -> usize {
        OPERATIONS.len()
    }

    /// All of them, in index order.
    pub fn all() -> impl Iterator<Item = OperationId> {
        (0..OPERATIONS.len() as u16).map(OperationId)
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
        OperationId(ROWS[usize::from(self.0)].operation)
    }

    /// The mnemonic that LLVM prints, with no encoding suffix.
    pub fn mnemonic(self) -> &'static str {
        ROWS[usize::from(self.0)].mnemonic
    }

    /// Its shortest encoding.
    pub fn encoding(self) -> Encoding {
        ROWS[usize::from(self.0)].encoding
    }

    /// Its number within [`Self::encoding`] on `target`, if the target has it.
    pub fn number(self, _target: Target) -> Option<u16> {
        None
    }

    /// Whether only graphics shaders use it: export, interpolation, image and ray tracing.
    pub fn is_graphics_only(self) -> bool {
        false
    }

    pub(crate) fn is_relative_branch(self) -> bool {
        false
    }
}
