//! Sampling and gathering: from coordinates to the texels around them, and from those to a result.
//!
//! The sampler is unknown until the code runs, so there is a load for every texel that any filter could need. One that
//! has no weight is masked off, and so is neither read nor seen by tools.

use std::cell::RefCell;

use arrayvec::ArrayVec;
use wavetank_ir::eval::float::exact;
use wavetank_ir::{FloatOp, Op, Rounding, Routine, Sign, Type, Value, relation};
use wavetank_isa::{Generation, Role};
use wavetank_silicon::two_to;

use super::operands::{Form, Operands, Registers};
use super::refusal::{self, Use};
use super::sampler::{STEPS, Sampler};
use super::view::{Level, Resource, View};
use super::{channels, part, results};
use crate::Context;
use crate::memory::format::single;
use crate::term::{Bits, Real, SharedBuilder};

/// The bits of the sampler's first word.
const UNNORMALIZED: u64 = 1 << 15;
const TRUNCATES: u64 = 1 << 27;
/// The addressing modes below this repeat the image, and those from `BORDER` leave it. Odd ones mirror.
const CLAMP: u64 = 2;
const BORDER: u64 = 6;

/// In [`CHOOSE`]'s key: the level of detail is the logarithm of its first operand.
const IS_FOOTPRINT: u64 = 4;
/// In its result, above the level.
const FILTERS_PLANE: u64 = 1 << 16;
const FILTERS_DEPTH: u64 = 1 << 17;

/// Takes a level of detail, a lower bound, the sampler's middle words, and the generation with the last level
/// from bit 8.
static CHOOSE: Routine = Routine {
    name: "image_level",
    result: Type::B32,
    eval: |[detail, least, middle, key]| {
        let words = [0, middle as u32, (middle >> 32) as u32, 0];
        let [detail, least] = [detail, least].map(|bits| f32::from_bits(bits as u32));
        let detail = if key & IS_FOOTPRINT == 0 { detail } else { detail.log2() };
        let choice = Sampler { generation: Generation::ALL[key as usize % 4], words }.choose(detail, least, key >> 8);
        choice.level
            | (u64::from(choice.filters_plane) * FILTERS_PLANE)
            | (u64::from(choice.filters_depth) * FILTERS_DEPTH)
    },
};

pub(super) fn sample(c: &mut Context, form: Form) {
    let (inputs, dmask, part) = (Inputs::read(c, form), c.modifiers().image.dmask, part(c));
    let (levels, purpose) =
        if form.has_level || form.has_gradients { (2, Use::Sample) } else { (1, Use::SampleOneLevel) };
    let builder = &RefCell::new(&mut **c);
    let sampling = inputs.sampling(builder);
    let values = sampling.filter(dmask, levels, if inputs.registers.may_have_depth() { 2 } else { 1 });
    let values = results(&sampling.view, part, values.into_iter());
    c.deliver_channels(&values, part);
    refusal::request(c, purpose);
}

/// One channel of the four texels that a linear filter would blend, counterclockwise from the lower left.
pub(super) fn gather(c: &mut Context, form: Form) {
    let (inputs, dmask, part) = (Inputs::read(c, form), c.modifiers().image.dmask, part(c));
    if !dmask.is_power_of_two() {
        return c.illegal("its dmask must name one channel");
    }
    let builder = &RefCell::new(&mut **c);
    let sampling = inputs.sampling(builder);
    let level = sampling.view.level((sampling.choice + STEPS / 2).field(8, 8));
    let [always, never] = [true, false].map(|truth| sampling.choice.truth(truth));
    let axes = sampling.axes(&level, [always, always, never]);
    let corners = [[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]];
    let values = corners.map(|corner| sampling.fetch(&level, &axes, corner, always, dmask)[0]);
    let values = results(&sampling.view, part, values.into_iter());
    c.deliver_channels(&values, part);
    refusal::request(c, Use::Gather);
}

/// All that sampling reads from the instruction.
struct Inputs {
    resource: Resource,
    registers: Registers,
    sampler: [Value; 4],
    form: Form,
    is_unnormalized: bool,
}

impl Inputs {
    fn read(c: &mut Context, form: Form) -> Inputs {
        let (resource, registers, words) = (Resource::read(c), Registers::read(c, form), c.words(Role::Ssamp));
        let sampler = std::array::from_fn(|word| words[word]);
        Inputs { resource, registers, sampler, form, is_unnormalized: c.modifiers().image.unorm }
    }

