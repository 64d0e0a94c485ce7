//! The parts of an image instruction's address, which lie in registers in the order of [`Operands`]' fields.

use wavetank_ir::{FloatOp, Reg, Value};
use wavetank_isa::{Generation, Image, ImageAddress};

use super::descriptor::kind;
use super::view::View;
use crate::Context;
use crate::context::Place;
use crate::term::Bits;

/// The longest address: offsets, a reference, six gradients, three coordinates and a level.
const MOST_WORDS: usize = 12;

/// Which parts an opcode has.
#[derive(Clone, Copy, Default)]
pub(super) struct Form {
    /// Its coordinates are floats.
    pub(super) samples: bool,
    pub(super) has_offsets: bool,
    pub(super) compares: bool,
    pub(super) has_gradients: bool,
    pub(super) has_short_gradients: bool,
    /// A level follows the coordinates. With gradients, it is a lower bound.
    pub(super) has_level: bool,
}

impl Form {
    /// From a name's suffixes, as in `sample_c_d_cl_o_g16`.
    pub(super) fn named_in(name: &str) -> Form {
        let has = |suffix| name.split('_').any(|word| word == suffix);
        Form {
            samples: has("sample") || has("gather4"),
            has_offsets: has("o"),
            compares: has("c"),
            has_gradients: has("d"),
            has_short_gradients: has("g16"),
            has_level: has("l") || has("cl") || has("mip"),
        }
    }
}

/// An address. The parts that it lacks are 0.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    /// A signed number of texels in six bits of each byte.
    pub(super) offsets: Bits<'a>,
    pub(super) reference: Bits<'a>,
    /// How the coordinates change along two directions.
    pub(super) gradients: [[Bits<'a>; 3]; 2],
    /// x, y, and z or the layer.
    pub(super) coordinates: [Bits<'a>; 3],
    pub(super) level: Bits<'a>,
}

/// An instruction's address, not yet taken apart.
pub(super) struct Registers {
    words: [Value; MOST_WORDS],
    form: Form,
    image: Image,
    is_gfx9: bool,
}

impl Registers {
    pub(super) fn read(c: &mut Context, form: Form) -> Registers {
        let address = ImageAddress::of(c.instruction).expect("it is an image instruction");
        let (image, is_gfx9) = (c.modifiers().image, c.generation() == Generation::Gfx9);
        let mut numbers = address
            .parts()
            .iter()
            .flat_map(|&(first, length)| (first..=u8::MAX).take(if is_gfx9 { MOST_WORDS } else { length.into() }));
        let words = std::array::from_fn(|_| match numbers.next() {
            Some(number) => c.read_place(Place::Fixed(Reg::Vector(number.into()))),
            None => c.u32(0),
        });
        let has_short_gradients = form.has_short_gradients || is_gfx9 && image.a16;
        Registers { words, form: Form { has_short_gradients, ..form }, image, is_gfx9 }
    }

    /// Whether the third coordinate can be a depth, and not only a layer.
    pub(super) fn may_have_depth(&self) -> bool {
        if self.is_gfx9 { !self.image.da } else { kind::LINE + u64::from(self.image.dim) == kind::VOLUME }
    }

    /// From gfx10 the instruction says how many coordinates there are. On gfx9 the descriptor does.
    pub(super) fn operands<'a>(&self, view: &View<'a>) -> Operands<'a> {
        let words = self.words.map(|value| Bits { value, ..view.kind });
        if !self.is_gfx9 {
            return self.split(&words, kind::LINE + u64::from(self.image.dim));
        }
        let [line, plane] = if self.image.da { [kind::LINES, kind::PLANES] } else { [kind::LINE, kind::PLANE] };
        let others = [(view.is_line(), line), (view.is_volume(), kind::VOLUME), (view.kind.eq(kind::CUBE), kind::CUBE)];
        others
            .iter()
            .fold(self.split(&words, plane), |found, &(is_it, kind)| found.unless(is_it, self.split(&words, kind)))
    }

    fn split<'a>(&self, words: &[Bits<'a>], kind: u64) -> Operands<'a> {
        let (form, zero) = (self.form, words[0].word(0));
        let mut rest = words;
        // A group of 16-bit numbers starts in a new register.
        let mut take = |count: usize, is_short: bool| -> [Bits<'a>; 4] {
            let (group, after) = rest.split_at(if is_short { count.div_ceil(2) } else { count });
            rest = after;
            std::array::from_fn(|index| match is_short {
                _ if index >= count => zero,
                false => group[index],
                true => {
                    let half = group[index / 2].field(16 * (index as u32 % 2), 16);
                    if form.samples { half.ieee().unary(FloatOp::HalfToSingle).bits } else { half }
                }
            })
        };
        let (axes, count) = match kind {
            kind::LINE => (1, 1),
            kind::LINES => (1, 2),
            kind::PLANE => (2, 2),
            kind::VOLUME => (3, 3),
            _ => (2, 3),
        };
        let [offsets, reference] = [form.has_offsets, form.compares].map(|has| take(has.into(), false)[0]);
        let gradients = [(); 2].map(|()| take(if form.has_gradients { axes } else { 0 }, form.has_short_gradients));
        let body = take(count + usize::from(form.has_level), self.image.a16);
        let coordinates = [
            body[0],
            if axes > 1 { body[1] } else { zero },
            if count > axes || axes == 3 { body[count - 1] } else { zero },
        ];
        Operands {
            offsets,
            reference,
            gradients: gradients.map(|[x, y, z, _]| [x, y, z]),
            coordinates,
            level: body[count],
        }
    }
}

impl<'a> Operands<'a> {
    fn unless(self, condition: Bits<'a>, other: Operands<'a>) -> Operands<'a> {
        let each =
            |own: [Bits<'a>; 3], other: [Bits<'a>; 3]| [0, 1, 2].map(|axis| own[axis].unless(condition, other[axis]));
        Operands {
            gradients: [0, 1].map(|direction| each(self.gradients[direction], other.gradients[direction])),
            coordinates: each(self.coordinates, other.coordinates),
            level: self.level.unless(condition, other.level),
            ..self
        }
    }
}
