//! The accesses that are remembered of each 128 bytes of global memory.
//!
//! A mark names one instruction of one wave, and the words that it touched. A streaming kernel leaves one or two for
//! each granule. A write takes the place of all that it overwrites, and a read is left out if any later write must
//! race with one that is there.

use std::ops::{Index, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::lanes::bytes_in_word;
use crate::agents::{Agent, WAVE_BITS};
use crate::order::{Clock, Time};
use crate::sites::{Class, SITE_BITS};

pub const GRANULE_BYTES: u64 = 128;
pub const PAGE_GRANULES: usize = 32;
/// Merging writes loses flags, so it waits until they are more than whole words can be.
const MOST_UNMERGED_WRITES: usize = 32;

const CLASS: u32 = WAVE_BITS + SITE_BITS;
const NARROW: u64 = 1 << (CLASS + 2);
const MERGED: u64 = 1 << (CLASS + 3);
const BYTES: u32 = CLASS + 4;
const LAG: u32 = BYTES + 4;
const MOST_LAG: u32 = 15;
/// The bits that must be equal for two marks to merge.
const LIKENESS: u64 = ((1 << LAG) - (1 << WAVE_BITS)) & !MERGED;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    fields: u64,
    pub time: Time,
    /// A bit for each word of the granule.
    pub words: u32,
}

impl Mark {
    /// The wave's stores before `stored` have finished.
    #[inline]
    pub fn new(wave: u64, site: u32, class: Class, is_narrow: bool, time: Time, stored: Time) -> Mark {
        let lag = u64::from(time.saturating_sub(stored).min(MOST_LAG)) << LAG;
        let narrow = if is_narrow { NARROW } else { 0 };
        Mark { fields: wave | u64::from(site) << WAVE_BITS | (class as u64) << CLASS | narrow | lag, time, words: 0 }
    }

    /// That of a workgroup which is checked whole. It has no time, and counts as merged.
    #[inline]
    pub fn of_whole_workgroup(wave: u64, site: u32, class: Class) -> Mark {
        Mark::new(wave, site, class, false, 0, 0).merged()
    }

    #[inline]
    pub fn merged(self) -> Mark {
        Mark { fields: self.fields | MERGED, ..self }
    }

    #[inline]
    pub fn with_words(self, words: u32) -> Mark {
        Mark { words, ..self }
    }

    /// Whether the two could merge, once their workgroups have ended.
    #[inline]
    pub fn is_like(self, other: Mark) -> bool {
        (self.fields ^ other.fields) & LIKENESS == 0
    }

    /// The same access by a later wave.
    #[inline]
    pub fn after(self, waves: u64) -> Mark {
        Mark { fields: self.fields + waves, ..self }
    }

    #[inline]
    pub fn wave(self) -> u64 {
        self.fields % (1 << WAVE_BITS)
    }

    pub fn site(self) -> u32 {
        (self.fields >> WAVE_BITS) as u32 % (1 << SITE_BITS)
    }

    #[inline]
    pub fn class(self) -> Class {
        Class::ALL[(self.fields >> CLASS) as usize % 4]
    }

    #[inline]
    pub fn is_narrow(self) -> bool {
        self.fields & NARROW != 0
    }

    /// Whether it stands for several workgroups that have ended. Its wave and time are then one of theirs.
    pub fn is_merged(self) -> bool {
        self.fields & MERGED != 0
    }

    /// A bit for each byte that it touched in each of its words.
    #[inline]
    pub fn bytes(self) -> u8 {
        (self.fields >> BYTES) as u8 & 15
    }

    /// A time before which its wave's stores had finished, or a later one if that was long ago.
    pub fn stored(self) -> Time {
        self.time - (self.fields >> LAG) as u32
    }

    /// Whether it comes from the same instruction of the same wave.
    pub fn is_from(self, other: Mark) -> bool {
        (self.wave(), self.site(), self.time) == (other.wave(), other.site(), other.time)
    }

    #[inline(always)]
    fn at(self, words: u32, bytes: u8) -> Mark {
        Mark { fields: self.fields & !(15 << BYTES) | u64::from(bytes) << BYTES, words, ..self }
    }

