//! The shadow of global memory, by pages: which bytes are undefined, and who has accessed them.
//!
//! What is the same throughout a page or a region is kept once, so only the pages that kernels touch cost much.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavetank_machine::lock;

use super::claims::Claim;
use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Granules, PAGE_GRANULES};
use super::scatter::Scatter;
use crate::agents::Agent;

pub const PAGE_BYTES: u64 = PAGE_GRANULES as u64 * GRANULE_BYTES;
const REGION_PAGES: usize = 512;
const REGION_BYTES: u64 = PAGE_BYTES * REGION_PAGES as u64;
/// Once so many regions have gone, the allocator is asked to give their memory back.
const REGIONS_TO_TRIM: u64 = 8;
const WAYS: usize = 64;
const CACHE_LINE: usize = 64;

/// A page's undefined bytes.
#[derive(Default)]
pub enum Undefined {
    #[default]
    None,
    All,
    /// A bit for each.
    Some(Box<[u64; PAGE_BYTES as usize / 64]>),
}

/// The words of [`Undefined::Some`] that hold a range, each with its bits there.
#[inline(always)]
fn bits_of(range: &Range<u64>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let place =
        |part: Range<u64>| (part.start % PAGE_BYTES / 64, u64::MAX >> (64 - (part.end - part.start)), part.start);
    cut(range.clone(), 64).map(place).map(|(index, bits, start)| (index as usize, bits << (start % 64)))
}

impl Undefined {
    #[inline(always)]
    pub fn first_in(&self, range: &Range<u64>) -> Option<u64> {
        match self {
            Undefined::None => None,
            Undefined::All => Some(range.start),
            Undefined::Some(all) => {
                bits_of(range).find(|&(index, bits)| all[index] & bits != 0).map(|(index, bits)| {
                    range.start / PAGE_BYTES * PAGE_BYTES
                        + index as u64 * 64
                        + u64::from((all[index] & bits).trailing_zeros())
                })
            }
        }
    }

    #[inline]
    pub fn has(&self, address: u64) -> bool {
        self.first_in(&(address..address + 1)).is_some()
    }

    #[inline(always)]
    pub fn set(&mut self, range: &Range<u64>, is_undefined: bool) {
        if is_undefined || !matches!(self, Undefined::None) {
            self.change(range, is_undefined);
        }
    }

    fn change(&mut self, range: &Range<u64>, is_undefined: bool) {
        match self {
            Undefined::All if is_undefined => return,
            _ if range.end - range.start == PAGE_BYTES => {
                return *self = if is_undefined { Undefined::All } else { Undefined::None };
            }
            Undefined::None => *self = Undefined::Some(Box::new([0; _])),
            Undefined::All => *self = Undefined::Some(Box::new([!0; _])),
            Undefined::Some(_) => {}
        }
        let Undefined::Some(all) = self else { return };
        for (index, bits) in bits_of(range) {
            all[index] = if is_undefined { all[index] | bits } else { all[index] & !bits };
        }
        if range.end.is_multiple_of(PAGE_BYTES) && all.iter().all(|&bits| bits == 0) {
            *self = Undefined::None;
        }
    }
}

/// Part of a page that something other than a kernel has accessed.
pub struct Span {
    pub agent: Arc<Agent>,
    pub offsets: Range<u16>,
    pub is_write: bool,
}

impl Span {
    #[inline]
    pub fn offsets_of(range: &Range<u64>) -> Range<u16> {
        (range.start % PAGE_BYTES) as u16..((range.end - 1) % PAGE_BYTES) as u16 + 1
    }

    /// The first byte that it shares with a range of its page.
    #[inline]
    pub fn first_in(&self, range: &Range<u64>) -> Option<u64> {
        let Range { start, end } = Span::offsets_of(range);
        let first = start.max(self.offsets.start);
        (first < end.min(self.offsets.end)).then(|| range.start + u64::from(first - start))
    }
}

