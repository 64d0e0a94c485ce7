//! Who has accessed a workgroup's LDS.
//!
//! Most accesses come near nothing that they could race with. Those are only logged, with a coarse footprint, and are
//! mostly dropped at a barrier. Where footprints do meet, the log is entered word by word.

use std::ops::Range;
use std::sync::Arc;

use super::lanes::{bytes_in_word, cut};
use super::{Lanes, Member};
use crate::order::{Queue, Time, Workgroup};
use crate::sites::{Class, SITE_BITS};
use wavetank_machine::each_lane;

/// A longer log is entered, so that a loop without barriers needs no more memory.
const MOST_LOGGED: usize = 1 << 16;

/// An access to some bytes of a word.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mark {
    pub time: Time,
    fields: u32,
}

const WAVE: u32 = SITE_BITS;
const CLASS: u32 = WAVE + 5;
const QUEUE: u32 = CLASS + 2;
const BYTES: u32 = QUEUE + 2;

impl Mark {
    #[inline]
    pub fn new(site: u32, wave: usize, class: Class, queue: Queue, time: Time) -> Mark {
        Mark { time, fields: site | (wave as u32) << WAVE | (class as u32) << CLASS | (queue as u32 % 4) << QUEUE }
    }

    pub fn site(self) -> u32 {
        self.fields % (1 << SITE_BITS)
    }

    #[inline]
    pub fn wave(self) -> usize {
        (self.fields >> WAVE) as usize % 32
    }

    #[inline]
    pub fn class(self) -> Class {
        Class::ALL[(self.fields >> CLASS) as usize % 4]
    }

    #[inline]
    pub fn queue(self) -> Queue {
        Queue::ALL[(self.fields >> QUEUE) as usize % 4]
    }

    #[inline]
    pub fn bytes(self) -> u8 {
        (self.fields >> BYTES) as u8
    }

    #[inline]
    pub fn with_bytes(self, bytes: u8) -> Mark {
        Mark { fields: (self.fields % (1 << BYTES)) | (u32::from(bytes) << BYTES), ..self }
    }

    /// Its wave, class and queue.
    #[inline]
    fn kind(self) -> u32 {
        self.with_bytes(0).fields >> WAVE
    }

    /// Whether it has finished for a wave. One wave's LDS instructions finish in order, and before its later loads do.
    #[inline]
    pub fn is_behind(self, wave: usize, order: &Workgroup) -> bool {
        match self.wave() == wave {
            true => self.queue() == Queue::Lds || self.time < order.finished(wave, self.queue()),
            false => self.time < order.seen(wave).of(self.wave()).finished[self.queue() as usize],
        }
    }

    #[inline]
    fn is_settled(self, order: &Workgroup) -> bool {
        self.time < order.settled.0.of(self.wave()).finished[self.queue() as usize]
    }
}

/// A bit for each 128th of LDS.
type Footprint = u128;

/// Where one wave has made one kind of access, with the mark of the last.
struct Track {
    mark: Mark,
    /// How many barriers its wave had signalled. Each starts a new track, so that the older can settle.
    signals: u32,
    footprint: Footprint,
}

struct Logged {
    mark: Mark,
    /// Among the saved offsets. With none, it is one stretch of bytes.
    offsets: Range<u32>,
    base: u32,
    bytes: u32,
    footprint: Footprint,
    /// If it is a sweep, whose last read has the mark's time.
    members: Option<Arc<[Member]>>,
}

/// The marks of each word. Those before the workgroup's settled time are stale.
#[derive(Default)]
struct Words {
    latest: Vec<Mark>,
    older: Vec<[Mark; 2]>,
}

#[derive(Default)]
pub struct LdsShadow {
    pub bytes: u64,
    /// Two to this power of the bytes share a bit of a footprint.
    shift: u32,
    words: Words,
    tracks: Vec<Track>,
    /// The barrier that the tracks and the log have been cut back to.
    pruned: u32,
    /// The wave and version that `dangers` is for.
    viewer: Option<(usize, u32)>,
    /// For each class, where it might meet an access that hasn't finished for that wave.
    dangers: [Footprint; 4],
    /// For each class and queue, that wave's track.
    own_tracks: [[Option<u32>; 4]; 4],
    log: Vec<Logged>,
    logged: [Footprint; 4],
    offsets: Vec<u32>,
}

impl Words {
    /// `meet` gets the earlier marks that it may conflict with.
    #[inline(always)]
    fn enter(&mut self, word: usize, this: Mark, settled: Time, meet: &mut impl FnMut(usize, Mark)) {
        let latest = self.latest[word];
        if latest.time < settled {
            self.latest[word] = this;
        } else {
            self.enter_among_others(word, this, settled, meet);
        }
    }

