//! One dispatch's scattered reads of a page that it hasn't written, as in a gather.
//!
//! Each would take a mark of its own, in memory that no cache holds. So those of workgroups that have ended share a bit
//! for each word. They become marks when anything takes a closer look at their page.

use std::ops::Range;

use smallvec::SmallVec;
use wavetank_machine::each_lane;

use super::Lanes;
use super::marks::{GRANULE_BYTES, Granules, Mark, PAGE_GRANULES, View};
use super::shadow::{Page, Regions};
use crate::dispatch::CheckedDispatch;

const MOST_RECENT: usize = 24;
const MOST_SITES: usize = 16;
/// How many lanes ahead to prefetch. Many more would overflow the queue of misses.
const LEAD: usize = 6;

/// What like reads have touched in each granule.
struct Merged {
    mark: Mark,
    words: [u32; PAGE_GRANULES],
}

pub struct Scatter {
    /// The number of its dispatch's first wave. The page's marks are reads of that dispatch, or come before it.
    first_wave: u64,
    /// The reads of workgroups that hadn't ended at the last look, each with its granule.
    recent: SmallVec<[(u32, Mark); 1]>,
    merged: SmallVec<[Merged; 1]>,
}

/// Gives false if there is no room.
#[inline(always)]
fn merge(all: &mut SmallVec<[Merged; 1]>, granule: usize, mark: Mark) -> bool {
    if let Some(known) = all.iter_mut().find(|known| known.mark.is_like(mark)) {
        known.words[granule] |= mark.words;
        return true;
    }
    let words = std::array::from_fn(|at| if at == granule { mark.words } else { 0 });
    (all.len() < MOST_SITES).then(|| all.push(Merged { mark: mark.merged(), words })).is_some()
}

impl Scatter {
    /// Gives false if it has no room.
    #[inline(always)]
    fn enter(&mut self, bytes: &Range<u64>, this: Mark, view: &View) -> bool {
        for this in this.copies(bytes) {
            if !self.enter_copy(Page::granule(bytes.start), this, view) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn enter_copy(&mut self, granule: usize, this: Mark, view: &View) -> bool {
        match self.recent.iter_mut().find(|(_, mark)| view.has_ended(*mark)) {
            Some(ended) => {
                let is_merged = merge(&mut self.merged, ended.0 as usize, ended.1);
                *ended = if is_merged { (granule as u32, this) } else { *ended };
                is_merged
            }
            None => (self.recent.len() < MOST_RECENT).then(|| self.recent.push((granule as u32, this))).is_some(),
        }
    }

    pub fn add_to(&self, granules: &mut Granules) {
        for Merged { mark, words } in &self.merged {
            for (granule, &words) in words.iter().enumerate().filter(|(_, words)| **words != 0) {
                granules.add_read(granule, mark.with_words(words), self.first_wave);
            }
        }
        self.recent.iter().for_each(|&(granule, mark)| granules.add_read(granule as usize, mark, self.first_wave));
    }
}

/// Records those lanes of a plain read that have nothing to show, where there is room. Gives the others.
#[inline(always)]
pub fn gather(regions: &mut Regions, dispatch: &CheckedDispatch, lanes: &Lanes, this: Mark, view: &View) -> u64 {
    let (shadow, mut ahead, mut left) = (&dispatch.checker.shadow, each_lane(lanes.mask), lanes.mask);
    regions.follow(shadow);
    for _ in 0..LEAD {
        ahead.next().inspect(|&lane| regions.prefetch(lanes.of(lane).start));
    }
    for lane in each_lane(lanes.mask) {
        ahead.next().inspect(|&lane| regions.prefetch(lanes.of(lane).start));
        let bytes = lanes.of(lane);
        if bytes.start / GRANULE_BYTES != (bytes.end - 1) / GRANULE_BYTES {
            continue;
        }
        let region = regions.region(shadow, bytes.start);
        let mut page = region.page(bytes.start).lock();
        if page.scatter.as_ref().is_none_or(|scatter| scatter.first_wave != view.agent.waves.start) {
            page.start_scatter(dispatch, this, view);
            region.note_layout(bytes.start, &page);
        }
        if page.undefined.first_in(&bytes).is_none()
            && let Some(scatter) = &mut page.scatter
            && scatter.enter(&bytes, this, view)
        {
            left ^= 1 << lane;
        }
    }
    left
}

impl Page {
    /// A page gets one try in each dispatch, since that takes a look at all its marks.
    #[inline(never)]
    fn start_scatter(&mut self, dispatch: &CheckedDispatch, this: Mark, view: &View) {
        let waves = &view.agent.waves;
        if std::mem::replace(&mut self.last_scatterer, waves.start) == waves.start {
            return;
        }
        let is_harmless = |mark: Mark| match waves.contains(&mark.wave()) {
            true => !mark.class().writes(),
            false => mark.wave() < waves.start && view.follows(mark, this),
        };
        if self.granules().is_none_or(|granules| granules.marks().all(is_harmless))
            && self.spans.iter().all(|span| !span.is_write || dispatch.agent.after.has(span.agent.stamp))
        {
            let (recent, merged) = Default::default();
            self.scatter = Some(Box::new(Scatter { first_wave: waves.start, recent, merged }));
        }
    }
}
