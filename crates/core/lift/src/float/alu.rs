//! What every floating-point operation shares: widening of operands, MODE's controls, `omod`, `clamp` and narrowing.

use std::cell::RefCell;

use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Builder, FloatMode, FloatOp, Rounding, Value, relation};
use wavetank_isa::{Generation, OutputModifier};

use crate::Context;
use crate::term::{Bits, Real, SharedBuilder};

/// A format of operands and results. The 16-bit ones are computed in f32.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Half,
    Bfloat,
    Single,
    Double,
}

impl Precision {
    pub(super) fn named(name: &str) -> Option<Precision> {
        match name {
            "f16" => Some(Precision::Half),
            "bf16" => Some(Precision::Bfloat),
            "f32" => Some(Precision::Single),
            "f64" => Some(Precision::Double),
            _ => None,
        }
    }

    /// Takes `add_f32` apart.
    pub(super) fn split(name: &str) -> Option<(&str, Precision)> {
        let (stem, suffix) = name.rsplit_once('_')?;
        Some((stem, Precision::named(suffix)?))
    }

    pub(super) fn format(self) -> Format {
        [Format::HALF, Format::BFLOAT, Format::SINGLE, Format::DOUBLE][self as usize]
    }

    pub(super) fn is_16_bit(self) -> bool {
        matches!(self, Precision::Half | Precision::Bfloat)
    }
}

/// One operation's sources and controls. An operation that overrides a control changes its copy.
#[derive(Clone, Copy)]
pub(super) struct Alu<'a> {
    builder: SharedBuilder<'a>,
    sources: &'a [Value],
    pub(super) precision: Precision,
    /// MODE's controls for f32.
    pub(super) single: FloatMode,
    /// MODE's controls for f64 and f16.
    pub(super) double: FloatMode,
    pub(super) ieee: bool,
    /// A 16-bit result that overflows becomes the largest finite one.
    pub(super) saturates: bool,
    pub(super) clamp: bool,
    clamps_nan: bool,
    omod: OutputModifier,
    omod_is_unconditional: bool,
}

impl Context<'_> {
    /// Runs a formula over some of the instruction's sources.
    pub(super) fn compute<T>(&mut self, precision: Precision, sources: &[Value], formula: impl FnOnce(Alu) -> T) -> T {
        let (single, double, ieee) = (self.single_mode(), self.double_mode(), self.ieee());
        let (saturates, clamps_nan, clamp, omod) = (self.fp16_overflow(), self.dx10_clamp(), self.clamp(), self.omod());
        let omod_is_unconditional = self.generation() == Generation::Gfx12;
        let builder: &RefCell<&mut Builder> = &RefCell::new(self);
        formula(Alu {
            builder,
            sources,
            precision,
            single,
            double,
            ieee,
            saturates,
            clamp,
            clamps_nan,
            omod,
            omod_is_unconditional,
        })
    }

    /// Every source that the instruction has.
    pub(crate) fn all_sources(&mut self) -> Vec<Value> {
        (0..self.source_count()).map(|index| self.source(index)).collect()
    }

    pub(crate) fn source_count(&self) -> usize {
        (0..4).take_while(|&index| self.instruction.source(index).is_some()).count()
    }

    /// Like `result`, but a 16-bit result clears the rest of a scalar register.
    pub(crate) fn float_result(&mut self, value: Value) {
        if self.is_scalar() { self.result_words(&[value]) } else { self.result(value) }
    }
}

