//! The instruction that multiplies: MFMA, WMMA, a dot product or plain arithmetic.

use super::Semiring;
use crate::Architecture::*;
use crate::Element::{self, *};
use crate::{Target, Writer};

/// How a kernel multiplies.
#[derive(Clone, Debug)]
pub(super) struct Multiplier {
    /// The types of A and B in LDS. They have the same size.
    pub staged: [Element; 2],
    pub sum: Element,
    /// `None` where each thread works alone.
    pub matrix: Option<MatrixShape>,
    /// The builtin without its prefix, or the operation.
    pub name: String,
    /// The source type of a thread's share of one factor.
    factor: String,
    factor_bytes: u32,
    /// The call, in terms of `a`, `b` and `sum`.
    call: String,
}

/// A square matrix instruction. Lane `l` gives row and column `l % size`, and gets column `l % size` of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct MatrixShape {
    pub size: u32,
    pub lanes: u32,
    /// How many groups of `size` lanes give different values of k. On RDNA 3 both give the same.
    pub depth_groups: u32,
    /// The consecutive rows of the result that a lane has, before the next group of lanes has its turn.
    pub run: u32,
}

impl MatrixShape {
    /// The results in a lane.
    pub fn items(self) -> u32 {
        self.size * self.size / self.lanes
    }

    /// With no runs to store, it is better to exchange the factors, so that neighbouring lanes have neighbouring rows.
    pub fn is_transposed(self) -> bool {
        self.run == 1
    }
}

impl Multiplier {
    /// The best for factors whose values all fit the types `exact`. `size` is 16 or 32, the most that a wave can use.
    pub fn choose(target: &Target, exact: [Element; 2], sum: Element, semiring: Semiring, size: u32) -> Self {
        let plain = |name: &str, call: &str| Self::plain(name, sum, sum, sum.name(), call);
        match semiring {
            Semiring::MinPlus => return plain("min-plus", "min(sum, a + b)"),
            Semiring::PlusMin => return plain("plus-min", "sum + min(a, b)"),
            Semiring::PlusTimes => {}
        }
        // bf16 holds every 8-bit float as a normal number; some matrix units flush the subnormals of f16.
        let widened = exact.map(|element| if element.is_float8() { Bf16 } else { element });
        let narrow = [exact, widened].into_iter().filter(|pair| pair.iter().all(|element| element.arithmetic() == sum));
        let mut choices = narrow.chain([[sum; 2]]);
        let found =
            choices.find_map(|staged| Self::matrix(target, staged, size).or_else(|| Self::dot(target, staged, sum)));
        found.unwrap_or_else(|| plain("fma", "fma(a, b, sum)"))
    }

    fn plain(name: &str, staged: Element, sum: Element, factor: &str, call: &str) -> Self {
        let (name, factor, call) = (name.into(), factor.into(), call.into());
        Self { staged: [staged; 2], sum, matrix: None, name, factor, factor_bytes: sum.size() as u32, call }
    }

    fn dot(target: &Target, staged: [Element; 2], sum: Element) -> Option<Self> {
        let has_dots = target.architecture == Rdna2 || matches!(&*target.name, "gfx906" | "gfx1011" | "gfx1012");
        let (name, factor) = match staged {
            [F16, F16] if has_dots => ("fdot2", "vec<f16, 2>"),
            [I8, I8] if has_dots => ("sdot4", "i32"),
            _ => return None,
        };
        Some(Self::plain(name, staged[0], sum, factor, &format!("__builtin_amdgcn_{name}(a, b, sum, false)")))
    }

