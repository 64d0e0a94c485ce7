//! An image as the lanes see it. Routines read its descriptor, once for the wave unless each lane names a level.

use wavetank_ir::{Address, Op, Routine, Type, Value};
use wavetank_isa::{Generation, Role};

use super::descriptor::{Descriptor, kind};
use crate::Context;
use crate::memory::format::{self, Format, Holder};
use crate::term::{Bits, SharedBuilder};

/// The routines take the descriptor's first six words in pairs, then the generation with a level from bit 8.
fn descriptor([first, second, third, key]: [u64; 4]) -> Descriptor {
    let words = std::array::from_fn(|word| ([first, second, third, 0][word / 2] >> (32 * (word % 2))) as u32);
    Descriptor { generation: Generation::ALL[key as usize % 4], words }
}

/// A refused image has texels of no size, so that nothing is accessed.
static FORMAT: Routine = Routine {
    name: "image_format",
    result: Type::B64,
    eval: |operands| {
        let image = descriptor(operands);
        format::describe(image.format().filter(|_| image.unknown_layout().is_none()).unwrap_or_default())
    },
};

/// 16 bits each for the last column, row, slice and level.
static LIMITS: Routine = Routine {
    name: "image_limits",
    result: Type::B64,
    eval: |operands| {
        let image = descriptor(operands);
        image.size().iter().rev().fold(image.last_level(), |limits, size| limits << 16 | (size - 1))
    },
};

static ORIGIN: Routine = Routine {
    name: "image_origin",
    result: Type::B64,
    eval: |operands| descriptor(operands).placement(operands[3] >> 8).origin,
};

const ROW_PITCH_BITS: u32 = 24;

/// The bytes in a row, and above them those in a slice.
static PITCHES: Routine = Routine {
    name: "image_pitches",
    result: Type::B64,
    eval: |operands| {
        let placement = descriptor(operands).placement(operands[3] >> 8);
        placement.slice_pitch << ROW_PITCH_BITS | placement.row_pitch
    },
};

/// What a [`View`] needs from the instruction.
pub(super) struct Resource {
    words: [Value; 6],
    generation: Generation,
    /// The active lanes, with the instruction's scope and ordering.
    access: Address,
}

impl Resource {
    pub(super) fn read(c: &mut Context) -> Resource {
        let (registers, exec, base, zero) = (c.words(Role::Srsrc), c.exec(), c.u64(0), c.u32(0));
        let count = if c.modifiers().image.r128 { 4 } else { 6 };
        let words = std::array::from_fn(|word| if word < count { registers[word] } else { zero });
        Resource { words, generation: c.generation(), access: c.global_address(exec, base, zero) }
    }

    pub(super) fn view<'a>(&self, builder: SharedBuilder<'a>) -> View<'a> {
        let words = self.words.map(|value| Bits { builder, value });
        let pairs = [0, 2, 4].map(|low| words[low].binary(Op::Pack, words[low + 1]));
        let generation = words[0].word(self.generation as u64);
        let ask = |routine| pairs[0].call(routine, &[pairs[1], pairs[2], generation]);
        let [plane, rest] = ask(&LIMITS).halves();
        View {
            format: Format::new(ask(&FORMAT), words[3], Holder::Image),
            kind: words[3] >> 28,
            last_level: rest >> 16,
            generation,
            size: [plane & 0xffff, plane >> 16, rest & 0xffff].map(|last| last + 1),
            pairs,
            access: self.access,
        }
    }
}

/// An image, in wave-shaped values.
pub(super) struct View<'a> {
    pub(super) format: Format<'a>,
    pub(super) kind: Bits<'a>,
    pub(super) last_level: Bits<'a>,
    pub(super) generation: Bits<'a>,
    size: [Bits<'a>; 3],
    pairs: [Bits<'a>; 3],
    access: Address,
}

/// One level of an image, which may differ from lane to lane.
pub(super) struct Level<'a> {
    /// The width, the height, and the depth or number of layers.
    pub(super) size: [Bits<'a>; 3],
    origin: Bits<'a>,
    pitches: Bits<'a>,
}

impl<'a> View<'a> {
    pub(super) fn is_line(&self) -> Bits<'a> {
        self.kind.eq(kind::LINE) | self.kind.eq(kind::LINES)
    }

    pub(super) fn is_volume(&self) -> Bits<'a> {
        self.kind.eq(kind::VOLUME)
    }

    pub(super) fn size_at(&self, level: Bits<'a>) -> [Bits<'a>; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        [width, height, self.size[2].unless(self.is_volume(), depth)]
    }

    pub(super) fn level(&self, level: Bits<'a>) -> Level<'a> {
        let ask = |routine| self.pairs[0].call(routine, &[self.pairs[1], self.pairs[2], level << 8 | self.generation]);
        Level { size: self.size_at(level), origin: ask(&ORIGIN), pitches: ask(&PITCHES) }
    }

    /// Where a texel lies, for the active lanes among `lanes`.
    pub(super) fn address(&self, level: &Level<'a>, [x, y, z]: [Bits<'a>; 3], lanes: Bits<'a>) -> Address {
        let base = level.origin + (level.pitches >> ROW_PITCH_BITS) * z.binary(Op::Pack, 0);
        let offset = y * level.pitches.unary(Op::Low).field(0, ROW_PITCH_BITS) + x * self.format.bytes();
        let mask = Bits { value: self.access.mask, ..lanes } & lanes;
        Address { mask: mask.value, base: base.value, offset: offset.value, ..self.access }
    }
}
