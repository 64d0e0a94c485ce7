//! Runs that a wave has counted in its own registers, and not yet added to its thread's tally.
//!
//! A tight loop's block takes a nanosecond or two, and reaching the thread's tally takes several.

const SLOTS: usize = 4;
/// A wave that is stopped loses its backlog, so that stays small.
const MOST_RUNS: u32 = 64;

/// A few slots, each with a fragment's id and its runs. They come first among the tool's scalars.
pub struct Backlog<'a>(&'a mut [[u32; 2]]);

impl<'a> Backlog<'a> {
    pub const WORDS: usize = 2 * SLOTS;
    const EMPTY: [u32; 2] = [u32::MAX, 0];

    #[inline]
    pub fn of(scalars: &'a mut [u32]) -> Self {
        Backlog(scalars[..Self::WORDS].as_chunks_mut().0)
    }

    /// Readies it for a new wave.
    #[inline]
    pub fn clear(self) {
        self.0.fill(Self::EMPTY);
    }

    /// Counts a run, if the fragment has a slot with room.
    #[inline]
    pub fn count(self, id: usize) -> bool {
        let [owner, runs] = &mut self.0[id % SLOTS];
        let has_room = *owner as usize == id && *runs < MOST_RUNS;
        *runs += u32::from(has_room);
        has_room
    }

    /// Gives a fragment its slot, and returns the id and runs that were in it.
    pub fn claim(self, id: usize) -> [u32; 2] {
        std::mem::replace(&mut self.0[id % SLOTS], [id as u32, 0])
    }

    /// Takes out all ids and runs.
    pub fn drain(self) -> impl Iterator<Item = [u32; 2]> {
        self.0.iter_mut().map(|slot| std::mem::replace(slot, Self::EMPTY))
    }
}