    /// Its copies for a range within one granule: for whole words, and for parts of the first and the last.
    #[inline(always)]
    pub fn copies(self, range: &Range<u64>) -> impl Iterator<Item = Mark> + use<> {
        let (mut start, end) = (range.start % GRANULE_BYTES, (range.end - 1) % GRANULE_BYTES + 1);
        std::iter::from_fn(move || {
            let (first, is_whole) = (start, start % 4 == 0 && end - start >= 4);
            start = if is_whole { end / 4 * 4 } else { end.min(start / 4 * 4 + 4) };
            match is_whole {
                true => Some(self.at(((1u64 << (start / 4)) - (1 << (first / 4))) as u32, 15)),
                false => (first < end).then(|| self.at(1 << (first / 4), bytes_in_word(&(first..start)))),
            }
        })
    }

    pub fn cover(self, range: &Range<u64>, each: impl FnMut(Mark)) {
        self.copies(range).for_each(each);
    }

    /// What it has in common with another.
    #[inline(always)]
    pub fn meet(self, other: Mark) -> Option<Mark> {
        let (words, bytes) = (self.words & other.words, self.bytes() & other.bytes());
        (words != 0 && bytes != 0).then(|| self.at(words, bytes))
    }
}

/// A mark [of a whole workgroup](Mark::of_whole_workgroup), in half the room.
#[derive(Clone, Copy)]
pub struct ShortMark(u64);

impl ShortMark {
    #[inline]
    pub fn of(mark: Mark) -> ShortMark {
        ShortMark(mark.fields)
    }

    #[inline]
    pub fn whole(self) -> Mark {
        Mark { fields: self.0, ..Mark::default() }
    }
}

/// An earlier access that needs a closer look, cut down to what it shares with the present one.
#[derive(Clone, Copy)]
pub struct Suspect {
    pub granule: u64,
    pub mark: Mark,
}

impl Suspect {
    pub fn address(&self) -> u64 {
        self.granule + u64::from(self.mark.words.trailing_zeros() * 4 + self.mark.bytes().trailing_zeros())
    }
}

/// What the running wave knows at a glance.
pub struct View<'a> {
    pub agent: &'a Agent,
    /// The numbers of its workgroup's waves, and what it has seen of those.
    pub workgroup: Range<u64>,
    pub seen: &'a Clock,
    /// The waves of another dispatch that it follows.
    pub followed: Range<u64>,
    /// Whether a barrier alone doesn't make a write visible.
    pub doubts_barriers: bool,
    /// Whether even atomics are suspect.
    pub doubts_atomics: bool,
    /// Whether the access is a store, which leaves nothing of earlier values.
    pub overwrites: bool,
    /// For each workgroup, whether it has ended. Empty once the dispatch has acquired anything.
    pub ended: &'a [AtomicBool],
}

#[derive(PartialEq)]
enum Relation {
    Before,
    /// By a barrier or a flag in LDS.
    BeforeInWorkgroup,
    SameWorkgroup,
    SameDispatch,
    Unknown,
}

impl View<'_> {
    #[inline(always)]
    fn relation(&self, earlier: Mark, this: Mark) -> Relation {
        let wave = earlier.wave();
        if self.agent.waves.contains(&wave) {
            match self.workgroup.contains(&wave) {
                _ if wave == this.wave() => Relation::Before,
                true if earlier.is_merged() => Relation::Before,
                true if earlier.time < self.seen.of((wave - self.workgroup.start) as usize).issued => {
                    Relation::BeforeInWorkgroup
                }
                true => Relation::SameWorkgroup,
                false => Relation::SameDispatch,
            }
        } else if (self.agent.follows_from..self.agent.waves.start).contains(&wave) || self.followed.contains(&wave) {
            Relation::Before
        } else {
            Relation::Unknown
        }
    }

    #[inline(always)]
    pub fn follows(&self, earlier: Mark, this: Mark) -> bool {
        self.relation(earlier, this) == Relation::Before
    }

    #[inline]
    pub fn has_ended(&self, mark: Mark) -> bool {
        self.agent.waves.contains(&mark.wave())
            && self.ended.get(self.agent.workgroup_of(mark.wave()) as usize).is_some_and(|it| it.load(Relaxed))
    }

    #[inline(always)]
    fn suspects(&self, earlier: Mark, this: Mark, relation: &Relation) -> bool {
        let (old, new) = (earlier.class(), this.class());
        match relation {
            Relation::Before => false,
            Relation::BeforeInWorkgroup => self.doubts_barriers && old.writes() && old.conflicts_with(new),
            _ if old.conflicts_with(new) => true,
            _ if !old.writes() && !new.writes() => false,
            Relation::SameWorkgroup => self.doubts_atomics,
            _ => self.doubts_atomics || earlier.is_narrow() || this.is_narrow() || !new.writes(),
        }
    }
}

