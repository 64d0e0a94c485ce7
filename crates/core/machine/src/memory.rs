//! Guest memory. A guest address is a host address, and every access is checked against the device's mappings.
#![allow(unsafe_code, reason = "guest memory is raw host memory; the mappings make access to it safe")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use rangemap::RangeSet;

use crate::pageable::Pageable;
use crate::{Denial, Intent, PAGEABLE, PagedIn, Pager, RemoteMemory};

/// A range of host memory that the GPU may reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub writable: bool,
    /// What it is, for fault messages: "device memory", say, or "argument 2".
    pub label: String,
}

/// Mappings by their start addresses. They never overlap.
pub type Mappings = BTreeMap<u64, Mapping>;

/// The mappings of one GPU.
#[derive(Default)]
pub struct Memory {
    table: RwLock<Table>,
    waiting_changes: AtomicUsize,
    remote: OnceLock<Arc<dyn RemoteMemory>>,
    pageable: OnceLock<Pageable>,
}

#[derive(Default)]
struct Table {
    mappings: Mappings,
    /// The addresses of those that only their owner may change.
    owned: RangeSet<u64>,
    generation: u64,
}

impl Table {
    fn insert(&mut self, mapping: Mapping) {
        self.remove(&mapping.range);
        self.mappings.insert(mapping.range.start, mapping);
    }

    fn remove(&mut self, range: &Range<u64>) {
        while let Some((&start, last)) = self.mappings.range(..range.end).next_back()
            && last.range.end > range.start
            && let Some(old) = self.mappings.remove(&start)
        {
            for rest in [start..range.start, range.end..old.range.end] {
                if !rest.is_empty() {
                    self.mappings.insert(rest.start, Mapping { range: rest, ..old.clone() });
                }
            }
        }
        self.start_generation();
    }

    /// Makes engines let go of the mappings that they have looked up.
    fn start_generation(&mut self) {
        static GENERATIONS: AtomicU64 = AtomicU64::new(1);
        self.generation = GENERATIONS.fetch_add(1, Ordering::Relaxed);
    }
}

impl Memory {
    /// Adds a mapping, in place of any but [owned](Self::map_owned) ones. It waits for all pins, so hold none.
    ///
    /// # Safety
    /// Until it is unmapped, the range must stay readable, and writable if the mapping says so.
    /// No Rust reference to it may be in use while waves can reach it.
    pub unsafe fn map(&self, mapping: Mapping) {
        if !mapping.range.is_empty() {
            self.change(|table| {
                for range in Vec::from_iter(table.owned.gaps(&mapping.range)) {
                    table.insert(Mapping { range, ..mapping.clone() });
                }
            });
        }
    }

    /// Adds a mapping that only [`Self::unmap_owned`] takes away. The host may have put its pages where a program has
    /// freed others, which a runtime still maps and unmaps.
    ///
    /// # Safety
    /// As for [`Self::map`]. It overlaps no other owned mapping.
    pub unsafe fn map_owned(&self, mapping: Mapping) {
        if !mapping.range.is_empty() {
            self.change(|table| {
                table.owned.insert(mapping.range.clone());
                table.insert(mapping);
            });
        }
    }

    /// Takes away the owned mapping of a range.
    pub fn unmap_owned(&self, range: Range<u64>) {
        if !range.is_empty() {
            self.change(|table| {
                table.owned.remove(range.clone());
                table.remove(&range);
            });
        }
    }

    /// Takes a range out of the mappings that aren't owned. It waits for all pins, so nothing touches the range afterwards.
    pub fn unmap(&self, range: Range<u64>) {
        if !range.is_empty() {
            self.change(|table| {
                for part in Vec::from_iter(table.owned.gaps(&range)) {
                    table.remove(&part);
                }
            });
        }
    }

