//! The bits of results.

use half::{bf16, f16};
use wavetank_ir::matrix::Element;

/// The bits of a sum in a result's format. With `saturate`, one that doesn't fit becomes the nearest that does.
#[inline]
pub(crate) fn encode(element: Element, sum: f64, saturate: bool) -> u64 {
    let within = |largest: f32| (if saturate { sum.clamp((-largest).into(), largest.into()) } else { sum }) as f32;
    match element {
        Element::F64 => sum.to_bits(),
        Element::F32 => within(f32::MAX).to_bits().into(),
        Element::F16 => f16::from_f32(within(f16::MAX.to_f32())).to_bits().into(),
        Element::Bf16 => bf16::from_f32(within(bf16::MAX.to_f32())).to_bits().into(),
        Element::I32 if saturate => (sum as i32 as u32).into(),
        Element::I32 => (sum as i64 as u32).into(),
        _ => unreachable!("no product has results in {element:?}"),
    }
}
