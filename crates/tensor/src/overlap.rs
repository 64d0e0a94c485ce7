//! Whether two strided tensors share a byte. Blocks of one matrix interleave in memory, and don't.

use std::collections::BTreeMap;

use crate::Layout;

/// The search is a subset-sum problem. Views of one array take a few steps a mode; past this many, they count as sharing.
const MOST_STEPS: u32 = 100_000;

/// Each tensor is its address and its layout.
pub(crate) fn share_memory(first: (u64, &Layout), second: (u64, &Layout)) -> bool {
    if first.1.count() == 0 || second.1.count() == 0 {
        return false;
    }
    // Steps up from the first's lowest byte and down from the second's highest must add up to their distance.
    let mut terms = BTreeMap::<i128, i128>::new();
    for (_, layout) in [first, second] {
        let size = layout.element().size() as i128;
        *terms.entry(1).or_default() += size - 1;
        for (&stride, &extent) in layout.strides().iter().zip(layout.extents()).filter(|(stride, _)| **stride != 0) {
            *terms.entry(i128::from(stride).abs() * size).or_default() += i128::from(extent) - 1;
        }
    }
    let at = |(address, layout): (u64, &Layout), offset: i64| {
        i128::from(address) + i128::from(offset) * layout.element().size() as i128
    };
    let distance = at(second, second.1.span().1 + 1) - 1 - at(first, first.1.span().0);
    can_sum_to(&Vec::from_iter(terms), distance, &mut { MOST_STEPS })
}

/// `terms` has each step with the most times that it may be taken, the longest last.
fn can_sum_to(terms: &[(i128, i128)], target: i128, steps_left: &mut u32) -> bool {
    let Some((&(step, most), shorter)) = terms.split_last() else { return target == 0 };
    let reach: i128 = shorter.iter().map(|(step, most)| step * most).sum();
    let fewest = (target - reach + step - 1).div_euclid(step).max(0);
    (fewest..=most.min(target.div_euclid(step))).any(|times| {
        *steps_left = steps_left.saturating_sub(1);
        *steps_left == 0 || can_sum_to(shorter, target - times * step, steps_left)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    fn bytes_of(address: u64, layout: &Layout) -> Vec<i64> {
        let size = layout.element().size() as i64;
        let mut places: Vec<i64> = (0..size).map(|byte| address as i64 + byte).collect();
        for (&stride, &extent) in layout.strides().iter().zip(layout.extents()) {
            places =
                places.iter().flat_map(|at| (0..extent as i64).map(move |index| at + index * stride * size)).collect();
        }
        places
    }

    #[test]
    fn it_agrees_with_listing_every_byte() {
        let shapes: [(Element, &[u64], &[i64]); 6] = [
            (Element::F32, &[3, 4], &[1, 8]),
            (Element::F32, &[4, 3], &[8, -1]),
            (Element::F16, &[5], &[6]),
            (Element::F64, &[2, 2, 2], &[1, 5, 13]),
            (Element::F32, &[4, 2], &[0, 2]),
            (Element::F32, &[], &[]),
        ];
        let layouts = shapes.map(|(element, extents, strides)| Layout::strided(element, extents, strides).unwrap());
        for (first, second) in layouts.iter().flat_map(|first| layouts.iter().map(move |second| (first, second))) {
            let taken = bytes_of(1000, first);
            for address in (800..1200).step_by(2) {
                let shares = bytes_of(address, second).iter().any(|byte| taken.contains(byte));
                assert_eq!(share_memory((1000, first), (address, second)), shares, "{first:?} {second:?} {address}");
            }
        }
    }

    #[test]
    fn large_interleaved_views_are_told_apart() {
        let half = Layout::strided(Element::F32, &[1 << 15, 1 << 15], &[1, 1 << 16]).unwrap();
        assert!(!share_memory((0, &half), (4 << 15, &half)));
        assert!(share_memory((0, &half), ((4 << 15) - 4, &half)));
        let even = Layout::strided(Element::F32, &[1 << 30], &[2]).unwrap();
        assert!(!share_memory((0, &even), (4, &even)));
    }
}
