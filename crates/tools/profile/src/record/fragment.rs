//! A fragment: the instructions that one probe stands for, and where that probe finds their masks and addresses.

use wavetank_ir::matrix::Element;
use wavetank_ir::{Access, Space};
use wavetank_isa::{Class, Instruction};
use wavetank_machine::each_lane;

use super::backlog;
use crate::AccessKind;
use crate::work::Work;

/// Where a probe finds a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Constant(u32),
    /// A position among the tool's scalars.
    Scalar(u16),
    /// The position of lane 0 among the tool's vector words.
    Vector(u32),
}

/// Straight-line instructions, usually a whole block.
#[derive(Debug, Default)]
pub struct Fragment {
    /// Dense, and unique in the process.
    pub id: usize,
    pub lanes: usize,
    pub steps: Vec<Step>,
    /// The distinct sets of lanes that steps and sites use, low word first.
    pub masks: Vec<[Word; 2]>,
    /// The positions of those that aren't constants.
    pub varying_masks: Vec<usize>,
    pub sites: Vec<Site>,
    /// The positions of the sites whose bytes don't follow from their masks alone.
    pub irregular: Vec<usize>,
    /// Whether any site goes through the caches.
    pub reaches_caches: bool,
    /// Whether a run needs only to be counted.
    pub is_plain: bool,
    pub ends_wave: bool,
}

impl Fragment {
    /// The lanes in a mask that is a constant.
    pub fn constant_lanes(&self, mask: usize) -> Option<u32> {
        let [Word::Constant(low), Word::Constant(high)] = self.masks[mask] else { return None };
        Some(low.count_ones() + high.count_ones())
    }
}

/// An instruction.
#[derive(Debug)]
pub struct Step {
    pub pc: u64,
    pub instruction: Instruction,
    pub work: Work,
    /// Its EXEC, as a position in [`Fragment::masks`].
    pub exec: Option<usize>,
    /// For a matrix product: the wider factor's format, and the multiplications and additions.
    pub product: Option<(Element, u64)>,
}

/// A memory access in the code.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub pc: u64,
    pub kind: AccessKind,
    pub access: Access,
    pub work: Work,
    /// A position in [`Fragment::masks`].
    pub mask: usize,
    pub base: [Word; 2],
    pub offset: Word,
    pub room: Word,
    pub step: Word,
    /// An earlier site that conflicts in LDS just as this one does.
    pub twin: Option<usize>,
    /// Whether it is the block's first global load, or the first after a wait for loads.
    pub starts_round_trip: bool,
}

/// Whose traffic an access adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Global,
    Scalar,
    Lds,
    Scratch,
}

impl Site {
    pub fn destination(&self) -> Destination {
        match self.access.space {
            Space::Global if self.work.class == Class::ScalarMemory => Destination::Scalar,
            Space::Global => Destination::Global,
            Space::Lds => Destination::Lds,
            Space::Scratch => Destination::Scratch,
        }
    }

    /// Whether it has no range check, and cannot be swizzled.
    pub fn is_regular(&self) -> bool {
        (self.room, self.step) == (Word::Constant(!0), Word::Constant(4))
    }
}

/// The scalar that has one more than a wave's position among those that the cache model follows, or else 0.
pub const TRACED: usize = backlog::WORDS;

/// The tool's registers, as a probe gets them.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub scalars: &'a [u32],
    pub vectors: &'a [u32],
}

impl<'a> Registers<'a> {
    /// A word that is the same in all lanes.
    #[inline]
    fn uniform(self, word: Word) -> u32 {
        match word {
            Word::Constant(bits) => bits,
            Word::Scalar(position) => self.scalars[usize::from(position)],
            Word::Vector(_) => 0,
        }
    }

    #[inline]
    fn varying(self, word: Word, lanes: usize) -> Option<&'a [u32]> {
        let Word::Vector(first) = word else { return None };
        Some(&self.vectors[first as usize..][..lanes])
    }

    #[inline]
    pub fn mask(self, [low, high]: [Word; 2]) -> u64 {
        u64::from(self.uniform(high)) << 32 | u64::from(self.uniform(low))
    }

    /// Only scratch is reached through swizzled buffers.
    #[inline]
    pub fn is_swizzled(self, site: &Site) -> bool {
        self.uniform(site.step) != 4
    }

    /// The lanes that touch memory, and the bytes that they touch together.
    #[inline]
    pub fn reach(self, fragment: &Fragment, site: &Site) -> (u64, u64) {
        let mask = self.mask(fragment.masks[site.mask]);
        let evenly = |each: u32| (if each == 0 { 0 } else { mask }, u64::from(each * mask.count_ones()));
        let Some(rooms) = self.varying(site.room, fragment.lanes) else {
            return evenly(site.kind.fitting(site.access.bytes.into(), self.uniform(site.room)));
        };
        let bytes = u32::from(site.access.bytes);
        if !rooms.iter().fold(false, |is_tight, &room| is_tight | (room < bytes)) {
            return evenly(bytes);
        }
        each_lane(mask).fold((0, 0), |(lanes, total), lane| {
            let fitting = site.kind.fitting(site.access.bytes.into(), rooms[lane]);
            (lanes | u64::from(fitting != 0) << lane, total + u64::from(fitting))
        })
    }

    /// The address in each lane. Those of lanes outside the site's mask mean nothing.
    pub fn addresses(self, site: &Site, addresses: &mut [u64]) {
        let start = self.mask(site.base).wrapping_add(self.uniform(site.offset).into());
        addresses.fill(start.wrapping_add_signed(site.access.displacement.into()));
        for (word, shift) in [(site.base[0], 0), (site.base[1], 32), (site.offset, 0)] {
            let parts = self.varying(word, addresses.len()).unwrap_or_default();
            for (address, &part) in addresses.iter_mut().zip(parts) {
                *address = address.wrapping_add(u64::from(part) << shift);
            }
        }
        if site.access.space != Space::Global {
            for address in addresses {
                *address &= 0xffff_ffff;
            }
        }
    }

    /// The addresses of the lanes in `mask`, one after the other.
    pub fn active_addresses(self, fragment: &Fragment, site: &Site, mask: u64, room: &'a mut [u64; 64]) -> &'a [u64] {
        self.addresses(site, &mut room[..fragment.lanes]);
        if mask & mask.wrapping_add(1) != 0 {
            for (position, lane) in each_lane(mask).enumerate() {
                room[position] = room[lane];
            }
        }
        &room[..mask.count_ones() as usize]
    }
}