impl<'a> Alu<'a> {
    /// The same sources and controls, in another format.
    pub(super) fn at(self, precision: Precision) -> Alu<'a> {
        Alu { precision, ..self }
    }

    /// Rounding so, whatever MODE says.
    pub(super) fn rounding(self, rounding: Rounding) -> Alu<'a> {
        Alu { single: FloatMode { rounding, ..self.single }, double: FloatMode { rounding, ..self.double }, ..self }
    }

    /// For a packed result, which `omod` leaves alone.
    pub(super) fn without_omod(self) -> Alu<'a> {
        Alu { omod: OutputModifier::None, ..self }
    }

    /// The mode of the IR's operations. No f16 is an f32 denormal, so f32's flushing serves and spares a change of mode.
    pub(super) fn mode(self) -> FloatMode {
        match self.precision {
            Precision::Half => FloatMode { rounding: self.double.rounding, ..self.single },
            Precision::Bfloat => FloatMode::default(),
            Precision::Single => self.single,
            Precision::Double => self.double,
        }
    }

    /// A source's bits.
    pub(super) fn raw(self, index: usize) -> Bits<'a> {
        Bits { builder: self.builder, value: self.sources[index] }
    }

    pub(super) fn source_count(self) -> usize {
        self.sources.len()
    }

    /// A source as a number.
    pub(super) fn input(self, index: usize) -> Real<'a> {
        self.widen(self.raw(index))
    }

    pub(super) fn inputs<const N: usize>(self) -> [Real<'a>; N] {
        std::array::from_fn(|index| self.input(index))
    }

    /// The number that some bits stand for.
    pub(super) fn widen(self, bits: Bits<'a>) -> Real<'a> {
        match self.precision {
            Precision::Half => {
                let bits = if self.double.flush_inputs { bits.flushed(Format::HALF) } else { bits };
                bits.converted(FloatOp::HalfToSingle, self.mode())
            }
            Precision::Bfloat => (bits << 16).real(self.mode()),
            Precision::Single | Precision::Double => bits.real(self.mode()),
        }
    }

    /// A number's bits in this format, with zeros above them.
    pub(super) fn narrow(self, number: Real<'a>) -> Bits<'a> {
        let number = if self.saturates && self.precision.is_16_bit() { self.saturated(number) } else { number };
        match self.precision {
            Precision::Half => {
                let bits = number.bits.converted(FloatOp::SingleToHalf, self.mode()).bits;
                if self.double.flush_results { bits.flushed(Format::HALF) } else { bits }
            }
            Precision::Bfloat => {
                let rounded = number.bits + ((number.bits >> 16) & 1) + 0x7fff;
                rounded.unless(number.is_nan(), number.bits | Format::SINGLE.quiet_bit()) >> 16
            }
            Precision::Single | Precision::Double => number.bits,
        }
    }

    /// A result's bits, after `omod` and `clamp`.
    pub(super) fn finish(self, mut number: Real<'a>) -> Bits<'a> {
        number.mode = self.mode();
        let number = self.output_factor().map_or(number, |factor| self.scaled(self.narrow(number), factor));
        self.narrow(if self.clamp { self.clamped(number) } else { number })
    }

    /// `omod` scales a result that is already rounded. A zero or denormal becomes +0, and an underflow keeps its sign.
    fn scaled(self, bits: Bits<'a>, factor: f64) -> Real<'a> {
        let (format, number) = (self.precision.format(), self.widen(bits));
        let exponent = bits & format.infinity();
        let mut scaled = number * factor;
        if factor < 1.0 {
            scaled = scaled.unless(exponent.eq(format.least_normal()), number.with_bits(number.sign()));
        }
        scaled.unless(exponent.eq(0), 0.0)
    }

    /// `a * b + c`, such that narrowing it rounds only once.
    pub(super) fn fused(self, [a, b, c]: [Real<'a>; 3]) -> Real<'a> {
        let sum = a.fma(b, c);
        if !self.precision.is_16_bit() || sum.mode.rounding != Rounding::NearestEven {
            return sum;
        }
        // The product is exact. One of the two terms is the sum's error, and the other never has the opposite sign.
        let product = a * b;
        let error = (c - (sum - product)) + (product - (sum - c));
        // Round to odd, so that an inexact sum cannot look like a tie.
        let odd = (sum.bits + (sum.bits ^ error.bits).sar(31)) | 1;
        let inexact = error.compare(relation::LESS | relation::GREATER, 0.0);
        sum.unless(inexact, sum.with_bits(odd))
    }

    fn output_factor(self) -> Option<f64> {
        let controls = if self.precision == Precision::Single { self.single } else { self.double };
        match self.omod {
            _ if !self.omod_is_unconditional && (self.ieee || !controls.flush_results) => None,
            OutputModifier::None => None,
            OutputModifier::Mul2 => Some(2.0),
            OutputModifier::Mul4 => Some(4.0),
            OutputModifier::Div2 => Some(0.5),
        }
    }

    fn clamped(self, number: Real<'a>) -> Real<'a> {
        let in_range = number.with_bits(number.bits.max(0).min(number.constant(1.0).bits));
        in_range.unless(number.is_nan(), if self.clamps_nan { number.constant(0.0) } else { number })
    }

    fn saturated(self, number: Real<'a>) -> Real<'a> {
        let largest = number.with_bits(if self.precision == Precision::Half { 0x477f_e000 } else { 0x7f7f_0000 });
        number.unless(number.abs().gt(largest) & number.is_finite(), number.with_bits(largest.bits | number.sign()))
    }
}
