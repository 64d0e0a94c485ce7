//! Where packets are read from.

use crate::errno::{Errno, Result, refuse};
use crate::memory::{BadAddress, Guest};

/// A queue's circular buffer, or an indirect buffer, which is never read past its end.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    pub base: u64,
    pub size: u64,
}

impl Ring {
    /// `None` for a queue that is switched off: it has no ring, or no share of the GPU's time.
    pub fn new(base: u64, size: u32, percentage: u32) -> Result<Option<Ring>> {
        match size {
            _ if percentage >> 8 != 0 => Err(refuse("a queue on one chosen die (`pm4_target_xcc`)")),
            _ if base == 0 || size == 0 || percentage == 0 => Ok(None),
            64.. if size.is_power_of_two() => Ok(Some(Ring { base, size: size.into() })),
            _ => Err(Errno::INVALID),
        }
    }

    /// The guest address of a position, counted in bytes since the queue began.
    pub fn address(self, position: u64) -> u64 {
        self.base.wrapping_add(position % self.size)
    }

    pub fn read(self, guest: Guest, position: u64, words: &mut [u32]) -> std::result::Result<(), BadAddress> {
        for (index, word) in words.iter_mut().enumerate() {
            *word = guest.read(self.address(position + 4 * index as u64))?;
        }
        Ok(())
    }
}

/// A 64-bit value from two words of a packet.
pub(super) fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// `width` bits of a word, from bit `low`.
pub(super) fn bits(word: u32, low: u32, width: u32) -> u32 {
    (u64::from(word) >> low & ((1 << width) - 1)) as u32
}
