//! Which bits have never been written, and where such bits came from.
//!
//! Most blocks meet none, and run as they are. Those that do run in a version that computes a shadow beside every value.

mod bits;
mod demand;
mod matrix;
mod origin;
mod registers;
pub mod rules;
mod transfer;

pub use bits::Bits;
pub use demand::{Demand, Wanted};
pub use matrix::{ProductShadow, Replicas};
pub use origin::{Origin, Origins, Sources};
pub use registers::{RegisterSets, RegisterUnion, Registers};
pub use transfer::{Stored, Transfer};
