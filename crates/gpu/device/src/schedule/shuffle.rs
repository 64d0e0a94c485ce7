//! Repeatable random orders, for `--shuffle`.

/// One order of the numbers below each count.
#[derive(Clone, Copy)]
pub(super) struct Shuffle(u64);

impl Shuffle {
    pub fn new(seed: u64) -> Self {
        Self(scramble(seed))
    }

    /// An unrelated order for each `salt`.
    pub fn with(self, salt: u64) -> Self {
        Self::new(self.0 ^ salt)
    }

    /// The number that comes `index`th. It is a Feistel network, applied until its result is below `count`.
    pub fn pick(self, index: u64, count: u64) -> u64 {
        let half = count.next_power_of_two().ilog2().div_ceil(2).max(1);
        let mask = (1 << half) - 1;
        let round = |value: u64, round: u64| {
            let (high, low) = (value >> half, value & mask);
            low << half | (high ^ self.with(round << 32 | low).0) & mask
        };
        let mut value = index;
        loop {
            value = (0..6).fold(value, round);
            if value < count {
                return value;
            }
        }
    }

    /// As [`Self::pick`], but each run of `window` numbers keeps its place. Hardware starts workgroups in order as
    /// room comes free, and a kernel may count on that to wait for earlier ones.
    pub fn pick_nearby(self, index: u64, count: u64, window: u64) -> u64 {
        let first = index - index % window;
        first + self.with(first).pick(index - first, window.min(count - first))
    }
}

/// SplitMix64's step.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[test]
fn every_number_comes_once_and_stays_in_its_window() {
    for count in [1, 2, 3, 16, 17, 1000] {
        let mut order: Vec<u64> = (0..count).map(|index| Shuffle::new(count).pick_nearby(index, count, 300)).collect();
        assert!(count < 16 || !order.is_sorted());
        order.chunks_mut(300).for_each(<[u64]>::sort);
        assert!(order.into_iter().eq(0..count));
    }
}
