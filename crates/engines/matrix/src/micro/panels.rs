//! Widens A or B to f32.
//!
//! Formats of under 16 bits go by way of f16: their fields are shifted into place, and a multiplication by a power
//! of two makes up for the different bias. Integers become floats too, as no sum of their products reaches 2^24.

use std::ops::Range;

use wavetank_ir::XF32_BITS;
use wavetank_ir::matrix::{Element, Factor};

use super::scales::Scales;
use super::{F32_EXPONENT, Field, SIGN, lies_across_lanes, panel_origins};
use crate::simd::{Run, Simd, vectorized};

/// The plan for one factor. Each panel has a run for each `k`.
#[derive(PartialEq)]
pub(super) struct Panels {
    pub element: Element,
    /// Panel by panel, in order of `k`: the runs to read. Six-bit elements continue in the next two registers.
    sources: Box<[u16]>,
    runs_per_register: usize,
    /// Runs in the result.
    pub len: usize,
    /// What the f16 values of a narrow format must be multiplied by.
    multiplier: f32,
    flush: bool,
    negate: [bool; 2],
    scales: Option<Scales>,
    /// If its words stay whole: the bits to flip in them.
    flip: Option<u32>,
}

impl Panels {
    pub(super) fn new(factor: &Factor, lanes: usize) -> Option<Panels> {
        use Element::*;
        let (array, element) = (&factor.array, factor.array.element);
        let [blocks, breadth, depth] = array.layout.extents();
        let per_source = if element.bits() == 6 { 16 } else { (32 / element.bits()).max(1) };
        let packed = (0..per_source.ilog2()).all(|bit| array.layout.place([0, 0, 1 << bit]).item == 1 << bit);
        let (multiplier, narrow_float) = match element {
            F32 | Xf32 | F16 | Bf16 | I8 | U8 | I4 | U4 => (1.0, false),
            E5M2 | E5M2Fnuz => (1.0, true),
            E4M3Fnuz => (128.0, true),
            E4M3 => (256.0, true),
            E3M2 => (4096.0, true),
            E2M3 | E2M1 => (16384.0, true),
            _ => return None,
        };
        if !packed || !lies_across_lanes(array, 1, breadth.min(16)) || factor.scale.is_some() && !narrow_float {
            return None;
        }
        let mut sources = Vec::with_capacity(blocks * breadth / 16 * depth / per_source);
        for (block, first) in panel_origins(array) {
            sources.extend((0..depth).step_by(per_source).map(|k| Field::of(array, lanes, [block, first, k]).run));
        }
        let scales = match &factor.scale {
            Some(scale) => Some(Scales::new(scale, lanes, sources.len())?),
            None => None,
        };
        let (len, flush, negate) = (sources.len() * per_source, factor.flush, factor.negate);
        let (sources, runs_per_register) = (sources.into(), lanes / 16);
        Some(Panels { element, sources, runs_per_register, len, multiplier, flush, negate, scales, flip: None })
    }

    /// Has it copy its words with some bits flipped, and not widen them.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn pack(&mut self, flip: u32) {
        (self.flip, self.len) = (Some(flip), self.sources.len());
    }

    /// Those of its registers, if it is one panel that takes a run from each.
    #[inline(always)]
    pub(super) fn runs(&self) -> Range<usize> {
        let first = usize::from(self.sources[0]);
        first..first + self.sources.len() * self.runs_per_register
    }

    pub(super) fn is_scaled(&self) -> bool {
        self.scales.is_some()
    }

    /// Gives `false` if a scale is so large that a scaled element might overflow.
    #[inline(always)]
    pub(super) fn widen<S: Simd>(&self, simd: S, file: &[Run], scales: &mut [Run], panels: &mut [Run]) -> bool {
        vectorized!(simd, Widen { plan: self, file, scales, panels }.run(simd))
    }
}

struct Widen<'a> {
    plan: &'a Panels,
    file: &'a [Run],
    scales: &'a mut [Run],
    panels: &'a mut [Run],
}

