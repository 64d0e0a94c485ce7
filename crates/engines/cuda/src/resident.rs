//! Device memory, which stays on the card between dispatches.
//!
//! Each chunk of an entrusted range is current on the host, on the card, or on both. The host's pages are protected to
//! match, so a program that reaches past the driver gets a signal, as on a real GPU, and never stale bytes.
#![allow(unsafe_code, reason = "it vouches for the pages that it copies")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};
use wavetank_machine::{Intent, RemoteMemory, lock};

use crate::Error;
use crate::card::Card;
use crate::driver::{Allocation, Driver};
use crate::host::Pages;

const CHUNK: u64 = 64 << 10;

/// Where a chunk's bytes are current.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Host,
    Card,
    Both,
}

/// One entrusted range.
pub(crate) struct Region {
    pub range: Range<u64>,
    chunks: Vec<Side>,
    /// How many chunks are on each side.
    counts: [usize; 3],
    /// Until there is one, it counts as zeros.
    copy: Option<Allocation>,
}

/// The regions by their starts. It is locked before the card.
#[derive(Default)]
pub(crate) struct Residents(pub Mutex<BTreeMap<u64, Region>>);

impl Region {
    pub fn allocate(&mut self, driver: &'static Driver) -> Result<(), Error> {
        Card::grow(driver, &mut self.copy, self.range.end - self.range.start)
    }

    /// The card's address of a guest byte, if all of the region is current there.
    pub fn place(&self, address: u64) -> Option<u64> {
        let copy = self.copy.as_ref().filter(|_| self.counts[Side::Host as usize] == 0)?;
        Some(copy.address() + (address - self.range.start))
    }

    /// Whether kernels may write it with no more ado.
    pub fn belongs_to_card(&self) -> bool {
        self.counts[Side::Card as usize] == self.chunks.len()
    }

    /// Makes all of it current on the card, and for `write` only there.
    pub fn send(&mut self, write: bool) -> Result<(), Error> {
        let all = 0..self.chunks.len();
        self.change(all.clone(), Side::Host, Side::Both, |copy, offset, pages| {
            copy.expect("regions are allocated before a dispatch").write(offset, pages.bytes())
        })?;
        if write { self.change(all, Side::Both, Side::Card, |_, _, _| Ok(())) } else { Ok(()) }
    }

    fn fetch(&mut self, range: &Range<u64>, intent: Intent) -> Result<(), Error> {
        let (start, end) =
            (range.start.max(self.range.start) - self.range.start, range.end.min(self.range.end) - self.range.start);
        let touched = (start / CHUNK) as usize..end.div_ceil(CHUNK) as usize;
        if intent == Intent::Overwrite {
            let end = if range.end >= self.range.end { touched.end } else { (end / CHUNK) as usize };
            self.change(start.div_ceil(CHUNK) as usize..end, Side::Card, Side::Host, |_, _, _| Ok(()))?;
        }
        self.change(touched.clone(), Side::Card, Side::Both, |copy, offset, pages| {
            let _card = Card::lock()?;
            pages.protect(PROT_READ | PROT_WRITE);
            copy.expect("it has been on the card").read(offset, pages.bytes_mut())
        })?;
        if intent == Intent::Read { Ok(()) } else { self.change(touched, Side::Both, Side::Host, |_, _, _| Ok(())) }
    }

    /// Moves some chunks from one side to another. `transfer` gets each run of them first, with its offset.
    fn change(
        &mut self,
        chunks: Range<usize>,
        from: Side,
        to: Side,
        transfer: impl Fn(Option<&Allocation>, u64, &mut Pages) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.counts[from as usize] == 0 || chunks.is_empty() {
            return Ok(());
        }
        let mut start = self.range.start + chunks.start as u64 * CHUNK;
        for run in self.chunks[chunks].chunk_by_mut(|a, b| a == b) {
            let end = self.range.end.min(start + run.len() as u64 * CHUNK);
            if run[0] == from {
                // SAFETY: the range has been entrusted, and not yet taken back.
                let mut pages = unsafe { Pages::promised(start..end) };
                transfer(self.copy.as_ref(), start - self.range.start, &mut pages)?;
                pages.protect([PROT_READ | PROT_WRITE, PROT_NONE, PROT_READ][to as usize]);
                run.fill(to);
                self.counts[from as usize] -= run.len();
                self.counts[to as usize] += run.len();
            }
            start = end;
        }
        Ok(())
    }
}

impl Residents {
    /// Whether one region has all of a range.
    pub fn has(&self, range: &Range<u64>) -> bool {
        lock(&self.0).range(..=range.start).next_back().is_some_and(|(_, region)| range.end <= region.range.end)
    }
}

impl RemoteMemory for Residents {
    fn adopt(&self, range: Range<u64>) {
        let count = (range.end - range.start).div_ceil(CHUNK) as usize;
        // SAFETY: the range has been entrusted, and not yet taken back.
        unsafe { Pages::promised(range.clone()) }.protect(PROT_READ);
        lock(&self.0)
            .insert(range.start, Region { range, chunks: vec![Side::Both; count], counts: [0, 0, count], copy: None });
    }

    fn forget(&self, start: u64) {
        let region = lock(&self.0).remove(&start);
        if let Some(copy) = region.and_then(|region| region.copy) {
            let _card = Card::lock();
            drop(copy);
        }
    }

    fn fetch(&self, range: Range<u64>, intent: Intent) {
        let mut regions = lock(&self.0);
        for (_, region) in regions.range_mut(..range.end).rev().take_while(|(_, region)| region.range.end > range.start)
        {
            if let Err(error) = region.fetch(&range, intent) {
                // The bytes are lost, and whoever asked has no way to hear that.
                eprintln!("error: cannot read device memory back from the NVIDIA GPU: {error}");
                std::process::abort();
            }
        }
    }
}
