//! Where the lanes of an access go.

use std::ops::Range;

use wavetank_machine::each_lane;

/// How some lanes' offsets lie.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    pub least: u32,
    pub most: u32,
    stride: u32,
}

const UNEVEN: u32 = u32::MAX;

/// Whether each value is `stride` more than the one before.
#[inline(always)]
fn is_progression(values: &[u32], stride: u32) -> bool {
    // Whole waves take this form, which is unrolled and vectorised.
    let (rows, rest) = values.as_chunks::<32>();
    let (mut expected, mut deviation) =
        ([0, 1, 2, 3].map(|lane| values[0].wrapping_add(stride.wrapping_mul(lane))), [0; 4]);
    for row in rows {
        for quad in row.as_chunks::<4>().0 {
            deviation = std::array::from_fn(|at| deviation[at] | quad[at] ^ expected[at]);
            expected = std::array::from_fn(|at| expected[at].wrapping_add(stride.wrapping_mul(4)));
        }
    }
    deviation == [0; 4]
        && (0..).zip(rest).all(|(lane, &value)| value == expected[0].wrapping_add(stride.wrapping_mul(lane)))
}

/// The active lanes' values, if those lanes are neighbours.
#[inline(always)]
fn neighbours(values: &[u32], mask: u64) -> Option<&[u32]> {
    let (first, end) = (mask.trailing_zeros() as usize, 64 - mask.leading_zeros() as usize);
    let run = mask >> first;
    (run & run.wrapping_add(1) == 0).then(|| &values[first..end])
}

/// The least and the greatest of the active lanes' values.
#[inline(never)]
fn extremes(values: &[u32], mask: u64) -> (u32, u32) {
    let widen = |(least, most): (u32, u32), at: u32| (least.min(at), most.max(at));
    let Some(active) = neighbours(values, mask) else {
        return each_lane(mask).map(|lane| values[lane]).fold((!0, 0), widen);
    };
    // Addresses in LDS mostly fit 16 bits, the only size for which every x86-64 has vector minima.
    let (rows, rest) = active.as_chunks::<32>();
    let (mut bits, mut least, mut most) = (0, i16::MAX, i16::MIN);
    for &value in rows.as_flattened() {
        let half = value as i16 ^ i16::MIN;
        (bits, least, most) = (bits | value, least.min(half), most.max(half));
    }
    let unsigned = |half: i16| u32::from((half ^ i16::MIN) as u16);
    match rest.is_empty() && bits >> 16 == 0 {
        true => (unsigned(least), unsigned(most)),
        false => active.iter().copied().fold((!0, 0), widen),
    }
}

impl Spread {
    /// The mask must have a lane.
    #[inline(always)]
    pub fn of(offsets: &[u32], mask: u64) -> Spread {
        let Some(active) = neighbours(offsets, mask) else { return Spread::of_any(offsets, mask) };
        let (first, last) = (active[0], active[active.len() - 1]);
        let stride = active.get(1).map_or(0, |second| second.wrapping_sub(first));
        let is_even = u64::from(first) + u64::from(stride) * (active.len() as u64 - 1) == u64::from(last)
            && stride != UNEVEN
            && is_progression(active, stride);
        if is_even { Spread { least: first, most: last, stride } } else { Spread::of_any(offsets, mask) }
    }

    #[inline(always)]
    fn of_any(offsets: &[u32], mask: u64) -> Spread {
        let (least, most) = extremes(offsets, mask);
        Spread { least, most, stride: UNEVEN }
    }

    /// The step from each lane to the next, if they are neighbours and it is always the same.
    #[inline(always)]
    pub fn stride(self) -> Option<u32> {
        (self.stride != UNEVEN).then_some(self.stride)
    }

    /// The lanes of a mask whose value is that of its first lane.
    #[inline]
    pub fn like_first(values: &[u32], mask: u64) -> u64 {
        let first = values[mask.trailing_zeros() as usize];
        if neighbours(values, mask).is_some_and(|active| is_progression(active, 0)) {
            return mask;
        }
        each_lane(mask).fold(0, |alike, lane| alike | u64::from(values[lane] == first) << lane)
    }
}

/// At least one lane, each of which touches `bytes` from `base` plus its offset.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    pub base: u64,
    pub offsets: &'a [u32],
    pub mask: u64,
    pub bytes: u32,
    pub spread: Spread,
}

impl<'a> Lanes<'a> {
    #[inline]
    pub fn new(base: u64, offsets: &'a [u32], mask: u64, bytes: u32) -> Lanes<'a> {
        Lanes { base, offsets, mask, bytes, spread: Spread::of(offsets, mask) }
    }

    /// One stretch of bytes.
    #[inline(always)]
    pub fn whole(start: u64, bytes: u32) -> Lanes<'static> {
        Lanes { base: start, offsets: &[0], mask: 1, bytes, spread: Spread { least: 0, most: 0, stride: 0 } }
    }

    #[inline(always)]
    fn at(&self, offset: u32) -> Range<u64> {
        let start = self.base.wrapping_add(offset.into());
        start..start.saturating_add(self.bytes.into())
    }

    #[inline(always)]
    pub fn of(&self, lane: usize) -> Range<u64> {
        self.at(self.offsets[lane])
    }

    /// From its first byte to its last. If addresses wrap round, it ends before it starts.
    #[inline(always)]
    pub fn hull(&self) -> Range<u64> {
        self.at(self.spread.least).start..self.at(self.spread.most).end
    }

    /// Whether it touches all of its hull.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.spread.stride <= self.bytes
    }

    /// Its bytes, with those of neighbouring lanes joined.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let mut left = self.mask;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if left == 0 || self.is_dense() {
                    return (std::mem::take(&mut left) != 0).then(|| self.hull());
                }
                let mut run = self.of(left.trailing_zeros() as usize);
                left &= left - 1;
                while left != 0 {
                    let next = self.of(left.trailing_zeros() as usize);
                    if next.start.wrapping_sub(run.start) > run.end - run.start {
                        break;
                    }
                    (run.end, left) = (run.end.max(next.end), left & (left - 1));
                }
                Some(run)
            },
        )
    }

    /// The first lane that touches a byte.
    pub fn lane_at(&self, address: u64) -> Option<usize> {
        each_lane(self.mask).find(|&lane| self.of(lane).contains(&address))
    }

    /// Whether two lanes may touch the same bytes.
    pub fn may_collide(&self) -> bool {
        if let Some(stride) = self.spread.stride() {
            return stride < self.bytes && self.mask.count_ones() > 1;
        }
        // Open addressing, with each lane's number plus 1.
        let mut table = [0u8; 256];
        each_lane(self.mask).any(|lane| {
            let mut slot = (self.offsets[lane].wrapping_mul(0x9e37_79b1) >> 24) as u8;
            while let Some(other) = table[usize::from(slot)].checked_sub(1) {
                if self.offsets[usize::from(other)] == self.offsets[lane] {
                    return true;
                }
                slot = slot.wrapping_add(1);
            }
            table[usize::from(slot)] = lane as u8 + 1;
            false
        })
    }
}

/// Cuts a range at the multiples of `size`.
#[inline(always)]
pub fn cut(mut range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let end = (range.start / size * size).saturating_add(size).min(range.end);
        (range.start < end).then(|| std::mem::replace(&mut range.start, end)..end)
    })
}

/// A bit for each byte of a range that lies in one aligned word.
#[inline(always)]
pub fn bytes_in_word(part: &Range<u64>) -> u8 {
    ((1 << (part.end - part.start)) - 1) << (part.start % 4)
}
