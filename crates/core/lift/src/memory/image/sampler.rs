//! What a sampler says about levels and filters. This is host code, which a routine calls.

use wavetank_isa::Generation;

use super::descriptor::bits;

/// Fractions of a texel or of a level have eight bits.
pub(super) const STEPS: u64 = 256;

/// A sampler's descriptor.
pub(super) struct Sampler {
    pub(super) generation: Generation,
    pub(super) words: [u32; 4],
}

/// How one lane samples.
pub(super) struct Choice {
    /// In [`STEPS`] from the view's first level. A fraction blends two levels.
    pub(super) level: u64,
    pub(super) filters_plane: bool,
    pub(super) filters_depth: bool,
}

impl Sampler {
    fn bits(&self, first: usize, width: u32) -> u64 {
        bits(&self.words, first, width)
    }

    /// `least` is the instruction's own lower bound on the level of detail.
    pub(super) fn choose(&self, detail: f32, least: f32, last_level: u64) -> Choice {
        let in_steps = |level: f32| i64::from((level * STEPS as f32).round_ties_even() as i32);
        let width = if self.generation == Generation::Gfx12 { 13 } else { 12 };
        let [lowest, highest] = [32, 32 + width as usize].map(|first| self.bits(first, width) as i64);
        let bias = (self.bits(64, 14) as i64) << 50 >> 50;
        let detail = (in_steps(detail) + bias).max(in_steps(least)).min(highest).max(lowest) as u64;
        let level = match self.bits(90, 2) {
            0 => 0,
            2 => detail,
            _ => (detail + STEPS / 2) / STEPS * STEPS,
        };
        let filters_plane = self.bits(if detail > 0 { 86 } else { 84 }, 1) == 1;
        let filters_depth = [filters_plane, false, true, true][self.bits(88, 2) as usize];
        Choice { level: level.min(last_level * STEPS), filters_plane, filters_depth }
    }

    /// Whether it asks for anything but the nearest texel.
    pub(super) fn blends(&self) -> bool {
        self.bits(84, 1) == 1 || self.bits(86, 1) == 1 || self.bits(88, 2) == 2 || self.bits(90, 2) == 2
    }

    /// What it asks for that is not implemented. No ROCm runtime makes such a sampler.
    pub(super) fn unknown_feature(&self) -> Option<&'static str> {
        let skips_degamma = self.bits(if self.generation == Generation::Gfx9 { 108 } else { 31 }, 1) == 1;
        let features = [
            ([0, 3, 6].iter().any(|&first| self.bits(first, 3) / 2 == 2), "clamping to half a border"),
            (self.bits(9, 3) != 0 && self.bits(85, 1) | self.bits(87, 1) != 0, "anisotropic filtering"),
            (self.bits(19, 1) == 1, "truncation for motion compensation"),
            (self.bits(20, 1) == 1 || skips_degamma, "overriding sRGB"),
            (self.bits(29, 2) != 0, "a minimum or maximum filter"),
            (self.bits(78, 6) != 0, "a second bias"),
            (self.bits(126, 2) == 3, "a table of border colours"),
        ];
        features.into_iter().find_map(|(is_asked, feature)| is_asked.then_some(feature))
    }
}
