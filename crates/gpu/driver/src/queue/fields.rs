//! The bits of a packet's word that are implemented. Any other would change what the packet does, so it is refused.

use super::halt::Halt;

/// The bits from `low` to `high`, both included.
pub(super) const fn span(low: u32, high: u32) -> u32 {
    u32::MAX >> (31 - high) & u32::MAX << low
}

pub(super) const fn bit(number: u32) -> u32 {
    1 << number
}

/// One word of a packet.
pub(super) struct Word {
    /// What messages call it.
    pub name: &'static str,
    /// The bits that are obeyed, or that only steer caches and timing.
    pub understood: u32,
    /// The fields that hardware has and we don't.
    pub lacking: &'static [(u32, &'static str)],
}

impl Word {
    /// `address` is the packet's.
    pub fn check(&self, value: u32, address: u64) -> Result<(), Halt> {
        let rest = value & !self.understood;
        if rest == 0 {
            return Ok(());
        }
        let field = match self.lacking.iter().find(|(mask, _)| rest & mask != 0) {
            Some((_, name)) => format!("`{name}`"),
            None => format!("bit {}", rest.trailing_zeros()),
        };
        Err(Halt::unknown(&format!("{field} of the {}", self.name), value, address))
    }
}

/// Declares the operations of a format of packets as constants, and `name_of`, which names one for the log.
macro_rules! operations {
    ($format:literal, $type:ty; $($visibility:vis $name:ident = $code:expr,)+) => {
        $($visibility const $name: $type = $code;)+

        fn name_of(operation: $type) -> &'static str {
            match operation {
                $($name => concat!($format, " ", stringify!($name)),)+
                _ => concat!($format, " unknown"),
            }
        }
    };
}
pub(super) use operations;
