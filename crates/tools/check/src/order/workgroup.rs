//! The order among one workgroup's waves: their counters, their fences, and the flags that they pass through LDS.

use std::ops::Range;

use arrayvec::ArrayVec;
use wavetank_isa::{Generation, Target};

use super::barriers::{Barriers, Member};
use super::progress::{Clock, Line, Progress, Queue, Time};

/// A workgroup starts where the last in its place ended, so that old marks in LDS are stale, unless that is past this.
const LATEST_START: Time = 1 << 30;

/// The caches that an instruction invalidates. Data from another workgroup needs both.
#[derive(Clone, Copy, Debug)]
pub struct Invalidation {
    /// The compute unit's own.
    pub near: bool,
    /// All others before the one that the GPU shares.
    pub far: bool,
}

/// What a wave knew at some time.
#[derive(Clone, Default)]
struct Moment {
    seen: Clock,
    /// Its own instructions before this count.
    own: Time,
}

#[derive(Clone, Default)]
pub(super) struct Wave {
    lines: [Line; 5],
    pub seen: Clock,
    /// The time of its last instruction.
    pub latest: Time,
    pub member: Member,
    /// Its last invalidations.
    near: Moment,
    far: Moment,
    /// A write-back that no wait has covered yet.
    writing_back: Option<Moment>,
    /// Where it has made atomics in LDS, and how far it had got at the last of each.
    lds_releases: ArrayVec<(Range<u32>, Progress), 8>,
}

#[derive(Default)]
pub struct Workgroup {
    /// The time of the last instruction.
    pub now: Time,
    /// Counts changes to what waves know.
    pub version: u32,
    /// What every wave that can still make an access knows, and a time before which that covers all of LDS.
    pub settled: (Clock, Time),
    /// Whether it has loaded none of the program's data since it last invalidated its caches. An acquire then needs no
    /// fence after it. HIP's grid-wide barrier relies on that, with a fence only before it.
    pub has_clean_caches: bool,
    pub(super) waves: Vec<Wave>,
    pub(super) barriers: Barriers,
    capacities: [u8; 5],
    store_queue: usize,
    /// A gfx9 compute unit keeps its global accesses in order, so its workgroups' barriers don't wait for stores.
    keeps_order: bool,
}

impl Workgroup {
    /// Tells whether time has started again from 0.
    pub fn reset(&mut self, waves: usize, target: Target) -> bool {
        let starts_again = self.now > LATEST_START;
        self.now = if starts_again { 0 } else { self.now };
        (self.version, self.settled) = (self.version.wrapping_add(1), (Clock::default(), self.now + 1));
        self.waves.resize_with(waves, Wave::default);
        for wave in &mut self.waves {
            wave.lines.iter_mut().for_each(|line| line.wait(0));
            (wave.seen, wave.latest, wave.member, wave.near, wave.far, wave.writing_back) = Default::default();
            wave.lds_releases.clear();
        }
        self.barriers.reset();
        self.has_clean_caches = false;
        self.capacities = Queue::ALL.map(|queue| queue.capacity(target));
        (self.store_queue, self.keeps_order) =
            (Queue::Store.on(target) as usize, target.generation() == Generation::Gfx9);
        starts_again
    }

