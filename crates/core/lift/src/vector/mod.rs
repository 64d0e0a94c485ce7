//! The vector unit's integer instructions, moves and lane crossings.

mod arithmetic;
mod bits;
mod bytes;
mod lanes;
mod moves;
mod sums;

use wavetank_ir::Value;
use wavetank_isa::{Role, Target};

use crate::integer::{Integer, comparison};
use crate::{Context, Semantic, semantic};

/// What each lane computes from its sources. 16-bit sources arrive extended to a word, and missing ones are 0.
type Operation = fn(&mut Context, Integer, [Value; 3]) -> Value;

/// The semantic of a canonical name, if it belongs to this family.
pub(crate) fn lookup(name: &'static str, _: Target) -> Option<Semantic> {
    let (stem, ty) = match name {
        "v_dot4_i32_iu8" => return sums::mixed_dot(8),
        "v_dot8_i32_iu4" => return sums::mixed_dot(4),
        _ => Integer::split(name.strip_prefix("v_")?)?,
    };
    let operation = |stem| arithmetic::operation(stem, ty).or_else(|| bits::operation(stem));
    let lookups = [arithmetic::lookup, bytes::lookup, lanes::lookup, moves::lookup, sums::lookup, compare];
    lookups.iter().find_map(|lookup| lookup(stem, ty)).or_else(|| match stem.strip_prefix("pk_") {
        Some(stem) => packed(operation(stem)?, ty),
        None => plain(operation(stem)?, ty),
    })
}

fn compare(stem: &str, Integer { sign, .. }: Integer) -> Option<Semantic> {
    let compare = comparison(stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_"))?)?;
    semantic(move |c| {
        let [a, b] = [0, 1].map(|index| c.integer_source(index, sign));
        let truth = compare(c, sign, a, b);
        c.compare_result(truth);
    })
}

fn plain(operation: Operation, ty: Integer) -> Option<Semantic> {
    semantic(move |c| {
        let sources = [0, 1, 2].map(|index| match c.instruction.source(index) {
            Some(_) => c.integer_source(index, ty.sign),
            None => c.u32(0),
        });
        let value = operation(c, ty, sources);
        c.result(value);
    })
}

fn packed(operation: Operation, ty: Integer) -> Option<Semantic> {
    semantic(move |c| {
        c.refuse_negation();
        let sources = [0, 1, 2].map(|index| match index < 2 || c.has(Role::Src2) {
            true => c.packed_source(index).map(|half| c.field(ty.sign, half, 0, 16)),
            false => [c.u32(0); 2],
        });
        let halves = [0, 1].map(|half| operation(c, ty, sources.map(|source| source[half])));
        c.packed_result(halves);
    })
}

impl Context<'_> {
    /// Packed integer instructions can encode it, but the manuals give it no meaning.
    fn refuse_negation(&mut self) {
        if self.modifiers().neg | self.modifiers().neg_hi != 0 {
            self.unsupported("neg_lo and neg_hi are not defined for integers");
        }
    }

    /// The fields of `width` bits that make up a word, lowest first.
    fn fields(&mut self, ty: Integer, word: Value) -> arrayvec::ArrayVec<Value, 8> {
        (0..32 / ty.bits).map(|index| self.field(ty.sign, word, index * ty.bits, ty.bits)).collect()
    }

    /// The inverse of [`Self::fields`]. Bits above each field's width are ignored.
    fn join_fields(&mut self, width: u32, fields: &[Value]) -> Value {
        let zero = self.u32(0);
        fields.iter().zip(0..).fold(zero, |word, (&field, index)| {
            let placed = self.placed(field, index * width, width);
            self.or(word, placed)
        })
    }
}
