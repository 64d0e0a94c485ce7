//! All that a wave can change, as areas of bytes, and the elements within them.

use wavetank_ir::{SCALAR_REGISTERS, VECTOR_WORDS, scalar};

/// The size of global memory, of LDS, and of a wave64's private memory.
pub const MEMORY_BYTES: usize = 16 << 10;

pub const SPECIAL_SCALARS: [(&str, u16); 6] = [
    ("vcc_lo", scalar::VCC),
    ("vcc_hi", scalar::VCC + 1),
    ("exec_lo", scalar::EXEC),
    ("exec_hi", scalar::EXEC + 1),
    ("m0", scalar::M0),
    ("scc", scalar::SCC),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Scalars,
    Mode,
    Vectors,
    Memory,
    Lds,
    Scratch,
}

impl Area {
    pub const ALL: [Area; 6] = [Area::Scalars, Area::Mode, Area::Vectors, Area::Memory, Area::Lds, Area::Scratch];

    pub fn bytes(self) -> usize {
        match self {
            Area::Scalars => SCALAR_REGISTERS * 4,
            Area::Mode => 4,
            Area::Vectors => VECTOR_WORDS * 4,
            Area::Memory | Area::Lds | Area::Scratch => MEMORY_BYTES,
        }
    }

    /// Whether it interleaves the words of the lanes.
    pub fn has_lanes(self) -> bool {
        matches!(self, Area::Vectors | Area::Scratch)
    }
}

/// Up to 64 bits of an area, which may run on from one word into later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub area: Area,
    word: u32,
    /// The distance to the next word.
    stride: u8,
    shift: u8,
    bits: u8,
}

impl Slot {
    /// The element `start` bits into an area, or into one lane's part of it. `None` if the area ends before it does.
    pub fn new(area: Area, start: usize, bits: usize, lane: usize, lanes: usize) -> Option<Slot> {
        let (stride, lane) = if area.has_lanes() { (lanes, lane) } else { (1, 0) };
        let word = (start / 32 * stride + lane) as u32;
        let slot = Slot { area, word, stride: stride as u8, shift: (start % 32) as u8, bits: bits as u8 };
        ((start + bits).div_ceil(32) * stride * 4 <= area.bytes()).then_some(slot)
    }

    /// The word with that number in the area.
    pub fn word(area: Area, word: usize, lanes: usize) -> Slot {
        Slot { area, word: word as u32, stride: if area.has_lanes() { lanes as u8 } else { 1 }, shift: 0, bits: 32 }
    }

    fn offsets(self) -> impl DoubleEndedIterator<Item = usize> {
        let words = usize::from(self.shift + self.bits).div_ceil(32);
        (0..words).map(move |index| (self.word as usize + index * usize::from(self.stride)) * 4)
    }

    /// The numbers of the registers that it lies in.
    pub fn registers(self) -> impl Iterator<Item = u16> {
        self.offsets().map(move |offset| (offset / 4 / usize::from(self.stride)) as u16)
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    fn whole_words(self, area: &[u8]) -> u128 {
        let word = |offset: usize| bytemuck::pod_read_unaligned::<u32>(&area[offset..offset + 4]);
        self.offsets().rev().fold(0, |high, offset| high << 32 | u128::from(word(offset)))
    }

    pub fn read(self, area: &[u8]) -> u64 {
        (self.whole_words(area) >> self.shift) as u64 & self.mask()
    }

    pub fn write(self, area: &mut [u8], value: u64) {
        let kept = self.whole_words(area) & !(u128::from(self.mask()) << self.shift);
        let mut words = kept | u128::from(value & self.mask()) << self.shift;
        for offset in self.offsets() {
            area[offset..offset + 4].copy_from_slice(&(words as u32).to_ne_bytes());
            words >>= 32;
        }
    }

    /// Its name in a message.
    pub fn describe(self) -> String {
        let (number, lane) = (self.word / u32::from(self.stride), self.word % u32::from(self.stride));
        let (byte, ttmp) = (number * 4 + u32::from(self.shift / 8), u32::from(scalar::TTMP));
        let part = match (self.shift, self.bits) {
            (0, 32) => String::new(),
            (shift, 1) => format!(" bit {shift}"),
            (shift, bits) => format!(" bits {shift}..{}", shift + bits),
        };
        match self.area {
            Area::Scalars => match special_name(number as u16) {
                Some(name) => format!("{name}{part}"),
                None if (ttmp..ttmp + 16).contains(&number) => format!("ttmp{}{part}", number - ttmp),
                None => format!("s{number}{part}"),
            },
            Area::Mode => "mode".into(),
            Area::Vectors if (256..512).contains(&number) => {
                format!("v{number} (a{}){part} of lane {lane}", number - 256)
            }
            Area::Vectors => format!("v{number}{part} of lane {lane}"),
            Area::Memory => format!("mem+{byte}"),
            Area::Lds => format!("lds+{byte}"),
            Area::Scratch => format!("scratch+{byte} of lane {lane}"),
        }
    }
}

/// What assembly calls a scalar register that has no number there.
pub fn special_name(number: u16) -> Option<&'static str> {
    SPECIAL_SCALARS.iter().find(|&&(_, special)| special == number).map(|&(name, _)| name)
}
