//! The fields of a buffer descriptor. It is in registers, so they are wave-shaped values, known only at run time.

use wavetank_ir::{Sign, Value};
use wavetank_isa::{Family, Generation, Role};

use crate::Context;

/// A descriptor's four words.
pub(super) struct Descriptor(pub(super) [Value; 4]);

impl Descriptor {
    pub(super) fn read(c: &mut Context, role: Role) -> Descriptor {
        let words = c.words(role);
        Descriptor(std::array::from_fn(|word| words[word]))
    }

    /// Bits numbered as in the manuals, within one word.
    fn bits(&self, c: &mut Context, first: u32, width: u32) -> Value {
        c.field(Sign::Unsigned, self.0[first as usize / 32], first % 32, width)
    }

    fn any_of(&self, c: &mut Context, first: u32, width: u32) -> Value {
        let bits = c.and(self.0[first as usize / 32], ((1 << width) - 1) << (first % 32));
        c.not_equal(bits, 0)
    }

    /// `B64`.
    pub(super) fn base(&self, c: &mut Context) -> Value {
        let high = self.bits(c, 32, if c.family() == Family::Gfx1250 { 25 } else { 16 });
        c.pack(self.0[0], high)
    }

    /// `B32`, and `B64` on gfx1250.
    pub(super) fn records(&self, c: &mut Context) -> Value {
        if c.family() != Family::Gfx1250 {
            return self.0[2];
        }
        let (low, top) = (self.bits(c, 57, 7), self.bits(c, 96, 6));
        let upper = c.pack(self.0[2], top);
        let upper = c.shl(upper, 7);
        c.add_word(upper, low)
    }

    fn stride_field(&self, c: &mut Context) -> Value {
        self.bits(c, if c.family() == Family::Gfx1250 { 108 } else { 48 }, 14)
    }

    /// The bytes that a scalar access may reach, as a `B64`.
    pub(super) fn scalar_size(&self, c: &mut Context) -> Value {
        let (stride, records) = (self.stride_field(c), self.records(c));
        let stride = c.max(Sign::Unsigned, stride, 1);
        if c.family() != Family::Gfx1250 {
            return c.mul_wide(Sign::Unsigned, records, stride);
        }
        let stride = c.widen(Sign::Unsigned, stride);
        c.mul(records, stride)
    }

    /// The bytes in a record, for a vector access that has a format or not.
    pub(super) fn stride(&self, c: &mut Context, has_format: bool) -> Value {
        let stride = self.stride_field(c);
        match c.generation() {
            // A private buffer needs no format, so that field holds the stride's top.
            Generation::Gfx9 if !has_format => {
                let (top, is_private) = (self.bits(c, 111, 4), self.adds_lane(c));
                let top = c.shl(top, 14);
                let top = c.select(is_private, top, 0);
                c.or(stride, top)
            }
            Generation::Gfx12 => {
                // The codes stand for 1, 4, 8 and 32.
                let code = self.bits(c, if c.family() == Family::Gfx1250 { 122 } else { 114 }, 2);
                let (shifts, position) = (c.u32(0x0503_0200), c.shl(code, 3));
                let shift = c.shr(shifts, position);
                c.shl(stride, shift)
            }
            _ => stride,
        }
    }

    /// Whether the lane's number is added to the index.
    pub(super) fn adds_lane(&self, c: &mut Context) -> Value {
        if c.family() == Family::Gfx1250 { c.bool(false) } else { self.any_of(c, 119, 1) }
    }

    pub(super) fn is_swizzled(&self, c: &mut Context) -> Value {
        match (c.generation(), c.family()) {
            (_, Family::Gfx1250) => self.any_of(c, 124, 1),
            (Generation::Gfx9 | Generation::Gfx10, _) => self.any_of(c, 63, 1),
            _ => self.any_of(c, 62, 2),
        }
    }

    /// The logarithm of how many records are interleaved: 0 unless it is swizzled.
    pub(super) fn interleave_shift(&self, c: &mut Context) -> Value {
        let code = if c.family() == Family::Gfx1250 { c.u32(2) } else { self.bits(c, 117, 2) };
        let (is_swizzled, shift) = (self.is_swizzled(c), c.add(code, 3));
        c.select(is_swizzled, shift, 0)
    }

    /// Whether records are interleaved 16 bytes at a time, and not 4.
    pub(super) fn has_wide_elements(&self, c: &mut Context) -> Value {
        match (c.generation(), c.family()) {
            (_, Family::Gfx1250) => c.bool(true),
            (Generation::Gfx9 | Generation::Gfx10, _) => c.bool(false),
            _ => self.any_of(c, 63, 1),
        }
    }

    /// `OOB_SELECT`, from gfx10.
    pub(super) fn range_rule(&self, c: &mut Context) -> Value {
        if c.family() == Family::Gfx1250 { self.bits(c, 125, 1) } else { self.bits(c, 124, 2) }
    }

    /// Whether it describes a buffer at all. One with no format is unbound, unless it is private.
    pub(super) fn is_bound(&self, c: &mut Context) -> Value {
        let has_format = match (c.generation(), c.family()) {
            (_, Family::Gfx1250) => c.bool(true),
            (Generation::Gfx9, _) => self.any_of(c, 111, 4),
            (Generation::Gfx10, _) => self.any_of(c, 108, 7),
            _ => self.any_of(c, 108, 6),
        };
        let (is_private, is_image) = (self.adds_lane(c), self.any_of(c, 126, 2));
        let is_usable = c.or(has_format, is_private);
        c.and_not(is_usable, is_image)
    }

    /// The format, numbered as in a typed instruction.
    pub(super) fn format(&self, c: &mut Context) -> Value {
        match c.generation() {
            Generation::Gfx9 => {
                let (number, layout) = (self.bits(c, 108, 3), self.bits(c, 111, 4));
                let number = c.shl(number, 4);
                c.or(layout, number)
            }
            Generation::Gfx10 => self.bits(c, 108, 7),
            _ => self.bits(c, 108, 6),
        }
    }

    /// `DST_SEL`: three bits for each of four registers.
    pub(super) fn selectors(&self, c: &mut Context) -> Value {
        self.bits(c, 96, 12)
    }
}
