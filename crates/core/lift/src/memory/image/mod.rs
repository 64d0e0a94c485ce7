//! Image instructions. Each becomes ordinary masked accesses, so engines and tools need to know nothing of images.
//! docs/reference/images.md states what the results are.

mod descriptor;
mod operands;
mod refusal;
mod sample;
mod sampler;
mod view;

use std::cell::RefCell;

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Value};
use wavetank_isa::Role;

use self::descriptor::kind;
use self::operands::{Form, Registers};
use self::refusal::Use;
use self::view::{Resource, View};
use super::atomic::Update;
use super::transfer::Part;
use crate::term::Bits;
use crate::{Context, Semantic, semantic};

const CUBES: &str = "sampling a cube map is not implemented";
/// The values of the `dim` field from here up are multisampled.
const MULTISAMPLED: u8 = 6;

/// `operation` is what follows `image_`.
pub(super) fn lookup(operation: &'static str) -> Option<Semantic> {
    let (form, is_packed) = (Form::named_in(operation), operation.contains("pck"));
    let run: Semantic = match operation.split_once('_').unwrap_or((operation, "")) {
        ("get", "resinfo") => return semantic(get_size),
        ("load", _) => semantic(move |c| load(c, form, is_packed, operation.ends_with("sgn"))),
        ("store", _) => semantic(move |c| store(c, form, is_packed)),
        ("atomic", verb) => semantic(move |c| atomic(c, verb)),
        ("sample", _) => semantic(move |c| sample::sample(c, form)),
        ("gather4", _) => semantic(move |c| sample::gather(c, form)),
        _ => None,
    }?;
    semantic(move |c| match c.modifiers().image.dim {
        MULTISAMPLED.. => c.unsupported("multisampled images are only for graphics"),
        dim if form.samples && kind::LINE + u64::from(dim) == kind::CUBE => c.unsupported(CUBES),
        _ => run(c),
    })
}

/// The channels that a `dmask` names.
fn channels(dmask: u8) -> impl Iterator<Item = u32> + Clone {
    (0..4).filter(move |channel| dmask >> channel & 1 == 1)
}

/// The part of a register that holds a lone channel.
fn part(c: &Context) -> Part {
    if c.modifiers().image.d16 { Part::LowHalf } else { Part::Whole }
}

/// The results of a load, as they go to registers. With no channel, one register is cleared.
fn results<'a>(view: &View<'a>, part: Part, values: impl Iterator<Item = Bits<'a>>) -> ArrayVec<Value, 4> {
    let mut results: ArrayVec<Value, 4> =
        values.map(|value| if part == Part::Whole { value } else { view.format.narrowed(value) }.value).collect();
    if results.is_empty() {
        results.push(view.kind.word(0).value);
    }
    results
}

/// The texel that integer coordinates name, for the lanes among `lanes` that are within the image. A coordinate for
/// which the image has no axis is ignored: the runtimes' copies take every image for an array of planes.
fn locate<'a>(view: &View<'a>, registers: &Registers, lanes: Bits<'a>) -> Address {
    let operands = registers.operands(view);
    let (level, [x, y, z]) = (view.level(operands.level), operands.coordinates);
    let is_flat = view.kind.eq(kind::LINE) | view.kind.eq(kind::PLANE);
    let texel = [x, y.unless(view.is_line(), 0), z.unless(is_flat, 0)];
    let has_level = !view.last_level.is_below(operands.level);
    let is_inside = (0..3).fold(has_level, |is_inside, axis| is_inside & texel[axis].is_below(level.size[axis]));
    view.address(&level, texel, lanes & is_inside)
}

fn load(c: &mut Context, form: Form, is_packed: bool, is_signed: bool) {
    let (resource, registers, dmask, part) =
        (Resource::read(c), Registers::read(c, form), c.modifiers().image.dmask, part(c));
    let builder = &RefCell::new(&mut **c);
    let view = resource.view(builder);
    let mut texel = view.format.load(locate(&view, &registers, view.kind.truth(dmask != 0)));
    if is_signed {
        let extended = |bytes: u32| (texel[0] << (32 - 8 * bytes)).sar(32 - 8 * bytes);
        let bytes = view.format.bytes();
        texel[0] = texel[0].unless(bytes.eq(1), extended(1)).unless(bytes.eq(2), extended(2));
    }
    let value = |channel| if is_packed { texel[channel as usize] } else { view.format.channel(texel, channel) };
    let values = results(&view, part, channels(dmask).map(value));
    c.deliver_channels(&values, part);
    refusal::request(c, Use::Load);
}