    fn matrix(target: &Target, staged: [Element; 2], size: u32) -> Option<Self> {
        let ([a, b], architecture) = (staged, target.architecture);
        let has_float8 = |element| match architecture {
            Cdna3 => matches!(element, Fp8Fnuz | Bf8Fnuz) && !target.name.ends_with("generic"),
            Cdna4 | Rdna4 | Cdna5 => matches!(element, Fp8 | Bf8),
            _ => false,
        };
        let is_float8 = has_float8(a) && has_float8(b);
        let kind = if is_float8 { Fp8 } else { Some(a.real()).filter(|_| a == b && !a.is_float8())? };
        let float8 = if is_float8 { format!("_{}_{}", &a.name()[..3], &b.name()[..3]) } else { String::new() };

        let (mfma, wmma) = ("a, b, sum, 0, 0, 0", "a, b, sum");
        let negatable = "false, a, false, b, 0, sum, false, false";
        // The name after the shape; a lane's factor as a vector of so many of a type; the arguments.
        let (suffix, scalar, count, arguments) = match (architecture, kind) {
            (Cdna1 | Cdna2 | Cdna3 | Cdna4, F32) => ("f32", "f32", 1, mfma),
            (Cdna2 | Cdna3 | Cdna4, F64) => ("f64", "f64", 1, mfma),
            (Cdna1 | Cdna2 | Cdna3, F16) => ("f16", "f16", 4, mfma),
            (Cdna4, F16) => ("_f16", "f16", 8, mfma),
            (Cdna1, Bf16) => ("bf16", "i16", 2, mfma),
            (Cdna2 | Cdna3, Bf16) => ("bf16_1k", "i16", 4, mfma),
            (Cdna4, Bf16) => ("_bf16", "__bf16", 8, mfma),
            (Cdna1 | Cdna2, I8) => ("i8", "i32", 1, mfma),
            (Cdna3, I8) => ("_i8", "i64", 1, mfma),
            (Cdna4, I8) => ("_i8", "i32", 4, mfma),
            (Cdna3 | Cdna4, Fp8) => ("", "i64", 1, mfma),
            (Rdna3, F16) => ("_f16_w32", "f16", 16, wmma),
            (Rdna3, Bf16) => ("_bf16_w32", "i16", 16, wmma),
            (Rdna3, I8) => ("_iu8_w32", "i32", 4, "true, a, true, b, sum, false"),
            (Rdna4, F16) => ("_f16_w32_gfx12", "f16", 8, wmma),
            (Rdna4, Bf16) => ("_bf16_w32_gfx12", "i16", 8, wmma),
            (Rdna4, I8) => ("_iu8_w32_gfx12", "i32", 2, "true, a, true, b, sum, false"),
            (Rdna4, Fp8) => ("_w32_gfx12", "i32", 2, wmma),
            (Cdna5, F32) => ("_f32", "f32", 2, negatable),
            (Cdna5, F16) => ("_f16", "f16", 16, negatable),
            (Cdna5, Bf16) => ("_bf16", "__bf16", 16, negatable),
            (Cdna5, I8) => ("_iu8", "i32", 8, "true, a, true, b, sum, false, false"),
            (Cdna5, Fp8) => ("", "i32", 8, "a, b, 0, sum, false, false"),
            _ => return None,
        };
        // The parts of a complex number are multiplied one at a time.
        if a.is_complex() && count > 1 {
            return None;
        }
        let lanes = target.wave_size()?;
        let size = if lanes == 32 || kind == F64 { 16 } else { size };
        let depth_groups = if architecture == Rdna3 { 1 } else { lanes / size };
        let run = if architecture == Rdna3 || kind == F64 { 1 } else { 256 / lanes };
        let shape = MatrixShape { size, lanes, depth_groups, run };
        let factor_bytes = count * scalar.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok()? / 8;
        let depth = depth_groups * factor_bytes / kind.size() as u32;
        let (unit, sum) = (if lanes == 64 { "mfma" } else { "wmma" }, a.arithmetic());
        let name = format!("{unit}_{}_{size}x{size}x{depth}{float8}{suffix}", sum.real());
        let factor = if count == 1 { scalar.to_owned() } else { format!("vec<{scalar}, {count}>") };
        let call = format!("__builtin_amdgcn_{name}({arguments})");
        Some(Self { staged, sum, matrix: Some(shape), name, factor, factor_bytes, call })
    }

    fn is_split_complex(&self) -> bool {
        self.matrix.is_some() && self.sum.is_complex()
    }

    /// The chunks of a row that a thread reads at a time.
    pub fn chunks(&self) -> u32 {
        self.factor_bytes.div_ceil(16)
    }

    /// The instructions that those chunks feed, one after another.
    pub fn steps(&self) -> u32 {
        16 * self.chunks() / self.factor_bytes / if self.is_split_complex() { 2 } else { 1 }
    }

    /// Defines the types `Factor` and `Sums`, and the functions `multiply(a, b, sums)` and `item(sums, index)`.
    pub fn define(&self, writer: &mut Writer) {
        let Self { factor, call, sum, .. } = self;
        let sums = self.matrix.map_or(sum.to_string(), |shape| format!("vec<{}, {}>", sum.real(), shape.items()));
        let multiply =
            format!("WT_INLINE {sums} multiply({factor} a, {factor} b, {sums} sum) {{\n  return {call};\n}}\n");
        let rest = if self.is_split_complex() {
            format!(
                "typedef {sum} Factor;\ntypedef complex<{sums}> Sums;\n\
                 WT_INLINE Sums multiply(Factor a, Factor b, Sums sum) {{\n  \
                   return {{multiply(-a.im, b.im, multiply(a.re, b.re, sum.re)), \
                            multiply(a.im, b.re, multiply(a.re, b.im, sum.im))}};\n}}\n\
                 WT_INLINE {sum} item(Sums sums, int index) {{ return {{sums.re[index], sums.im[index]}}; }}\n"
            )
        } else {
            let item = if self.matrix.is_some() { "sums[index]" } else { "sums" };
            format!(
                "typedef {factor} Factor;\ntypedef {sums} Sums;\n\
                 WT_INLINE {sum} item(Sums sums, int index) {{ return {item}; }}\n"
            )
        };
        writer.define(&(multiply + &rest));
    }
}
