//! Physical memory protection, with 16 entries and a grain of 4 bytes.

const LOCKED: u8 = 0x80;
const MATCHING: u8 = 0x18;
const TOP_OF_RANGE: u8 = 0x08;
const FOUR_BYTES: u8 = 0x10;
const ADDRESS_BITS: u64 = (1 << 54) - 1;

pub struct Pmp {
    configurations: [u8; 16],
    /// In words.
    addresses: [u64; 16],
}

impl Default for Pmp {
    /// The first entry allows everything, so that a program for a hart without PMP runs too.
    fn default() -> Self {
        let mut pmp = Self { configurations: [0; _], addresses: [0; _] };
        (pmp.configurations[0], pmp.addresses[0]) = (MATCHING | 7, ADDRESS_BITS);
        pmp
    }
}

impl Pmp {
    /// Those of eight entries.
    pub fn configuration(&self, group: usize) -> u64 {
        self.configurations.as_chunks().0.get(group).map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }

    pub fn configure(&mut self, group: usize, value: u64) {
        for (old, new) in self.configurations.iter_mut().skip(8 * group).zip(value.to_le_bytes()) {
            if *old & LOCKED == 0 {
                // Writing without reading is reserved.
                *old = new & if new & 1 == 0 { 0x9d } else { 0x9f };
            }
        }
    }

    pub fn address(&self, index: usize) -> u64 {
        self.addresses.get(index).copied().unwrap_or(0)
    }

    pub fn set_address(&mut self, index: usize, value: u64) {
        let is_locked_bottom = |next: &u8| next & (LOCKED | MATCHING) == LOCKED | TOP_OF_RANGE;
        if self.configurations.get(index).is_some_and(|own| own & LOCKED == 0)
            && !self.configurations.get(index + 1).is_some_and(is_locked_bottom)
        {
            self.addresses[index] = value & ADDRESS_BITS;
        }
    }

    /// The first entry that has any of the bytes decides, and must have them all.
    pub fn allows(&self, start: u64, size: u64, right: u8, is_machine: bool) -> bool {
        let end = start.saturating_add(size);
        for (index, (&configuration, &address)) in self.configurations.iter().zip(&self.addresses).enumerate() {
            let (low, high) = match configuration & MATCHING {
                0 => continue,
                TOP_OF_RANGE => (self.address(index.wrapping_sub(1)), address),
                FOUR_BYTES => (address, address + 1),
                _ => (address & (address + 1), (address | (address + 1)) + 1),
            };
            if start.max(4 * low) < end.min(4 * high) {
                let has_right = configuration & right != 0 || is_machine && configuration & LOCKED == 0;
                return has_right && 4 * low <= start && end <= 4 * high;
            }
        }
        is_machine
    }
}
