//! Matrix products, as whole operations on guest registers.

use std::ops::Range;

/// `D = A * B + C` over ranges of vector registers.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub sources: Vec<Range<u16>>,
    pub destination: Range<u16>,
}

impl Matrix {
    /// The vector registers that it reads. It takes no notice of EXEC.
    pub fn reads(&self) -> impl Iterator<Item = u16> + '_ {
        self.sources.iter().cloned().flatten()
    }

    /// The vector registers that it overwrites, in all lanes.
    pub fn writes(&self) -> Range<u16> {
        self.destination.clone()
    }
}
