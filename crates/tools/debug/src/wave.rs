//! Telling the waves of a dispatch apart.

use std::fmt;

use wavetank_device::Paused;

/// Where a wave is in the grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WavePosition {
    pub workgroup: [u32; 3],
    pub wave: u32,
}

impl WavePosition {
    pub fn of(paused: &Paused) -> Self {
        Self { workgroup: paused.workgroup, wave: paused.index }
    }
}

impl fmt::Display for WavePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.workgroup;
        write!(f, "workgroup ({x}, {y}, {z}), wave {}", self.wave)
    }
}