    /// Holds the mappings still. Keep a pin across many waves, but let go when [`Pinned::is_in_the_way`], and
    /// before blocking. A thread must not hold two.
    pub fn pin(&self) -> Pinned<'_> {
        Pinned { table: self.table.read().unwrap_or_else(PoisonError::into_inner), memory: self }
    }

    /// Runs `work` while no guest access does. It waits for all pins.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        self.change(|_| work())
    }

    /// Gives `work` guest memory to itself. What others have [fetched](Self::fetch) they must then fetch again.
    pub fn exclusively<T>(&self, work: impl FnOnce(&Mappings) -> T) -> T {
        self.change(|table| {
            table.start_generation();
            work(&table.mappings)
        })
    }

    /// Names the engine that entrusted ranges go to. Only the first call counts.
    pub fn set_remote(&self, remote: Arc<dyn RemoteMemory>) {
        _ = self.remote.set(remote);
    }

    /// Lets the GPU also reach the host's ordinary memory. Only the first call counts.
    pub fn set_pager(&self, pager: Box<dyn Pager>) {
        _ = self.pageable.set(Pageable::new(pager));
    }

    /// Whether the GPU may reach more than its mappings.
    pub fn has_pager(&self) -> bool {
        self.pageable.get().is_some()
    }

    /// Takes note of what the host has unmapped or protected since the GPU first touched it. Hold no pin.
    pub fn review_pageable(&self) {
        if self.pageable.get().is_some_and(|pageable| !pageable.is_current()) {
            self.paused(|| {});
        }
    }

    /// Lets the engine keep a range elsewhere, if it is one that does so.
    ///
    /// # Safety
    /// The range is whole pages of zeros, which stay mapped until [`Self::take_back`]. Meanwhile the host touches them
    /// only through a pin, or after [`Self::fetch`].
    pub unsafe fn entrust(&self, range: Range<u64>) {
        if let Some(remote) = self.remote.get().filter(|_| !range.is_empty()) {
            remote.adopt(range);
        }
    }

    /// Takes back the range that starts here, if any. What was not fetched for writing is then inaccessible.
    pub fn take_back(&self, start: u64) {
        self.remote.get().inspect(|remote| remote.forget(start));
    }

    /// Makes the host's copy of a range current. A pin's methods do this by themselves.
    #[inline]
    pub fn fetch(&self, range: Range<u64>, intent: Intent) {
        if let Some(remote) = self.remote.get().filter(|_| !range.is_empty()) {
            remote.fetch(range, intent);
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        self.waiting_changes.fetch_add(1, Ordering::Relaxed);
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if self.pageable.get().is_some_and(Pageable::forget) {
            table.start_generation();
        }
        let result = change(&mut table);
        drop(table);
        self.waiting_changes.fetch_sub(1, Ordering::Relaxed);
        result
    }
}

/// Access to guest memory, during which no mapping changes.
pub struct Pinned<'a> {
    table: RwLockReadGuard<'a, Table>,
    memory: &'a Memory,
}

