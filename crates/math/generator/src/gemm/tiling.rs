//! One way to tile a problem: how waves and threads share the tile, and the resources that this takes.

use super::layout::{LaneGroups, Layout};
use super::multiplier::Multiplier;
use super::staging::{Loader, ROWS, Room};
use super::task::Task;
use super::{Semiring, Tile};
use crate::Architecture::*;
use crate::Unary;

/// A tile, with everything that follows from it. Index 0 is for A and the rows of D, and 1 for B and its columns.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    pub tile: Tile,
    pub multiplier: Multiplier,
    pub threads: u32,
    pub planes: u32,
    /// The grid of waves, or of threads where there is no matrix instruction.
    pub workers: [u32; 2],
    /// The instructions' worth of rows that each worker has.
    pub fragments: [u32; 2],
    pub loaders: [Loader; 2],
    /// See [`Layout::ways`]. A thread that works alone has its rows in runs of this length.
    pub ways: [u32; 2],
    /// The elements of D in one store.
    pub store_width: u32,
    pub is_flexible: bool,
}

/// The rows or columns that a thread has: number `i` is `first + i / run * step + i % run`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub count: u32,
    pub run: u32,
    pub step: u32,
}

impl Axis {
    /// The source for the distance of number `index` from the first.
    pub fn source(self, index: &str) -> String {
        let Self { run, step, .. } = self;
        if run == 1 { format!("{index} * {step}") } else { format!("{index} / {run} * {step} + {index} % {run}") }
    }
}

impl Tiling {
    /// `None` if the tile doesn't fit the target's registers.
    pub fn new(task: &Task, tile: Tile, is_flexible: bool) -> Option<Self> {
        let sides = [tile.m, tile.n];
        let choose = |size| Multiplier::choose(task.target, task.exact, task.sum, task.gemm.semiring, size);
        let mut multiplier = choose(16);
        let (threads, workers) = match multiplier.matrix {
            Some(shape) => {
                let waves = (256 / shape.lanes).min(tile.m * tile.n / 256);
                (waves * shape.lanes, squarest_grid(sides, waves, 16)?)
            }
            None => (256, squarest_grid(sides, 256, 1)?),
        };
        if multiplier.matrix.is_some() && tile.m / workers[0] >= 32 && tile.n / workers[1] >= 32 {
            multiplier = choose(32);
        }
        let size = multiplier.matrix.map_or(1, |shape| shape.size);
        let fragments = [0, 1].map(|side| sides[side] / workers[side] / size);
        let chunk = 16 / multiplier.staged[0].size() as u32;
        // The flexible kernel tests every element that it loads, and a thread has room for 16 tests an operand.
        let has_room = !is_flexible || tile.m * 8 * chunk / threads <= 16;
        let planes = if tile.m + tile.n <= 160 && has_room { 8 } else { 4 };
        let is_alone = multiplier.matrix.is_none();
        let loaders = [0, 1].map(|side| {
            let most_width = if is_alone { fragments[side] } else { 8 };
            Loader::new(
                &task.operands[side],
                Room { rows: sides[side], planes, threads, chunk, most_width, is_flexible },
            )
        });
        let mut ways = loaders.map(|loader| loader.width);
        if is_alone && ways[0] == 1 {
            ways[0] = fragments[0].min(4);
        }
        let mut tiling =
            Self { tile, multiplier, threads, planes, workers, fragments, loaders, ways, store_width: 1, is_flexible };
        let outputs = || task.gemm.c.iter().chain([&task.gemm.d]);
        if !is_flexible && task.gemm.d.structure.triangle().is_none() {
            let widest = |matrix: &super::Matrix| match matrix.view.inner_stride(ROWS) {
                1 => matrix.view.run(ROWS, 16 / matrix.element.size() as u32),
                _ => 1,
            };
            tiling.store_width = outputs().map(widest).fold(tiling.results()[0].run, u32::min);
        }
        // Past this many stores, each with its test, a kernel compiles slowly.
        let stores = tile.m * tile.n / threads / tiling.store_width;
        (stores <= 64 && tiling.occupancy_by_registers(task) > 0).then_some(tiling)
    }

    /// The values of k in a step.
    pub fn depth(&self) -> u32 {
        self.planes * self.loaders[0].chunk
    }

    /// The rows of A or B that a thread reads from LDS.
    pub fn reads(&self, side: usize) -> Axis {
        let count = self.fragments[side];
        match self.multiplier.matrix {
            Some(shape) => Axis { count, run: 1, step: shape.size },
            None => Axis { count, run: self.ways[side], step: self.ways[side] * self.workers[side] },
        }
    }

    /// The first of those rows, and the first plane.
    pub fn first_read(&self, side: usize, thread: u32) -> (u32, u32) {
        let lanes = self.multiplier.matrix.map_or(1, |shape| shape.lanes);
        let worker = [thread / lanes % self.workers[0], thread / lanes / self.workers[0]][side];
        match self.multiplier.matrix {
            Some(shape) => (
                worker * self.fragments[side] * shape.size + thread % shape.size,
                thread / shape.size % shape.depth_groups * self.multiplier.chunks(),
            ),
            None => (worker * self.ways[side], 0),
        }
    }