    fn sampling<'a>(&self, builder: SharedBuilder<'a>) -> Sampling<'a> {
        let (view, sampler) = (self.resource.view(builder), self.sampler.map(|value| Bits { builder, value }));
        let (operands, zero) = (self.registers.operands(&view), sampler[0].word(0));
        let is_normalized = !sampler[0].has(UNNORMALIZED) & zero.truth(!self.is_unnormalized);
        let (detail, least, flag) = match self.form.has_gradients {
            true => (footprint(&view, &operands, is_normalized).bits, operands.level, IS_FOOTPRINT),
            false => (operands.level, zero, 0),
        };
        let key = view.last_level << 8 | view.generation | flag;
        let choice = detail.call(&CHOOSE, &[least, sampler[1].binary(Op::Pack, sampler[2]), key]);
        let has_depth = view.is_volume() & zero.truth(self.registers.may_have_depth());
        Sampling { view, operands, sampler, choice, is_normalized, has_depth, compares: self.form.compares }
    }
}

/// How many texels of the first level the gradients span: the ellipse's major axis, or in 3D the longer gradient.
fn footprint<'a>(view: &View<'a>, operands: &Operands<'a>, is_normalized: Bits<'a>) -> Real<'a> {
    let scale = view.size_at(view.kind.word(0)).map(|size| single(size.unless(!is_normalized, 1), Sign::Signed));
    let [across, down] = operands.gradients.map(|gradient| [0, 1, 2].map(|axis| gradient[axis].ieee() * scale[axis]));
    let length = |[x, y, z]: [Real<'a>; 3]| (x * x + y * y + z * z).sqrt();
    let ([a, b, _], [c, d, _], zero) = (across, down, scale[0].constant(0.0));
    let major_axis = (length([a + d, b - c, zero]) + length([a - d, b + c, zero])) * 0.5;
    major_axis.unless(view.is_volume(), length(across).binary(FloatOp::Max, length(down)))
}

struct Sampling<'a> {
    view: View<'a>,
    operands: Operands<'a>,
    sampler: [Bits<'a>; 4],
    /// What [`CHOOSE`] gave.
    choice: Bits<'a>,
    is_normalized: Bits<'a>,
    /// Whether the third coordinate is a depth, and not a layer.
    has_depth: Bits<'a>,
    compares: bool,
}

/// The two texels around a coordinate.
#[derive(Clone, Copy)]
struct Axis<'a> {
    texels: [Bits<'a>; 2],
    is_border: [Bits<'a>; 2],
    /// The second texel's weight, in [`STEPS`].
    fraction: Bits<'a>,
}

impl<'a> Axis<'a> {
    /// Just one texel where the condition holds.
    fn unless(self, condition: Bits<'a>, texel: Bits<'a>) -> Axis<'a> {
        Axis {
            texels: self.texels.map(|own| own.unless(condition, texel)),
            is_border: self.is_border.map(|is_border| is_border & !condition),
            fraction: self.fraction.unless(condition, 0),
        }
    }
}

fn weight_of(fraction: Bits, side: usize) -> Bits {
    if side == 0 { fraction.word(STEPS) - fraction } else { fraction }
}

