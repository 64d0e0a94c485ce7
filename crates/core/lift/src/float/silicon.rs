//! Dot products and transcendental functions with silicon's own bits, as host code.

use wavetank_ir::matrix::Element;
use wavetank_ir::{Op, Routine, Type};
use wavetank_isa::Family;
use wavetank_silicon::transcendental::{self as unit, Denormals};
use wavetank_silicon::{Adder, Sum};

use super::alu::{Alu, Precision};
use super::arithmetic::Operation;
use crate::Context;
use crate::term::{Bits, Real};

/// What the last operand of a routine says.
mod control {
    pub(super) const RDNA4: u64 = 1;
    pub(super) const BFLOAT_FACTORS: u64 = 2;
    pub(super) const NARROW_SUM: u64 = 4;
    pub(super) const SATURATES: u64 = 8;
    pub(super) const FLUSH_INPUTS: u64 = 1;
    pub(super) const FLUSH_RESULTS: u64 = 2;
}

const fn routine(name: &'static str, eval: fn([u64; 4]) -> u64) -> Routine {
    Routine { name, result: Type::B32, eval }
}

static RCP: Routine = routine("silicon_rcp", |[x, ..]| unit::rcp(x as u32).into());
static RSQ: Routine = routine("silicon_rsq", |[x, ..]| unit::rsq(x as u32).into());
static SQRT: Routine = routine("silicon_sqrt", |[x, ..]| unit::sqrt(x as u32).into());
static EXP: Routine = routine("silicon_exp", |[x, ..]| unit::exp(x as u32).into());
static LOG: Routine = routine("silicon_log", |[x, ..]| unit::log(x as u32).into());
static SIN: Routine = routine("silicon_sin", |[x, controls, ..]| unit::sin(x as u32, denormals(controls)).into());
static COS: Routine = routine("silicon_cos", |[x, controls, ..]| unit::cos(x as u32, denormals(controls)).into());
static DOT2: Routine = routine("silicon_dot2", evaluate_dot2);
static DOT4: Routine = routine("silicon_dot4", evaluate_dot4);

/// The adder of the target's dot products.
pub(super) fn adder(c: &Context) -> Option<Adder> {
    match c.family() {
        Family::Gfx110x | Family::Gfx115x => Some(Adder::Rdna3),
        Family::Gfx120x => Some(Adder::Rdna4),
        _ => None,
    }
}

/// What takes the place of a transcendental function, if silicon's bits are wanted and known.
pub(super) fn transcendental(c: &Context, stem: &str, precision: Precision) -> Option<Operation> {
    super::transcendental::operation(stem)?;
    let measured: Option<Operation> = match stem {
        _ if precision != Precision::Single || adder(c).is_none() => None,
        "rcp" | "rcp_iflag" => Some(|alu| call(*alu, &RCP)),
        "rsq" => Some(|alu| call(*alu, &RSQ)),
        "sqrt" => Some(|alu| call(*alu, &SQRT)),
        "exp" => Some(|alu| call(*alu, &EXP)),
        "log" => Some(|alu| call(*alu, &LOG)),
        "sin" => Some(|alu| call(*alu, &SIN)),
        "cos" => Some(|alu| call(*alu, &COS)),
        _ => None,
    };
    c.silicon_rule(measured)
}

fn call<'a>(alu: Alu<'a>, routine: &'static Routine) -> Real<'a> {
    let (x, mode) = (alu.raw(0), alu.single);
    let controls = flag(mode.flush_inputs, control::FLUSH_INPUTS) | flag(mode.flush_results, control::FLUSH_RESULTS);
    x.apply(Op::Routine(routine), &[x.value, x.constant(controls).value]).real(mode)
}

fn denormals(controls: u64) -> Denormals {
    let [keeps_inputs, keeps_results] = [control::FLUSH_INPUTS, control::FLUSH_RESULTS].map(|bit| controls & bit == 0);
    Denormals { keeps_inputs, keeps_results }
}

fn flag(is_set: bool, bit: u64) -> u64 {
    if is_set { bit } else { 0 }
}

/// The sources are the low factors, the high ones and the addend. The sum is an f32 that `sum`'s format can hold.
pub(super) fn dot2(alu: Alu, adder: Adder, sum: Precision) -> Real {
    let controls = flag(adder == Adder::Rdna4, control::RDNA4)
        | flag(alu.precision == Precision::Bfloat, control::BFLOAT_FACTORS)
        | flag(sum.is_16_bit(), control::NARROW_SUM)
        | flag(alu.saturates, control::SATURATES);
    let [a, b] = [0, 1].map(|side| alu.raw(side) & 0xffff | alu.raw(side + 2) << 16);
    a.apply(Op::Routine(&DOT2), &[a.value, b.value, alu.raw(4).value, a.constant(controls).value]).real(alu.single)
}

fn evaluate_dot2([a, b, addend, controls]: [u64; 4]) -> u64 {
    let is_bfloat = controls & control::BFLOAT_FACTORS != 0;
    let factor = |bits: u64| if is_bfloat { Element::Bf16 } else { Element::F16 }.factor(bits & 0xffff);
    let sum = match (controls & control::NARROW_SUM != 0, is_bfloat) {
        (false, _) => Sum::Single,
        (true, true) => Sum::Bfloat,
        (true, false) => Sum::Half { saturates: controls & control::SATURATES != 0 },
    };
    let adder = if controls & control::RDNA4 != 0 { Adder::Rdna4 } else { Adder::Rdna3 };
    let pairs = [0, 16].map(|shift| [factor(a >> shift), factor(b >> shift)]);
    adder.add(pairs.into_iter(), sum.decode(addend as u32), sum).to_bits().into()
}

/// The sources are two words of bytes, which are BF8 or else FP8, and the addend.
pub(super) fn dot4(alu: Alu, are_bf8: [bool; 2]) -> Bits {
    let (a, controls) = (alu.raw(0), flag(are_bf8[0], 1) | flag(are_bf8[1], 2));
    a.apply(Op::Routine(&DOT4), &[a.value, alu.raw(1).value, alu.raw(2).value, a.constant(controls).value])
}

fn evaluate_dot4([a, b, addend, are_bf8]: [u64; 4]) -> u64 {
    let element = |side: usize| if are_bf8 >> side & 1 != 0 { Element::E5M2 } else { Element::E4M3 };
    let pairs = [0, 8, 16, 24].map(|shift| [0, 1].map(|side| element(side).factor([a, b][side] >> shift & 0xff)));
    Adder::Rdna4Bytes.add(pairs.into_iter(), f32::from_bits(addend as u32), Sum::Single).to_bits().into()
}
