//! Conversions between the elements of a typed buffer or an image, and the channels in registers.
//!
//! The format is in a descriptor, and so unknown until the code runs. A routine looks it up once for the wave, and the
//! lanes then shift, scale and select by what it found.

use wavetank_ir::{Address, FloatOp, Op, Rounding, Shape, Sign};
use wavetank_isa::{SRGB, component_widths};

use crate::term::{Bits, Real};

const SIGNED: u64 = 1 << 8;
/// A component is a fraction of its largest value. With none of these three, it is an integer that loads as a float.
const NORMALIZED: u64 = 1 << 9;
const INTEGER: u64 = 1 << 10;
const FLOAT: u64 = 1 << 11;
const IS_SRGB: u64 = 1 << 12;

/// `(1 + t)^1.6` for t from -0.455 to 0, by least squares.
const POWER: [f32; 6] = [1.0, 1.599_987_4, 0.479_661_52, -0.066_966_73, 0.011_290_255, -0.028_061_869];

/// What [`Format::new`] takes, from a data format and a number format: each component's width in a byte of the low
/// word, then a byte with the element's size, then the flags above.
pub(super) fn describe((layout, number): (u8, u8)) -> u64 {
    let flags = match number {
        SRGB => NORMALIZED | IS_SRGB,
        0..6 => [NORMALIZED, 0, INTEGER][usize::from(number / 2)] | (u64::from(number % 2) * SIGNED),
        _ => FLOAT,
    };
    let widths = component_widths(layout).iter().rev().fold(0, |all, &width| all << 8 | u64::from(width));
    (flags | u64::from(element_bytes(layout))) << 32 | widths
}

pub(super) fn element_bytes(layout: u8) -> u32 {
    component_widths(layout).iter().sum::<u32>() / 8
}

/// An element's words.
pub(super) type Element<'a> = [Bits<'a>; 4];

/// A format, in wave-shaped values.
#[derive(Clone, Copy)]
pub(super) struct Format<'a> {
    widths: Bits<'a>,
    flags: Bits<'a>,
    /// Three bits for each channel: 0 and 1 stand for themselves, and 4 to 7 for the components in memory.
    selectors: Bits<'a>,
    holder: Holder,
}

/// Only buffers have elements of 12 bytes, and only images have sRGB.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Buffer,
    Image,
}

/// Where a component lies in its element. One that is absent has no width.
struct Component<'a> {
    word: Bits<'a>,
    first_bit: Bits<'a>,
    width: Bits<'a>,
    /// The largest integer that it holds.
    most: Bits<'a>,
    ones: Bits<'a>,
}