impl Widen<'_> {
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) -> bool {
        let plan = self.plan;
        if let Some(scales) = &plan.scales
            && !scales.widen(simd, self.file, plan.multiplier, self.scales)
        {
            return false;
        }
        match plan.element {
            _ if let Some(flip) = plan.flip => self.words(simd, flip),
            Element::F16 => self.halves(simd),
            Element::Bf16 => self.brain_floats(simd),
            Element::F32 => self.singles(simd, !0),
            Element::Xf32 => self.singles(simd, XF32_BITS),
            Element::E4M3 => self.bytes(simd, Element::E4M3),
            Element::E5M2 => self.bytes(simd, Element::E5M2),
            Element::E4M3Fnuz => self.bytes(simd, Element::E4M3Fnuz),
            Element::E5M2Fnuz => self.bytes(simd, Element::E5M2Fnuz),
            Element::E2M3 => self.six_bits(simd, 2),
            Element::E3M2 => self.six_bits(simd, 3),
            Element::E2M1 => self.nibbles(simd),
            Element::I8 | Element::U8 => self.integers::<S, 4>(simd, plan.element == Element::I8),
            _ => self.integers::<S, 8>(simd, plan.element == Element::I4),
        }
        if plan.negate != [false; 2] {
            for (k, run) in self.panels.iter_mut().enumerate() {
                *run = simd.to_run(simd.xor(simd.load(run), simd.splat(if plan.negate[k % 2] { SIGN } else { 0 })));
            }
        }
        true
    }

    #[inline(always)]
    fn words<S: Simd>(&mut self, simd: S, flip: u32) {
        for (&source, out) in self.plan.sources.iter().zip(&mut *self.panels) {
            *out = simd.to_run(simd.xor(simd.load(&self.file[usize::from(source)]), simd.splat(flip)));
        }
    }

    #[inline(always)]
    fn singles<S: Simd>(&mut self, simd: S, kept: u32) {
        for (&source, out) in self.plan.sources.iter().zip(&mut *self.panels) {
            let word = simd.and(simd.load(&self.file[usize::from(source)]), simd.splat(kept));
            *out = simd.to_run(if self.plan.flush { simd.keep_if_any(word, simd.splat(F32_EXPONENT)) } else { word });
        }
    }

    #[inline(always)]
    fn halves<S: Simd>(&mut self, simd: S) {
        for (&source, out) in self.plan.sources.iter().zip(self.panels.as_chunks_mut::<2>().0) {
            let word = simd.load(&self.file[usize::from(source)]);
            let word = if self.plan.flush { simd.keep_if_any16(word, splat16(simd, 0x7c00)) } else { word };
            let floats = simd.widen_halves(word);
            (out[0], out[1]) = (simd.to_run(floats[0]), simd.to_run(floats[1]));
        }
    }

    #[inline(always)]
    fn brain_floats<S: Simd>(&mut self, simd: S) {
        for (&source, out) in self.plan.sources.iter().zip(self.panels.as_chunks_mut::<2>().0) {
            let word = simd.load(&self.file[usize::from(source)]);
            let word = if self.plan.flush { simd.keep_if_any16(word, splat16(simd, 0x7f80)) } else { word };
            out[0] = simd.to_run(simd.shift_left(word, 16));
            out[1] = simd.to_run(simd.and(word, simd.splat(0xffff_0000)));
        }
    }

    #[inline(always)]
    fn bytes<S: Simd>(&mut self, simd: S, element: Element) {
        let plan = self.plan;
        for (index, (&source, out)) in plan.sources.iter().zip(self.panels.as_chunks_mut::<4>().0).enumerate() {
            let word = simd.load(&self.file[usize::from(source)]);
            let even = bytes_to_halves(simd, element, simd.shift_left16(word, 8));
            let odd = bytes_to_halves(simd, element, simd.and(word, splat16(simd, 0xff00)));
            let (even, odd) = (simd.widen_halves(even), simd.widen_halves(odd));
            let floats = [even[0], odd[0], even[1], odd[1]];
            if plan.multiplier == 1.0 && plan.scales.is_none() {
                for k in 0..4 {
                    out[k] = simd.to_run(floats[k]);
                }
            } else {
                let multiplier = multiplier(simd, plan, self.scales, index);
                for k in 0..4 {
                    out[k] = simd.to_run(simd.multiply(floats[k], multiplier));
                }
            }
        }
    }

    #[inline(always)]
    fn nibbles<S: Simd>(&mut self, simd: S) {
        for (index, (&source, out)) in self.plan.sources.iter().zip(self.panels.as_chunks_mut::<8>().0).enumerate() {
            let word = simd.load(&self.file[usize::from(source)]);
            let multiplier = multiplier(simd, self.plan, self.scales, index);
            for k in 0..4 {
                let floats =
                    simd.widen_halves(finite_to_halves(simd, simd.shift_left16(word, 12 - 4 * k as u32), 2, 4));
                out[k] = simd.to_run(simd.multiply(floats[0], multiplier));
                out[k + 4] = simd.to_run(simd.multiply(floats[1], multiplier));
            }
        }
    }

    #[inline(always)]
    fn six_bits<S: Simd>(&mut self, simd: S, exponent_bits: u32) {
        let (file, step) = (self.file, self.plan.runs_per_register);
        for (index, (&source, out)) in self.plan.sources.iter().zip(self.panels.as_chunks_mut::<16>().0).enumerate() {
            let first = usize::from(source);
            let words = [simd.load(&file[first]), simd.load(&file[first + step]), simd.load(&file[first + 2 * step])];
            let multiplier = multiplier(simd, self.plan, self.scales, index);
            // Elements 8 to 15 start 48 bits after elements 0 to 7, so one 16-bit shift can serve one of each.
            let thirds = [
                join_halves(simd, words[0], words[1]),
                join_halves(simd, simd.shift_right(words[0], 16), simd.shift_left(words[2], 16)),
                join_halves(simd, words[1], words[2]),
            ];
            for k in 0..8 {
                let (third, end) = ((6 * k + 5) / 16, (6 * k as u32 + 5) % 16 + 1);
                let mut top = simd.shift_left16(thirds[third], 16 - end);
                if end < 6 {
                    let rest = simd.signed_shift_right16(thirds[third - 1], end);
                    top = simd.or(top, simd.and(rest, splat16(simd, 0xffff >> end)));
                }
                let floats = simd.widen_halves(finite_to_halves(simd, top, exponent_bits, 6));
                out[k] = simd.to_run(simd.multiply(floats[0], multiplier));
                out[k + 8] = simd.to_run(simd.multiply(floats[1], multiplier));
            }
        }
    }

    #[inline(always)]
    fn integers<S: Simd, const PER_WORD: usize>(&mut self, simd: S, signed: bool) {
        let bits = 32 / PER_WORD as u32;
        for (&source, out) in self.plan.sources.iter().zip(self.panels.as_chunks_mut::<PER_WORD>().0) {
            let word = simd.load(&self.file[usize::from(source)]);
            for (k, out) in (1..).zip(out) {
                let top = simd.shift_left(word, 32 - k * bits);
                let value =
                    if signed { simd.signed_shift_right(top, 32 - bits) } else { simd.shift_right(top, 32 - bits) };
                *out = simd.to_run(simd.integers_to_floats(value));
            }
        }
    }
}

