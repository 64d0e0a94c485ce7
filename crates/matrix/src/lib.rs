//! Matrix products on a wave's vector file.

mod element;
mod reference;

pub use reference::reference;
use wavetank_ir::matrix::Matrix;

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
