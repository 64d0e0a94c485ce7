//! Guarded allocations that the program has freed. They are held back for a while, so that their addresses aren't
//! handed out again at once.

use std::collections::VecDeque;
use std::ops::Range;

use wavetank_device::tool::{Allocations, Life};

const MOST_BYTES: u64 = 64 << 20;
/// The HSA runtime carves allocations up to this size from blocks that stay mapped.
const LARGEST_FRAGMENT: u64 = 2 << 20;

#[derive(Default)]
pub(crate) struct Quarantine {
    /// Their pools, oldest first.
    pools: VecDeque<Range<u64>>,
    bytes: u64,
}

impl Quarantine {
    /// Takes in an allocation, and gives the starts of those that the runtime is to have back instead.
    pub fn admit(&mut self, allocations: Allocations, pool: Range<u64>) -> Vec<u64> {
        allocations.free(&pool);
        self.bytes += pool.end - pool.start;
        if pool.end - pool.start > MOST_BYTES {
            self.pools.push_front(pool)
        } else {
            self.pools.push_back(pool)
        }
        self.shrink_to(allocations, MOST_BYTES)
    }

    /// Lets go of the oldest, and gives their starts.
    pub fn shrink_to(&mut self, allocations: Allocations, most_bytes: u64) -> Vec<u64> {
        let mut starts = Vec::new();
        while self.bytes > most_bytes
            && let Some(pool) = self.pools.pop_front()
        {
            self.bytes -= pool.end - pool.start;
            // Its memory may have gone meanwhile, as when the runtime shuts down.
            if allocations.around(pool.start).is_some_and(|it| it.pool == pool && it.life == Life::Freed) {
                // The runtime may put a fragment to uses of its own, which no hook sees.
                if pool.end - pool.start <= LARGEST_FRAGMENT {
                    allocations.forget(&pool)
                } else {
                    allocations.unmapped(&pool)
                }
                starts.push(pool.start);
            }
        }
        starts
    }
}
