//! How generated code hands values to a probe, and how the probe finds an access's addresses from them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetank_device::tool::{Probed, ToolRegisters};
use wavetank_ir::{Builder, Op, Reg, SCALAR_REGISTERS, Shape, Sign, Space, Type, VECTOR_WORDS, Value, operand};
use wavetank_machine::each_lane;

use super::slot;
use crate::memory::{Lanes, Spread};
use crate::sites::Site;

/// The registers that a probe can see.
pub struct Files<'a> {
    pub lanes: usize,
    pub guest_scalars: &'a [u32],
    pub guest_vectors: &'a [u32],
    pub scalars: &'a mut [u32],
    pub vectors: &'a mut [u32],
}

impl Files<'_> {
    /// A guest register's shadow.
    pub fn shadow(&mut self, reg: Reg) -> &mut [u32] {
        match reg {
            Reg::Scalar(number) => &mut self.scalars[number.into()..][..1],
            Reg::Vector(number) => &mut self.vectors[usize::from(number) * self.lanes..][..self.lanes],
        }
    }
}

/// Where a probe finds a `B32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Constant(u32),
    Scalar(u16),
    GuestScalar(u16),
    Vector(u16),
    GuestVector(u16),
}

impl Operand {
    #[inline(always)]
    pub fn at(self, files: &Files, lane: usize) -> u32 {
        match self {
            Operand::Constant(bits) => bits,
            Operand::Scalar(number) => files.scalars[usize::from(number)],
            Operand::GuestScalar(number) => files.guest_scalars[usize::from(number)],
            Operand::Vector(number) => files.vectors[usize::from(number) * files.lanes + lane],
            Operand::GuestVector(number) => files.guest_vectors[usize::from(number) * files.lanes + lane],
        }
    }

    #[inline(always)]
    pub fn pair([low, high]: [Operand; 2], files: &Files) -> u64 {
        u64::from(low.at(files, 0)) | u64::from(high.at(files, 0)) << 32
    }

    /// Its lanes, unless they are all the same.
    #[inline(always)]
    fn lanes<'a>(self, files: &'a Files) -> Option<&'a [u32]> {
        match self {
            Operand::Vector(number) => Some(&files.vectors[usize::from(number) * files.lanes..][..files.lanes]),
            Operand::GuestVector(number) => {
                Some(&files.guest_vectors[usize::from(number) * files.lanes..][..files.lanes])
            }
            _ => None,
        }
    }
}

/// Collects the operands of the next probe.
pub struct Operands {
    registers: ToolRegisters,
    /// Whether the guest's registers stay as they were read, so that a probe can look there.
    names_guest: bool,
    reads: Vec<Reg>,
    known: FxHashMap<Value, Operand>,
    /// The next free slots. Scalars below `kept` last for the whole block.
    scalars: usize,
    vectors: usize,
    kept: usize,
}

impl Operands {
    pub fn new(registers: ToolRegisters, names_guest: bool) -> Operands {
        let (scalars, vectors, (reads, known)) = (slot::FIRST_SCALAR, slot::FIRST_VECTOR, Default::default());
        Operands { registers, names_guest, reads, known, scalars, vectors, kept: scalars }
    }

    /// Whether another access fits.
    pub fn has_room(&self) -> bool {
        self.scalars + 16 <= slot::SCALARS && self.vectors + 3 <= slot::VECTORS
    }

    /// Has the scalars so far last for later probes too.
    pub fn keep(&mut self) {
        self.kept = self.scalars;
    }

    pub fn read(&mut self, registers: impl IntoIterator<Item = Reg>) {
        self.reads.extend(registers);
    }

    pub fn word(&mut self, b: &mut Builder, value: Value) -> Operand {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let (lanes, next) = (b.lanes(), |counter: &mut usize| std::mem::replace(counter, *counter + 1));
        let (reg, operand) = match b.node(value).op {
            Op::Const(bits) => return Operand::Constant(bits as u32),
            Op::Read(reg @ Reg::Scalar(number)) if self.names_guest && usize::from(number) < SCALAR_REGISTERS => {
                (reg, Operand::GuestScalar(number))
            }
            Op::Read(reg @ Reg::Vector(number)) if self.names_guest && usize::from(number) < VECTOR_WORDS / lanes => {
                (reg, Operand::GuestVector(number))
            }
            _ if b.shape(value) == Shape::Wave => {
                let position = next(&mut self.scalars);
                (self.registers.scalar(position), Operand::Scalar(position as u16))
            }
            _ => {
                let number = slot::vector(next(&mut self.vectors), lanes);
                (self.registers.vector(number, lanes), Operand::Vector(number as u16))
            }
        };
        b.write(reg, value);
        self.reads.push(reg);
        self.known.insert(value, operand);
        operand
    }

