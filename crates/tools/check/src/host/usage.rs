//! What a dispatch has done to memory that the host can reach, by the marks that it has left in the shadow.

use std::ops::Range;

use rustc_hash::FxHashSet;
use wavetank_device::tool::Watch;
use wavetank_device::{Program, Running};
use wavetank_findings::Party;
use wavetank_machine::lock;

use super::polling::may_set_flag;
use super::{PAGE, Stamp, Underway};
use crate::Checker;
use crate::dispatch::MOST_ARGUMENT_BYTES;
use crate::memory::{Regions, cut};
use crate::sites::{Class, Site};

/// The offset of `kernarg_size` in a kernel descriptor.
const KERNARG_SIZE: u64 = 8;
/// How much is searched, smallest first, of the allocations that no argument points to.
const MOST_UNNAMED_BYTES: u64 = 4 << 20;
const MOST_FLAG_WORDS: u32 = 2;
const WORD: u64 = 4;

#[derive(Default)]
pub(super) struct Usage {
    /// Each run of pages, with the accesses of the host's that could conflict there.
    pub pages: Vec<(Range<u64>, Watch)>,
    /// Whether it has made a write that the host may poll for.
    pub has_signalled: bool,
}

/// A kernel's arguments, cut into words that may be pointers.
pub(super) fn argument_words(running: &Running) -> Option<Vec<u64>> {
    let Program::Descriptor(call) = &running.dispatch.program else { return None };
    let (memory, mut size) = (running.device.memory().pin(), [0; 4]);
    memory.read(call.descriptor + KERNARG_SIZE, &mut size).ok()?;
    let mut bytes = vec![0; u64::from(u32::from_le_bytes(size)).min(MOST_ARGUMENT_BYTES) as usize];
    memory.read(call.kernarg, &mut bytes).ok()?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
}

/// The allocations that are worth searching after a kernel with these arguments.
pub(super) fn candidates(mut all: Vec<Range<u64>>, arguments: &[u64]) -> Vec<Range<u64>> {
    let mut left = MOST_UNNAMED_BYTES;
    all.sort_unstable_by_key(|it| it.end - it.start);
    all.retain(|it| {
        arguments.iter().any(|word| (it.start..=it.end).contains(word))
            || left.checked_sub((it.end - it.start).next_multiple_of(PAGE)).inspect(|&rest| left = rest).is_some()
    });
    all
}

impl Checker {
    pub(super) fn usage(&self, &Underway { stamp, ref ranges, ref running, .. }: &Underway) -> Usage {
        let mut writes = FxHashSet::default();
        let (mut usage, mut own, mut other) = (Usage::default(), 0..0, 0..0);
        let mut is_own = |wave: u64| {
            if !own.contains(&wave) && own.is_empty() && !other.contains(&wave) {
                let agent = lock(&self.history).of_wave(wave);
                *if agent.stamp == stamp { &mut own } else { &mut other } = agent.waves.clone();
            }
            own.contains(&wave)
        };
        Regions::default().each_page(&self.shadow, ranges.iter().cloned(), |page, part| {
            let marks = page.granules().into_iter().flat_map(|granules| granules.marks());
            let mut watch = Watch::Nothing;
            for mark in marks.filter(|mark| is_own(mark.wave())) {
                let class = mark.class();
                if class.writes() && (class.is_atomic() || mark.words.count_ones() <= MOST_FLAG_WORDS) {
                    writes.insert(mark.site());
                }
                watch = watch.max(match (class.writes(), class.is_atomic()) {
                    (true, _) => Watch::Everything,
                    (false, false) => Watch::Writes,
                    (false, true) => Watch::Nothing,
                });
            }
            match usage.pages.last_mut() {
                Some((last, same)) if last.end == part.start && *same == watch => last.end = part.end,
                _ => usage.pages.extend((watch != Watch::Nothing).then_some((part, watch))),
            }
        });
        usage.has_signalled =
            writes.into_iter().any(|it| self.site(it).is_none_or(|site| may_set_flag(&site, running)));
        usage
    }

    fn site(&self, number: u32) -> Option<Site> {
        Some(lock(&self.sites).all()[number.checked_sub(1)? as usize])
    }

    /// The first atomic update of a range by one of some dispatches, with its address and that dispatch.
    pub(super) fn update_by(&self, stamps: &[Stamp], range: &Range<u64>) -> Option<(u64, Stamp, Party)> {
        let mut first = None;
        Regions::default().each_page(&self.shadow, std::iter::once(range.clone()), |page, part| {
            let Some(granules) = page.granules().filter(|_| first.is_none()) else { return };
            first = cut(part, WORD).find_map(|word| {
                // A mark has a bit for each word of its granule.
                let (index, granule_words) = (word.start % PAGE / WORD, u64::from(u32::BITS));
                let marks = granules[(index / granule_words) as usize].iter().copied();
                let mut updates =
                    marks.filter(|it| it.class() == Class::AtomicWrite && it.words >> (index % granule_words) & 1 != 0);
                updates.find_map(|mark| {
                    let (agent, site) = (lock(&self.history).of_wave(mark.wave()), self.site(mark.site())?);
                    let party =
                        Party { pc: site.pc, role: site.role(), wave: agent.id_of(mark.wave()), ..Party::default() };
                    stamps.contains(&agent.stamp).then_some((word.start, agent.stamp, party))
                })
            });
        });
        first
    }
}
