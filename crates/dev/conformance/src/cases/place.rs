//! The registers and memory that a table's columns name.

use anyhow::{Context, Result, ensure};
use wavetank_ir::{FIRST_ACCUMULATOR, scalar};

use super::expression::{Expression, Reader};
use super::state::{Area, SPECIAL_SCALARS};
use super::value::Format;

/// How far a place reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Registers of that many bits, which a cell fills.
    Bits(usize),
    /// A lane mask, as one number.
    Mask,
    /// A lane mask, as a bit for each lane.
    MaskBits,
    /// Memory, as much as the cell has elements.
    Open,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub text: String,
    pub area: Area,
    /// In bits; within each lane's own bits, where the area has lanes.
    pub start: usize,
    pub extent: Extent,
    /// How many times the cell is repeated, with `i` counting.
    pub count: Option<Expression>,
    pub format: Option<Format>,
    /// Whether an output covers inactive lanes too.
    pub all_lanes: bool,
}

const SCALAR_PAIRS: [(&str, u16, Extent); 4] = [
    ("vcc", scalar::VCC, Extent::Mask),
    ("exec", scalar::EXEC, Extent::Mask),
    ("flat_scratch", scalar::FLAT_SCRATCH, Extent::Bits(64)),
    ("xnack_mask", scalar::XNACK_MASK, Extent::Bits(64)),
];

impl Place {
    pub fn parse(text: &str) -> Result<Place> {
        let reader = &mut Reader(text);
        let is_mask = reader.take("%");
        let (area, start, extent) = base(reader).with_context(|| format!("`{text}` is not a register or memory"))?;
        let extent = if is_mask { Extent::Mask } else { extent };
        let mut place = Place { text: text.into(), area, start, extent, count: None, format: None, all_lanes: false };
        for (suffix, offset) in [(".l", 0), (".h", 16)] {
            if reader.take(suffix) {
                (place.start, place.extent) = (start + offset, Extent::Bits(16));
            }
        }
        place.all_lanes = reader.take("*");
        if reader.take("[") {
            place.count = Some(reader.expression()?);
            reader.expect("]")?;
        }
        place.all_lanes |= reader.take("*");
        if reader.take(":bit") {
            place.extent = Extent::MaskBits;
        } else if reader.take(":") {
            place.format = Some(Format::parse(std::mem::take(&mut reader.0))?);
        }
        ensure!(reader.0.is_empty(), "`{text}` has an unknown ending `{}`", reader.0);
        Ok(place)
    }

    /// Whether it holds a value for each lane.
    pub fn has_lanes(&self) -> bool {
        self.area.has_lanes() || self.extent == Extent::MaskBits
    }

    pub fn is_exec(&self) -> bool {
        self.area == Area::Scalars && self.start / 64 == usize::from(scalar::EXEC / 2)
    }
}

fn base(reader: &mut Reader) -> Option<(Area, usize, Extent)> {
    let words = SPECIAL_SCALARS.map(|(name, number)| (name, number, Extent::Bits(32)));
    if let Some(&(_, number, extent)) = words.iter().chain(&SCALAR_PAIRS).find(|(name, ..)| reader.take(name)) {
        return Some((Area::Scalars, usize::from(number) * 32, extent));
    }
    if reader.take("mode") {
        return Some((Area::Mode, 0, Extent::Bits(32)));
    }
    let memories = [("mem", Area::Memory), ("lds", Area::Lds), ("scratch", Area::Scratch)];
    if let Some((_, area)) = memories.into_iter().find(|(name, _)| reader.take(name)) {
        let offset = if reader.take("+") { number(reader)? } else { 0 };
        return Some((area, offset * 8, Extent::Open));
    }
    let files = [
        ("v", Area::Vectors, 0),
        ("a", Area::Vectors, FIRST_ACCUMULATOR),
        ("s", Area::Scalars, 0),
        ("ttmp", Area::Scalars, scalar::TTMP),
    ];
    let (_, area, origin) = files.into_iter().find(|(name, ..)| reader.take(name))?;
    let is_range = reader.take("[");
    let first = number(reader)?;
    let mut last = first;
    if is_range {
        reader.expect(":").ok()?;
        last = number(reader)?;
        reader.expect("]").ok()?;
    }
    Some((area, (usize::from(origin) + first) * 32, Extent::Bits((last.checked_sub(first)? + 1) * 32)))
}

fn number(reader: &mut Reader) -> Option<usize> {
    let radix = if reader.take("0x") { 16 } else { 10 };
    let (digits, rest) = reader.0.split_at(reader.0.chars().take_while(|c| c.is_digit(radix)).count());
    reader.0 = rest;
    u16::from_str_radix(digits, radix).ok().map(usize::from)
}
