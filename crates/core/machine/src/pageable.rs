//! The host's ordinary memory, which a GPU with XNACK reaches unasked. It is looked up when an access first misses the
//! mappings, as a driver serves a page fault.
#![allow(unsafe_code, reason = "what has been looked up is lent out for as long as a pin lasts")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use crate::Mapping;

/// The label of such a mapping.
pub const PAGEABLE: &str = "pageable host memory";
/// Beyond this many ranges, forgetting them is cheaper than asking after each.
const MOST_REVIEWED: usize = 8;

/// Pages of the host that are all alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPages {
    pub range: Range<u64>,
    pub writable: bool,
    /// Whether they stay coherent with the host while kernels run.
    pub is_fine_grained: bool,
}

/// What tells a GPU of the host's pages.
///
/// # Safety
/// The pages may be used as they are described, as for [`Memory::map`](crate::Memory::map), until the mappings next
/// change or are [reviewed](crate::Memory::review_pageable).
pub unsafe trait Pager: Send + Sync {
    /// The pages that overlap a range, in order. They may go on beyond it. The caller holds a pin.
    fn pages(&self, within: Range<u64>) -> Vec<HostPages>;
}

/// The part of some pages that no other mapping has.
pub struct PagedIn {
    pub mapping: Mapping,
    pub whole: HostPages,
}

pub(crate) struct Pageable {
    pub pager: Box<dyn Pager>,
    /// By their starts. They are boxed so that they stay in place while others are added.
    known: RwLock<BTreeMap<u64, Box<PagedIn>>>,
}

impl Pageable {
    pub fn new(pager: Box<dyn Pager>) -> Self {
        Self { pager, known: RwLock::default() }
    }

    fn known(&self) -> RwLockReadGuard<'_, BTreeMap<u64, Box<PagedIn>>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The pages around an address. `gap` gives the range around it that the ordinary mappings leave.
    ///
    /// # Safety
    /// [`Self::forget`] isn't called while the result is in use.
    pub unsafe fn reach(&self, address: u64, gap: impl FnOnce() -> Range<u64>) -> Option<&PagedIn> {
        let find = |known: &BTreeMap<u64, Box<PagedIn>>| {
            let (_, below) = known.range(..=address).next_back()?;
            below.mapping.range.contains(&address).then_some(&raw const **below)
        };
        let found = find(&self.known());
        let found = found.or_else(|| {
            let (whole, gap) = (self.pages_at(address)?, gap());
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            if find(&known).is_none() {
                let floor = known.range(..address).next_back().map_or(0, |(_, below)| below.mapping.range.end);
                let ceiling = known.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
                let range = whole.range.start.max(gap.start).max(floor)..whole.range.end.min(gap.end).min(ceiling);
                let mapping = Mapping { range, writable: whole.writable, label: PAGEABLE.into() };
                known.insert(mapping.range.start, Box::new(PagedIn { mapping, whole }));
            }
            find(&known)
        })?;
        // SAFETY: only `forget` changes or drops an entry.
        Some(unsafe { &*found })
    }

    fn pages_at(&self, address: u64) -> Option<HostPages> {
        self.pager.pages(address..address.checked_add(1)?).into_iter().find(|pages| pages.range.contains(&address))
    }

    /// Whether the host still has all that has been looked up, unchanged.
    pub fn is_current(&self) -> bool {
        let known = self.known();
        known.len() <= MOST_REVIEWED
            && known.iter().all(|(&start, it)| self.pages_at(start).as_ref() == Some(&it.whole))
    }

    /// Tells whether anything was known.
    pub fn forget(&self) -> bool {
        !std::mem::take(&mut *self.known.write().unwrap_or_else(PoisonError::into_inner)).is_empty()
    }
}
