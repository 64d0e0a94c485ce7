//! What an image's descriptor says, and where its texels lie. This is host code, which routines call.
//!
//! A linear image lies as AMD's address library has it, since programs reach its bytes by pointer too. A tiled one's
//! bytes are opaque: runtimes copy and fill them with image instructions alone. So it simply has no padding and no
//! swizzle here, which always fits in what the runtime allocated.

use wavetank_isa::Generation::{self, Gfx9, Gfx10, Gfx11, Gfx12};
use wavetank_isa::split_image_format;

use crate::memory::format::element_bytes;

/// The values of the `TYPE` field.
pub(super) mod kind {
    pub const LINE: u64 = 8;
    pub const PLANE: u64 = 9;
    pub const VOLUME: u64 = 10;
    pub const CUBE: u64 = 11;
    pub const LINES: u64 = 12;
    pub const PLANES: u64 = 13;
}

/// Bits numbered as in the manuals.
pub(super) fn bits(words: &[u32], first: usize, width: u32) -> u64 {
    let wide = words[first / 32..].iter().take(2).rev().fold(0, |wide, &word| wide << 32 | u64::from(word));
    wide >> (first % 32) & ((1 << width) - 1)
}

/// An image descriptor.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pub(super) generation: Generation,
    pub(super) words: [u32; 8],
}

/// Where one level of the first slice starts, and the bytes from one row or slice to the next.
pub(super) struct Placement {
    pub(super) origin: u64,
    pub(super) row_pitch: u64,
    pub(super) slice_pitch: u64,
}

impl Descriptor {
    /// A field, from its first bit and width on gfx9, gfx10, gfx11 and gfx12.
    fn field(&self, places: [(usize, u32); 4]) -> u64 {
        let (first, width) = places[self.generation as usize];
        bits(&self.words, first, width)
    }

    pub(super) fn kind(&self) -> u64 {
        bits(&self.words, 124, 4)
    }

    /// The data format and the number format.
    pub(super) fn format(&self) -> Option<(u8, u8)> {
        let field = self.field([(52, 10), (52, 9), (52, 8), (49, 8)]);
        split_image_format(self.generation, field as u16).filter(|&(layout, _)| element_bytes(layout) != 12)
    }

    pub(super) fn texel_bytes(&self) -> u64 {
        self.format().map_or(0, |(layout, _)| element_bytes(layout).into())
    }

    /// The width and height of the resource's largest level. ROCr leaves -1 in a 1D image's height on gfx9.
    fn full_size(&self) -> [u64; 2] {
        let width = self.field([(64, 14), (62, 14), (62, 14), (62, 16)]) + 1;
        let height = self.field([(78, 14), (78, 14), (78, 14), (78, 16)]) + 1;
        [width, if matches!(self.kind(), kind::LINE | kind::LINES) { 1 } else { height }]
    }

    fn first_level(&self) -> u64 {
        self.field([(108, 4), (108, 4), (108, 4), (57, 5)])
    }

    /// Counted from the view's first level.
    pub(super) fn last_level(&self) -> u64 {
        self.field([(112, 4), (112, 4), (112, 4), (111, 5)]).saturating_sub(self.first_level())
    }

    /// Those of the resource, of which the view may show fewer.
    fn levels(&self) -> u64 {
        self.field([(188, 4), (164, 4), (48, 4), (44, 5)]).max(self.first_level() + self.last_level()) + 1
    }

    fn first_slice(&self) -> u64 {
        if self.kind() == kind::VOLUME { 0 } else { self.field([(160, 13), (144, 13), (144, 13), (144, 13)]) }
    }

    /// The width, the height, and the depth or number of layers, of the view's first level.
    pub(super) fn size(&self) -> [u64; 3] {
        let (shrunk, last_slice) = (|size: u64| (size >> self.first_level()).max(1), bits(&self.words, 128, 13));
        let [width, height] = self.full_size().map(shrunk);
        let depth = match self.kind() {
            kind::LINE | kind::PLANE => 1,
            kind::VOLUME => shrunk(last_slice + 1),
            _ => last_slice.saturating_sub(self.first_slice()) + 1,
        };
        [width, height, depth]
    }

    /// `level` counts from the view's first.
    pub(super) fn placement(&self, level: u64) -> Placement {
        let (level, levels) = (self.first_level() + level.min(self.last_level()), self.levels());
        let bytes = self.texel_bytes();
        let total = |levels: std::ops::Range<u64>| levels.map(|level| self.storage(level, bytes).1).sum::<u64>();
        // Each slice has all the levels. From gfx10 the smallest comes first.
        let before = if self.generation == Gfx9 { total(0..level) } else { total(level + 1..levels) };
        let (base, slice_pitch) = (bits(&self.words, 0, 40) << 8, total(0..levels));
        let origin = base + self.first_slice() * slice_pitch + before;
        Placement { origin, row_pitch: self.storage(level, bytes).0, slice_pitch }
    }

    /// The bytes in a row of a level, and in one slice of it.
    fn storage(&self, level: u64, texel_bytes: u64) -> (u64, u64) {
        let size = self.full_size();
        if bits(&self.words, 116, 5) != 0 {
            let [width, height] = size.map(|size| (size >> level).max(1));
            return (width * texel_bytes, width * texel_bytes * height);
        }
        let [width, height] = size.map(|size| size.div_ceil(1 << level));
        let least = texel_bytes * if self.generation == Gfx9 { size[0] } else { width };
        let row = match self.own_pitch().filter(|&pitch| pitch > width) {
            Some(pitch) => pitch * texel_bytes,
            None => least.next_multiple_of(if self.generation == Gfx12 { 128 } else { 256 }),
        };
        // gfx12 sizes a slice as if its rows were aligned as before.
        (row, row.next_multiple_of(256) * height)
    }

    /// The texels in a linear image's row, where the descriptor can give them.
    fn own_pitch(&self) -> Option<u64> {
        let has_field = self.generation == Gfx9 || matches!(self.kind(), kind::LINE | kind::PLANE);
        (has_field && self.levels() == 1).then(|| self.field([(141, 16), (128, 14), (128, 14), (128, 16)]) + 1)
    }

    /// Whether it describes nothing: loads give zeros, and stores are dropped.
    pub(super) fn is_unbound(&self) -> bool {
        self.words[0] | self.words[1] | self.words[3] == 0
    }

    /// Why its texels cannot be found. It needs only the first six words.
    pub(super) fn unknown_layout(&self) -> Option<&'static str> {
        let is_slice_view = self.field([(173, 0), (160, 1), (160, 1), (164, 1)]) != 0;
        Some(match self.kind() {
            ..kind::LINE => "its descriptor is not an image's",
            14.. => "multisampled images are only for graphics",
            _ if self.format().is_none() => "its image's format is only for graphics",
            kind::VOLUME if is_slice_view => "a view of some slices of a 3D image is not implemented",
            _ if self.storage(0, self.texel_bytes()).1 > 1 << 32 => "a slice of its image has over 4 GiB",
            _ => return None,
        })
    }

    /// Why it cannot be sampled.
    pub(super) fn unknown_sampling(&self) -> Option<&'static str> {
        let least_level = self.field([(40, 12), (40, 12), (187, 12), (186, 13)]);
        Some(match self.generation {
            _ if self.kind() == kind::CUBE => super::CUBES,
            _ if least_level != 0 => "an image's own least level of detail is not implemented",
            Gfx10 | Gfx11 | Gfx12 if bits(&self.words, 183, 1) == 1 => "corner sampling is not implemented",
            _ => return None,
        })
    }
}
