//! Decides when workgroups are worth fusing, and keeps their fused versions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_machine::{Outline, Workgroup, WorkgroupKey, lock};

use super::Link;
use crate::fuse::MOST_INSTRUCTIONS;

/// Fusing costs about as much as it saves on this many workgroups.
const BREAK_EVEN: u64 = 2000;
/// A grid's first workgroups are often unlike the rest.
const FIRST_SAMPLE: u64 = 4;
const MOST_VERSIONS: usize = 8;
/// Threads share their counts of misses so many times between two attempts.
const REPORTS: u64 = 32;

/// The code for the workgroups that pass one set of guards.
pub struct Version {
    pub link: Link,
    /// Under a tool: see [`Preview`](crate::fuse::Preview).
    pub preview: Option<(Link, Arc<Outline>)>,
}

/// The fused code for one kind of workgroup, which all threads share.
#[derive(Default)]
pub struct Versions {
    links: Mutex<Vec<Arc<Version>>>,
    attempts: AtomicU32,
    /// Since the last attempt.
    misses: AtomicU64,
}

/// One thread's view of them.
pub struct Record {
    shared: Arc<Versions>,
    /// The last one that ran is first.
    pub links: Vec<Arc<Version>>,
    /// Those that `links` came of.
    attempts: u32,
    /// Those that the other threads haven't been told of.
    misses: u64,
    misses_in_a_row: u64,
    /// The thread's count of instructions at the last miss.
    instructions: u64,
}

/// One thread's records. That of the kernel which it is running is at hand.
#[derive(Default)]
pub struct Records {
    present: Option<(WorkgroupKey, Record)>,
    others: FxHashMap<WorkgroupKey, Record>,
}

impl Records {
    /// Makes a key's record the present one.
    #[inline]
    pub fn select(&mut self, key: &WorkgroupKey, shared: impl FnOnce() -> Arc<Versions>) {
        if self.present.as_ref().is_none_or(|(present, _)| present != key) {
            let record = self.others.remove(key).unwrap_or_else(|| Record::new(shared()));
            self.others.extend(self.present.replace((*key, Record { misses_in_a_row: 0, ..record })));
        }
    }

    #[inline]
    pub fn present(&mut self) -> &mut Record {
        &mut self.present.as_mut().expect("a record has been selected").1
    }
}

impl Record {
    fn new(shared: Arc<Versions>) -> Record {
        Record { shared, links: vec![], attempts: 0, misses: 0, misses_in_a_row: 0, instructions: 0 }
    }

    #[inline]
    pub fn note_hit(&mut self, version: usize) {
        self.misses_in_a_row = 0;
        if version != 0 {
            self.links[..=version].rotate_right(1);
        }
    }

    /// Counts a workgroup that no version has taken, and tells whether to make one for it. Long ones don't count.
    pub fn note_miss(&mut self, workgroup: &dyn Workgroup, instructions: u64, is_eager: bool) -> bool {
        let (count, since_last) =
            (1 + workgroup.passed_over(), instructions - std::mem::replace(&mut self.instructions, instructions));
        if self.links.len() == MOST_VERSIONS {
            return false;
        } else if self.shared.attempts.load(Relaxed) != self.attempts {
            return true;
        } else if !is_eager && self.misses_in_a_row != 0 && since_last > count * u64::from(MOST_INSTRUCTIONS) {
            return false;
        }
        let failures = self.attempts - self.links.len() as u32;
        // Each further version is likely to serve fewer workgroups.
        let patience = BREAK_EVEN << (2 * failures + self.links.len() as u32).min(32);
        (self.misses, self.misses_in_a_row) = (self.misses + count, self.misses_in_a_row + 1);
        if self.misses >= patience / REPORTS {
            self.shared.misses.fetch_add(std::mem::take(&mut self.misses), Relaxed);
        }
        match is_eager {
            true => failures < 2,
            false
                if failures == 0 && self.misses_in_a_row == FIRST_SAMPLE && workgroup.grid_size() >= 4 * BREAK_EVEN =>
            {
                true
            }
            false => self.shared.misses.load(Relaxed) >= patience,
        }
    }

    /// Tries to make another version, unless some thread has tried meanwhile, and tells whether there is a new one.
    /// `fuse` is given the number of the attempt.
    pub fn attempt(&mut self, fuse: impl FnOnce(u32) -> Option<Version>) -> bool {
        let mut links = lock(&self.shared.links);
        if self.shared.attempts.load(Relaxed) == self.attempts {
            links.extend(fuse(self.attempts).map(Arc::new));
            self.shared.attempts.fetch_add(1, Relaxed);
            self.shared.misses.store(0, Relaxed);
        }
        let has_grown = links.len() > self.links.len();
        (self.links, self.attempts) = (links.iter().rev().cloned().collect(), self.shared.attempts.load(Relaxed));
        self.misses_in_a_row = 0;
        has_grown
    }
}
