//! The order between workgroups: which global addresses each wave has released and acquired.
//!
//! A vector clock for each address would grow with the grid, and be copied at every acquire. So workgroups only keep
//! logs, in which an acquire follows every earlier release of an address that it read. When two accesses meet, the
//! later one's acquires are compared with the earlier one's releases, and only if that fails with everybody's.
//!
//! Logs are bounded by merging entries. That only ever adds order, so it may hide a race but never invents one.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::*};

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use wavetank_machine::lock;

use super::{Clock, Progress, Time};

const SHARDS: usize = 16;
/// Of each kind in a workgroup. It is several times the most waves, so that merging each wave's pairs gains room.
const MOST_ENTRIES: usize = 192;
/// The entries that searches through third workgroups may visit in a dispatch, besides [`SEARCHES_AN_ENTRY`].
const FREE_SEARCHES: u64 = 1 << 22;
const SEARCHES_AN_ENTRY: u64 = 16;

#[derive(Clone)]
pub struct Release {
    pub addresses: Range<u64>,
    /// Acquires with a greater ticket follow it.
    pub ticket: u64,
    pub wave: usize,
    /// How far that wave had got, and what it knew of the others.
    pub own: Progress,
    pub seen: Clock,
}

#[derive(Clone)]
pub struct Acquire {
    pub addresses: Range<u64>,
    pub ticket: u64,
    pub wave: usize,
    pub time: Time,
    /// See [`Workgroup::has_clean_caches`](super::Workgroup::has_clean_caches).
    pub has_clean_caches: bool,
}

impl Release {
    pub fn progress_of(&self, wave: usize) -> &Progress {
        if wave == self.wave { &self.own } else { self.seen.of(wave) }
    }

    pub fn overlaps(&self, addresses: &Range<u64>) -> bool {
        self.addresses.start < addresses.end && addresses.start < self.addresses.end
    }

    fn absorb(&mut self, other: &Release) {
        (self.addresses, self.ticket) = (hull(&self.addresses, &other.addresses), self.ticket.min(other.ticket));
        self.own.join(&other.own);
        self.seen.join(&other.seen);
    }
}

impl Acquire {
    fn absorb(&mut self, other: &Acquire) {
        self.addresses = hull(&self.addresses, &other.addresses);
        (self.ticket, self.time) = (self.ticket.max(other.ticket), self.time.min(other.time));
        self.has_clean_caches |= other.has_clean_caches;
    }
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// Merges neighbouring entries of the same wave in pairs.
fn halve<T>(entries: &mut Vec<T>, key: impl Fn(&T) -> (usize, u64, u64), absorb: impl Fn(&mut T, &T)) {
    entries.sort_by_key(&key);
    let mut has_absorbed = false;
    entries.dedup_by(|next, kept| {
        has_absorbed = !has_absorbed && key(next).0 == key(kept).0;
        if has_absorbed {
            absorb(kept, next);
        }
        has_absorbed
    });
}

#[derive(Default)]
struct Log {
    releases: Vec<Release>,
    acquires: Vec<Acquire>,
}

/// For each address, the greatest ticket with which it has been acquired on some wave's behalf.
#[derive(Default)]
pub struct Knowledge(RangeMap<u64, u64>);

impl Knowledge {
    fn add(&mut self, Acquire { addresses, ticket, .. }: &Acquire) {
        let greater: Vec<_> =
            self.0.overlapping(addresses).filter(|it| it.1 > ticket).map(|(part, &it)| (part.clone(), it)).collect();
        self.0.insert(addresses.clone(), *ticket);
        self.0.extend(greater);
    }

    fn follows(&self, release: &Release) -> bool {
        self.0.overlapping(&release.addresses).any(|(_, &ticket)| ticket > release.ticket)
    }

