//! Plain loads and stores: how many bytes move, and which part of a register they come from or go to.

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Shape, Sign, Space, Value};
use wavetank_isa::{Family, Generation, Role};

use super::Locate;
use crate::Context;

/// The part of a register that holds short data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    LowHalf,
    HighHalf,
}

impl Part {
    /// What a name's `d16` and `hi` say.
    pub(super) fn named_in(name: &str) -> Part {
        match (name.contains("d16"), name.contains("d16_hi")) {
            (false, _) => Part::Whole,
            (true, false) => Part::LowHalf,
            (true, true) => Part::HighHalf,
        }
    }

    pub(super) fn first_bit(self) -> u32 {
        if self == Part::HighHalf { 16 } else { 0 }
    }
}

/// The data of a load or store.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) bytes: u8,
    sign: Sign,
    part: Part,
}

impl Transfer {
    /// From what follows `load_` or `store_`: `b128`, `d16_hi_i8`, `u8_d16`, `dwordx2`.
    pub(super) fn parse(name: &str) -> Option<Transfer> {
        let mut sizes = name.split('_').filter(|word| !matches!(*word, "d16" | "hi"));
        let size = sizes.next().filter(|_| sizes.next().is_none())?;
        let bytes = match size {
            "dword" => 4,
            "dwordx2" => 8,
            "dwordx4" => 16,
            _ => (size.strip_prefix(['b', 'u', 'i'])?.parse::<u16>().ok()? / 8) as u8,
        };
        let sign = if size.starts_with('i') { Sign::Signed } else { Sign::Unsigned };
        Some(Transfer { bytes, sign, part: Part::named_in(name) })
    }

    pub(super) fn load(self, c: &mut Context, locate: Locate) {
        let places = locate(c, self.bytes);
        c.fence_for_load(places[0]);
        let mut words = c.load_from(&places, self.bytes);
        if self.bytes < 4 && self.sign == Sign::Signed {
            words[0] = c.field(Sign::Signed, words[0], 0, 8 * u32::from(self.bytes));
        }
        c.deliver(&words, self.part);
    }

    pub(super) fn store(self, c: &mut Context, locate: Locate) {
        let (places, mut words) = (locate(c, self.bytes), c.words(Role::Data));
        words[0] = c.shr(words[0], u64::from(self.part.first_bit()));
        c.store_to(&places, self.bytes, &words[..usize::from(self.bytes).div_ceil(4)]);
    }
}

impl Context<'_> {
    /// Hands over what a load fetched. `last` is the part of its register that the last word goes to.
    pub(super) fn deliver(&mut self, words: &[Value], last: Part) {
        if self.modifiers().lds {
            let address = self.direct_lds_address(if words.len() == 1 { 4 } else { 16 });
            return self.store(Shape::Lane, address, 4 * words.len() as u8, words);
        }
        let destination = self.operand(Role::Dst);
        // `tfe` adds a register for the fault status. A fault never gets this far.
        let status = self.modifiers().tfe.then(|| self.u32(0));
        for (index, &word) in words.iter().chain(&status).enumerate() {
            let Some(place) = self.place(&destination, index as u8) else { continue };
            if last == Part::Whole || index + 1 != words.len() {
                self.set(place, word);
            } else if self.loads_write_whole_registers() {
                let word = self.placed(word, last.first_bit(), 16);
                self.set(place, word);
            } else {
                self.set_field(place, word, last.first_bit(), 16);
            }
        }
    }

    /// Hands over converted channels: one a register, or else two, where `part` is the place of an odd one.
    pub(super) fn deliver_channels(&mut self, channels: &[Value], part: Part) {
        if part == Part::Whole {
            return self.deliver(channels, part);
        }
        let join = |pair: &[Value]| if let [low, high] = *pair { self.join_halves(low, high) } else { pair[0] };
        let pairs: ArrayVec<Value, 2> = channels.chunks(2).map(join).collect();
        self.deliver(&pairs, if channels.len() % 2 == 1 { part } else { Part::Whole });
    }

    /// The four channels of a store that supplies those in `mask`. The rest are 0, or on gfx12 like the first.
    pub(super) fn stored_channels(&mut self, mask: u8, part: Part) -> [Value; 4] {
        let registers = self.words(Role::Data);
        std::array::from_fn(|channel| {
            let index = match mask >> channel & 1 {
                1 => (mask & !(u8::MAX << channel)).count_ones() as usize,
                _ if self.generation() == Generation::Gfx12 => 0,
                _ => return self.u32(0),
            };
            match part {
                Part::Whole => registers[index],
                _ => self.half_of(registers[index / 2], part == Part::HighHalf || index % 2 == 1),
            }
        })
    }

    /// The LDS end of a transfer that bypasses the registers: the lanes lie `pitch` bytes apart, from M0 on.
    pub(super) fn direct_lds_address(&mut self, pitch: u64) -> Address {
        let (exec, m0, lane) = (self.exec(), self.m0(), self.lane_offset(pitch));
        let address_bits = self.target().lds_bytes().next_power_of_two() - 1;
        let start = self.and(m0, u64::from(address_bits));
        let offset = self.add(lane, start);
        self.segment(Space::Lds, exec, offset).displaced(self.modifiers().offset)
    }

    /// Registers with error correction cannot be written by halves, so `d16` loads clear the other half. Tensile's
    /// kernels rely on that. The gfx906 that wavetank presents has its correction switched off.
    fn loads_write_whole_registers(&self) -> bool {
        self.target().supports_sramecc() && self.family() != Family::Gfx906
    }
}