impl<'a> Format<'a> {
    pub(super) fn new(description: Bits<'a>, selectors: Bits<'a>, holder: Holder) -> Format<'a> {
        let [widths, flags] = description.halves();
        Format { widths, flags, selectors, holder }
    }

    pub(super) fn bytes(self) -> Bits<'a> {
        self.flags & 0xff
    }

    pub(super) fn is_integer(self) -> Bits<'a> {
        self.flags.has(INTEGER)
    }

    pub(super) fn is_normalized(self) -> Bits<'a> {
        self.flags.has(NORMALIZED)
    }

    pub(super) fn is_srgb(self) -> Bits<'a> {
        self.flags.has(IS_SRGB)
    }

    /// Whether a channel comes from memory, and isn't a constant.
    pub(super) fn is_stored(self, channel: u32) -> Bits<'a> {
        self.selector(channel).has(4)
    }

    /// 1, as a channel of this format has it.
    pub(super) fn one(self) -> Bits<'a> {
        self.flags.word(1f32.to_bits().into()).unless(self.is_integer(), 1)
    }

    /// An access of each size. Only the one that suits the format has any lanes.
    fn accesses(self, address: Address) -> impl Iterator<Item = (Address, u8)> {
        let mask = Bits { value: address.mask, ..self.flags };
        let sized = move |bytes| Address { mask: (mask & self.bytes().eq(u64::from(bytes))).value, ..address };
        let sizes = [1, 2, 4, 8, 12, 16].into_iter().filter(move |&bytes| bytes != 12 || self.holder == Holder::Buffer);
        sizes.map(move |bytes: u8| (sized(bytes), bytes))
    }

    pub(super) fn load(self, address: Address) -> Element<'a> {
        let mut element = [self.flags.word(0); 4];
        for (address, bytes) in self.accesses(address) {
            let loaded = self.flags.builder.borrow_mut().load(Shape::Lane, address, bytes);
            for (word, value) in element.iter_mut().zip(loaded) {
                *word = *word | Bits { value, ..*word };
            }
        }
        element
    }

    pub(super) fn store(self, address: Address, element: Element<'a>) {
        let words = element.map(|word| word.value);
        for (address, bytes) in self.accesses(address) {
            let words = &words[..usize::from(bytes).div_ceil(4)];
            self.flags.builder.borrow_mut().store(Shape::Lane, address, bytes, words);
        }
    }

    /// One channel of an element, as an f32 or a 32-bit integer.
    pub(super) fn channel(self, element: Element<'a>, channel: u32) -> Bits<'a> {
        let (selector, is_signed) = (self.selector(channel), self.flags.has(SIGNED));
        let Component { word, first_bit, width, most, .. } = self.component(selector & 3);
        let word = (1..4).fold(element[0], |found, index| found.unless(word.eq(index), element[index as usize]));
        let spare = width.word(32) - width;
        let at_top = word << (spare - first_bit);
        let integer = (at_top >> spare).unless(is_signed, at_top.binary(Op::Shr(Sign::Signed), spare));

        let number = single(integer, Sign::Unsigned).unless(is_signed, single(integer, Sign::Signed));
        let fraction = (number / single(most, Sign::Unsigned)).binary(FloatOp::Max, -1.0);
        let mut fixed = number.unless(self.is_normalized(), fraction);
        if self.holder == Holder::Image {
            fixed = fixed.unless(self.is_srgb() & !selector.eq(7), linear_of_srgb(fraction));
        }
        // The 10-bit and 11-bit floats are f16 with no sign and a shorter fraction.
        let small_float = (integer << (width.word(15) - width).max(0)).ieee().unary(FloatOp::HalfToSingle);
        let is_float = self.flags.has(FLOAT);
        let is_unchanged = self.is_integer() | is_float & width.eq(32);
        let value = fixed.unless(is_float, small_float).bits.unless(is_unchanged, integer);
        let constant = width.word(0).unless(selector.eq(1), self.one());
        constant.unless(self.is_stored(channel) & !width.eq(0), value)
    }

    /// A channel in 16 bits. An f32 is truncated, and anything else is rounded.
    pub(super) fn narrowed(self, channel: Bits<'a>) -> Bits<'a> {
        let [nearest, truncated] = [Rounding::NearestEven, Rounding::Zero].map(|it| half(channel.ieee(), it));
        let is_single = self.flags.has(FLOAT) & (self.widths & 0xff).eq(32);
        nearest.unless(is_single, truncated).unless(self.is_integer(), channel)
    }

    /// The 32-bit form of a channel that has 16 bits, with zeros above.
    pub(super) fn widened(self, channel: Bits<'a>) -> Bits<'a> {
        let integer = channel.unless(self.flags.has(SIGNED), (channel << 16).sar(16));
        channel.ieee().unary(FloatOp::HalfToSingle).bits.unless(self.is_integer(), integer)
    }

    /// The element that four channels make. Each component is the first channel that selects it, or else 0.
    pub(super) fn pack(self, channels: [Bits<'a>; 4]) -> Element<'a> {
        let zero = self.flags.word(0);
        let mut element = [zero; 4];
        for index in 0..4 {
            let choose =
                |found: Bits<'a>, it: u32| found.unless(self.selector(it).eq(4 + index), channels[it as usize]);
            let component = self.component(zero.word(index));
            let bits = self.encode((0..4).rev().fold(zero, choose), &component) & component.ones;
            for (number, word) in (0..=index).zip(&mut element) {
                *word = *word | zero.unless(component.word.eq(number), bits << component.first_bit);
            }
        }
        element
    }

    fn encode(self, channel: Bits<'a>, &Component { width, most, .. }: &Component<'a>) -> Bits<'a> {
        let (float, is_signed) = (channel.ieee(), self.flags.has(SIGNED));
        // In f64 the product is exact, so it is rounded once.
        let number = float.unary(FloatOp::SingleToDouble);
        let steps = (number * most.ieee().unary(FloatOp::IntToDouble(Sign::Unsigned))).round(Rounding::NearestEven);
        let number = number.unless(self.is_normalized(), steps);
        let integer = |sign| number.integer(sign).unless(self.is_integer(), channel);
        let least = (!most).unless(self.is_normalized(), most.word(0) - most);
        let unsigned = integer(Sign::Unsigned).binary(Op::Min(Sign::Unsigned), most);
        let fixed = unsigned.unless(is_signed, integer(Sign::Signed).min(most).max(least));

        let half = half(float, Rounding::Zero);
        let unsigned_float = (half >> (width.word(15) - width)).unless(channel.lt(0), 0).unless(float.is_nan(), !0);
        fixed.unless(self.flags.has(FLOAT), unsigned_float.unless(width.eq(16), half).unless(width.eq(32), channel))
    }

    fn selector(self, channel: u32) -> Bits<'a> {
        self.selectors.field(3 * channel, 3)
    }

    fn component(self, index: Bits<'a>) -> Component<'a> {
        // The product has the sum of the earlier widths in each byte.
        let [width, start] = [self.widths, self.widths * 0x0101_0100].map(|bytes| bytes >> (index << 3) & 0xff);
        let ones = (width.word(!0) >> (width.word(32) - width)).unless(width.eq(0), 0);
        let most = ones.unless(self.flags.has(SIGNED), ones >> 1);
        Component { word: start >> 5, first_bit: start & 31, width, most, ones }
    }
}

/// An integer as an f32.
pub(super) fn single(integer: Bits, sign: Sign) -> Real {
    integer.ieee().unary(FloatOp::IntToSingle(sign))
}

fn half(number: Real, rounding: Rounding) -> Bits {
    number.rounding(rounding).unary(FloatOp::SingleToHalf).bits
}

/// `x^2.4` is `x^2` times the 1.6th power of the fourth root, which a short polynomial fits.
fn linear_of_srgb(encoded: Real) -> Real {
    let x = (encoded - 1.0).fma(1.0 / 1.055, 1.0);
    let curve = x * x * (x.sqrt().sqrt() - 1.0).polynomial(&POWER);
    curve.unless(encoded.lt(0.04045), encoded * (1.0 / 12.92))
}
