//! A value for each address, stored by ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Addresses that aren't stored have the default value.
#[derive(Default)]
pub(super) struct RangeMap<T> {
    /// Start, then end and value. The ranges are disjoint.
    pieces: BTreeMap<u64, (u64, T)>,
}

impl<T: Clone + Default + PartialEq> RangeMap<T> {
    /// The stored pieces that overlap a range, from the last to the first.
    pub fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let pieces = self.pieces.range(..range.end).rev().map(|(start, (end, value))| (*start..*end, value));
        pieces.take_while(|(piece, _)| piece.end > range.start)
    }

    /// Calls `change` on each part of a range that has one value, in order. Equal neighbours are then joined.
    pub fn update(&mut self, range: &Range<u64>, mut change: impl FnMut(Range<u64>, &mut T)) {
        self.split(range.start);
        self.split(range.end);
        let mut start = range.start;
        while start < range.end {
            let (end, mut value) = self.pieces.remove(&start).unwrap_or_else(|| {
                (self.pieces.range(start..range.end).next().map_or(range.end, |(next, _)| *next), T::default())
            });
            change(start..end, &mut value);
            if value != T::default() {
                self.pieces.insert(start, (end, value));
                self.join(start);
            }
            start = end;
        }
        self.join(range.end);
    }

    fn split(&mut self, at: u64) {
        if let Some((_, piece)) = self.pieces.range_mut(..at).next_back().filter(|(_, piece)| piece.0 > at) {
            let after = piece.clone();
            piece.0 = at;
            self.pieces.insert(at, after);
        }
    }

    fn join(&mut self, at: u64) {
        let mut pieces = self.pieces.range_mut(..=at);
        if let (Some((&start, after)), Some((_, before))) = (pieces.next_back(), pieces.next_back())
            && (start, before.0) == (at, at)
            && before.1 == after.1
        {
            before.0 = after.0;
            self.pieces.remove(&at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array_and_stays_minimal() {
        let (mut map, mut array) = (RangeMap::<u8>::default(), [0u8; 40]);
        for step in 0..2000usize {
            let (a, b) = (step * 7 % 41, step * step * 13 % 37);
            let range = a.min(b)..a.max(b);
            map.update(&(range.start as u64..range.end as u64), |_, value| *value = (*value + 1) % 3);
            array[range].iter_mut().for_each(|value| *value = (*value + 1) % 3);

            let mut seen = [0; 40];
            map.overlapping(&(0..40))
                .for_each(|(piece, value)| seen[piece.start as usize..piece.end as usize].fill(*value));
            assert_eq!(seen, array);
            assert_eq!(map.pieces.len(), array.chunk_by(|a, b| a == b).filter(|run| run[0] != 0).count());
        }
    }
}
