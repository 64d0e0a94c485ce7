//! Models of the hardware: what addresses cost in LDS and in the caches, and how long a dispatch would take.

mod banks;
mod caches;
pub mod lines;
mod time;

pub use banks::Banks;
pub use caches::{CacheUse, Placement, Trace};
pub use time::{Demand, estimate};

/// The LDS cycles or the cache lines that accesses take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub actual: u64,
    /// With the best addresses.
    pub ideal: u64,
}

impl Cost {
    pub fn add(&mut self, other: Cost, times: u64) {
        self.actual += other.actual * times;
        self.ideal += other.ideal * times;
    }
}

/// `count * numerator / denominator`, to the nearest whole number, and 0 for no denominator.
pub fn scaled(count: u64, numerator: u64, denominator: u64) -> u64 {
    if numerator == denominator && denominator != 0 {
        return count;
    }
    let product = u128::from(count) * u128::from(numerator) + u128::from(denominator / 2);
    product.checked_div(denominator.into()).unwrap_or(0) as u64
}
