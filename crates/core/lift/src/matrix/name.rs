//! What a matrix instruction's name says about it.

use wavetank_ir::matrix::Element;
use wavetank_isa::Target;

/// The kind of hardware that does a product. Each has its own layouts and modifiers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Mfma,
    Wmma,
}

/// A name taken apart, as in `v_mfma_f32_16x16x4_4b_f16` or `v_wmma_scale16_f32_32x16x128_f4`.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub unit: Unit,
    pub sparse: bool,
    /// How many values of `k` share a scale, if it has scales.
    pub scale_run: Option<usize>,
    pub blocks: usize,
    pub rows: usize,
    pub columns: usize,
    /// B's extent in `k`. A sparse A stores half as many.
    pub depth: usize,
    /// A's and B's format, unless modifiers choose it. WMMA's modifiers make integers signed.
    pub inputs: Option<[Element; 2]>,
    pub addend: Element,
    pub result: Element,
}

impl Signature {
    pub(super) fn parse(name: &str, target: Target) -> Option<Signature> {
        let (stem, rest) = name.strip_prefix("v_")?.split_once('_')?;
        let (unit, sparse) = match stem {
            "mfma" | "smfmac" => (Unit::Mfma, stem == "smfmac"),
            "wmma" | "swmmac" => (Unit::Wmma, stem == "swmmac"),
            _ => return None,
        };
        let (scale_run, rest) = match rest.split_once('_')? {
            ("scale", rest) => (Some(32), rest),
            ("scale16", rest) => (Some(16), rest),
            _ => (None, rest),
        };
        let (result, rest) = rest.split_once('_')?;
        let (addend, result) = match result {
            "bf16f32" => (Element::F32, Element::Bf16),
            _ => (element(result, target)?, element(result, target)?),
        };
        let (rows, rest) = rest.split_once('x')?;
        let (columns, rest) = rest.split_once('x')?;
        let (depth, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let (rows, columns, depth) = (rows.parse().ok()?, columns.parse().ok()?, depth.parse().ok()?);
        let (blocks, inputs) = match rest.strip_prefix('_') {
            Some(rest) => {
                rest.split_once("b_").map_or(Some((1, rest)), |(count, rest)| Some((count.parse().ok()?, rest)))?
            }
            // The oldest names leave out the blocks. There are as many as fill one register with A.
            None => (64 * 32 / (rows * depth * element(rest, target)?.bits()), rest),
        };
        let (a, b) = inputs.split_once('_').unwrap_or((inputs, inputs));
        let inputs = if a == "f8f6f4" { None } else { Some([element(a, target)?, element(b, target)?]) };
        Some(Signature { unit, sparse, scale_run, blocks, rows, columns, depth, inputs, addend, result })
    }

    /// The extent in `k` of what is stored of A (side 0) or B (side 1).
    pub(super) fn stored_depth(&self, side: usize) -> usize {
        if self.sparse && side == 0 { self.depth / 2 } else { self.depth }
    }

    /// A's rows (side 0) or B's columns (side 1).
    pub(super) fn breadth(&self, side: usize) -> usize {
        [self.rows, self.columns][side]
    }
}

fn element(name: &str, target: Target) -> Option<Element> {
    Some(match name {
        "f64" => Element::F64,
        "f32" => Element::F32,
        "xf32" => Element::Xf32,
        "f16" => Element::F16,
        "bf16" => Element::Bf16,
        "fp8" if target.has_fnuz_fp8() => Element::E4M3Fnuz,
        "bf8" if target.has_fnuz_fp8() => Element::E5M2Fnuz,
        "fp8" => Element::E4M3,
        "bf8" => Element::E5M2,
        "f4" => Element::E2M1,
        "i32" => Element::I32,
        "i8" => Element::I8,
        "iu8" => Element::U8,
        "iu4" => Element::U4,
        _ => return None,
    })
}