/// What a gather needs comes first, beside the lock.
#[derive(Default)]
#[repr(C)]
pub struct Page {
    /// Only while it has no claims, and no span that its dispatch doesn't follow.
    pub(super) scatter: Option<Box<Scatter>>,
    pub undefined: Undefined,
    granules: Option<Granules>,
    /// Only while it has no marks.
    pub claims: Vec<Claim>,
    /// The first wave of the last dispatch that wanted one.
    pub(super) last_scatterer: u64,
    pub spans: SmallVec<[Span; 1]>,
}

impl Page {
    #[inline(always)]
    pub fn granule(address: u64) -> usize {
        (address / GRANULE_BYTES) as usize % PAGE_GRANULES
    }

    #[inline(always)]
    pub fn has_marks(&self) -> bool {
        self.granules.is_some() || self.scatter.is_some()
    }

    /// Kernels' accesses, if there are any.
    pub fn granules(&mut self) -> Option<&mut Granules> {
        (self.has_marks() || !self.claims.is_empty()).then(|| self.granules_to_enter())
    }

    #[inline(always)]
    pub fn granules_to_enter(&mut self) -> &mut Granules {
        let granules = self.granules.get_or_insert_with(|| {
            let mut granules = Granules::default();
            std::mem::take(&mut self.claims).iter().for_each(|claim| claim.add_to(&mut granules));
            granules
        });
        if let Some(scatter) = self.scatter.take() {
            scatter.add_to(granules);
        }
        granules
    }

    pub fn add_span(&mut self, span: Span) {
        if self.scatter.is_some() {
            self.granules_to_enter();
        }
        self.spans.push(span);
    }

    /// Forgets kernels' accesses to a range.
    pub fn forget_marks(&mut self, range: &Range<u64>) {
        if range.end - range.start == PAGE_BYTES {
            (self.granules, self.claims, self.scatter) = (None, vec![], None);
        } else if let Some(granules) = self.granules() {
            cut(range.clone(), GRANULE_BYTES).for_each(|part| granules.forget(Page::granule(part.start), &part));
        }
    }

    fn forget_accesses(&mut self, range: &Range<u64>) {
        self.forget_marks(range);
        let Range { start, end } = Span::offsets_of(range);
        for span in std::mem::take(&mut self.spans) {
            let rests =
                [span.offsets.start..span.offsets.end.min(start), span.offsets.start.max(end)..span.offsets.end];
            let rests = rests.into_iter().filter(|rest| !rest.is_empty());
            self.spans.extend(rests.map(|offsets| Span { agent: span.agent.clone(), offsets, ..span }));
        }
    }
}

/// It is held for nanoseconds, and letting go of it is a plain store.
type PageLock = spin::mutex::SpinMutex<Page, spin::Yield>;

pub struct Region {
    pages: Box<[PageLock]>,
    /// Where each page's marks were last seen, with the bytes of one granule's above that, or where its scatter
    /// was. It is only for prefetching.
    layouts: Box<[AtomicU64]>,
}

const ADDRESS_BITS: u32 = 48;

impl Region {
    #[inline(always)]
    pub fn page(&self, address: u64) -> &PageLock {
        &self.pages[(address / PAGE_BYTES) as usize % REGION_PAGES]
    }

    #[inline(always)]
    pub fn note_layout(&self, address: u64, page: &Page) {
        let scatter = page.scatter.as_deref().map(|scatter| (std::ptr::from_ref(scatter).addr(), 0));
        if let Some((start, step)) = scatter.or_else(|| page.granules.as_ref().map(Granules::layout)) {
            self.layout(address).store(start as u64 | (step as u64) << ADDRESS_BITS, Relaxed);
        }
    }

    #[inline(always)]
    fn layout(&self, address: u64) -> &AtomicU64 {
        &self.layouts[(address / PAGE_BYTES) as usize % REGION_PAGES]
    }
}

#[derive(Clone)]
enum Entry {
    /// Nobody has touched any of it.
    Undefined,
    Region(Arc<Region>),
}

/// Memory that has no entry is defined.
#[derive(Default)]
pub struct Shadow {
    entries: Mutex<FxHashMap<u64, Entry>>,
    /// Counts the regions that have gone.
    generation: AtomicU64,
}