    /// Whether its time has run out, so that nothing more can be said of its order.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.now > Time::MAX - (1 << 16)
    }

    /// A memory instruction joins some queues, a bit each.
    #[inline]
    pub fn issue(&mut self, wave: usize, mut queues: u8) {
        self.now = self.now.saturating_add(1).min(Time::MAX - 2);
        let wave = &mut self.waves[wave];
        wave.latest = self.now;
        while queues != 0 {
            let queue = queues.trailing_zeros() as usize;
            wave.lines[queue].issue(self.now, self.capacities[queue]);
            queues &= queues - 1;
        }
    }

    #[inline]
    pub fn wait(&mut self, wave: usize, queue: Queue, left: u8) {
        self.waves[wave].lines[queue as usize].wait(left);
        if self.waves[wave].writing_back.is_some() {
            self.finish_write_back(wave);
        }
    }

    /// What a wave knows of the others.
    #[inline]
    pub fn seen(&self, wave: usize) -> &Clock {
        &self.waves[wave].seen
    }

    /// The time before which a wave's instructions in a queue have finished.
    #[inline]
    pub fn finished(&self, wave: usize, queue: Queue) -> Time {
        self.waves[wave].lines[queue as usize].oldest().unwrap_or(self.now + 1)
    }

    /// The time before which a wave's stores have finished.
    #[inline]
    pub fn stored(&self, wave: usize) -> Time {
        self.finished(wave, Queue::ALL[self.store_queue])
    }

    /// How far a wave has got by now.
    #[inline(always)]
    pub fn progress(&self, wave: usize) -> Progress {
        let (issued, mut finished) = (self.now + 1, [0; 5]);
        for (finished, line) in finished.iter_mut().zip(&self.waves[wave].lines) {
            *finished = line.oldest().unwrap_or(issued);
        }
        Progress { issued, finished, stored: 0, ..*self.seen(wave).of(wave) }
    }

    /// The same, as the other waves of its workgroup may take it.
    #[inline(always)]
    pub(super) fn local_progress(&self, wave: usize) -> Progress {
        Progress { stored: if self.keeps_order { self.now + 1 } else { 0 }, ..self.progress(wave) }
    }

    /// The instruction just issued writes the L2 cache back.
    pub fn write_back(&mut self, wave: usize) {
        let wave = &mut self.waves[wave];
        wave.writing_back = Some(Moment { seen: wave.seen.clone(), own: self.now });
    }

    fn finish_write_back(&mut self, index: usize) {
        let (stored, count, wave) = (self.stored(index), self.waves.len(), &mut self.waves[index]);
        let Some(then) = wave.writing_back.take_if(|then| then.own < stored) else { return };
        for (other, progress) in wave.seen.edit(count).iter_mut().enumerate() {
            let known = then.seen.of(other);
            let until = if other == index { then.own } else { known.stored.max(known.finished[self.store_queue]) };
            progress.written_back = progress.written_back.max(until);
        }
    }

    pub fn invalidate(&mut self, index: usize, caches: Invalidation) {
        let (own, count, wave) = (self.finished(index, Queue::Load), self.waves.len(), &mut self.waves[index]);
        for (moment, is_invalidated) in [(&mut wave.near, caches.near), (&mut wave.far, caches.far)] {
            if is_invalidated {
                *moment = Moment { seen: wave.seen.clone(), own };
            }
        }
        self.has_clean_caches |= caches.far;
        // RDNA invalidates the near cache after every barrier, which mostly says nothing new of other workgroups.
        if wave.far.own == 0 {
            return;
        }
        for (other, progress) in wave.seen.edit(count).iter_mut().enumerate() {
            let until = |moment: &Moment| if other == index { moment.own } else { moment.seen.of(other).issued };
            progress.invalidated = progress.invalidated.max(until(&wave.near).min(until(&wave.far)));
        }
        self.version = self.version.wrapping_add(1);
    }

    /// Whether a wave has invalidated its compute unit's cache since it came to follow another wave's instruction.
    pub fn has_invalidated_since(&self, wave: usize, other: usize, time: Time) -> bool {
        time < self.waves[wave].near.seen.of(other).issued
    }

    /// The atomic just issued lets whoever acquires these bytes of LDS follow the wave. LDS keeps each queue in order.
    #[inline]
    pub fn release_in_lds(&mut self, wave: usize, bytes: Range<u32>, queue: Queue) {
        let mut progress = self.local_progress(wave);
        progress.finished[queue as usize] = progress.issued;
        let releases = &mut self.waves[wave].lds_releases;
        let gap = |known: &Range<u32>| known.start.max(bytes.start).saturating_sub(known.end.min(bytes.end) - 1);
        let is_full = releases.is_full();
        match releases.iter_mut().min_by_key(|(known, _)| gap(known)).filter(|(known, _)| is_full || gap(known) == 0) {
            Some((known, earlier)) => {
                *known = known.start.min(bytes.start)..known.end.max(bytes.end);
                earlier.join(&progress);
            }
            None => releases.push((bytes, progress)),
        }
    }

    /// A wave has read these bytes of LDS, to learn what atomics have put there.
    pub fn acquire_in_lds(&mut self, wave: usize, bytes: &Range<u32>) {
        for other in 0..self.waves.len() {
            for position in 0..self.waves[other].lds_releases.len() {
                let (known, progress) = self.waves[other].lds_releases[position].clone();
                if known.start < bytes.end && bytes.start < known.end {
                    self.follow(wave, other, progress);
                }
            }
        }
    }

    /// A wave has read a flag that another stored at that time. What the other had finished by then is not kept, so
    /// what it has finished by now stands in.
    pub fn acquire_flag(&mut self, wave: usize, other: usize, time: Time) {
        let mut progress = self.local_progress(other);
        progress.finished[Queue::Lds as usize] = Time::MAX;
        progress.finished = progress.finished.map(|finished| finished.min(time + 1));
        self.follow(wave, other, Progress { issued: time + 1, stored: progress.stored.min(time + 1), ..progress });
    }

    fn follow(&mut self, wave: usize, other: usize, progress: Progress) {
        let mut joined = *self.seen(wave).of(other);
        joined.join(&progress);
        if joined != *self.seen(wave).of(other) {
            let (theirs, count) = (self.seen(other).clone(), self.waves.len());
            self.waves[wave].seen.join(&theirs);
            self.waves[wave].seen.edit(count)[other].join(&progress);
            self.version = self.version.wrapping_add(1);
        }
    }
}