    #[inline(always)]
    fn enter_among_others(&mut self, word: usize, this: Mark, settled: Time, meet: &mut impl FnMut(usize, Mark)) {
        let (latest, older) = (&mut self.latest[word], &mut self.older[word]);
        for earlier in [*latest, older[0], older[1]] {
            let shared = earlier.bytes() & this.bytes();
            if earlier.time >= settled && shared != 0 && earlier.class().conflicts_with(this.class()) {
                meet(word, earlier.with_bytes(shared));
            }
        }
        let displaced = if this.time >= latest.time { std::mem::replace(latest, this) } else { this };
        let is_replaced = |old: Mark, new: Mark| {
            let is_overwritten = old.class() == Class::Write && new.class() == Class::Write;
            old.time < settled
                || (old.kind() == new.kind() || is_overwritten)
                    && old.bytes() & !new.bytes() == 0
                    && old.time <= new.time
        };
        if is_replaced(displaced, *latest) {
            return;
        }
        // Otherwise a write stays, and so does one of two readers, since a later writer differs from that or the latest.
        let worth = |old: Mark| match is_replaced(old, displaced) || is_replaced(old, *latest) {
            true => 0,
            false => 1 + u8::from(old.class() != displaced.class()) + u8::from(old.class() == Class::Write),
        };
        older[usize::from(worth(older[1]) <= worth(older[0]))] = displaced;
    }

    #[inline(always)]
    fn enter_run(&mut self, run: Range<u64>, this: Mark, settled: Time, meet: &mut impl FnMut(usize, Mark)) {
        if (run.start | run.end).is_multiple_of(4) {
            let this = this.with_bytes(15);
            for word in run.start as usize / 4..run.end as usize / 4 {
                self.enter(word, this, settled, meet);
            }
        } else {
            for part in cut(run, 4) {
                self.enter(part.start as usize / 4, this.with_bytes(bytes_in_word(&part)), settled, meet);
            }
        }
    }
}

impl LdsShadow {
    /// Earlier workgroups' marks are stale, unless time has started again.
    pub fn reset(&mut self, bytes: usize, forgets: bool) {
        if forgets {
            self.words = Words::default();
        }
        let words = bytes.div_ceil(4).max(self.words.latest.len());
        self.words.latest.resize(words, Mark::default());
        self.words.older.resize(words, Default::default());
        self.shift = bytes.next_power_of_two().ilog2().saturating_sub(Footprint::BITS.ilog2());
        (self.bytes, self.viewer, self.logged, self.pruned) = (bytes as u64, None, [0; 4], 0);
        self.tracks.clear();
        self.log.clear();
        self.offsets.clear();
    }

    /// Call it before a block's accesses. Saved offsets last until the next call.
    #[inline]
    pub fn begin(&mut self, order: &Workgroup) {
        if self.offsets.len() + self.log.len() > MOST_LOGGED {
            self.enter_log(Footprint::MAX, None, order);
        }
        if self.pruned != order.rounds() {
            self.prune(order);
        }
        if self.log.is_empty() {
            self.offsets.clear();
        }
    }

    fn prune(&mut self, order: &Workgroup) {
        self.tracks.retain(|track| !track.mark.is_settled(order));
        self.log.retain(|entry| !entry.mark.is_settled(order));
        (self.pruned, self.viewer) = (order.rounds(), None);
        self.sum_up_log();
    }

    fn sum_up_log(&mut self) {
        self.logged = [0; 4];
        self.log.iter().for_each(|entry| self.logged[entry.mark.class() as usize] |= entry.footprint);
    }

    /// The running wave has waited for loads to LDS or stores from it.
    #[inline]
    pub fn note_wait(&mut self, queue: Queue) {
        if queue != Queue::Store && self.own_tracks.iter().any(|tracks| tracks[queue as usize].is_some()) {
            self.viewer = None;
        }
    }

    fn view_from(&mut self, wave: usize, order: &Workgroup) {
        (self.viewer, self.dangers, self.own_tracks) = (Some((wave, order.version)), [0; 4], Default::default());
        for (position, track) in (0..).zip(&self.tracks) {
            if !track.mark.is_behind(wave, order) {
                add_danger(&mut self.dangers, track.mark.class(), track.footprint);
            }
            if track.mark.wave() == wave {
                self.own_tracks[track.mark.class() as usize][track.mark.queue() as usize] = Some(position);
            }
        }
    }

