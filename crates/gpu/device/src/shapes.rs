//! How a workgroup's work-items are dealt to its waves.

use std::cell::RefCell;
use std::sync::Arc;

use wavetank_isa::{Generation, Target, WaveSize};

use crate::grid::{Grid, advance, each};

/// Dealing takes longer than a small dispatch does, so a thread remembers so many results.
const MOST_REMEMBERED: usize = 16;

/// The waves of a workgroup, by the dimensions in which it is partial.
pub(crate) struct Shapes(pub [Vec<WaveStart>; 8]);

/// What differs between the waves of a workgroup.
#[repr(C, align(64))]
pub(crate) struct WaveStart {
    /// The start of the vector file.
    pub ids: [[u32; 32]; 6],
    pub exec: u64,
    pub index: u32,
    pub info: u32,
}

/// All that decides the shapes.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    target: Target,
    lanes: u32,
    dimensions: usize,
    blocks: [[u32; 3]; 2],
}

thread_local! {
    /// The oldest first.
    static REMEMBERED: RefCell<Vec<(Key, Arc<Shapes>)>> = const { RefCell::new(Vec::new()) };
}

impl Shapes {
    /// For a kernel that asks for the work-item ids of so many dimensions.
    pub fn of(target: Target, wave_size: WaveSize, grid: &Grid, dimensions: usize) -> Arc<Shapes> {
        let key = Key { target, lanes: wave_size.lanes(), dimensions, blocks: [grid.block, grid.last_block] };
        REMEMBERED.with_borrow_mut(|remembered| {
            if let Some((_, shapes)) = remembered.iter().find(|(known, _)| *known == key) {
                return shapes.clone();
            }
            let possible = grid.partial_axes(grid.workgroups.map(|count| count.wrapping_sub(1)));
            let waves = |axes: usize| if axes & !possible == 0 { key.deal(grid.block_with(axes)) } else { vec![] };
            let shapes = Arc::new(Shapes(std::array::from_fn(waves)));
            if remembered.len() == MOST_REMEMBERED {
                remembered.remove(0);
            }
            remembered.push((key, shapes.clone()));
            shapes
        })
    }
}

impl Key {
    fn deal(self, block: [u32; 3]) -> Vec<WaveStart> {
        let Key { target, lanes, dimensions, .. } = self;
        let (items, packed) = (block.iter().product::<u32>(), target.has_packed_workitem_ids());
        let (count, mut item) = (items.div_ceil(lanes), [0; 3]);
        let start = |index: u32| {
            let active = lanes.min(items - index * lanes);
            let mut ids = [[0; 32]; 6];
            let (xs, rest) = ids.as_flattened_mut().split_at_mut(lanes as usize);
            let (ys, zs) = rest.split_at_mut(lanes as usize);
            for ((x, y), z) in xs.iter_mut().zip(ys).zip(zs).take(active as usize) {
                [*x, *y, *z] = each(|axis| if axis < dimensions { item[axis] } else { 0 });
                if packed {
                    *x |= *y << 10 | *z << 20;
                }
                item = advance(item, block);
            }
            let position = match target.generation() {
                Generation::Gfx9 => u32::from(index == 0) << 31,
                Generation::Gfx12 => 0,
                _ => u32::from(index == 0) << 31 | index << 20,
            };
            WaveStart { exec: u64::MAX >> (64 - active), index, info: position | count, ids }
        };
        (0..count).map(start).collect()
    }
}
