//! Conversions to and from floats of 8, 6 and 4 bits, and all stochastic ones.
//!
//! Their names spell them out: `cvt[_scale|_scalef32][_sr][_pk|_pkN|_2xpk16]_RESULT_SOURCE`.

use wavetank_ir::{Op, Rounding, Sign, Value};
use wavetank_isa::{Family, Generation, Role, Target};

use super::alu::{Alu, Precision};
use super::exponent::power_of_two;
use super::minifloat::{Minifloat, Overflow};
use crate::term::{Bits, Real};
use crate::{Context, Semantic, semantic};

/// Where the shared exponent, in E8M0, comes from. It is the last source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    None,
    /// The exponent field of an f32.
    Exponent,
    /// A byte that `scale_sel` chooses, from a lane in one half of the wave.
    Selected,
}

#[derive(Clone, Copy)]
struct Conversion {
    scale: Scale,
    stochastic: bool,
    count: u32,
    wide: Precision,
    small: Minifloat,
}

pub(super) fn lookup(name: &'static str, target: Target) -> Option<Semantic> {
    let parts: Vec<&str> = name.strip_prefix("cvt_")?.split('_').collect();
    let [ref options @ .., result, source] = parts[..] else { return None };
    let (mut scale, mut stochastic, mut count) = (Scale::None, false, 1);
    for &option in options {
        match option {
            "scalef32" => scale = Scale::Exponent,
            "scale" => scale = Scale::Selected,
            "sr" => stochastic = true,
            "pk" => count = 2,
            "2xpk16" => count = 32,
            _ => count = option.strip_prefix("pk")?.parse().ok()?,
        }
    }
    let small = |name| match name {
        "f16" if stochastic => Some(Minifloat::HALF),
        "bf16" if stochastic => Some(Minifloat::BFLOAT),
        _ => Minifloat::named(name, target.has_fnuz_fp8()),
    };
    let conversion = |wide, small| Some(Conversion { scale, stochastic, count, wide: Precision::named(wide)?, small });
    if let Some(small) = small(result) {
        let conversion = conversion(source, small)?;
        return semantic(move |c| conversion.as_modified(c).lift_narrowing(c));
    }
    let conversion = conversion(result, small(source)?)?;
    semantic(move |c| conversion.as_modified(c).lift_widening(c))
}

impl Conversion {
    /// On gfx1250, `clamp` turns the unscaled conversions between fp8 and f32 into those of E5M3.
    fn as_modified(self, c: &mut Context) -> Conversion {
        let has_variant = c.family() == Family::Gfx1250 && self.wide == Precision::Single && self.scale == Scale::None;
        let is_fp8 = Some(self.small) == Minifloat::named("fp8", false);
        if has_variant && is_fp8 && c.clamp() { Conversion { small: Minifloat::E5M3, ..self } } else { self }
    }

    fn lift_widening(self, c: &mut Context) {
        let (width, total) = (self.small.width(), self.count * self.small.width());
        let mut sources = if total >= 32 { c.words(Role::Src0).to_vec() } else { vec![self.selected_part(c)] };
        sources.extend(self.scale_exponent(c));
        let has_one_nan = c.family() == Family::Gfx120x;
        let numbers: Vec<Value> = c.compute(self.wide, &sources, |alu| {
            let alu = alu.rounding(Rounding::NearestEven);
            let scale = |number| self.scaled(alu, number, |exponent| exponent - 127);
            let number = |index| {
                let number = self.small.decode(extract(alu, index * width, width), alu.mode());
                if has_one_nan { number.unless(number.is_nan(), number.invalid()) } else { number }
            };
            (0..self.count).map(|index| alu.narrow(scale(number(index))).value).collect()
        });
        match numbers[..] {
            _ if self.wide == Precision::Single => c.result_words(&numbers),
            [half] => c.result_field(half, 16 * high_half_of_result(c), 16),
            _ => {
                let words: Vec<Value> = numbers.chunks(2).map(|pair| c.join_halves(pair[0], pair[1])).collect();
                c.result_words(&words);
            }
        }
    }

    /// The byte or half of source 0 that holds the codes, moved down.
    fn selected_part(self, c: &mut Context) -> Value {
        let (source, modifiers) = (c.source(0), *c.modifiers());
        let part = if self.scale == Scale::None { modifiers.byte_sel } else { modifiers.op_sel & 3 };
        c.shr(source, u64::from(part) * u64::from(self.count * self.small.width()))
    }

    fn lift_narrowing(self, c: &mut Context) {
        let (width, total) = (self.small.width(), self.count * self.small.width());
        let mut sources = self.wide_sources(c);
        if self.stochastic {
            sources.push(c.source(c.source_count() - if self.scale == Scale::None { 1 } else { 2 }));
        }
        sources.extend(self.scale_exponent(c));
        let (is_gfx1250, is_rdna4) = (c.family() == Family::Gfx1250, c.family() == Family::Gfx120x);
        let words: Vec<Value> = c.compute(self.wide, &sources, |alu| {
            let alu = alu.rounding(Rounding::NearestEven);
            let overflow = match () {
                () if !alu.saturates => Overflow::Special,
                () if width == 16 || is_rdna4 || is_gfx1250 && self.scale != Scale::None => Overflow::SaturateFinite,
                () => Overflow::Saturate,
            };
            let seed = self.stochastic.then(|| alu.raw(self.count as usize));
            let mut randoms = seed.into_iter().flat_map(|seed| random_words(seed, is_gfx1250 && self.count > 1));
            let mut words = vec![alu.raw(0).word(0); total.div_ceil(32) as usize];
            for index in 0..self.count {
                let x = alu.input(index as usize);
                let mut number = self.scaled(alu, x, |exponent| exponent.word(127) - exponent);
                if overflow == Overflow::SaturateFinite && self.scale != Scale::None {
                    // Scaling must not pass an overflow off as a true infinity.
                    let overflowed = x.is_finite() & number.abs().eq(f64::INFINITY);
                    number = number.unless(overflowed, x.with_bits(number.bits - 1));
                }
                // Engines may differ in the sign of a NaN that arithmetic gives, but fp6 and fp4 turn it into a number.
                if self.scale != Scale::None {
                    number = x.with_bits(number.abs().bits | self.sign_of(alu.raw(index as usize)));
                }
                if is_rdna4 {
                    number = number.unless(x.is_nan(), x.invalid());
                }
                insert(&mut words, self.small.encode(number, randoms.next(), overflow), index * width, width);
            }
            words.iter().map(|word| word.value).collect()
        });
        let byte = if c.generation() == Generation::Gfx12 { c.modifiers().byte_sel } else { c.modifiers().op_sel >> 2 };
        match total {
            8 => c.result_field(words[0], 8 * u32::from(byte), 8),
            16 => c.result_field(words[0], 16 * high_half_of_result(c), 16),
            _ => c.result_words(&words),
        }
    }

