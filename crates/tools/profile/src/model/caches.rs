//! The L1 and L2 caches.
//!
//! The emulator runs workgroups one after another, where hardware runs hundreds side by side, and they share L2. So the
//! lines that waves touch are first recorded, and then replayed with all resident waves taking turns.

use rustc_hash::FxHashMap;

use super::scaled;
use crate::record::Site;
use crate::{AccessKind, Hardware};

const WAYS: usize = 16;
/// A dispatch of up to this many workgroups is followed whole. Of a larger one, a 16th is, but no fewer than this.
const FEWEST_WORKGROUPS: u64 = 64;
/// The accesses that are recorded in a dispatch, shared out among the waves.
const MOST_ACCESSES: u64 = 1 << 16;
const FEWEST_ACCESSES_A_WAVE: u64 = 64;

/// The lines that one wave has touched.
#[derive(Default)]
pub struct Trace {
    /// The instruction, what it does, and where its lines end.
    pub accesses: Vec<(u64, AccessKind, u32)>,
    lines: Vec<u64>,
    /// Whether the wave went on past the end.
    pub is_cut_short: bool,
}

impl Trace {
    pub fn push(&mut self, site: &Site, lines: &[u64]) {
        self.lines.extend_from_slice(lines);
        self.accesses.push((site.pc, site.kind, self.lines.len() as u32));
    }

    fn get(&self, index: usize) -> (u64, AccessKind, &[u64]) {
        let (pc, kind, end) = self.accesses[index];
        let start = index.checked_sub(1).map_or(0, |before| self.accesses[before].2);
        (pc, kind, &self.lines[start as usize..end as usize])
    }
}

/// What became of some requests for lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheUse {
    pub lines: u64,
    pub l1_hits: u64,
    pub l2_hits: u64,
    /// The lines that L2 fetches from memory, or will have to write back.
    pub memory_lines: u64,
}

impl CacheUse {
    /// That of lines which miss everywhere.
    pub fn of_misses(lines: u64) -> CacheUse {
        CacheUse { lines, memory_lines: lines, ..CacheUse::default() }
    }

    /// The same rates for another number of lines.
    pub fn scaled_to(self, lines: u64) -> CacheUse {
        let scale = |count| scaled(count, lines, self.lines);
        let l1_hits = scale(self.l1_hits);
        let l2_hits = scale(self.l1_hits + self.l2_hits) - l1_hits;
        CacheUse { lines, l1_hits, l2_hits, memory_lines: scale(self.memory_lines) }
    }
}

/// Where hardware would run a dispatch's workgroups, and which of them the model follows.
/// Workgroups go to the dies in turn, and on each die to its compute units in turn.
#[derive(Clone, Copy)]
pub struct Placement {
    dies: u64,
    units_a_die: u64,
    resident_a_die: u64,
    waves_a_workgroup: u64,
    /// The followed workgroups are the first so many multiples of `stride`.
    pub followed: u64,
    stride: u64,
}

impl Placement {
    /// `resident` is how many workgroups the whole GPU holds at once.
    pub fn new(hardware: &Hardware, workgroups: u64, waves_a_workgroup: u64, resident: u64) -> Placement {
        let dies = u64::from(hardware.dies);
        let resident_a_die = (resident / dies).max(1);
        // Dies share no cache, so one of them stands for all. A second round of workgroups finds it warm.
        let stride = if workgroups <= FEWEST_WORKGROUPS { 1 } else { dies };
        let wanted = (workgroups / 16).min(2 * resident_a_die).max(FEWEST_WORKGROUPS);
        let (followed, units_a_die) =
            (wanted.min(workgroups.div_ceil(stride)), u64::from(hardware.compute_units) / dies);
        Placement { dies, units_a_die, resident_a_die, waves_a_workgroup, followed, stride }
    }

    /// How many accesses of each followed wave are recorded.
    pub fn accesses_a_wave(self) -> u32 {
        (MOST_ACCESSES / (self.followed * self.waves_a_workgroup).max(1)).max(FEWEST_ACCESSES_A_WAVE) as u32
    }