impl Pinned<'_> {
    /// Whether another thread is waiting to change the mappings.
    #[inline]
    pub fn is_in_the_way(&self) -> bool {
        self.memory.waiting_changes.load(Ordering::Relaxed) != 0
    }

    /// Equal generations mean equal mappings, even between different GPUs.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.table.generation
    }

    /// All mappings, in address order.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.table.mappings.values()
    }

    /// The mapping that holds `address`. All of it may be touched for as long as the generation lasts.
    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.reach(address).inspect(|mapping| self.memory.fetch(mapping.range.clone(), Intent::Update))
    }

    /// The same, for a caller that touches nothing, or [fetches](Memory::fetch) what it does.
    pub fn reach(&self, address: u64) -> Option<&Mapping> {
        self.look_up(address).or_else(|| Some(&self.pageable_at(address)?.mapping))
    }

    /// The same, among the GPU's own mappings alone.
    pub fn look_up(&self, address: u64) -> Option<&Mapping> {
        self.at_or_below(address).filter(|mapping| mapping.range.contains(&address))
    }

    /// The host's ordinary memory at an address, if the GPU has a [`Pager`] and no mapping there.
    pub fn pageable_at(&self, address: u64) -> Option<&PagedIn> {
        let pageable = self.memory.pageable.get().filter(|_| self.look_up(address).is_none())?;
        let gap = || {
            let above = self.table.mappings.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
            self.at_or_below(address).map_or(0, |below| below.range.end)..above
        };
        // SAFETY: only a change forgets, and that waits for this pin.
        unsafe { pageable.reach(address, gap) }
    }

    /// All such memory, in address order.
    pub fn pageable(&self) -> Vec<Mapping> {
        let Some(pageable) = self.memory.pageable.get() else { return Vec::new() };
        let mapped = RangeSet::from_iter(self.mappings().map(|mapping| mapping.range.clone()));
        let mut all = Vec::new();
        for pages in pageable.pager.pages(0..u64::MAX) {
            let as_mapping = |range| Mapping { range, writable: pages.writable, label: PAGEABLE.into() };
            all.extend(mapped.gaps(&pages.range).map(as_mapping));
        }
        all
    }

    /// The mapping that holds `address`, or else lies closest to it.
    pub fn nearest(&self, address: u64) -> Option<&Mapping> {
        let above = self.table.mappings.range(address..).next().map(|(_, mapping)| mapping);
        let distance = |m: &&Mapping| m.range.start.saturating_sub(address) + address.saturating_sub(m.range.end - 1);
        self.at_or_below(address).into_iter().chain(above).min_by_key(distance)
    }

    fn at_or_below(&self, address: u64) -> Option<&Mapping> {
        self.table.mappings.range(..=address).next_back().map(|(_, mapping)| mapping)
    }

    /// Whether the GPU may make an access, which may run on from one mapping into the next.
    pub fn check(&self, address: u64, bytes: usize, write: bool) -> Result<(), Denial> {
        let end = address.checked_add(bytes as u64).ok_or(Denial::Unmapped)?;
        let mut next = address;
        while next < end {
            let mapping = self.reach(next).ok_or(Denial::Unmapped)?;
            if write && !mapping.writable {
                return Err(Denial::ReadOnly);
            }
            next = mapping.range.end;
        }
        self.memory.fetch(address..end, if write { Intent::Update } else { Intent::Read });
        Ok(())
    }

    /// Copies out of guest memory. An aligned 8-byte or 4-byte read is never torn.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Denial> {
        self.check(address, bytes.len(), false)?;
        // SAFETY: the range is mapped, and stays so while the pin lasts.
        unsafe {
            match bytes.len() {
                4 if address.is_multiple_of(4) => {
                    bytes.copy_from_slice(&AtomicU32::from_ptr(address as _).load(Ordering::Relaxed).to_ne_bytes());
                }
                8 if address.is_multiple_of(8) => {
                    bytes.copy_from_slice(&AtomicU64::from_ptr(address as _).load(Ordering::Relaxed).to_ne_bytes());
                }
                length => std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), length),
            }
        }
        Ok(())
    }

    /// Copies into guest memory. An aligned 8-byte or 4-byte write is never torn.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Denial> {
        self.check(address, bytes.len(), true)?;
        // SAFETY: the range is mapped writable, and stays so while the pin lasts.
        unsafe {
            if let (Ok(word), 0) = (bytes.try_into(), address % 4) {
                AtomicU32::from_ptr(address as _).store(u32::from_ne_bytes(word), Ordering::Relaxed);
            } else if let (Ok(word), 0) = (bytes.try_into(), address % 8) {
                AtomicU64::from_ptr(address as _).store(u64::from_ne_bytes(word), Ordering::Relaxed);
            } else {
                std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len());
            }
        }
        Ok(())
    }

    /// Atomically replaces 4 or 8 bytes, and gives their old value.
    pub fn update(&self, address: u64, bytes: usize, new: impl Fn(u64) -> u64) -> Result<u64, Denial> {
        use Ordering::SeqCst;
        assert!(bytes == 4 || bytes == 8);
        self.check(address, bytes, true)?;
        if !address.is_multiple_of(bytes as u64) {
            return Err(Denial::MisalignedAtomic);
        }
        Ok(if bytes == 4 {
            // SAFETY: the word is mapped writable and aligned.
            let word = unsafe { AtomicU32::from_ptr(address as *mut u32) };
            word.update(SeqCst, SeqCst, |old| new(old.into()) as u32).into()
        } else {
            // SAFETY: as above.
            unsafe { AtomicU64::from_ptr(address as *mut u64) }.update(SeqCst, SeqCst, new)
        })
    }

    /// A copy of the bytes from `pc` on, up to `most` of them or the end of their mapping.
    pub fn code(&self, pc: u64, most: usize) -> Option<Vec<u8>> {
        let length = most.min((self.look_up(pc)?.range.end - pc) as usize);
        self.memory.fetch(pc..pc + length as u64, Intent::Read);
        let mut bytes = Vec::with_capacity(length);
        // SAFETY: the range is mapped, and stays so while the pin lasts. The copy fills the vector.
        unsafe {
            std::ptr::copy_nonoverlapping(pc as *const u8, bytes.as_mut_ptr(), length);
            bytes.set_len(length);
        }
        Some(bytes)
    }
}