    /// A `B32` or a `B64`.
    pub fn pair(&mut self, b: &mut Builder, value: Value) -> [Operand; 2] {
        match b.ty(value) {
            Type::B64 => [b.low(value), b.high(value)].map(|half| self.word(b, half)),
            _ => [self.word(b, value), Operand::Constant(0)],
        }
    }

    /// A `Bool`, with a bit for each lane or one for the wave.
    pub fn mask(&mut self, b: &mut Builder, truth: Value, has_lanes: bool) -> [Operand; 2] {
        let bits = if has_lanes { b.ballot(truth) } else { b.bool_to_word(truth) };
        self.pair(b, bits)
    }

    /// Where an access with these operands goes.
    pub fn place(&mut self, b: &mut Builder, access: wavetank_ir::Access, shape: Shape, args: &[Value]) -> Place {
        let (mut base, mut offset) = (args[operand::BASE], args[operand::OFFSET]);
        if b.shape(base) == Shape::Lane {
            let wide = b.widen(Sign::Unsigned, offset);
            let start = b.add(base, wide);
            let (zero, high) = (b.u32(0), b.high(start));
            (base, offset) = (b.pack(zero, high), b.low(start));
        }
        let [room, step] = [operand::ROOM, operand::STEP].map(|at| b.as_constant(args[at]));
        Place {
            is_plain: room.is_some_and(|room| room >= access.bytes.into()) && (access.bytes <= 4 || step == Some(4)),
            base: self.pair(b, base),
            offset: self.word(b, offset),
            mask: self.mask(b, args[operand::MASK], shape == Shape::Lane),
            room: self.word(b, args[operand::ROOM]),
            step: self.word(b, args[operand::STEP]),
            displacement: access.displacement,
            has_lanes: shape == Shape::Lane,
        }
    }

    /// Calls a probe with the operands so far, and starts on those of the next.
    pub fn call(
        &mut self,
        b: &mut Builder,
        when: Option<Value>,
        writes: Vec<Reg>,
        run: impl Fn(Probed) + Send + Sync + 'static,
    ) {
        b.probe_if(when, self.registers.probe(std::mem::take(&mut self.reads), writes, run));
        self.known.clear();
        (self.scalars, self.vectors) = (self.kept, slot::FIRST_VECTOR);
    }
}

/// The operands of an access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// Its low word is the same in all lanes.
    base: [Operand; 2],
    offset: Operand,
    mask: [Operand; 2],
    room: Operand,
    step: Operand,
    displacement: i32,
    has_lanes: bool,
    /// Whether each lane always has room, and touches one run of bytes.
    is_plain: bool,
}

/// What a probe has worked out of some offsets, for the next access that has them too.
#[derive(Clone, Default)]
pub struct Studied {
    spread: Option<Spread>,
    /// Where LDS's log has them.
    saved: Option<Range<u32>>,
}

const ZEROS: [u32; 64] = [0; 64];

impl Place {
    pub fn width(&self, lanes: usize) -> usize {
        if self.has_lanes { lanes } else { 1 }
    }

    #[inline(always)]
    pub fn mask(&self, files: &Files) -> u64 {
        Operand::pair(self.mask, files)
    }

    /// If that is all that they differ by.
    pub fn distance_to(&self, other: &Place) -> Option<i32> {
        let rest = |place: &Place| (place.base, place.offset, place.mask, place.room, place.step);
        other.displacement.checked_sub(self.displacement).filter(|_| rest(self) == rest(other))
    }

    /// Whether what is [`Studied`] of one holds for the other.
    pub fn is_like(&self, other: &Place) -> bool {
        (self.offset, self.mask) == (other.offset, other.mask)
    }