    /// A wave's position among those that are followed.
    #[inline]
    pub fn position(self, workgroup: u64, wave: u32) -> Option<u32> {
        let is_followed = workgroup < self.followed * self.stride && workgroup.is_multiple_of(self.stride);
        is_followed.then(|| (workgroup / self.stride * self.waves_a_workgroup) as u32 + wave)
    }

    /// The die and the round in which a followed wave runs, and its compute unit.
    fn locate(self, position: u32) -> ((u64, u64), usize) {
        let workgroup = u64::from(position) / self.waves_a_workgroup * self.stride;
        let on_die = workgroup / self.dies;
        ((workgroup % self.dies, on_die / self.resident_a_die), (on_die % self.units_a_die) as usize)
    }

    /// Runs the traces through caches that start empty, and gives the outcome for each instruction.
    pub fn replay(self, hardware: &Hardware, mut traces: Vec<(u32, Trace)>) -> FxHashMap<u64, CacheUse> {
        traces.sort_unstable_by_key(|&(position, _)| (self.locate(position).0, position));
        let mut uses = FxHashMap::<u64, CacheUse>::default();
        let same = |one: &(u32, Trace), other: &(u32, Trace)| [one, other].map(|wave| self.locate(wave.0).0);
        for die in traces.chunk_by(|one, other| matches!(same(one, other), [a, b] if a.0 == b.0)) {
            let mut requests = vec![0; self.units_a_die as usize];
            for (position, trace) in die.iter() {
                requests[self.locate(*position).1] += trace.lines.len();
            }
            let cache =
                |bytes: u64, requests| Cache::new((bytes / u64::from(hardware.line_bytes())) as usize, requests);
            let mut l1: Vec<Cache> = requests.iter().map(|&count| cache(hardware.l1_bytes(), count)).collect();
            let mut l2 = cache(u64::from(hardware.l2_kib) << 10, requests.iter().sum());
            for round in die.chunk_by(|one, other| matches!(same(one, other), [a, b] if a == b)) {
                let mut waves: Vec<_> = round.iter().map(|(position, it)| (self.locate(*position).1, it)).collect();
                for turn in 0.. {
                    waves.retain(|(_, trace)| turn < trace.accesses.len());
                    if waves.is_empty() {
                        break;
                    }
                    for &(unit, trace) in &waves {
                        let (pc, kind, lines) = trace.get(turn);
                        request(kind, lines, &mut l1[unit], &mut l2, uses.entry(pc).or_default());
                    }
                }
            }
        }
        uses
    }
}

/// L1 serves only loads. L2 writes back, and takes a stored line without fetching it.
fn request(kind: AccessKind, lines: &[u64], l1: &mut Cache, l2: &mut Cache, outcome: &mut CacheUse) {
    outcome.lines += lines.len() as u64;
    for &line in lines {
        if kind == AccessKind::Load && l1.touch(line, false).is_some() {
            outcome.l1_hits += 1;
            continue;
        }
        let found = l2.touch(line, kind != AccessKind::Load);
        let is_fetched = found.is_none() && kind != AccessKind::Store;
        let turns_dirty = kind != AccessKind::Load && found != Some(true);
        outcome.l2_hits += u64::from(found.is_some());
        outcome.memory_lines += u64::from(is_fetched) + u64::from(turns_dirty);
    }
}

/// Hashed sets of lines, each with its most recently used first. An entry is a line's number plus one, and a dirty bit.
struct Cache(Vec<[u64; WAYS]>);

impl Cache {
    /// A cache that few requests can't fill needs only enough sets to hold them all.
    fn new(lines: usize, requests: usize) -> Cache {
        Cache(vec![[0; WAYS]; (lines / WAYS).min(requests.div_ceil(2)).max(1)])
    }

    /// Brings a line in. If it was there already, tells whether it was dirty.
    fn touch(&mut self, line: u64, writes: bool) -> Option<bool> {
        let hash = line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let index = (hash * self.0.len() as u64) >> 32;
        let (set, tag) = (&mut self.0[index as usize], line + 1);
        let mut moving = tag << 1 | u64::from(writes);
        for way in 0..WAYS {
            moving = std::mem::replace(&mut set[way], moving);
            if moving >> 1 == tag {
                set[0] |= moving & 1;
                return Some(moving & 1 == 1);
            }
            if moving == 0 {
                break;
            }
        }
        None
    }
}
