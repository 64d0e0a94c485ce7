//! Comparisons and class tests.

use wavetank_ir::Op;
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::relation::{EQUAL, GREATER, LESS, UNORDERED};

use super::alu::{Alu, Precision};
use crate::term::Bits;
use crate::{Semantic, semantic};

const ANY: u8 = LESS | EQUAL | GREATER | UNORDERED;

/// The names of comparisons, indexed by the set of relations for which each is true.
const PREDICATES: [&str; 16] =
    ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"];

/// From zero up to quiet NaN by magnitude, each class's bit in the mask: for a positive, and for a negative number.
const CLASS_BITS: [[u32; 2]; 6] = [[6, 5], [7, 4], [8, 3], [9, 2], [0, 0], [1, 1]];

pub(super) fn lookup(name: &'static str) -> Option<Semantic> {
    let (stem, precision) = Precision::split(name)?;
    let predicate = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_"))?;
    let relations = match predicate {
        "class" => None,
        _ => Some(PREDICATES.iter().position(|&known| known == predicate)? as u8),
    };
    semantic(move |c| {
        let sources = c.sources::<2>();
        let truth = c.compute(precision, &sources, |alu| test(alu, relations).value);
        c.compare_result(truth);
    })
}

fn test(alu: Alu, relations: Option<u8>) -> Bits {
    match (relations, alu.raw(1).op()) {
        (Some(relations @ (0 | ANY)), _) => alu.raw(0).truth(relations == ANY),
        (Some(relations), _) => alu.input(0).compare(relations, alu.input(1)),
        (None, Op::Const(mask)) => Classified::new(alu).is_in_constant(mask),
        (None, _) => Classified::new(alu).is_in(alu.raw(1)),
    }
}

/// A float whose class is asked for. MODE has no say in it.
struct Classified<'a> {
    magnitude: Bits<'a>,
    negative: Bits<'a>,
    /// The least magnitude of each class of [`CLASS_BITS`].
    starts: [u64; 6],
}

impl<'a> Classified<'a> {
    fn new(alu: Alu<'a>) -> Classified<'a> {
        let (bits, format) = (alu.raw(0), alu.precision.format());
        let infinity = format.infinity();
        Classified {
            magnitude: bits & (format.sign_bit() - 1),
            negative: if format == Format::HALF { bits.gt(format.sign_bit() - 1) } else { bits.lt(0) },
            starts: [0, 1, format.least_normal(), infinity, infinity + 1, infinity | format.quiet_bit()],
        }
    }

    fn is_in(&self, mask: Bits<'a>) -> Bits<'a> {
        let bit_for = |sign: usize| {
            (1..CLASS_BITS.len()).fold(mask.word(1 << CLASS_BITS[0][sign]), |bit, class| {
                bit.unless(self.reaches(class), 1 << CLASS_BITS[class][sign])
            })
        };
        !(mask & bit_for(0).unless(self.negative, bit_for(1))).eq(0)
    }

    fn is_in_constant(&self, mask: u64) -> Bits<'a> {
        let with_signs =
            |signs: [bool; 2]| self.is_among(CLASS_BITS.map(|bits| bits.map(|bit| mask >> bit & 1 == 1) == signs));
        with_signs([true, true])
            | (with_signs([true, false]) & !self.negative)
            | (with_signs([false, true]) & self.negative)
    }

    /// One range test for each run of wanted classes.
    fn is_among(&self, wanted: [bool; 6]) -> Bits<'a> {
        let (mut truth, mut first) = (self.magnitude.truth(false), 0);
        for run in wanted.chunk_by(bool::eq) {
            let end = first + run.len();
            if run[0] {
                truth = truth
                    | match self.starts.get(end) {
                        Some(&limit) if limit == self.starts[first] + 1 => self.magnitude.eq(limit - 1),
                        Some(&limit) => self.reaches(first) & self.magnitude.lt(limit),
                        None => self.reaches(first),
                    };
            }
            first = end;
        }
        truth
    }

    fn reaches(&self, class: usize) -> Bits<'a> {
        self.starts[class].checked_sub(1).map_or(self.magnitude.truth(true), |below| self.magnitude.gt(below))
    }
}
