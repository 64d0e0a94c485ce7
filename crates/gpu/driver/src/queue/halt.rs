//! Why a queue stops for good.

use wavetank_device::Failure;

use crate::memory::BadAddress;

pub(super) enum Halt {
    Destroyed,
    Kernel(Failure),
    /// A packet itself named memory that the GPU doesn't have.
    Memory(BadAddress),
    Unknown {
        what: String,
        value: u32,
        address: u64,
    },
}

impl From<BadAddress> for Halt {
    fn from(bad: BadAddress) -> Self {
        Self::Memory(bad)
    }
}

impl Halt {
    pub fn unknown(what: &str, value: u32, address: u64) -> Self {
        Self::Unknown { what: what.into(), value, address }
    }
}
