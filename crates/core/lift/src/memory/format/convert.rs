//! The conversions between buffer formats and registers, for one lane.

use half::f16;
use wavetank_ir::{Routine, Type};
use wavetank_isa::{Generation, component_widths, split_buffer_format};

/// The routines' first operand. From its lowest bit: the format, the selectors, the generation, how many components the
/// instruction names, and whether they have 16 bits.
pub(super) mod key {
    use wavetank_isa::Generation;

    pub const SELECTORS: u32 = 8;
    pub const GENERATION: u32 = 20;
    pub const COMPONENTS: u32 = 24;
    pub const IS_SHORT: u32 = 28;

    /// The fields that the instruction decides.
    pub fn fixed_part(generation: Generation, components: usize, is_short: bool) -> u64 {
        (generation as u64) << GENERATION | (components as u64) << COMPONENTS | u64::from(is_short) << IS_SHORT
    }
}

/// Takes a key, and gives the size of an element.
pub(super) static ELEMENT_BYTES: Routine = Routine {
    name: "buffer_element_bytes",
    result: Type::B32,
    eval: |[key, ..]| u64::from(Conversion::of(key).widths.iter().sum::<u32>() / 8),
};

/// Takes a key, the halves of an element and an index, and gives that register's component.
pub(super) static UNPACK: Routine = Routine {
    name: "buffer_unpack",
    result: Type::B32,
    eval: |[key, low, high, index]| Conversion::of(key).unpack(join(low, high), index as u32).into(),
};

/// Takes a key, two pairs of components and an index, and gives that word of the element.
pub(super) static PACK: Routine = Routine {
    name: "buffer_pack",
    result: Type::B32,
    eval: |[key, low, high, index]| (Conversion::of(key).pack(join(low, high)) >> (32 * index)) as u64,
};

fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

/// What a component's bits stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// A fraction of the largest value.
    Normalized,
    /// An integer in memory, and a float in a register.
    Scaled,
    Integer,
    Float,
}

struct Conversion {
    key: u64,
    widths: &'static [u32],
    meaning: Meaning,
    is_signed: bool,
    /// Whether a component has 16 bits in a register.
    is_short: bool,
}

impl Conversion {
    fn of(key: u64) -> Conversion {
        use Generation::*;
        let generation = [Gfx9, Gfx10, Gfx11, Gfx12][(key >> key::GENERATION & 3) as usize];
        let (layout, number) = split_buffer_format(generation, key as u8).unwrap_or((0, 0));
        let meaning = [Meaning::Normalized, Meaning::Scaled, Meaning::Integer, Meaning::Float][usize::from(number / 2)];
        let (widths, is_short) = (component_widths(layout), key >> key::IS_SHORT & 1 == 1);
        Conversion { key, widths, meaning, is_signed: number % 2 == 1, is_short }
    }

    /// 0 and 1 stand for themselves, and 4 to 7 for the components in memory.
    fn selector(&self, register: u32) -> usize {
        (self.key >> (key::SELECTORS + 3 * register) & 7) as usize
    }

    fn unpack(&self, element: u128, register: u32) -> u32 {
        match self.selector(register) {
            1 if self.meaning == Meaning::Integer => 1,
            1 => self.register_float(1.0),
            selector @ 4.. if let Some(&width) = self.widths.get(selector - 4) => {
                let first_bit: u32 = self.widths[..selector - 4].iter().sum();
                self.decode((element >> first_bit) as u32 & ones(width), width)
            }
            _ => 0,
        }
    }

    /// A component that no register supplies is stored as 0.
    fn pack(&self, registers: u128) -> u128 {
        let supplied = (self.key >> key::COMPONENTS & 7) as u32;
        self.widths.iter().enumerate().rev().fold(0, |element, (component, &width)| {
            let register = (0..supplied).find(|&register| self.selector(register) == 4 + component);
            let bits = register.map_or(0, |register| self.encode((registers >> (32 * register)) as u32, width));
            element << width | u128::from(bits & ones(width))
        })
    }

    fn decode(&self, bits: u32, width: u32) -> u32 {
        let integer = self.integer(bits, width);
        match (self.meaning, width) {
            (Meaning::Integer, _) => integer as u32,
            (Meaning::Scaled, _) => self.register_float(integer as f64),
            (Meaning::Normalized, _) => self.register_float((integer as f64 / self.range(width).1 as f64).max(-1.0)),
            (Meaning::Float, 32) if self.is_short => truncated_to_half(f32::from_bits(bits)).into(),
            (Meaning::Float, 32) => bits,
            // The 10-bit and 11-bit floats are f16 with no sign and a shorter fraction.
            (Meaning::Float, _) => {
                let half = f16::from_bits((bits << 15u32.saturating_sub(width)) as u16);
                if self.is_short { half.to_bits().into() } else { half.to_f32().to_bits() }
            }
        }
    }

    fn encode(&self, register: u32, width: u32) -> u32 {
        let float = if self.is_short { f16::from_bits(register as u16).to_f32() } else { f32::from_bits(register) };
        let (least, most) = self.range(width);
        match (self.meaning, width) {
            (Meaning::Integer, _) => {
                self.integer(register, if self.is_short { 16 } else { 32 }).clamp(least, most) as u32
            }
            (Meaning::Scaled, _) => (float as i64).clamp(least, most) as u32,
            (Meaning::Normalized, _) => {
                ((f64::from(float) * most as f64).round_ties_even() as i64).clamp(least.max(-most), most) as u32
            }
            (Meaning::Float, 32) => float.to_bits(),
            (Meaning::Float, 16) => truncated_to_half(float).into(),
            (Meaning::Float, _) if float.is_nan() => u32::MAX,
            (Meaning::Float, _) if float.is_sign_negative() => 0,
            (Meaning::Float, _) => u32::from(truncated_to_half(float)) >> (15 - width),
        }
    }

    fn integer(&self, bits: u32, width: u32) -> i64 {
        if self.is_signed { i64::from((bits << (32 - width)) as i32 >> (32 - width)) } else { bits.into() }
    }

    /// The least and the greatest integer of a component.
    fn range(&self, width: u32) -> (i64, i64) {
        if self.is_signed { (-1 << (width - 1), (1 << (width - 1)) - 1) } else { (0, ones(width).into()) }
    }

    fn register_float(&self, value: f64) -> u32 {
        if self.is_short { f16::from_f64(value).to_bits().into() } else { (value as f32).to_bits() }
    }
}

fn ones(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}

/// Rounds toward zero.
fn truncated_to_half(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}
