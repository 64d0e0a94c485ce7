//! A stretch: the instructions that one probe stands for, and where that probe finds their masks and addresses.

use wavetank_ir::matrix::Element;
use wavetank_ir::{Access, Space, TOOL_SCALARS, TOOL_VECTOR_WORDS};
use wavetank_isa::Class;
use wavetank_isa::Instruction;

use crate::work::Work;
use crate::{AccessKind, WaveId};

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
pub struct Stretch {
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

impl Stretch {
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
    /// Its EXEC, as a position in [`Stretch::masks`].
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
    /// A position in [`Stretch::masks`].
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

    /// The bytes that pass a range check.
    #[inline]
    fn fitting(&self, room: u32) -> u32 {
        let bytes = u32::from(self.access.bytes);
        if room >= bytes {
            bytes
        } else if self.kind == AccessKind::Atomic {
            0
        } else {
            room & !3
        }
    }
}

/// What the device tells probes about a wave. It lives in the last of the tool's scalars.
#[derive(Clone, Copy)]
pub struct Tag {
    pub id: WaveId,
    /// Its position among the waves that the cache model follows.
    pub traced: Option<u32>,
}

impl Tag {
    pub const WORDS: usize = 5;

    pub fn write(self, scalars: &mut [u32; TOOL_SCALARS]) {
        let ([x, y, z], traced) = (self.id.workgroup, self.traced.map_or(0, |position| position + 1));
        scalars[TOOL_SCALARS - Self::WORDS..].copy_from_slice(&[x, y, z, self.id.wave, traced]);
    }
}

/// The tool's registers, as a probe gets them.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub scalars: &'a [u32; TOOL_SCALARS],
    pub vectors: &'a [u32; TOOL_VECTOR_WORDS],
}

impl<'a> Registers<'a> {
    #[inline]
    pub fn tag(self) -> Tag {
        let [.., x, y, z, wave, traced] = *self.scalars;
        Tag { id: WaveId { workgroup: [x, y, z], wave }, traced: traced.checked_sub(1) }
    }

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
    pub fn reach(self, stretch: &Stretch, site: &Site) -> (u64, u64) {
        let mask = self.mask(stretch.masks[site.mask]);
        let evenly = |each: u32| (if each == 0 { 0 } else { mask }, u64::from(each * mask.count_ones()));
        let Some(rooms) = self.varying(site.room, stretch.lanes) else {
            return evenly(site.fitting(self.uniform(site.room)));
        };
        let bytes = u32::from(site.access.bytes);
        if !rooms.iter().fold(false, |is_tight, &room| is_tight | (room < bytes)) {
            return evenly(bytes);
        }
        each_lane(mask).fold((0, 0), |(lanes, total), lane| {
            let fitting = site.fitting(rooms[lane]);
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
            addresses.iter_mut().for_each(|address| *address &= 0xffff_ffff);
        }
    }

    /// The addresses of the lanes in `mask`, one after the other.
    pub fn active_addresses(self, stretch: &Stretch, site: &Site, mask: u64, room: &'a mut [u64; 64]) -> &'a [u64] {
        self.addresses(site, &mut room[..stretch.lanes]);
        if mask & mask.wrapping_add(1) != 0 {
            each_lane(mask).enumerate().for_each(|(position, lane)| room[position] = room[lane]);
        }
        &room[..mask.count_ones() as usize]
    }
}

/// The numbers of a mask's lanes, in rising order.
#[inline]
pub fn each_lane(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}