impl Shadow {
    fn region(&self, address: u64) -> Arc<Region> {
        let (number, mut entries) = (address / REGION_BYTES, lock(&self.entries));
        let is_undefined = match entries.get(&number) {
            Some(Entry::Region(region)) => return region.clone(),
            entry => entry.is_some(),
        };
        let page =
            |_| Page { undefined: if is_undefined { Undefined::All } else { Undefined::None }, ..Page::default() };
        let layouts = (0..REGION_PAGES).map(|_| 0.into()).collect();
        let region = Arc::new(Region { pages: (0..REGION_PAGES).map(page).map(PageLock::new).collect(), layouts });
        entries.insert(number, Entry::Region(region.clone()));
        region
    }

    fn entry(&self, address: u64) -> Option<Entry> {
        lock(&self.entries).get(&(address / REGION_BYTES)).cloned()
    }

    /// Visits each page's part of a range.
    pub(super) fn each_page(&self, range: Range<u64>, mut visit: impl FnMut(&mut Page, Range<u64>)) {
        for part in cut(range, REGION_BYTES) {
            let region = self.region(part.start);
            cut(part, PAGE_BYTES).for_each(|part| visit(&mut region.page(part.start).lock(), part));
        }
    }

    /// Sets a range's definedness, and forgets who has accessed it.
    pub fn reset(&self, range: Range<u64>, is_undefined: bool) {
        let before = self.generation.load(Relaxed);
        for part in cut(range, REGION_BYTES) {
            if part.end - part.start == REGION_BYTES {
                let (number, mut entries) = (part.start / REGION_BYTES, lock(&self.entries));
                let old = if is_undefined { entries.insert(number, Entry::Undefined) } else { entries.remove(&number) };
                self.generation.fetch_add(matches!(old, Some(Entry::Region(_))).into(), Release);
            } else if is_undefined || self.entry(part.start).is_some() {
                self.each_page(part, |page, part| {
                    page.undefined.set(&part, is_undefined);
                    page.forget_accesses(&part);
                });
            }
        }
        if self.generation.load(Relaxed) / REGIONS_TO_TRIM != before / REGIONS_TO_TRIM {
            // SAFETY: it only gives free memory back to the system.
            #[allow(unsafe_code, reason = "pages' marks are too small for glibc to return by itself")]
            unsafe {
                libc::malloc_trim(0)
            };
        }
    }

    /// Makes a range defined, and gives its shadow back.
    pub fn forget(&self, range: Range<u64>) {
        self.reset(range, false);
    }

    /// Sets a range's definedness, and still knows who has accessed it.
    pub fn define(&self, range: Range<u64>, is_undefined: bool) {
        for part in cut(range, REGION_BYTES).filter(|part| is_undefined || self.entry(part.start).is_some()) {
            self.each_page(part, |page, part| page.undefined.set(&part, is_undefined));
        }
    }

    /// The runs of undefined bytes in a range, up to so many.
    fn undefined_runs(&self, range: Range<u64>, most: usize) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = vec![];
        let note = |runs: &mut Vec<Range<u64>>, part: Range<u64>| match runs.last_mut() {
            Some(last) if last.end == part.start => last.end = part.end,
            _ => runs.push(part),
        };
        for part in cut(range, REGION_BYTES) {
            match self.entry(part.start) {
                _ if runs.len() >= most => break,
                None => {}
                Some(Entry::Undefined) => note(&mut runs, part),
                Some(Entry::Region(_)) => self.each_page(part, |page, mut part| match page.undefined {
                    Undefined::All => note(&mut runs, part),
                    _ => {
                        while let Some(byte) = page.undefined.first_in(&part).filter(|_| runs.len() < most) {
                            note(&mut runs, byte..byte + 1);
                            part.start = byte + 1;
                        }
                    }
                }),
            }
        }
        runs
    }

    pub fn first_undefined(&self, range: Range<u64>) -> Option<u64> {
        self.undefined_runs(range, 1).first().map(|run| run.start)
    }

    /// Copies definedness, and still knows who has accessed the destination.
    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        let undefined = self.undefined_runs(from..from + bytes, usize::MAX);
        self.define(to..to + bytes, false);
        for run in undefined {
            self.define(to + (run.start - from)..to + (run.end - from), true);
        }
    }
}