    /// Where a word of a lane's access is, if it passes the range check.
    pub fn address(&self, files: &Files, lane: usize, word: usize, site: &Site) -> Option<u64> {
        let needed = if site.is_update() { site.bytes.into() } else { u32::from(site.bytes).min(4 * word as u32 + 4) };
        let base = u64::from(self.base[0].at(files, lane)) | u64::from(self.base[1].at(files, lane)) << 32;
        let within = u64::from(self.offset.at(files, lane)) + word as u64 * u64::from(self.step.at(files, 0));
        let address = base.wrapping_add(within).wrapping_add_signed(self.displacement.into());
        (self.room.at(files, lane) >= needed).then_some(if site.space == Space::Global {
            address
        } else {
            address & 0xffff_ffff
        })
    }

    /// Visits the access, in several parts if its lanes don't share a base or don't each touch one run of bytes.
    #[inline(always)]
    pub fn each_part(
        &self,
        files: &Files,
        site: &Site,
        studied: &mut Studied,
        mut visit: impl FnMut(&Lanes, &mut Option<Range<u32>>),
    ) {
        match self.whole(files, site, studied) {
            Some(lanes) => visit(&lanes, &mut studied.saved),
            None if self.mask(files) == 0 => {}
            None => self.each_odd_part(files, site, self.mask(files), &mut visit),
        }
    }

    /// Its lanes, if it has any and they make one part.
    #[inline(always)]
    pub fn whole<'a>(&self, files: &'a Files, site: &Site, studied: &mut Studied) -> Option<Lanes<'a>> {
        let (mask, bytes) = (self.mask(files), u32::from(site.bytes));
        if mask == 0 {
            return None;
        }
        if !self.has_lanes && self.is_plain {
            let start = Operand::pair(self.base, files).wrapping_add(self.offset.at(files, 0).into());
            return Some(Lanes::whole(start.wrapping_add_signed(self.displacement.into()), bytes));
        }
        let has_one_base = self.base[1].lanes(files).is_none_or(|highs| Spread::like_first(highs, mask) == mask);
        let fits = || match self.room.lanes(files) {
            Some(rooms) => rooms.iter().fold(true, |all, &room| all & (room >= bytes)),
            None => self.room.at(files, 0) >= bytes,
        };
        if !has_one_base || !self.is_plain && (!fits() || bytes > 4 && self.step.at(files, 0) != 4) {
            return None;
        }
        let (base, offsets) = self.base_and_offsets(files, mask);
        let spread = studied.spread.unwrap_or_else(
            #[inline(always)]
            || Spread::of(offsets, mask),
        );
        studied.spread = Some(spread);
        Some(Lanes { base, offsets, mask, bytes, spread })
    }

    #[inline(always)]
    fn base_and_offsets<'a>(&self, files: &'a Files, mask: u64) -> (u64, &'a [u32]) {
        let high = self.base[1].at(files, mask.trailing_zeros() as usize);
        let base = (u64::from(self.base[0].at(files, 0)) | u64::from(high) << 32)
            .wrapping_add_signed(self.displacement.into());
        match self.offset.lanes(files) {
            Some(offsets) => (base, offsets),
            None => (base.wrapping_add(self.offset.at(files, 0).into()), &ZEROS[..self.width(files.lanes)]),
        }
    }

    #[inline(never)]
    fn each_odd_part(
        &self,
        files: &Files,
        site: &Site,
        mut left: u64,
        visit: &mut dyn FnMut(&Lanes, &mut Option<Range<u32>>),
    ) {
        let (bytes, step) = (u32::from(site.bytes), u64::from(self.step.at(files, 0)));
        while left != 0 {
            let mask = self.base[1].lanes(files).map_or(left, |highs| Spread::like_first(highs, left));
            let (base, offsets) = self.base_and_offsets(files, mask);
            let with_room = |needed| {
                each_lane(mask).fold(0, |all, lane| all | u64::from(self.room.at(files, lane) >= needed) << lane)
            };
            let whole = if step == 4 || bytes <= 4 || site.is_update() { with_room(bytes) } else { 0 };
            if whole != 0 {
                visit(&Lanes::new(base, offsets, whole, bytes), &mut None);
            }
            let is_cut = bytes > 4 && !site.is_update() && whole != mask;
            for word in 0..if is_cut { bytes / 4 } else { 0 } {
                if let lanes @ 1.. = with_room(4 * word + 4) & !whole {
                    visit(&Lanes::new(base.wrapping_add(u64::from(word) * step), offsets, lanes, 4), &mut None);
                }
            }
            left &= !mask;
        }
    }
}