impl<'a> Sampling<'a> {
    /// Blends the texels of so many levels and slices. The sum is in f64, so that it is as good as rounded once.
    fn filter(&self, dmask: u8, levels: usize, slices: usize) -> ArrayVec<Bits<'a>, 4> {
        let double = |word: Bits<'a>| word.ieee().unary(FloatOp::IntToDouble(Sign::Signed));
        let (plane, depth) = (self.choice.has(FILTERS_PLANE), self.choice.has(FILTERS_DEPTH));
        let mut taps = vec![];
        for step in 0..levels {
            let level = self.view.level(self.choice.field(8, 8) + step as u64);
            let (axes, share) = (self.axes(&level, [plane, plane, depth]), weight_of(self.choice & 0xff, step));
            for corner in (0..4 * slices).map(|corner| [corner & 1, corner >> 1 & 1, corner >> 2]) {
                let [x, y, z] = [0, 1, 2].map(|axis| weight_of(axes[axis].fraction, corner[axis]));
                let is_needed = !(x * y * z).eq(0) & !share.eq(0);
                let weight = double(x * y * z) * (double(share) * two_to(-32));
                taps.push((weight, self.fetch(&level, &axes, corner, is_needed, dmask)));
            }
        }
        // A lone texel keeps its bits, which may be an integer's.
        let is_alone = taps[0].0.eq(1.0);
        let blend = |index: usize| {
            let terms = taps.iter().map(|(weight, texel)| texel[index].ieee().unary(FloatOp::SingleToDouble) * *weight);
            let sum = terms.reduce(|sum, term| sum + term).expect("there are taps").unary(FloatOp::DoubleToSingle);
            sum.bits.flushed(exact::Format::SINGLE).unless(is_alone, taps[0].1[index])
        };
        (0..dmask.count_ones() as usize).map(blend).collect()
    }

    fn axes(&self, level: &Level<'a>, is_linear: [Bits<'a>; 3]) -> [Axis<'a>; 3] {
        let [x, y, z] = [0, 1, 2].map(|axis| self.axis(axis, level.size[axis], is_linear[axis]));
        let layer = self.operands.coordinates[2].ieee().round(Rounding::NearestEven).integer(Sign::Signed);
        [
            x,
            y.unless(self.view.is_line(), layer.word(0)),
            z.unless(!self.has_depth, layer.min(level.size[2] - 1).max(0)),
        ]
    }

    fn axis(&self, axis: usize, size: Bits<'a>, is_linear: Bits<'a>) -> Axis<'a> {
        // Only normalized coordinates can repeat. Otherwise wrapping clamps, and a mirror reflects once.
        let mode = self.sampler[0].field(3 * axis as u32, 3);
        let (repeats, mirrors) = (mode.lt(CLAMP) & self.is_normalized, mode.has(1));

        let coordinate = self.operands.coordinates[axis].ieee();
        let coordinate = coordinate.unless(repeats, (coordinate * 0.5).round(Rounding::Zero).fma(-2.0, coordinate));
        let steps = coordinate * single(size.unless(!self.is_normalized, 1) * STEPS, Sign::Signed);
        // The device libraries count on this rounding: they pass a texel's very edge, times an inexact reciprocal.
        let nearest = (steps + 0.5).unless(self.sampler[0].has(TRUNCATES), steps).round(Rounding::Down);
        let steps = nearest.unless(is_linear, steps.round(Rounding::NearestEven));
        let steps = steps.integer(Sign::Signed).clamp(-1 << 30, 1 << 30);
        let steps = steps.unless(is_linear, steps - STEPS / 2);
        let first = steps.sar(8) + (self.operands.offsets << (26 - 8 * axis as u32)).sar(26);

        let period = size.unless(mirrors, size << 1);
        let place = |texel: Bits<'a>| {
            let turns = (single(texel, Sign::Signed) / single(period, Sign::Signed)).round(Rounding::Down);
            let within = texel - turns.integer(Sign::Signed) * period;
            let reflected = texel.unless(mirrors, texel ^ texel.sar(31));
            let clamped = reflected.min(size - 1).max(0);
            (
                clamped.unless(repeats, within.min((size << 1) - within - 1)),
                !mode.lt(BORDER) & !reflected.is_below(size),
            )
        };
        let places = [place(first), place(first + 1)];
        let fraction = size.word(0).unless(is_linear, steps & 0xff);
        Axis { texels: places.map(|place| place.0), is_border: places.map(|place| place.1), fraction }
    }

    /// The channels in `dmask` of one of the texels around the coordinates.
    fn fetch(
        &self,
        level: &Level<'a>,
        axes: &[Axis<'a>; 3],
        corner: [usize; 3],
        lanes: Bits<'a>,
        dmask: u8,
    ) -> ArrayVec<Bits<'a>, 4> {
        let (format, [x, y, z]) = (self.view.format, [0, 1, 2].map(|axis| axes[axis].is_border[corner[axis]]));
        let (place, is_border) = ([0, 1, 2].map(|axis| axes[axis].texels[corner[axis]]), x | y | z);
        let texel = format.load(self.view.address(level, place, lanes & !is_border));
        let channel = |channel| {
            // The colours are transparent black, opaque black and white.
            let is_one = (self.sampler[3] >> 30).gt(u64::from(channel != 3)) & format.is_stored(channel);
            let value = format.channel(texel, channel).unless(is_border & is_one, format.one());
            let value = value.flushed(exact::Format::SINGLE).unless(format.is_integer(), value);
            if self.compares { value.unless(format.is_stored(channel), self.compare(value.ieee())) } else { value }
        };
        channels(dmask).map(channel).collect()
    }

    /// 1.0 if the reference stands to the texel as the sampler asks, else 0.
    fn compare(&self, texel: Real<'a>) -> Bits<'a> {
        let (reference, wanted) = (self.operands.reference.ieee(), self.sampler[0].field(12, 3));
        let in_range = reference.binary(FloatOp::Max, 0.0).binary(FloatOp::Min, 1.0);
        let reference = reference.unless(self.view.format.is_normalized(), in_range);
        // The field has a bit for each of these relations. A NaN passes only "not equal" and "always".
        let relations = [relation::LESS, relation::EQUAL, relation::GREATER];
        let passes = relations.iter().fold((wanted & 5).eq(5) & reference.unordered(texel), |passes, &relation| {
            passes | wanted.has(relation.into()) & reference.compare(relation, texel)
        });
        texel.constant(0.0).unless(passes, 1.0).bits
    }
}