fn store(c: &mut Context, form: Form, is_packed: bool) {
    let (resource, registers, dmask, part) =
        (Resource::read(c), Registers::read(c, form), c.modifiers().image.dmask, part(c));
    let values = c.stored_channels(dmask, part);
    let builder = &RefCell::new(&mut **c);
    let (view, values) = (resource.view(builder), values.map(|value| Bits { builder, value }));
    let texel = match part {
        _ if is_packed => values,
        Part::Whole => view.format.pack(values),
        _ => view.format.pack(values.map(|value| view.format.widened(value))),
    };
    let lanes = view.kind.truth(dmask != 0) & !view.format.is_srgb();
    view.format.store(locate(&view, &registers, lanes), texel);
    refusal::request(c, Use::Store);
}

/// `dmask` counts the operands' words, and so gives their width.
fn atomic(c: &mut Context, verb: &str) {
    let (dmask, operands) = (c.modifiers().image.dmask, if verb.ends_with("cmpswap") { 2 } else { 1 });
    let words = dmask.count_ones() as usize / operands;
    let update = Update::parse(&buffer_name(verb, 32 * words));
    let is_legal = |update: &Update| matches!(dmask, 1 | 3 | 15) && usize::from(update.bytes()) == 4 * words;
    let Some(update) = update.filter(is_legal) else { return c.illegal("its dmask fits no operand") };
    let (resource, registers) = (Resource::read(c), Registers::read(c, Form::default()));
    let builder = &RefCell::new(&mut **c);
    let view = resource.view(builder);
    let address = locate(&view, &registers, view.format.bytes().eq(u64::from(update.bytes())));
    let data = c.words(Role::Data);
    let data: ArrayVec<Value, 2> = data.chunks(words).take(operands).map(|words| c.join_words(words)).collect();
    update.run(c, &[address], &data);
    refusal::request(c, if words == 1 { Use::Atomic32 } else { Use::Atomic64 });
}

/// What the same atomic is called for a buffer.
fn buffer_name(verb: &str, bits: usize) -> String {
    match verb {
        "pk_add_f16" | "pk_add_bf16" => verb.into(),
        "add_flt" => "add_f32".into(),
        "min_flt" | "max_flt" => format!("{}_num_f32", &verb[..3]),
        "fmin" | "fmax" | "fcmpswap" => format!("{}_f{bits}", &verb[1..]),
        "smin" | "smax" => format!("{}_i{bits}", &verb[1..]),
        "min_int" | "max_int" => format!("{}_i{bits}", &verb[..3]),
        _ => format!("{}_u{bits}", verb.trim_start_matches('u').trim_end_matches("_uint")),
    }
}

/// A level's width, height and depth, and the number of levels. An array's layers follow its last axis.
fn get_size(c: &mut Context) {
    let (resource, image, level) = (Resource::read(c), c.modifiers().image, c.words(Role::Addr)[0]);
    let builder = &RefCell::new(&mut **c);
    let (view, level) = (resource.view(builder), Bits { builder, value: level });
    let level = if image.a16 { level & 0xffff } else { level };
    let ([width, height, depth], is_lines) = (view.size_at(level), view.kind.eq(kind::LINES));
    let size = [width, height.unless(is_lines, depth), depth.unless(is_lines, 1)];
    let [width, height, depth] = size.map(|size| size.unless(view.last_level.is_below(level), 0));
    let answers = [width, height, depth, view.last_level + 1].map(|it| it.unless(view.kind.lt(kind::LINE), 0));
    let values = results(&view, Part::Whole, channels(image.dmask).map(|channel| answers[channel as usize]));
    c.deliver_channels(&values, Part::Whole);
}
