//! How an operand's tile gets from memory into LDS.
//!
//! Both operands are seen as rows by k. LDS holds chunks: 16 bytes of one row, consecutive in k. A plane has one chunk
//! of every row. Every LDS access moves a whole chunk, so a thread that loads along the rows transposes in registers.

use super::Matrix;

/// The dimensions of an operand's view, after the batch.
pub(super) const ROWS: usize = 1;
pub(super) const DEPTH: usize = 2;

/// How threads share the loading of a tile. Each loads blocks of `width` rows by one chunk.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loader {
    pub rows: u32,
    pub planes: u32,
    pub threads: u32,
    /// The elements in a chunk.
    pub chunk: u32,
    /// Whether neighbouring threads take neighbouring rows, rather than neighbouring planes.
    pub along_rows: bool,
    pub width: u32,
    /// Whether the last tile must move back to end at the edge, because `width` doesn't divide the rows.
    pub is_shifted: bool,
    /// For steps that lie wholly within K.
    pub whole: Runs,
    /// For the step that holds the end of K.
    pub ragged: Runs,
}

/// How a chunk's values of k are fetched.
#[derive(Clone, Copy, Debug)]
pub(super) struct Runs {
    /// So many share one calculation of their place, and one test.
    pub located: u32,
    /// So many come in one load.
    pub loaded: u32,
}

/// What a loader has to fit.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub rows: u32,
    pub planes: u32,
    pub threads: u32,
    pub chunk: u32,
    pub most_width: u32,
    /// Whether to ignore strides and divisibility, so that one kernel serves more problems.
    pub is_flexible: bool,
}

impl Loader {
    pub fn new(matrix: &Matrix, room: Room) -> Self {
        let Room { rows, planes, threads, chunk, most_width, is_flexible } = room;
        let (view, size) = (&matrix.view, matrix.element.size() as u32);
        let is_structured = matrix.structure.triangle().is_some();
        let is_vector = |dimension| !is_flexible && !is_structured && view.inner_stride(dimension) == 1;
        let along_rows = is_flexible || view.distance(ROWS) < view.distance(DEPTH);

        // Loads of under 8 bytes waste more than idle threads do. A block takes at most 32 registers.
        let wanted =
            (rows * planes / threads).max((8 / size).clamp(1, 4)).min(16 / size).min((128 / (chunk * size)).max(1));
        let wanted = wanted.min(most_width).min(rows / 4);
        let wanted = if along_rows && is_vector(ROWS) { wanted } else { 1 };
        let is_even = |dimension| view.is_linear(dimension) && !view.is_padded_along(dimension);
        let is_shifted = view.run(ROWS, wanted) < wanted && is_even(ROWS) && view.length(ROWS) > rows.into();
        let width = if is_shifted { wanted } else { view.run(ROWS, wanted) };

        let is_plain = is_even(DEPTH) && !is_structured;
        let run = if is_flexible || is_structured { 1 } else { view.run(DEPTH, chunk) };
        let runs = |located: u32| Runs {
            located,
            loaded: if !along_rows && is_vector(DEPTH) { located.min(16 / size) } else { 1 },
        };
        let (whole, ragged) = if is_plain { (chunk, if run == chunk { chunk } else { 1 }) } else { (run, run) };
        Self { rows, planes, threads, chunk, along_rows, width, is_shifted, whole: runs(whole), ragged: runs(ragged) }
    }

    /// The blocks in a tile. With fewer than there are threads, some threads load nothing.
    pub fn blocks(&self) -> u32 {
        self.rows / self.width * self.planes
    }

    /// The blocks that a thread loads.
    pub fn passes(&self) -> u32 {
        self.blocks().div_ceil(self.threads)
    }

    /// The first row and the plane of a block.
    pub fn block(&self, index: u32) -> (u32, u32) {
        let across = self.rows / self.width;
        if self.along_rows {
            (index % across * self.width, index / across)
        } else {
            (index / self.planes, index % self.planes)
        }
    }

    /// The registers that hold a thread's blocks between their loads and their stores to LDS.
    pub fn registers(&self, runs: Runs, element_size: u32) -> u32 {
        self.passes() * self.chunk / runs.loaded * (self.width * runs.loaded * element_size).div_ceil(4)
    }
}
