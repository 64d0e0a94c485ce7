//! Decides when workgroups are worth fusing, and keeps their fused versions.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_machine::WorkgroupKey;

use super::Link;
use crate::fuse::MOST_INSTRUCTIONS;

/// Fusing a workgroup costs about as much as running this many of them wave by wave.
const BREAK_EVEN: u64 = 1000;
/// A grid's first workgroups are often unlike the rest.
const FIRST_SAMPLE: u64 = 4;
const MOST_VERSIONS: usize = 8;
/// After so many misses in a row, only one workgroup in as many tries the guards.
const MISSES_BEFORE_REST: u64 = 16;

/// The fused code for one kind of workgroup, which all threads share.
#[derive(Clone, Default)]
pub struct Versions {
    pub links: Vec<Arc<Link>>,
    pub attempts: u32,
}

/// One thread's view of them.
#[derive(Default)]
pub struct Record {
    /// The last one that ran is first.
    pub versions: Versions,
    /// Since the last attempt, and since the last workgroup that ran fused.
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
    #[inline]
    pub fn of(&mut self, key: &WorkgroupKey) -> &mut Record {
        if self.present.as_ref().is_none_or(|(present, _)| present != key) {
            self.switch_to(key);
        }
        &mut self.present.as_mut().expect("just set").1
    }

    #[cold]
    fn switch_to(&mut self, key: &WorkgroupKey) {
        let record = Record { misses_in_a_row: 0, ..self.others.remove(key).unwrap_or_default() };
        self.others.extend(self.present.replace((*key, record)));
    }
}

impl Record {
    /// How many of the versions the next workgroup should try.
    #[inline]
    pub fn worth_trying(&self) -> usize {
        let is_resting =
            self.misses_in_a_row > MISSES_BEFORE_REST && !self.misses_in_a_row.is_multiple_of(MISSES_BEFORE_REST);
        if is_resting { 0 } else { self.versions.links.len() }
    }

    #[inline]
    pub fn note_hit(&mut self, version: usize) {
        self.misses_in_a_row = 0;
        if version != 0 {
            self.versions.links[..=version].rotate_right(1);
        }
    }

    /// Counts a workgroup that no version has taken, and tells whether to make one for it. Long ones don't count.
    pub fn note_miss(&mut self, instructions: u64, grid_size: impl FnOnce() -> u64, is_eager: bool) -> bool {
        let since_last = instructions - std::mem::replace(&mut self.instructions, instructions);
        if !is_eager && self.misses_in_a_row != 0 && since_last > MOST_INSTRUCTIONS.into() {
            return false;
        }
        let was_tried = self.worth_trying() == self.versions.links.len();
        (self.misses, self.misses_in_a_row) = (self.misses + 1, self.misses_in_a_row + 1);
        let failures = self.versions.attempts - self.versions.links.len() as u32;
        let is_due = match is_eager {
            true => failures < 2,
            false if failures == 0 && self.misses_in_a_row == FIRST_SAMPLE => grid_size() >= BREAK_EVEN,
            false => self.misses >= BREAK_EVEN << (2 * failures).min(32),
        };
        is_due && was_tried && self.versions.links.len() < MOST_VERSIONS
    }

    /// Takes over the shared versions, after an attempt by this thread or another.
    pub fn update(&mut self, versions: &Versions) {
        *self = Record { versions: versions.clone(), ..Record::default() };
        self.versions.links.reverse();
    }
}
