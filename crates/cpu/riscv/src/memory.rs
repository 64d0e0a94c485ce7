//! The memory that the harts share. A page gets a frame when it is first touched.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeMap;

use crate::code::Blocks;

pub const PAGE: u64 = 4096;
pub const MOST_BYTES: u64 = 16 << 30;

// Linux, page tables and PMP entries all have these three in this order.
pub const READ: u8 = 1;
pub const WRITE: u8 = 2;
pub const EXECUTE: u8 = 4;
/// Marks a region that holds a copy of a file.
pub const FROM_FILE: u8 = 8;

#[derive(Default)]
pub struct Memory {
    /// Whole pages, with their rights.
    pub regions: RangeMap<u64, u8>,
    frame_of_page: BTreeMap<u64, usize>,
    pub frames: Vec<[u8; PAGE as usize]>,
    spare_frames: Vec<usize>,
    pub blocks: Blocks,
}

pub fn offset(address: u64) -> usize {
    (address % PAGE) as usize
}

/// The parts of a range in each page, as addresses and sizes.
pub fn by_page(mut address: u64, mut size: usize) -> impl Iterator<Item = (u64, usize)> {
    std::iter::from_fn(move || {
        let part = (address, size.min(PAGE as usize - offset(address)));
        (address, size) = (address.wrapping_add(part.1 as u64), size - part.1);
        (part.1 != 0).then_some(part)
    })
}

impl Memory {
    /// Whether all of a range is mapped with those rights.
    pub fn allows(&self, address: u64, size: u64, rights: u8) -> bool {
        let Some(range) = address.checked_add(size).map(|end| address..end) else { return false };
        let is_mapped = self.regions.gaps(&range).next().is_none();
        size == 0 || is_mapped && self.regions.overlapping(&range).all(|(_, has)| has & rights == rights)
    }

    /// The frame of an address, unless memory has run out.
    pub fn frame(&mut self, address: u64) -> Option<usize> {
        let page = address - address % PAGE;
        if let Some(&frame) = self.frame_of_page.get(&page) {
            return Some(frame);
        }
        let frame = self.spare_frames.pop().or_else(|| {
            (self.frames.len() < (MOST_BYTES / PAGE) as usize && self.frames.try_reserve(1).is_ok()).then_some(())?;
            self.frames.push([0; _]);
            Some(self.frames.len() - 1)
        })?;
        self.frame_of_page.insert(page, frame);
        Some(frame)
    }

    /// Changes a part of a frame, and forgets the instructions that were there.
    #[inline(always)]
    pub fn store(&mut self, frame: usize, offset: usize, bytes: &[u8]) {
        self.frames[frame][offset..][..bytes.len()].copy_from_slice(bytes);
        self.blocks.overwrite(frame, offset..offset + bytes.len());
    }

    /// Reads for the host, whatever the rights are.
    fn fill(&self, start: u64, bytes: &mut [u8]) {
        for (address, size) in by_page(start, bytes.len()) {
            let frame = self.frame_of_page.get(&(address - address % PAGE)).map_or(&[0; _], |&it| &self.frames[it]);
            bytes[address.wrapping_sub(start) as usize..][..size].copy_from_slice(&frame[offset(address)..][..size]);
        }
    }

    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.fill(address, &mut bytes);
        bytes
    }

    pub fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        self.fill(address, &mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Writes for the host, whatever the rights are. Gives nothing if memory runs out.
    pub fn write(&mut self, address: u64, mut bytes: &[u8]) -> Option<()> {
        for (address, size) in by_page(address, bytes.len()) {
            let frame = self.frame(address)?;
            self.store(frame, offset(address), bytes.split_off(..size)?);
        }
        Some(())
    }

    /// Makes whole pages zero again.
    pub fn clear(&mut self, pages: Range<u64>) {
        for (_, frame) in Vec::from_iter(self.frame_of_page.extract_if(pages, |_, _| true)) {
            self.store(frame, 0, &[0; PAGE as usize]);
            self.spare_frames.push(frame);
        }
    }

    /// Moves the contents of whole pages to others that are clear.
    pub fn shift(&mut self, pages: Range<u64>, to: u64) {
        let moved = Vec::from_iter(self.frame_of_page.extract_if(pages.clone(), |_, _| true));
        self.frame_of_page.extend(moved.into_iter().map(|(page, frame)| (page - pages.start + to, frame)));
    }
}
