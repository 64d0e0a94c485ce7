//! What is checked of each access before its block runs: its bounds, its races, and whether it meets undefined bytes.

mod arrays;
mod bounds;
mod claims;
mod global;
mod judge;
mod lanes;
mod lds;
mod lds_shadow;
mod marks;
mod outline;
mod outside;
mod races;
mod scatter;
mod shadow;
mod spare;
mod spent;
mod sweep;
mod synchronise;
mod tensor;

pub use arrays::{Doubt, Strides};
pub use bounds::{Bounds, Literals};
pub use global::is_misaligned;
pub use lanes::{Lanes, Spread, cut};
pub use lds_shadow::{LdsShadow, Mark as LdsMark};
pub use marks::Suspect;
pub use outline::Templates;
pub use races::{Question, Running, Stores};
pub use shadow::{Regions, Shadow};
pub use spare::Spare;
pub use spent::Spent;
pub use sweep::{Member, Sweep, Swept};
pub use synchronise::{Reading, Reads, Searches};
pub use tensor::TensorCopy;

use crate::sites::{Class, Site};

/// An access in a block.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub site: Site,
    pub number: u32,
    pub class: Class,
    /// Its place among the block's accesses.
    pub position: u32,
    /// Whether it is made by lanes, and not once for the wave.
    pub has_lanes: bool,
    /// Whether what it reads goes to a register.
    pub returns: bool,
    /// Whether it stores values that may differ between lanes.
    pub varies: bool,
    /// Whether it is a float atomic that this GPU can't do on fine-grained memory.
    pub needs_coarse_memory: bool,
    /// In LDS or scratch: the constant that it adds a scaled index to, if that is all there is to its address.
    pub indexed_from: Option<u32>,
}

/// Gives the low words of the scalars that an access's addresses are computed from.
pub type Anchors<'a> = &'a dyn Fn(&crate::instrument::Carried) -> Vec<u32>;
