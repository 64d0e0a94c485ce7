//! Looking back at what was built.

use super::Builder;
use crate::matrix::Matrix;
use crate::{Node, Value};

impl Builder {
    /// The node that made a value. A lifter can leave out the cases that an operand's origin rules out.
    pub fn node(&self, value: Value) -> &Node {
        &self.block[value]
    }

    /// The product that an `Op::Matrix` names.
    pub fn matrix_of(&self, number: u32) -> &Matrix {
        &self.block.matrices[number as usize]
    }
}