    /// The rows and the columns of D that a thread has.
    pub fn results(&self) -> [Axis; 2] {
        let mut axes = [self.reads(0), self.reads(1)];
        if let Some(shape) = self.multiplier.matrix {
            let side = usize::from(shape.is_transposed());
            let step = shape.run * shape.lanes / shape.size;
            axes[side] = Axis { count: self.fragments[side] * shape.items(), run: shape.run, step };
        }
        axes
    }

    /// Whether the sums are in accumulator registers: always on gfx908, and later when a wave has the whole file.
    pub fn has_sums_apart(&self, task: &Task, occupancy: u32) -> bool {
        let is_mfma = self.multiplier.matrix.is_some_and(|shape| shape.lanes == 64);
        is_mfma && (task.target.architecture == Cdna1 || occupancy == 1)
    }

    /// The LDS layouts of A and B.
    pub fn layouts(&self, task: &Task) -> [Layout; 2] {
        let groups = LaneGroups::of(task.target);
        [0, 1].map(|side| {
            let read = |thread| self.first_read(side, thread);
            Layout::without_conflicts(&self.loaders[side], self.ways[side], &groups, read)
        })
    }

    /// The LDS of a workgroup.
    pub fn lds_bytes(&self, layouts: &[Layout; 2]) -> u32 {
        16 * self.planes * (layouts[0].plane_pitch + layouts[1].plane_pitch)
    }

    /// The waves on each SIMD that the kernel is compiled for, up to 4.
    pub fn occupancy(&self, task: &Task, layouts: &[Layout; 2]) -> u32 {
        // Four SIMDs share the LDS of a compute unit, or on RDNA that of two.
        let lanes = task.target.wave_size().unwrap_or(64);
        let groups = task.target.lds_bytes() * (64 / lanes) / self.lds_bytes(layouts).next_multiple_of(1024);
        self.occupancy_by_registers(task).min(groups * self.threads / lanes / 4).max(1)
    }

    /// From an estimate of the registers, which the tests hold against the compiler's count.
    fn occupancy_by_registers(&self, task: &Task) -> u32 {
        let sum_words = task.sum.size() as u32 / 4;
        let sums = self.tile.m * self.tile.n / self.threads * sum_words;
        let mut others = 40 + 4 * self.multiplier.chunks() * (self.fragments[0] + self.fragments[1]);
        let mut is_plain =
            self.multiplier.staged[0].size() == 2 && task.gemm.c.is_none() && task.gemm.d.operator == Unary::Identity;
        if task.gemm.semiring != Semiring::PlusTimes {
            // A step is two instructions, and the compiler starts many of them at once.
            others += sums;
        }
        for (side, (loader, matrix)) in self.loaders.iter().zip(&task.operands).enumerate() {
            let size = matrix.element.size();
            let loads = loader.passes() * loader.chunk / loader.whole.loaded;
            let is_copied = task.is_copied(side, self.multiplier.staged[side]);
            is_plain &= is_copied && loader.width * loader.ragged.loaded >= 4 && !matrix.view.is_wide(size);
            // Elements that are converted, or picked out of words as bytes, each take a register for a while.
            if !is_copied || size == 1 && loader.ragged.loaded < loader.chunk {
                others += (loader.passes() * loader.width * loader.chunk).min(32);
            }
            // Each test lives in scalar registers until its load is used.
            if loader.passes() * loader.chunk / loader.ragged.located > 16 {
                return 0;
            }
            others += loader.registers(loader.ragged, size as u32) + loads * (1 + u32::from(matrix.view.is_wide(size)));
        }
        // The epilogue holds a column of results, and one of C.
        others = others.max(32 + 2 * self.results()[0].count * sum_words);
        let mut matrices = task.operands.iter().chain(&task.gemm.c).chain([&task.gemm.d]);
        if matrices.any(|matrix| matrix.operator.needs_device_library()) {
            others += 64;
        }
        let has_matrix = self.multiplier.matrix.is_some();
        let most_sums = match (task.target.wave_size(), has_matrix) {
            // These leave the compiler no spare accumulators to move values to.
            (Some(64), true) if is_plain => 256,
            (Some(64), true) => 128,
            _ => 64,
        };
        let (file, needed) = match task.target.architecture {
            // Sums are in a file of their own, and pass through the other at the end. Both want some slack.
            Cdna1 if has_matrix => (256, (sums.max(others) + 32).min(256)),
            Vega | Cdna1 | Unknown => (256, sums + others),
            Cdna2 | Cdna3 | Cdna4 => (512, sums + others),
            Rdna1 | Rdna2 | Rdna3 | Rdna4 | Cdna5 => (1024, sums + others),
        };
        let fits = sums <= most_sums && others + if has_matrix && file < 1024 { 0 } else { sums } <= 256;
        // Three waves would leave too little for the estimate's error.
        if fits { [0, 1, 2, 2, 4][(file / needed).min(4) as usize] } else { 0 }
    }
}

/// The grid of `count` workers that gives each the squarest part of a tile, with sides of at least `least`.
fn squarest_grid(sides: [u32; 2], count: u32, least: u32) -> Option<[u32; 2]> {
    let grids = (0..=count.ilog2()).rev().map(|power| [1 << power, count >> power]);
    let fitting = grids.filter(|grid| sides[0] >= grid[0] * least && sides[1] >= grid[1] * least);
    fitting.min_by_key(|grid| sides[0] / grid[0] + sides[1] / grid[1])
}
