//! Matrix products on a wave's vector file.

use wavetank_ir::matrix::Matrix;

/// Does the product in plain Rust. `vectors` is the wave's whole file, with register `r` at `r * lanes`.
pub fn reference(matrix: &Matrix, _lanes: usize, _vectors: &mut [u32]) {
    unimplemented!("{matrix:?}")
}

/// A product, with the fastest routine that this CPU has for it.
pub struct Kernel(Matrix, usize);

impl Kernel {
    /// Picks the routine.
    pub fn new(matrix: &Matrix, lanes: usize) -> Kernel {
        Kernel(matrix.clone(), lanes)
    }

    /// Gives the same bits as [`reference`].
    pub fn run(&self, vectors: &mut [u32]) {
        reference(&self.0, self.1, vectors)
    }
}