/// What the elements of one source are multiplied by.
#[inline(always)]
fn multiplier<S: Simd>(simd: S, plan: &Panels, scales: &[Run], source: usize) -> S::V {
    match &plan.scales {
        Some(plan) => simd.load(&scales[plan.for_source(source)]),
        None => simd.splat(plan.multiplier.to_bits()),
    }
}

/// From an 8-bit float in the high byte of each half, with zeros below it.
#[inline(always)]
fn bytes_to_halves<S: Simd>(simd: S, element: Element, top: S::V) -> S::V {
    let sign = splat16(simd, 0x8000);
    match element {
        Element::E4M3 => {
            // Only NaN's magnitude carries into the exponent's top bit.
            let half = finite_to_halves(simd, top, 4, 8);
            simd.or(half, simd.and(simd.add16(half, splat16(simd, 0x80)), splat16(simd, 0x4000)))
        }
        Element::E4M3Fnuz => simd.or(finite_to_halves(simd, top, 4, 8), simd.equal16(top, sign)),
        Element::E5M2Fnuz => {
            // Halved here, since its top exponent is not an f16's: one off the exponent, or a shift where that is denormal.
            let magnitude = simd.and(top, splat16(simd, 0x7f00));
            let normal = simd.add16(magnitude, splat16(simd, 0x400u16.wrapping_neg()));
            let halved = simd.signed_max16(normal, simd.signed_shift_right16(magnitude, 1));
            simd.or(simd.or(halved, simd.and(top, sign)), simd.equal16(top, sign))
        }
        _ => top,
    }
}

/// From a float of `bits` bits at the top of each half, with anything below it. The bias is left wrong.
#[inline(always)]
fn finite_to_halves<S: Simd>(simd: S, top: S::V, exponent_bits: u32, bits: u32) -> S::V {
    let shift = 5 - exponent_bits;
    let magnitude = (0x7fff & !(0xffff >> bits)) >> shift;
    simd.and(simd.signed_shift_right16(top, shift), splat16(simd, 0x8000 | magnitude))
}

/// The low half of one word and the high half of another.
#[inline(always)]
fn join_halves<S: Simd>(simd: S, low: S::V, high: S::V) -> S::V {
    simd.or(simd.and(low, simd.splat(0xffff)), simd.and(high, simd.splat(0xffff_0000)))
}

#[inline(always)]
fn splat16<S: Simd>(simd: S, half: u16) -> S::V {
    simd.splat(u32::from(half) * 0x1_0001)
}