/// The words that earlier accesses like the present one have touched, by who made them.
#[derive(Default)]
struct Cover {
    /// Words for which any later access that would race with the present one must race with an earlier one.
    enough: u32,
    own_workgroup: u32,
    /// The first other workgroup, with its words.
    other: Option<(u64, u32)>,
}

impl Cover {
    #[inline(always)]
    fn add(&mut self, earlier: Mark, relation: &Relation, view: &View) {
        let others = self.other.map_or(0, |(_, words)| words);
        if *relation == Relation::SameWorkgroup {
            self.enough |= earlier.words & (self.own_workgroup | others);
            self.own_workgroup |= earlier.words;
        } else if *relation == Relation::SameDispatch {
            let workgroup = view.agent.workgroup_of(earlier.wave());
            let (first, words) = self.other.get_or_insert((workgroup, 0));
            *words |= if *first == workgroup { earlier.words } else { 0 };
            let twice = self.own_workgroup | if *first == workgroup { 0 } else { others };
            self.enough |= earlier.words & if view.has_ended(earlier) { !0 } else { twice };
        }
    }
}

/// The marks of a page. Each granule has as many places as the fullest needs, and its empty ones come last.
pub struct Granules(Box<[Mark]>);

impl Default for Granules {
    fn default() -> Granules {
        Granules(Box::new([Mark::default(); PAGE_GRANULES]))
    }
}

impl Index<usize> for Granules {
    type Output = [Mark];

    fn index(&self, granule: usize) -> &[Mark] {
        &self.0[granule * self.depth()..][..self.depth()]
    }
}

/// Moves the marks that have lost all their words behind the others, and counts those.
fn close_gaps(marks: &mut [Mark]) -> usize {
    let mut count = 0;
    for position in 0..marks.len() {
        if marks[position].words != 0 {
            marks.swap(count, position);
            count += 1;
        }
    }
    count
}

impl Granules {
    #[inline(always)]
    fn depth(&self) -> usize {
        self.0.len() / PAGE_GRANULES
    }

