//! The runtime's allocations, as `--check` and `--poison` need them.
//!
//! Each one of HSA's gets a margin behind it, so that an overrun doesn't land in a neighbour, and when freed it is held
//! back for a while, so that its addresses aren't handed out again at once. HIP's calls then give exact sizes.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use wavetank_device::{Device, Heap, POISON};
use wavetank_machine::lock;

use crate::host::pages::PAGE;
use crate::memory::Guest;

const LARGEST_MARGIN: u64 = 1 << 20;
const MOST_BYTES_HELD_BACK: u64 = 64 << 20;
/// The HSA runtime carves allocations up to this size from blocks that stay mapped.
const LARGEST_FRAGMENT: u64 = 2 << 20;
/// Filling more would make the host commit memory that many programs reserve and never use.
const MOST_BYTES_POISONED: u64 = 256 << 20;

/// Under HIP, an allocation that none of its observed calls claims is the runtime's own, or part of a pool.
static HAS_HIP: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/self/maps").map_or(true, |maps| String::from_utf8_lossy(&maps).contains("libamdhip64"))
});

/// Fills new device memory for `--poison`, through the first GPU that can reach it.
pub(crate) fn poison(devices: &[Device], start: u64, size: u64) {
    let pattern = [POISON[0], POISON[1], POISON[0], POISON[1]];
    _ = devices.iter().find(|device| Guest(device).fill(start, pattern, size.min(MOST_BYTES_POISONED)).is_ok());
}

#[derive(Default)]
pub(crate) struct Allocations(Mutex<State>);

#[derive(Default)]
struct State {
    blocks: BTreeMap<u64, Block>,
    /// The starts of the freed blocks that the runtime hasn't got back, oldest first.
    held_back: VecDeque<u64>,
    bytes_held_back: u64,
}

#[derive(Clone, Copy)]
struct Block {
    size: u64,
    margin: u64,
    /// Whether it is managed memory that came from the host, and not from HSA.
    is_managed: bool,
    is_freed: bool,
}

impl Block {
    fn pool(self, start: u64) -> Range<u64> {
        start..start + self.size + self.margin
    }
}

/// What to do about a call of HSA's `free`.
pub(crate) enum Release {
    /// The pointer isn't known, so the call goes on as it is.
    Unknown,
    Twice,
    /// The call succeeds, and the runtime gets these allocations back instead.
    Instead(Vec<u64>),
}

impl Allocations {
    /// The bytes to add to a request. Whole pages leave the runtime's rounding as it was.
    pub fn margin_for(size: u64) -> u64 {
        (size / 8).clamp(1, LARGEST_MARGIN).next_multiple_of(PAGE)
    }

    pub fn margin_of(&self, start: u64) -> u64 {
        lock(&self.0).blocks.get(&start).map_or(0, |block| block.margin)
    }

    pub fn add(&self, heap: &Heap, start: u64, size: u64, margin: u64, is_device_memory: bool) {
        let block = Block { size, margin, is_managed: false, is_freed: false };
        let label = if is_device_memory { "an allocation of device memory" } else { "an allocation of host memory" };
        heap.allocate(block.pool(start), start..start + size, label, !is_device_memory || *HAS_HIP);
        lock(&self.0).blocks.insert(start, block);
    }

    /// One of HIP's calls has returned this memory.
    pub fn claim(&self, heap: &Heap, range: Range<u64>, call: &str, is_device_memory: bool) {
        let (size, is_managed) = (range.end - range.start, call == "hipMallocManaged");
        let is_defined = is_managed || !is_device_memory;
        let mut state = lock(&self.0);
        let pool = match state.blocks.get(&range.start) {
            Some(block) if !block.is_managed && size <= block.size => block.pool(range.start),
            _ if is_managed && range.start.is_multiple_of(PAGE) => {
                state.blocks.insert(range.start, Block { size, margin: 0, is_managed, is_freed: false });
                range.start..range.end.next_multiple_of(PAGE)
            }
            _ => return,
        };
        heap.allocate(pool, range, &format!("{call}({size})"), is_defined);
    }

    pub fn release(&self, heap: &Heap, start: u64) -> Release {
        let mut state = lock(&self.0);
        let Some(block) = state.blocks.get_mut(&start) else { return Release::Unknown };
        if std::mem::replace(&mut block.is_freed, true) {
            return Release::Twice;
        }
        let pool = block.pool(start);
        heap.free(&pool);
        state.bytes_held_back += pool.end - start;
        if pool.end - start > MOST_BYTES_HELD_BACK {
            state.held_back.push_front(start);
        } else {
            state.held_back.push_back(start);
        }
        Release::Instead(state.let_go(heap, MOST_BYTES_HELD_BACK))
    }

    /// Everything that is held back, for the runtime to have again.
    pub fn release_all(&self, heap: &Heap) -> Vec<u64> {
        lock(&self.0).let_go(heap, 0)
    }

    /// The driver's buffer or the host's mapping under a range is going away, as when the runtime shuts down.
    pub fn unmapped(&self, heap: &Heap, range: &Range<u64>) {
        let state = &mut *lock(&self.0);
        for (start, block) in state.blocks.extract_if(range.clone(), |_, _| true) {
            // One of HSA's that wasn't freed may only have been registered a second time, so nothing is sure.
            let (pool, is_over) = (block.pool(start), block.is_freed || block.is_managed);
            if is_over {
                heap.unmapped(&pool)
            } else {
                heap.forget(&pool)
            }
            if block.is_freed {
                state.held_back.retain(|&other| other != start);
                state.bytes_held_back -= block.size + block.margin;
            }
        }
    }
}

impl State {
    fn let_go(&mut self, heap: &Heap, most_bytes: u64) -> Vec<u64> {
        let mut starts = Vec::new();
        while self.bytes_held_back > most_bytes
            && let Some(start) = self.held_back.pop_front()
            && let Some(block) = self.blocks.remove(&start)
        {
            let pool = block.pool(start);
            self.bytes_held_back -= pool.end - start;
            // The runtime may put a fragment to uses of its own, which no hook sees.
            if pool.end - start <= LARGEST_FRAGMENT {
                heap.forget(&pool)
            } else {
                heap.unmapped(&pool)
            }
            starts.push(start);
        }
        starts
    }
}
