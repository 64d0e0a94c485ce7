//! The scalar unit's integer instructions.

mod arithmetic;
mod bits;
mod moves;

use wavetank_ir::{Sign, Value};
use wavetank_isa::Target;

use crate::integer::Integer;
use crate::{Context, Semantic};
pub(crate) use moves::relative;

/// The semantic of a canonical name, if it belongs to this family.
pub(crate) fn lookup(name: &'static str, _: Target) -> Option<Semantic> {
    let name = name.strip_prefix("s_")?;
    let typed = || {
        let (stem, ty) = Integer::split(name)?;
        arithmetic::lookup(stem, ty).or_else(|| bits::lookup(stem, ty)).or_else(|| moves::lookup(stem, ty))
    };
    moves::lookup_indexing(name).or_else(typed)
}

impl Context<'_> {
    /// SOPK's immediate, extended to a word.
    fn immediate(&mut self, sign: Sign) -> Value {
        let bits = self.modifiers().simm16;
        self.u32(if sign == Sign::Signed { bits as i16 as u32 } else { bits.into() })
    }

    /// Writes the result, and sets SCC if it is not zero.
    fn tested_result(&mut self, value: Value) {
        let nonzero = self.not_equal(value, 0);
        self.flagged_result((value, nonzero));
    }

    /// Writes the result and SCC.
    fn flagged_result(&mut self, (value, flag): (Value, Value)) {
        self.result(value);
        self.set_scc(flag);
    }
}