    /// Records an access that lies within LDS. `saved` is where its offsets are in the log, once they are.
    #[inline(always)]
    pub fn enter(
        &mut self,
        this: Mark,
        lanes: &Lanes,
        saved: &mut Option<Range<u32>>,
        order: &Workgroup,
        mut meet: impl FnMut(usize, Mark),
    ) {
        if self.viewer != Some((this.wave(), order.version)) {
            self.view_from(this.wave(), order);
        }
        let (hull, class) = (lanes.hull(), this.class() as usize);
        let footprint = self.footprint(&hull);
        if self.dangers[class] & footprint == 0 {
            let entry = match lanes.is_dense() {
                true => (0..0, hull.start, hull.end - hull.start),
                false => (saved.get_or_insert_with(|| self.save(lanes)).clone(), lanes.base, lanes.bytes.into()),
            };
            self.log.push(Logged {
                mark: this,
                offsets: entry.0,
                base: entry.1 as u32,
                bytes: entry.2 as u32,
                footprint,
                members: None,
            });
            self.logged[class] |= footprint;
        } else {
            let is_near =
                |other: Class| other.conflicts_with(this.class()) && self.logged[other as usize] & footprint != 0;
            if Class::ALL.into_iter().any(is_near) {
                self.enter_log(footprint, Some(this.class()), order);
            }
            for run in lanes.runs() {
                self.words.enter_run(run, this, order.settled.1, &mut meet);
            }
        }
        self.extend_track(this, footprint, order);
    }

    /// Records a sweep that reads within `all`, unless it may meet something there. Says whether it did.
    pub fn log_sweep(
        &mut self,
        first: Mark,
        members: &Arc<[Member]>,
        lanes: &Lanes,
        all: Range<u64>,
        order: &Workgroup,
    ) -> bool {
        if self.viewer != Some((first.wave(), order.version)) {
            self.view_from(first.wave(), order);
        }
        let (footprint, class) = (self.footprint(&all), Class::Read as usize);
        if self.dangers[class] & footprint != 0 {
            return false;
        }
        let (mark, offsets) =
            (Mark { time: first.time.saturating_add(members[members.len() - 1].delay), ..first }, self.save(lanes));
        let (base, bytes, members) = (lanes.base as u32, lanes.bytes, Some(members.clone()));
        self.log.push(Logged { mark, offsets, base, bytes, footprint, members });
        self.logged[class] |= footprint;
        self.extend_track(mark, footprint, order);
        true
    }

    #[inline(always)]
    fn footprint(&self, bytes: &Range<u64>) -> Footprint {
        let [first, last] = [bytes.start, bytes.end - 1].map(|byte| (byte >> self.shift) as u32);
        Footprint::MAX << first & Footprint::MAX >> (Footprint::BITS - 1 - last)
    }

    #[inline(always)]
    fn extend_track(&mut self, mark: Mark, footprint: Footprint, order: &Workgroup) {
        let signals = order.signals(mark.wave());
        let own = &mut self.own_tracks[mark.class() as usize][mark.queue() as usize];
        match own.map(|position| &mut self.tracks[position as usize]).filter(|track| track.signals == signals) {
            Some(track) => (track.mark, track.footprint) = (mark, track.footprint | footprint),
            None => {
                *own = Some(self.tracks.len() as u32);
                self.tracks.push(Track { mark, signals, footprint });
            }
        }
        if mark.queue() != Queue::Lds {
            add_danger(&mut self.dangers, mark.class(), footprint);
        }
    }

    fn save(&mut self, lanes: &Lanes) -> Range<u32> {
        let start = self.offsets.len() as u32;
        if lanes.mask.count_ones() as usize == lanes.offsets.len() {
            self.offsets.extend_from_slice(lanes.offsets);
        } else {
            self.offsets.extend(each_lane(lanes.mask).map(|lane| lanes.offsets[lane]));
        }
        start..self.offsets.len() as u32
    }

    /// Enters the logged accesses near a footprint that a class conflicts with.
    #[inline(never)]
    fn enter_log(&mut self, near: Footprint, class: Option<Class>, order: &Workgroup) {
        let is_near = |entry: &mut Logged| {
            entry.footprint & near != 0 && class.is_none_or(|class| class.conflicts_with(entry.mark.class()))
        };
        for Logged { mark, offsets, base, bytes, members, .. } in self.log.extract_if(.., is_near) {
            let offsets = &self.offsets[offsets.start as usize..offsets.end as usize];
            let alone = [Member { site: mark.site(), distance: 0, delay: 0 }];
            let members = members.as_deref().unwrap_or(&alone);
            for member in members {
                let time = mark.time - members[members.len() - 1].delay + member.delay;
                let mark = Mark::new(member.site, mark.wave(), mark.class(), mark.queue(), time);
                for &offset in if offsets.is_empty() { &[0] } else { offsets } {
                    let start = u64::from(base.wrapping_add(offset).wrapping_add_signed(member.distance));
                    self.words.enter_run(start..start + u64::from(bytes), mark, order.settled.1, &mut |_, _| {});
                }
            }
        }
        self.sum_up_log();
    }
}

#[inline]
fn add_danger(dangers: &mut [Footprint; 4], class: Class, footprint: Footprint) {
    for other in Class::ALL.into_iter().filter(|other| other.conflicts_with(class)) {
        dangers[other as usize] |= footprint;
    }
}