    pub fn reaches(&self, addresses: &Range<u64>) -> bool {
        self.0.overlaps(addresses)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The logs of one dispatch, by workgroup.
#[derive(Default)]
pub struct Releases {
    shards: [Mutex<FxHashMap<u64, Log>>; SHARDS],
    tickets: AtomicU64,
    searched: AtomicU64,
}

impl Releases {
    fn with_log<T>(&self, workgroup: u64, work: impl FnOnce(&mut Log) -> T) -> T {
        work(lock(&self.shards[workgroup as usize % SHARDS]).entry(workgroup).or_default())
    }

    fn read_log<T: Default>(&self, workgroup: u64, work: impl FnOnce(&Log) -> T) -> T {
        lock(&self.shards[workgroup as usize % SHARDS]).get(&workgroup).map(work).unwrap_or_default()
    }

    /// The ticket for a release that is yet to reach memory. It is 0 until the dispatch's first acquire.
    #[inline]
    pub fn ticket_to_release(&self) -> u64 {
        self.tickets.load(SeqCst)
    }

    /// The ticket for an acquire that has read memory.
    pub fn ticket_to_acquire(&self) -> u64 {
        self.tickets.fetch_add(1, SeqCst) + 1
    }

    /// `is_repeat` says that the wave has done nothing but synchronise since its last release, as when it spins.
    pub fn release(&self, workgroup: u64, new: Release, is_repeat: bool) {
        self.with_log(workgroup, |Log { releases, .. }| {
            let last = releases.iter_mut().rfind(|last| last.wave == new.wave);
            let is_same = |last: &&mut Release| match last.ticket == new.ticket {
                true => last.overlaps(&new.addresses),
                false => last.addresses == new.addresses && (is_repeat || last.own.issued == new.own.issued),
            };
            if let Some(last) = last.filter(is_same) {
                return last.absorb(&new);
            }
            if releases.len() == MOST_ENTRIES {
                halve(releases, |it| (it.wave, it.addresses.start, it.ticket), Release::absorb);
            }
            // Most workgroups have one entry, and a grid may have millions.
            releases.reserve_exact(usize::from(releases.is_empty()));
            releases.push(new);
        });
    }

    /// `since` is the time of the wave's last fence or release: a later acquire of the same addresses is a spin.
    pub fn acquire(&self, workgroup: u64, new: Acquire, since: Time) {
        self.with_log(workgroup, |Log { acquires, .. }| {
            let last = acquires.iter_mut().rfind(|last| last.wave == new.wave);
            if let Some(last) = last.filter(|last| last.addresses == new.addresses && last.time > since) {
                return last.absorb(&new);
            }
            if acquires.len() == MOST_ENTRIES {
                halve(acquires, |it| (it.wave, it.addresses.start, it.ticket), Acquire::absorb);
            }
            acquires.reserve_exact(usize::from(acquires.is_empty()));
            acquires.push(new);
        });
    }

    /// What some of a workgroup's acquires have read.
    pub fn knowledge(&self, workgroup: u64, counts: impl Fn(&Acquire) -> bool) -> Knowledge {
        let mut knowledge = Knowledge::default();
        self.read_log(workgroup, |log| log.acquires.iter().filter(|it| counts(it)).for_each(|it| knowledge.add(it)));
        knowledge
    }

    /// Whether a workgroup has made a release that `suits`, and that some knowledge follows if any is given.
    pub fn has(&self, workgroup: u64, knowledge: Option<&Knowledge>, suits: impl Fn(&Release) -> bool) -> bool {
        let is_followed = |release: &Release| knowledge.is_none_or(|knowledge| knowledge.follows(release));
        self.read_log(workgroup, |log| log.releases.iter().rev().any(|it| suits(it) && is_followed(it)))
    }

    /// Adds what those whom it follows had acquired. Gives false if the dispatch has searched too much for that.
    pub fn close(&self, knowledge: &mut Knowledge) -> bool {
        if self.searched.load(Relaxed) > FREE_SEARCHES + SEARCHES_AN_ENTRY * self.ticket_to_release() {
            return false;
        }
        let mut relays = vec![];
        for shard in &self.shards {
            for (&workgroup, log) in lock(shard).iter().filter(|(_, log)| !log.acquires.is_empty()) {
                relays.extend(log.releases.iter().map(|release| (workgroup, release.clone())));
            }
        }
        self.searched.fetch_add(relays.len() as u64, Relaxed);
        // What a release passes on was acquired before it, so one pass from the last to the first finds all.
        relays.sort_unstable_by_key(|(_, release)| !release.ticket);
        for (workgroup, release) in &relays {
            if knowledge.follows(release) {
                let is_passed_on = |acquire: &&Acquire| acquire.time < release.progress_of(acquire.wave).issued;
                self.read_log(*workgroup, |log| {
                    log.acquires.iter().filter(is_passed_on).for_each(|acquire| knowledge.add(acquire));
                });
            }
        }
        true
    }
}
