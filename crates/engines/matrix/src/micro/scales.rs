//! Widens block scales to f32, so that they can be multiplied into the panels.

use std::sync::LazyLock;

use wavetank_ir::matrix::{Array, Element};

use super::{Field, SCALE_RUNS, lies_across_lanes};
use crate::simd::{Run, Simd};

/// The largest E8M0 scale by which every narrow float can be multiplied in f32. No small one loses a bit.
const LARGEST_SAFE: u32 = 127 + 111;

static E4M3: LazyLock<[f32; 256]> = LazyLock::new(|| values(Element::E4M3));
static E5M3: LazyLock<[f32; 256]> = LazyLock::new(|| values(Element::E5M3));

fn values(element: Element) -> [f32; 256] {
    std::array::from_fn(|bits| element.value(bits as u64) as f32)
}

/// The plan for one factor's scales.
#[derive(PartialEq)]
pub(super) struct Scales {
    /// Panel by panel, in order of `k`.
    fields: Box<[Field]>,
    element: Element,
    log_sources_per_scale: u32,
}

impl Scales {
    /// For a factor whose elements come from `sources` runs.
    pub(super) fn new(array: &Array, lanes: usize, sources: usize) -> Option<Scales> {
        let fields = Field::all(array, lanes);
        let log_sources_per_scale = sources.checked_div(fields.len())?.checked_ilog2()?;
        let known = matches!(array.element, Element::E8M0 | Element::E4M3 | Element::E5M3);
        let fits = known && fields.len() <= SCALE_RUNS && lies_across_lanes(array, 1, 16);
        fits.then_some(Scales { fields, element: array.element, log_sources_per_scale })
    }

    /// Which run of scales applies to one of the factor's sources.
    #[inline(always)]
    pub(super) fn for_source(&self, source: usize) -> usize {
        source >> self.log_sources_per_scale
    }

    /// Writes each scale times `multiplier`. Gives `false` if one is too large, or is E8M0's NaN.
    #[inline(always)]
    pub(super) fn widen<S: Simd>(&self, simd: S, file: &[Run], multiplier: f32, scales: &mut [Run]) -> bool {
        let mut excess = simd.splat(0);
        for (field, out) in self.fields.iter().zip(scales) {
            let word = simd.shift_right(simd.load(&file[usize::from(field.run)]), field.shift.into());
            let bytes = simd.and(word, simd.splat(0xff));
            let floats = if self.element != Element::E8M0 {
                let values = if self.element == Element::E4M3 { &*E4M3 } else { &*E5M3 };
                let mut floats = simd.to_run(bytes);
                for float in &mut floats {
                    *float = values[usize::from(*float as u8)].to_bits();
                }
                simd.load(&floats)
            } else {
                excess = simd.or(excess, simd.add(bytes, simd.splat(0xff - LARGEST_SAFE)));
                // The smallest is a denormal, with only the top bit of its fraction set.
                simd.signed_max16(simd.shift_left(bytes, 23), simd.splat(1 << 22))
            };
            *out = simd.to_run(simd.multiply(floats, simd.splat(multiplier.to_bits())));
        }
        simd.to_run(simd.and(excess, simd.splat(0x100))) == [0; 16]
    }
}
