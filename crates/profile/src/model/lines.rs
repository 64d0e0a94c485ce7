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
            lines[..count].sort_unstable();
            let all = std::mem::replace(&mut count, 1);
            for index in 1..all {
                if lines[index] != lines[count - 1] {
                    lines[count] = lines[index];
                    count += 1;
                }
            }
        }
        &lines[..count]
    }
}

/// Ideally the bytes fill whole lines. Lanes that share bytes can do better, which counts as ideal too.
pub fn cost(lines: usize, bytes: u64, line_bytes: u32) -> Cost {
    Cost { actual: lines as u64, ideal: bytes.div_ceil(line_bytes.into()).min(lines as u64) }
}