/// The regions that one thread has used lately, to spare it the lock.
pub struct Regions {
    generation: u64,
    ways: [Option<(u64, Arc<Region>)>; WAYS],
}

impl Default for Regions {
    fn default() -> Regions {
        Regions { generation: 0, ways: std::array::from_fn(|_| None) }
    }
}

impl Regions {
    /// Taking a page's lock waits for all earlier loads, so without this a gather's cache misses would come one by one.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        if let Some((_, region)) = &self.ways[(address / REGION_BYTES) as usize % WAYS] {
            let layout = region.layout(address).load(Relaxed);
            let marks = layout % (1 << ADDRESS_BITS) + (layout >> ADDRESS_BITS) * Page::granule(address) as u64;
            let is_scatter = layout >> ADDRESS_BITS == 0;
            prefetch(
                std::ptr::from_ref(region.page(address)).addr() as u64,
                if is_scatter { 32 } else { size_of::<PageLock>() },
            );
            prefetch(marks, 1);
            if is_scatter {
                prefetch(marks, size_of::<Scatter>());
            }
            prefetch(address, 1);
        }
    }

    /// Visits each page's part of some ranges.
    #[inline(always)]
    pub fn each_page(
        &mut self,
        shadow: &Shadow,
        ranges: impl Iterator<Item = Range<u64>>,
        mut visit: impl FnMut(&mut Page, Range<u64>),
    ) {
        self.each_page_with(
            shadow,
            ranges.map(|range| (range, ())),
            #[inline(always)]
            |page, part, ()| visit(page, part),
        );
    }

    /// The same for ranges that each come with something.
    #[inline(always)]
    pub fn each_page_with<T: Copy>(
        &mut self,
        shadow: &Shadow,
        ranges: impl Iterator<Item = (Range<u64>, T)>,
        mut visit: impl FnMut(&mut Page, Range<u64>, T),
    ) {
        self.follow(shadow);
        let mut ranges = ranges.filter(|(range, _)| range.start < range.end);
        let mut next = ranges.next();
        while let Some(first) = next.as_ref().map(|(range, _)| range.start) {
            let (region, last) = (self.region(shadow, first), first | (PAGE_BYTES - 1));
            let mut page = region.page(first).lock();
            while let Some((range, with)) = next.take_if(|(range, _)| range.start | (PAGE_BYTES - 1) == last) {
                let end = (range.end - 1).min(last) + 1;
                visit(&mut page, range.start..end, with);
                next = if end == range.end { ranges.next() } else { Some((end..range.end, with)) };
            }
            region.note_layout(first, &page);
        }
    }

    /// Call it before [`Self::region`].
    #[inline(always)]
    pub fn follow(&mut self, shadow: &Shadow) {
        let generation = shadow.generation.load(Acquire);
        if self.generation != generation {
            *self = Regions { generation, ..Regions::default() };
        }
    }

    #[inline(always)]
    pub fn region(&mut self, shadow: &Shadow, address: u64) -> &Region {
        let number = address / REGION_BYTES;
        let way = &mut self.ways[number as usize % WAYS];
        way.take_if(|(known, _)| *known != number);
        &way.get_or_insert_with(|| (number, shadow.region(address))).1
    }
}

#[inline(always)]
#[allow(unsafe_code, reason = "there is no safe prefetch")]
pub fn prefetch(start: u64, bytes: usize) {
    for offset in (0..bytes + CACHE_LINE - 1).step_by(CACHE_LINE).map(|offset| offset.min(bytes - 1)) {
        let _address = std::ptr::without_provenance::<i8>((start as usize).wrapping_add(offset));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it has no effect but on the caches, whatever the address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
