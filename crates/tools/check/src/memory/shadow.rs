//! The shadow of global memory: 16 bytes for each word of the pages that kernels touch.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use wavetank_machine::lock;

const PAGE_BYTES: u64 = 4096;
const PAGE_WORDS: usize = PAGE_BYTES as usize / 4;
const REGION_PAGES: usize = 512;
pub const REGION_BYTES: u64 = PAGE_BYTES * REGION_PAGES as u64;
pub const MOST_SITES: usize = (1 << 14) - 1;

/// A bit for each byte of `bits` that is not 0.
#[inline]
pub fn bytes_of(bits: u32) -> u8 {
    let tops = (((bits & 0x7f7f_7f7f) + 0x7f7f_7f7f) | bits) & 0x8080_8080;
    (tops.wrapping_mul(0x0020_4081) >> 28) as u8
}

/// All the bits of some bytes.
#[inline]
pub fn bits_of(bytes: u8) -> u32 {
    ((u32::from(bytes) * 0x0020_4081) & 0x0101_0101) * 0xff
}

/// An earlier access to a word, in the low 60 bits. With no bytes, it stands for none.
#[derive(Clone, Copy, Default)]
pub struct Mark(pub u64);

impl Mark {
    /// Counts that reach these tell nothing, so the access counts as ordered.
    pub const MOST_SIGNALS: u32 = 127;
    pub const MOST_RELEASES: u8 = 3;

    pub fn new(wave: u32, site: u16, signals: u32, releases: u8, is_atomic: bool) -> Mark {
        let counts =
            u64::from(signals.min(Self::MOST_SIGNALS)) << 3 | u64::from(releases.min(Self::MOST_RELEASES)) << 1;
        Mark(u64::from(wave) | u64::from(site) << 32 | (counts | u64::from(is_atomic)) << 46)
    }

    #[inline]
    pub fn with_bytes(self, bytes: u8) -> Mark {
        Mark(self.0 | u64::from(bytes) << 56)
    }

    #[inline]
    pub fn wave(self) -> u32 {
        self.0 as u32
    }

    pub fn site(self) -> u16 {
        (self.0 >> 32) as u16 & MOST_SITES as u16
    }

    #[inline]
    pub fn is_atomic(self) -> bool {
        self.0 >> 46 & 1 != 0
    }

    /// How often its workgroup had released.
    pub fn releases(self) -> u8 {
        (self.0 >> 47) as u8 & Self::MOST_RELEASES
    }

    /// How often its wave had signalled the barrier.
    pub fn signals(self) -> u32 {
        (self.0 >> 49) as u32 & Self::MOST_SIGNALS
    }

    #[inline]
    pub fn bytes(self) -> u8 {
        (self.0 >> 56) as u8 & 15
    }
}

/// One word's last writer, with its undefined bytes in the top 4 bits, and one of its readers.
#[derive(Default)]
pub struct Cell {
    writer: AtomicU64,
    pub reader: AtomicU64,
}

impl Cell {
    /// The last writer, and a bit for each undefined byte.
    #[inline]
    pub fn writer(&self) -> (Mark, u8) {
        let both = self.writer.load(Relaxed);
        (Mark(both << 4 >> 4), (both >> 60) as u8)
    }

    /// Records a write of `bytes`, of which `undefined` stay undefined.
    #[inline]
    pub fn write(&self, mark: Mark, bytes: u8, undefined: u8) {
        let fresh = mark.0 | u64::from(undefined) << 60;
        if bytes == 15 {
            return self.writer.store(fresh, Relaxed);
        }
        // Another thread may be writing the word's other bytes.
        self.writer.update(Relaxed, Relaxed, |old| fresh | old & u64::from(!bytes & 15) << 60);
    }
}

/// The shadow of 2 MiB.
pub struct Region {
    pages: [OnceLock<Box<[Cell]>>; REGION_PAGES],
    /// For each page that has no cells yet.
    undefined: [AtomicBool; REGION_PAGES],
}

