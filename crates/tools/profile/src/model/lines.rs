//! Coalescing: the cache lines that the lanes of one access touch.

use super::Cost;
use crate::record::Site;

/// Room for the lines of one access. No lane spans more than two.
pub struct Touched([u64; 128]);

impl Default for Touched {
    fn default() -> Touched {
        Touched([0; _])
    }
}

impl Touched {
    /// The numbers of the distinct lines, in rising order.
    pub fn find(&mut self, addresses: &[u64], site: &Site, line_bytes: u32) -> &[u64] {
        let (shift, reach) = (line_bytes.ilog2(), u64::from(site.access.bytes) - 1);
        let (lines, mut count, mut last, mut is_sorted) = (&mut self.0, 0, u64::MAX, true);
        for address in addresses {
            for line in [address >> shift, address.wrapping_add(reach) >> shift] {
                if line != last {
                    is_sorted &= count == 0 || line > last;
                    (lines[count], last) = (line, line);
                    count += 1;
                }
            }
        }
        if !is_sorted {
            count = keep_distinct(&mut lines[..count]);
        }
        &lines[..count]
    }

    /// Ideally the distinct bytes fill whole lines. `bytes` is what all lanes ask for together.
    pub fn cost(&mut self, addresses: &[u64], bytes: u64, site: &Site, line_bytes: u32) -> Cost {
        let actual = self.find(addresses, site, line_bytes).len() as u64;
        let copy = &mut self.0[..addresses.len()];
        copy.copy_from_slice(addresses);
        let distinct_bytes = bytes * keep_distinct(copy) as u64 / addresses.len() as u64;
        Cost { actual, ideal: distinct_bytes.div_ceil(line_bytes.into()).min(actual) }
    }
}

/// Moves the distinct numbers to the front, in rising order, and counts them. There must be some.
fn keep_distinct(numbers: &mut [u64]) -> usize {
    numbers.sort_unstable();
    let mut count = 1;
    for index in 1..numbers.len() {
        if numbers[index] != numbers[count - 1] {
            numbers[count] = numbers[index];
            count += 1;
        }
    }
    count
}