    /// A wide source's sign, in f32's place.
    fn sign_of(self, source: Bits) -> Bits {
        (source << if self.wide.is_16_bit() { 16 } else { 0 }) & (1 << 31)
    }

    /// The numbers to convert, one a value.
    fn wide_sources(self, c: &mut Context) -> Vec<Value> {
        let first = c.source_operand(0);
        let in_first = first.bits() / if self.wide.is_16_bit() { 16 } else { 32 };
        match (self.count, in_first) {
            (1, _) => vec![c.source(0)],
            (2, 1) => c.sources::<2>().to_vec(),
            (2, _) => c.packed_source(0).to_vec(),
            _ if in_first < self.count => {
                c.words(Role::Src0).into_iter().zip(c.words(Role::Src1)).flat_map(<[Value; 2]>::from).collect()
            }
            _ if self.wide.is_16_bit() => c
                .words(Role::Src0)
                .into_iter()
                .flat_map(|word| [false, true].map(|high| c.half_of(word, high)))
                .collect(),
            _ => c.words(Role::Src0).to_vec(),
        }
    }

    /// The scale's E8M0 code.
    fn scale_exponent(self, c: &mut Context) -> Option<Value> {
        let (word, offset) = match self.scale {
            Scale::None => return None,
            Scale::Exponent => (c.source(c.source_count() - 1), 23),
            Scale::Selected => (self.selected_scale(c), 0),
        };
        Some(c.field(Sign::Unsigned, word, offset, 8))
    }

    /// Both halves of the wave take their scales from one half's lanes, each from a byte of its own.
    fn selected_scale(self, c: &mut Context) -> Value {
        let bit = |position: u8| u64::from(c.modifiers().scale_sel >> position & 1);
        let source_half = bit(0);
        let (first_byte, step) = match (self.small.width(), bit(2), bit(3)) {
            (8, _, 0) => (2 * bit(1) + bit(2), 0),
            (8, _, _) if c.modifiers().scale_sel == 8 => (0, 1),
            (8, _, _) => {
                c.unsupported("the manual does not show which scales this scale_sel takes");
                (0, 0)
            }
            (_, 0, _) => (2 * bit(1), 1),
            _ => (bit(1), 2),
        };
        let sources = [c.whole_word(Role::Src1, 0), c.lane_id()];
        c.compute(self.wide, &sources, |alu| {
            let lane = alu.raw(1);
            let scales = alu.raw(0).binary(Op::Shuffle, (lane & 15) | (16 * source_half));
            let byte = |number: u64| scales >> (8 * number as u32);
            byte(first_byte).unless(lane.gt(15), byte(first_byte + step)).value
        })
    }

    /// The number times a power of two that comes from the scale. The greatest code stands for NaN.
    fn scaled<'a>(self, alu: Alu<'a>, number: Real<'a>, power: fn(Bits<'a>) -> Bits<'a>) -> Real<'a> {
        if self.scale == Scale::None {
            return number;
        }
        let exponent = alu.raw(alu.source_count() - 1);
        // One factor would be a denormal at the end of the range.
        let (power, half) = (power(exponent), power(exponent).sar(1));
        number
            * power_of_two(number, half)
            * power_of_two(number, power - half).unless(exponent.eq(255), number.invalid())
    }
}

fn high_half_of_result(c: &Context) -> u32 {
    (c.operand(Role::Dst).op_sel || c.modifiers().op_sel & 8 != 0).into()
}

/// The field at a bit offset of the sources, in the low bits of a word.
fn extract(alu: Alu, offset: u32, width: u32) -> Bits {
    let (word, shift) = (offset as usize / 32, offset % 32);
    let low = alu.raw(word) >> shift;
    if shift + width > 32 { low | (alu.raw(word + 1) << (32 - shift)) } else { low }
}

fn insert<'a>(words: &mut [Bits<'a>], code: Bits<'a>, offset: u32, width: u32) {
    let (word, shift) = (offset as usize / 32, offset % 32);
    words[word] = words[word] | (code << shift);
    if shift + width > 32 {
        words[word + 1] = words[word + 1] | (code >> (32 - shift));
    }
}

/// Random bits for each element, from the top down: the states of `v_prng_b32` from the seed on, whole or by halves.
fn random_words(seed: Bits, by_halves: bool) -> impl Iterator<Item = Bits> {
    const FEEDBACK: u64 = 197;
    let states = std::iter::successors(Some(seed), |&state| Some((state << 1) ^ (state.sar(31) & FEEDBACK)));
    states.flat_map(move |state| if by_halves { vec![state << 16, state & 0xffff_0000] } else { vec![state] })
}