fn page_of(address: u64) -> usize {
    (address / PAGE_BYTES) as usize % REGION_PAGES
}

impl Region {
    /// The cell of an address in this region.
    #[inline(always)]
    pub fn cell(&self, address: u64) -> &Cell {
        &self.cells(address)[0]
    }

    /// The cells from an address to the end of its page.
    #[inline(always)]
    pub fn cells(&self, address: u64) -> &[Cell] {
        let page = page_of(address);
        let cells = self.pages[page].get_or_init(|| {
            let writer = u64::from(self.undefined[page].load(Relaxed)) * (15 << 60);
            (0..PAGE_WORDS).map(|_| Cell { writer: writer.into(), reader: 0.into() }).collect()
        });
        &cells[address as usize / 4 % PAGE_WORDS..]
    }
}

/// Memory that has no region is defined.
#[derive(Default)]
pub struct Shadow {
    regions: Mutex<FxHashMap<u64, Arc<Region>>>,
}

/// Cuts a range at the multiples of `size`.
fn cut(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let parts = range.start / size..range.end.div_ceil(size);
    parts
        .map(move |part| (part * size).max(range.start)..((part + 1) * size).min(range.end))
        .filter(|part| !part.is_empty())
}

impl Shadow {
    pub fn region(&self, address: u64) -> Arc<Region> {
        let empty = || Region {
            pages: std::array::from_fn(|_| OnceLock::new()),
            undefined: std::array::from_fn(|_| false.into()),
        };
        lock(&self.regions).entry(address / REGION_BYTES).or_insert_with(|| Arc::new(empty())).clone()
    }

    fn existing(&self, address: u64) -> Option<Arc<Region>> {
        lock(&self.regions).get(&(address / REGION_BYTES)).cloned()
    }

    /// Sets a range's definedness, and forgets who has accessed it.
    pub fn reset(&self, range: Range<u64>, undefined: bool) {
        for part in cut(range, REGION_BYTES) {
            let Some(region) = (if undefined { Some(self.region(part.start)) } else { self.existing(part.start) })
            else {
                continue;
            };
            for part in cut(part, PAGE_BYTES) {
                let (has_cells, flag) =
                    (region.pages[page_of(part.start)].get().is_some(), &region.undefined[page_of(part.start)]);
                if !has_cells && (part.end - part.start == PAGE_BYTES || flag.load(Relaxed) == undefined) {
                    flag.store(undefined, Relaxed);
                    continue;
                }
                for word in cut(part, 4) {
                    let (cell, bytes) =
                        (region.cell(word.start), ((1u8 << (word.end - word.start)) - 1) << (word.start % 4));
                    cell.write(Mark::default(), bytes, if undefined { bytes } else { 0 });
                    cell.reader.store(0, Relaxed);
                }
            }
        }
    }

    /// Makes a range defined, and gives back the shadow of the regions that lie wholly in it.
    pub fn forget(&self, range: Range<u64>) {
        let whole = range.start.div_ceil(REGION_BYTES)..range.end / REGION_BYTES;
        lock(&self.regions).retain(|number, _| !whole.contains(number));
        self.reset(range, false);
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        let mut undefined: Vec<Range<u64>> = vec![];
        let mut note = |part: Range<u64>| match undefined.last_mut() {
            Some(last) if last.end == part.start => last.end = part.end,
            _ => undefined.push(part),
        };
        for part in cut(from..from + bytes, PAGE_BYTES) {
            let Some(region) = self.existing(part.start) else { continue };
            if region.pages[page_of(part.start)].get().is_some() {
                for word in cut(part, 4).filter(|word| region.cell(word.start).writer().1 != 0) {
                    for byte in word.filter(|&byte| region.cell(byte).writer().1 >> (byte % 4) & 1 != 0) {
                        note(byte..byte + 1);
                    }
                }
            } else if region.undefined[page_of(part.start)].load(Relaxed) {
                note(part);
            }
        }
        self.reset(to..to + bytes, false);
        for part in undefined {
            self.reset(to + (part.start - from)..to + (part.end - from), true);
        }
    }
}
