//! Which die and compute unit each workgroup is said to run on.

use std::sync::Arc;

use wavetank_ir::unit;
use wavetank_isa::Generation;

use crate::Gpu;

/// The compute units that a queue may use, in the order in which workgroups go to them.
#[derive(Clone)]
pub(crate) struct Placement {
    /// Values of [`wavetank_ir::scalar::COMPUTE_UNIT`]. Consecutive ones are on consecutive dies.
    rotation: Arc<[u32]>,
    /// How many compute units that is.
    pub units: u32,
}

impl Placement {
    /// `mask` has a bit for each compute unit that may be used. There is no placement if it leaves none.
    ///
    /// As in KFD's `mqd_symmetrically_map_cu_mask`, its bits go round the dies first, then the shader engines, then
    /// their arrays. From gfx10 they come in pairs, either of which enables both units of a workgroup processor.
    pub fn new(gpu: &Gpu, mask: Option<&[u32]>) -> Option<Self> {
        let width = if gpu.target.generation() == Generation::Gfx9 { 1 } else { 2 };
        let is_enabled = |place: u32| {
            let (word, bit) = (place * width / 32, place * width % 32);
            mask.is_none_or(|mask| mask.get(word as usize).is_some_and(|word| word >> bit & ((1 << width) - 1) != 0))
        };
        let mut dies = vec![Vec::new(); gpu.dies as usize];
        for place in (0..gpu.compute_units.div_ceil(width)).filter(|&place| is_enabled(place)) {
            let (mut rest, mut id) = (place, 0);
            let fields = [
                (unit::DIE, gpu.dies),
                (unit::SHADER_ENGINE, gpu.shader_engines),
                (unit::ARRAY, gpu.arrays_per_engine),
                (unit::IN_ARRAY, u32::MAX),
            ];
            for ((lowest, bits), count) in fields {
                id |= (rest % count % (1 << bits)) << lowest;
                rest /= count;
            }
            dies[(place % gpu.dies) as usize].push(id);
        }
        dies.retain(|die| !die.is_empty());
        // A power of two mostly spares each workgroup a division.
        let rounds = dies.iter().map(Vec::len).max()?.next_power_of_two();
        Some(Self {
            rotation: (0..rounds).flat_map(|round| dies.iter().map(move |die| die[round % die.len()])).collect(),
            units: gpu.compute_units.min(dies.iter().map(|die| die.len() as u32 * width).sum()),
        })
    }

    /// The place of a dispatch's `index`th workgroup.
    #[inline]
    pub fn of(&self, index: u32) -> u32 {
        let length = self.rotation.len() as u32;
        self.rotation[if length & (length - 1) == 0 { index & (length - 1) } else { index % length } as usize]
    }
}
