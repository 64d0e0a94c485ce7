//! The kernel's arguments: which loads are of fixed words, and what a translation may assume of those.

use wavetank_ir::{Access, Block, KnownBits, Node, Op, Space, operand};

use crate::abi::{self, input};
use crate::fact::Fact;

/// What holds of one word at [`abi::ARGUMENTS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumption {
    /// It is a multiple of [`Self::ROUND`], which proves wide accesses aligned.
    pub is_round: bool,
    /// It is at most [`Self::SMALL`], as a pointer's high word is. In a buffer descriptor, the rest would be a stride.
    pub is_small: bool,
    /// It is the high word of a pointer, whose window has this number among the [`input::WINDOWS`]. Addresses that are
    /// computed from it are tried there and not in their slots, so a wrong guess only costs time.
    pub window: Option<u8>,
}

impl Assumption {
    pub const ROUND: u32 = 16;
    pub const SMALL: u32 = 0xffff;

    fn fact(self) -> Fact {
        let most = if self.is_small { Self::SMALL } else { u32::MAX };
        let most = u64::from(if self.is_round { most & !(Self::ROUND - 1) } else { most });
        Fact { window: self.window, ..KnownBits { certain: 0, possible: most, least: 0, most }.into() }
    }
}

/// Where in the copy of the arguments a load is, if the `inputs` parameter can serve it.
pub(crate) fn offset(node: &Node, facts: &[Fact]) -> Option<usize> {
    let Op::Load(access @ Access { space: Space::Global, .. }) = node.op else { return None };
    let constant = |position: usize| facts[node.args[position].index()].bits.constant();
    let address = constant(operand::BASE)?.wrapping_add(constant(operand::OFFSET)?);
    let offset = address.wrapping_add_signed(access.displacement.into()).checked_sub(abi::ARGUMENTS)? as usize;
    let bytes = usize::from(access.bytes);
    let is_plain = constant(operand::ROOM)? >= bytes as u64 && constant(operand::STEP) == Some(4);
    (is_plain && offset.is_multiple_of(bytes.min(4)) && offset < input::MOST_BYTES - input::ARGUMENTS - 64)
        .then_some(offset)
}

/// What is assumed of a node that is a word of the arguments. It also holds of the 0 in a lane outside the load's mask.
pub(crate) fn assumed(block: &Block, node: &Node, facts: &[Fact], assumptions: &[Assumption]) -> Option<Fact> {
    let Op::Word(word) = node.op else { return None };
    let load = &block[node.args[0]];
    let first = offset(load, facts).filter(|_| load.op.access().is_some_and(|access| access.bytes >= 4))?;
    Some(assumptions.get(first / 4 + usize::from(word))?.fact())
}
