//! How far a wave has got, and what another knows of that.

use std::sync::Arc;

use wavetank_isa::{Counter, Generation, Target};

/// Counts a workgroup's memory instructions.
pub type Time = u32;

/// A line of memory instructions that finish in order, and that a wait counts. The first four can reach LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Lds,
    Load,
    Async,
    Tensor,
    Store,
}

impl Queue {
    pub const ALL: [Queue; 5] = [Queue::Lds, Queue::Load, Queue::Async, Queue::Tensor, Queue::Store];

    pub fn counter(self) -> Counter {
        [Counter::Ds, Counter::Load, Counter::Async, Counter::Tensor, Counter::Store][self as usize]
    }

    /// gfx9 counts stores with loads.
    pub fn on(self, target: Target) -> Queue {
        if self == Queue::Store && target.generation() == Generation::Gfx9 { Queue::Load } else { self }
    }

    /// The most that its counter holds. One more instruction stalls until the oldest is done.
    pub fn capacity(self, target: Target) -> u8 {
        if self == Queue::Lds && target.generation() == Generation::Gfx9 { 15 } else { 63 }
    }

    /// The instruction that waits for it, without a count.
    pub fn wait(self, target: Target) -> &'static str {
        match (self.on(target), target.generation() == Generation::Gfx12) {
            (Queue::Lds, false) => "s_waitcnt lgkmcnt",
            (Queue::Load, false) => "s_waitcnt vmcnt",
            (Queue::Store, false) => "s_waitcnt_vscnt",
            (Queue::Lds, true) => "s_wait_dscnt",
            (Queue::Load, true) => "s_wait_loadcnt",
            (Queue::Store, true) => "s_wait_storecnt",
            (Queue::Async, _) => "s_wait_asynccnt",
            (Queue::Tensor, _) => "s_wait_tensorcnt",
        }
    }
}

/// The times of one queue's outstanding instructions.
#[derive(Clone)]
pub(super) struct Line {
    times: [Time; 64],
    issued: u32,
    outstanding: u32,
}

impl Default for Line {
    fn default() -> Line {
        Line { times: [0; 64], issued: 0, outstanding: 0 }
    }
}

impl Line {
    #[inline]
    pub fn issue(&mut self, time: Time, capacity: u8) {
        self.times[self.issued as usize % 64] = time;
        (self.issued, self.outstanding) = (self.issued.wrapping_add(1), (self.outstanding + 1).min(capacity.into()));
    }

    #[inline]
    pub fn wait(&mut self, left: u8) {
        self.outstanding = self.outstanding.min(left.into());
    }

    /// The time of the oldest that is outstanding.
    #[inline]
    pub fn oldest(&self) -> Option<Time> {
        (self.outstanding != 0).then(|| self.times[self.issued.wrapping_sub(self.outstanding) as usize % 64])
    }
}

/// Each field says what holds for one wave's instructions before that time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// They are ordered before whoever knows this.
    pub issued: Time,
    /// Those of each queue have finished.
    pub finished: [Time; 5],
    /// Its writes to global memory are ahead of all that its workgroup does next, finished or not.
    pub stored: Time,
    /// They have left their die's cache.
    pub written_back: Time,
    /// The workgroup's caches have been invalidated since its acquires.
    pub invalidated: Time,
}

impl Progress {
    /// That of a wave whose instructions before `time` have all finished.
    pub fn through(time: Time) -> Progress {
        Progress { issued: time, finished: [time; 5], stored: time, ..Progress::default() }
    }

    #[inline]
    pub fn join(&mut self, other: &Progress) {
        self.issued = self.issued.max(other.issued);
        self.finished = std::array::from_fn(|queue| self.finished[queue].max(other.finished[queue]));
        self.stored = self.stored.max(other.stored);
        self.written_back = self.written_back.max(other.written_back);
        self.invalidated = self.invalidated.max(other.invalidated);
    }

    /// Whether a write to global memory has got as far as the L2 cache.
    pub fn has_stored(&self, time: Time, queue: Option<Queue>) -> bool {
        time < self.stored || time < queue.map_or(self.issued, |queue| self.finished[queue as usize])
    }
}

/// What is known of each wave of a workgroup. Waves that leave a barrier share one. The default knows nothing.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<[Progress]>>);

const NOTHING: Progress = Progress { issued: 0, finished: [0; 5], stored: 0, written_back: 0, invalidated: 0 };

impl Clock {
    #[inline]
    pub fn of(&self, wave: usize) -> &Progress {
        self.0.as_ref().and_then(|all| all.get(wave)).unwrap_or(&NOTHING)
    }

    #[inline]
    pub fn is_same(&self, other: &Clock) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn edit(&mut self, waves: usize) -> &mut [Progress] {
        Arc::make_mut(self.0.get_or_insert_with(|| std::iter::repeat_n(NOTHING, waves).collect()))
    }

    pub fn join(&mut self, other: &Clock) {
        match &other.0 {
            _ if self.is_same(other) => {}
            Some(all) if self.0.is_some() => {
                self.edit(all.len()).iter_mut().zip(all.iter()).for_each(|(own, other)| own.join(other));
            }
            Some(_) => *self = other.clone(),
            None => {}
        }
    }
}
