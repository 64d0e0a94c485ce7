//! Runs that a wave has counted in its own registers, and not yet added to its thread's tally.
//!
//! A tight loop's block takes a nanosecond or two, and a probe takes several. So the first of the tool's scalars are a
//! few slots, each with a fragment's id and a word of counts, to which generated code adds.

use wavetank_device::tool::ToolRegisters;
use wavetank_ir::{Builder, Reg, Value};

const SLOTS: usize = 4;
pub const WORDS: usize = 2 * SLOTS;
/// How many masks' lanes a word of counts holds, above the runs.
pub const MOST_MASKS: usize = 2;
const RUN_BITS: usize = 6;
const LANE_BITS: usize = RUN_BITS + 6;
const EMPTY: [u32; 2] = [u32::MAX, 0];

/// What a slot held.
pub struct Runs {
    pub id: usize,
    pub runs: u64,
    pub lanes: [u64; MOST_MASKS],
}

/// Counts a run, with the lanes of its masks, if the fragment has a slot with room. Gives that slot's registers, and
/// whether it had no room.
pub fn count(b: &mut Builder, tool: ToolRegisters, id: usize, lanes: &[Value]) -> ([Reg; 2], Value) {
    let slot = [0, 1].map(|word| tool.scalar(id % SLOTS * 2 + word));
    let [owner, counts] = slot.map(|register| b.read(register));
    let mut more = b.add(counts, 1);
    let runs = b.and(more, (1 << RUN_BITS) - 1);
    let (is_foreign, is_full) = (b.not_equal(owner, id as u64), b.equal(runs, 0));
    for (index, &lanes) in lanes.iter().enumerate() {
        let field = b.shl(lanes, (RUN_BITS + index * LANE_BITS) as u64);
        more = b.add(more, field);
    }
    let is_refused = b.or(is_foreign, is_full);
    let counts = b.select(is_refused, counts, more);
    b.write(slot[1], counts);
    (slot, is_refused)
}

/// Readies a new wave's slots.
#[inline]
pub fn clear(scalars: &mut [u32]) {
    scalars[..WORDS].as_chunks_mut().0.fill(EMPTY);
}

/// Gives a fragment its slot, and returns what was in it.
pub fn claim(scalars: &mut [u32], id: usize) -> Option<Runs> {
    unpack(std::mem::replace(&mut scalars.as_chunks_mut().0[id % SLOTS], [id as u32, 0]))
}

/// What all slots hold.
pub fn contents(scalars: &[u32]) -> impl Iterator<Item = Runs> {
    scalars[..WORDS].as_chunks().0.iter().copied().filter_map(unpack)
}

#[inline]
fn unpack([id, counts]: [u32; 2]) -> Option<Runs> {
    let field = |lowest: usize, bits: usize| u64::from(counts >> lowest & ((1 << bits) - 1));
    let lanes = || std::array::from_fn(|index| field(RUN_BITS + index * LANE_BITS, LANE_BITS));
    (counts != 0).then(|| Runs { id: id as usize, runs: field(0, RUN_BITS), lanes: lanes() })
}
