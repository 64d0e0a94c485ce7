//! What one dispatch sees of guest memory.
//!
//! [Resident](crate::resident) memory is sent ahead if an argument points into it, and else when a wave asks for it.
//! The host may change any other memory at any time. So that is copied piece by piece as waves ask, and when the
//! dispatch ends, the bytes that it has changed are written back.
#![allow(unsafe_code, reason = "it vouches for the pages that it copies")]

use std::collections::BTreeMap;
use std::ops::Range;

use wavetank_machine::{Denial, Mapping, Mappings};
use wavetank_ptx::abi::control;

use crate::card::Card;
use crate::host::Pages;
use crate::resident::Region;
use crate::windows::Window;
use crate::{Error, PAGE};

/// Pieces grow from one slot's worth, so that a long copy kernel seldom has to ask.
const LEAST_PIECE: u64 = 1 << control::SLOT_SHIFT;
const MOST_PIECE: u64 = 64 << 20;

/// A copy of shared memory.
struct Piece {
    window: Window,
    /// What the host had, in whole pages: a load may straddle two mappings that share one.
    before: Vec<u8>,
}

pub(crate) struct Paging<'a> {
    mappings: &'a Mappings,
    regions: &'a mut BTreeMap<u64, Region>,
    pieces: BTreeMap<u64, Piece>,
    arena_used: u64,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn whole_pages(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

impl<'a> Paging<'a> {
    pub fn new(mappings: &'a Mappings, regions: &'a mut BTreeMap<u64, Region>) -> Self {
        Paging { mappings, regions, pieces: BTreeMap::new(), arena_used: 0 }
    }

    fn mapping(&self, address: u64) -> Option<&'a Mapping> {
        self.mappings.range(..=address).next_back().map(|(_, mapping)| mapping).filter(|it| it.range.contains(&address))
    }

    fn region(&mut self, address: u64) -> Option<&mut Region> {
        self.regions
            .range_mut(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|it| it.range.contains(&address))
    }

    /// Whether an address is in memory that the host may be using.
    pub fn is_shared(&mut self, address: u64) -> bool {
        self.mapping(address).is_some() && self.region(address).is_none()
    }

    /// Why an access to an address is refused, if it is.
    pub fn denial(&self, address: u64, write: bool) -> Option<Denial> {
        self.mapping(address).map_or(Some(Denial::Unmapped), |it| (write && !it.writable).then_some(Denial::ReadOnly))
    }

    /// Allocates all that a kernel could ask for, since that cannot be done while it runs, and sets up its windows.
    pub fn prepare(&mut self, card: &mut Card, pointers: &[u64], mut windows: Vec<Window>) -> Result<(), Error> {
        self.regions.values_mut().try_for_each(|region| region.allocate(card.driver))?;
        let (mappings, most) = (self.mappings, card.driver.memory_bytes / 4);
        let shared = mappings.values().filter(|mapping| self.region(mapping.range.start).is_none());
        let shared_bytes: u64 = shared.map(|mapping| mapping.range.end - mapping.range.start + 2 * PAGE).sum();
        Card::grow(card.driver, &mut card.arena, shared_bytes.min(most).next_multiple_of(MOST_PIECE))?;

        let mut named = vec![];
        for (pointer, mapping) in
            pointers.iter().filter_map(|&pointer| Some((pointer, self.mapping(pointer)?))).collect::<Vec<_>>()
        {
            if let Some(region) = self.region(pointer) {
                region.send(mapping.writable)?;
                named.push(mapping.range.start);
            }
        }
        let first = windows.len();
        windows.extend(mappings.values().filter_map(|mapping| self.resident_window(mapping, mapping.range.start)));
        // Only those that share a slot need an order, and a fixed order spares sending the tables again.
        let shares_slot = |range: &Range<u64>| !(range.start | range.end).is_multiple_of(LEAST_PIECE);
        windows[first..].sort_by_key(|window| !(shares_slot(&window.range) && named.contains(&window.range.start)));
        card.set_windows(windows)
    }

    /// The window of resident memory that an address is in, if the card has that memory.
    pub fn window_of(&mut self, address: u64) -> Option<Window> {
        self.resident_window(self.mapping(address)?, address)
    }

    fn resident_window(&mut self, mapping: &Mapping, address: u64) -> Option<Window> {
        let region = self.region(address)?;
        let range = overlap(&mapping.range, &region.range);
        Some(Window {
            place: region.place(range.start)?,
            range,
            writable: mapping.writable && region.belongs_to_card(),
        })
    }

    /// Gives an address a window, if the access is allowed, and says where on the card it is.
    pub fn serve(&mut self, card: &mut Card, address: u64, write: bool) -> Result<Option<u64>, Error> {
        let Some(mapping) = self.mapping(address).filter(|mapping| mapping.writable || !write) else { return Ok(None) };
        let window = match self.region(address) {
            Some(region) => {
                region.send(write)?;
                self.resident_window(mapping, address).expect("the region has just been sent")
            }
            None => {
                let piece = self.piece(card, mapping, address)?;
                piece.window.writable |= write;
                piece.window.clone()
            }
        };
        let place = window.place + (address - window.range.start);
        card.add_window(window).map(|()| Some(place))
    }

    fn piece(&mut self, card: &Card, mapping: &Mapping, address: u64) -> Result<&mut Piece, Error> {
        let earlier = self.pieces.range(..=address).next_back().map_or(0..0, |(_, piece)| piece.window.range.clone());
        let mut start = earlier.start;
        if !earlier.contains(&address) {
            let size = (LEAST_PIECE << self.pieces.range(mapping.range.clone()).count().min(16)).min(MOST_PIECE);
            let later = self.pieces.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
            let range = overlap(
                &overlap(&mapping.range, &(earlier.end..later)),
                &(address / size * size..(address / size + 1) * size),
            );
            let (arena, offset, pages) =
                (card.arena.as_ref().expect("it was prepared"), self.arena_used, whole_pages(&range));
            self.arena_used += pages.end - pages.start;
            if self.arena_used > arena.bytes {
                return Err(Error::Unfit(format!("it touches more than {} MiB of host memory", arena.bytes >> 20)));
            }
            // SAFETY: the pages are those of a mapping, and the dispatch has guest memory to itself.
            let before = unsafe { Pages::promised(pages) }.snapshot();
            arena.write(offset, &before)?;
            start = range.start;
            self.pieces.insert(
                start,
                Piece {
                    window: Window { range, place: arena.address() + offset + start % PAGE, writable: false },
                    before,
                },
            );
        }
        Ok(self.pieces.get_mut(&start).expect("it is there now"))
    }

    /// Hands the host what the dispatch has written to shared memory.
    pub fn write_back(self, card: &Card) -> Result<(), Error> {
        for Piece { window, before } in self.pieces.into_values().filter(|piece| piece.window.writable) {
            let before =
                &before[(window.range.start % PAGE) as usize..][..(window.range.end - window.range.start) as usize];
            let (arena, mut after) = (card.arena.as_ref().expect("it was prepared"), vec![0; before.len()]);
            arena.read(window.place - arena.address(), &mut after)?;
            // SAFETY: the pages are those of a mapping, and the dispatch has guest memory to itself.
            unsafe { Pages::promised(window.range) }.apply_changes(before, &after);
        }
        Ok(())
    }
}
