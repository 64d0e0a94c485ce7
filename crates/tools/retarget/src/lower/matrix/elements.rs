//! Conversions between the formats of matrix elements. Elements are bits with zeros above them.

use wavetank_ir::matrix::Element;

use super::Lowering;
use crate::llvm::{BFLOAT, FLOAT, HALF, I32, Term, word};

const NAN: u32 = 0x7fc0_0000;
const INFINITY: u32 = 0x7f80_0000;

pub(super) fn is_integer(element: Element) -> bool {
    use Element::*;
    matches!(element, I32 | I8 | U8 | I4 | U4 | U2)
}

/// Whether every value of `from` is one of `to`.
pub(super) fn fits(from: Element, to: Element) -> bool {
    use Element::*;
    match to {
        _ if from == to => true,
        I8 => matches!(from, I4 | U4),
        // Their denormals are normal numbers here, whatever the matrix unit does with its own.
        Bf16 => matches!(from, E4M3 | E5M2 | E4M3Fnuz | E5M2Fnuz | E2M3 | E3M2 | E2M1),
        _ => false,
    }
}

impl Lowering<'_> {
    /// Rounds to nearest where it must.
    pub(super) fn convert_element(&mut self, bits: Term, from: Element, to: Element) -> Term {
        if from == to {
            return bits;
        }
        if is_integer(from) {
            let spare = if matches!(from, Element::I8 | Element::I4) { 32 - from.bits() as u64 } else { 0 };
            let at_top = self.body.with("shl", bits, spare);
            let extended = self.body.with("ashr", at_top, spare);
            return self.body.with("and", extended, u64::MAX >> (64 - to.bits()));
        }
        let single = self.as_single(bits, from);
        let narrow = match to {
            Element::Bf16 if fits(from, to) => return self.body.with("lshr", single, 16),
            Element::Bf16 => BFLOAT,
            Element::F16 => HALF,
            _ => return single,
        };
        let number = self.body.bits_as(single, FLOAT);
        let rounded = self.body.convert("fptrunc", number, narrow);
        self.body.bits_as(rounded, I32)
    }

    fn as_single(&mut self, bits: Term, from: Element) -> Term {
        use Element::*;
        let (fraction_bits, bias, nan) = match from {
            Xf32 => return self.body.with("and", bits, !0x1fff),
            Bf16 => return self.body.with("shl", bits, 16),
            F16 | E5M2 => {
                let placed = self.body.with("shl", bits, 16 - from.bits() as u64);
                let half = self.body.bits_as(placed, HALF);
                let single = self.body.convert("fpext", half, FLOAT);
                return self.body.bits_as(single, crate::llvm::I32);
            }
            E8M0 => {
                let (power, is_nan) = (self.body.with("shl", bits, 23), self.body.compare("icmp eq", bits, word(0xff)));
                let power = self.body.call(power.ty, "umax", &[power, word(1 << 22)]);
                return self.body.select(is_nan, word(NAN), power);
            }
            E4M3 => (3, 7, Some((0x7f, 0x7f))),
            E4M3Fnuz => (3, 8, Some((0xff, 0x80))),
            E5M2Fnuz => (2, 16, Some((0xff, 0x80))),
            E5M3 => (3, 15, Some((0xff, 0xff))),
            E2M3 => (3, 1, None),
            E3M2 => (2, 3, None),
            E2M1 => (1, 1, None),
            _ => return bits,
        };
        let magnitude_bits = from.bits() as u64 - u64::from(from != E5M3);
        let magnitude = self.body.with("and", bits, (1 << magnitude_bits) - 1);
        let moved = self.body.with("shl", magnitude, 23 - fraction_bits);
        let normal = self.body.with("add", moved, (127 - bias) << 23);
        // A denormal is its fraction times the least power of two.
        let (whole, unit) =
            (self.body.convert("uitofp", magnitude, FLOAT), word(((128 - bias - fraction_bits) << 23) as u32));
        let unit = self.body.bits_as(unit, FLOAT);
        let denormal = self.body.binary("fmul", whole, unit);
        let (denormal, is_denormal) =
            (self.body.bits_as(denormal, bits.ty), self.body.compare("icmp ult", magnitude, word(1 << fraction_bits)));
        let unsigned = self.body.select(is_denormal, denormal, normal);
        let sign = self.body.with("lshr", bits, magnitude_bits);
        let sign = self.body.with("shl", sign, 31);
        let number = self.body.binary("or", unsigned, sign);
        let Some((mask, pattern)) = nan else { return number };
        let tested = self.body.with("and", bits, mask);
        let is_nan = self.body.compare("icmp eq", tested, word(pattern));
        self.body.select(is_nan, word(NAN), number)
    }

    /// An f32 with a denormal turned into +0.
    pub(super) fn flushed_single(&mut self, bits: Term) -> Term {
        let exponent = self.body.with("and", bits, INFINITY.into());
        let is_tiny = self.body.compare("icmp eq", exponent, word(0));
        self.body.select(is_tiny, word(0), bits)
    }
}