    #[inline(always)]
    fn of(&mut self, granule: usize) -> &mut [Mark] {
        let depth = self.depth();
        &mut self.0[granule * depth..][..depth]
    }

    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().copied().filter(|mark| mark.words != 0)
    }

    /// Where its first granule's marks are, and how many bytes each granule's take.
    #[inline]
    pub fn layout(&self) -> (usize, usize) {
        (self.0.as_ptr().addr(), self.depth() * size_of::<Mark>())
    }

    /// Whether reads of a granule have nothing more to show in this dispatch: workgroups that have ended have read all
    /// of it, and all its writes come before the dispatch.
    pub fn is_spent(&self, granule: usize, view: &View) -> bool {
        let (mut read, earlier) = (0, view.agent.follows_from..view.agent.waves.start);
        for &mark in self[granule].iter().take_while(|mark| mark.words != 0) {
            if mark.class().writes() && !earlier.contains(&mark.wave()) && !view.followed.contains(&mark.wave()) {
                return false;
            }
            read |=
                if mark.class() == Class::Read && mark.bytes() == 15 && view.has_ended(mark) { mark.words } else { 0 };
        }
        read == !0
    }

    /// Records an access, and tells of the earlier ones that it may race with. Gives whether those stand in for it.
    #[inline(always)]
    pub fn enter(&mut self, granule: usize, this: Mark, view: &View, mut suspect: impl FnMut(Mark)) -> bool {
        let (marks, mut cover, mut count, mut has_gaps) = (self.of(granule), Cover::default(), 0, false);
        // It must meet the later marks whole, even once it has a place.
        let mut unplaced = this;
        for earlier in marks.iter_mut().take_while(|earlier| earlier.words != 0) {
            count += 1;
            if let Some(shared) = earlier.meet(this) {
                let (relation, is_alike) = (view.relation(*earlier, this), earlier.class() == this.class());
                if view.suspects(*earlier, this, &relation) {
                    suspect(shared);
                }
                let is_before = matches!(relation, Relation::Before | Relation::BeforeInWorkgroup);
                if this.class() == Class::Write || is_alike && (is_before || view.overwrites) {
                    earlier.words &= if shared.bytes() == earlier.bytes() { !this.words } else { !0 };
                } else if is_alike && shared.bytes() == this.bytes() && earlier.is_narrow() == this.is_narrow() {
                    cover.add(*earlier, &relation, view);
                }
            }
            if (earlier.fields, earlier.time) == (this.fields, this.time) {
                earlier.words |= std::mem::take(&mut unplaced.words);
            } else if earlier.words == 0 {
                (*earlier, unplaced.words, has_gaps) = (unplaced, 0, has_gaps || unplaced.words == 0);
            }
        }
        if has_gaps {
            count = close_gaps(&mut marks[..count]);
        }
        unplaced.words &= !cover.enough;
        match marks.get_mut(count) {
            _ if unplaced.words == 0 => {}
            Some(free) => *free = unplaced,
            None => self.add_to_full(granule, unplaced, view),
        }
        unplaced.words == 0 && cover.enough != 0
    }

    /// Records an access only if it can race with nothing, and says so.
    #[inline(always)]
    pub fn enter_unless_suspect(&mut self, granule: usize, this: Mark, view: &View) -> bool {
        let marks = self.of(granule);
        if marks[0].words == 0 {
            marks[0] = this;
            return true;
        }
        let is_suspect = |&earlier: &Mark| {
            earlier.meet(this).is_some() && view.suspects(earlier, this, &view.relation(earlier, this))
        };
        let is_clean = !marks.iter().take_while(|earlier| earlier.words != 0).any(is_suspect);
        if is_clean {
            self.enter(granule, this, view, |_| {});
        }
        is_clean
    }

    #[inline(never)]
    fn add_to_full(&mut self, granule: usize, this: Mark, view: &View) {
        merge(self.of(granule), view);
        self.add(granule, this);
    }

    /// Records an access that has been checked already.
    pub fn add(&mut self, granule: usize, this: Mark) {
        let (depth, count) = (self.depth(), self[granule].iter().take_while(|mark| mark.words != 0).count());
        if count == depth {
            let deeper = if depth < 4 { depth + 1 } else { 2 * depth };
            let mut marks = vec![Mark::default(); deeper * PAGE_GRANULES];
            marks.chunks_mut(deeper).zip(self.0.chunks(depth)).for_each(|(new, old)| new[..depth].copy_from_slice(old));
            self.0 = marks.into();
        }
        self.of(granule)[count] = this;
    }

    /// The same for a read, which stands in for those of all waves before some number.
    pub fn add_read(&mut self, granule: usize, this: Mark, follows_until: u64) {
        for mark in self.of(granule).iter_mut().filter(|mark| mark.wave() < follows_until) {
            let is_covered = mark.class() == this.class() && mark.bytes() & !this.bytes() == 0;
            mark.words &= if is_covered { !this.words } else { !0 };
        }
        close_gaps(self.of(granule));
        self.add(granule, this);
    }

    /// Forgets the accesses to some bytes of one granule.
    pub fn forget(&mut self, granule: usize, range: &Range<u64>) {
        Mark::new(0, 0, Class::Write, false, 0, 0).cover(range, |gone| {
            for mark in self.of(granule).iter_mut().filter(|mark| mark.bytes() & !gone.bytes() == 0) {
                mark.words &= !gone.words;
            }
        });
        close_gaps(self.of(granule));
    }
}

/// Joins like marks of workgroups that have ended, since all that is still to come races with them alike.
fn merge(marks: &mut [Mark], view: &View) {
    let merges_writes = marks.len() > MOST_UNMERGED_WRITES;
    for position in 1..if view.ended.is_empty() { 0 } else { marks.len() } {
        let (earlier, [mark, ..]) = marks.split_at_mut(position) else { continue };
        let is_like = |other: &&mut Mark| other.is_like(*mark) && view.has_ended(**other);
        if (merges_writes || !mark.class().writes())
            && view.has_ended(*mark)
            && let Some(other) = earlier.iter_mut().find(is_like)
        {
            (other.words, other.fields) = (other.words | std::mem::take(&mut mark.words), other.fields | MERGED);
        }
    }
    close_gaps(marks);
}
