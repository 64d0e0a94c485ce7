//! Recording what waves do: the pass that adds probes, and the counts that they keep.

mod backlog;
mod instrument;
mod notify;
mod service;
mod stretch;
mod tally;

pub use backlog::Backlog;
pub use instrument::{Instrumenter, Purpose};
pub use stretch::{Destination, Site, Stretch, Tag, each_lane};
pub use tally::{Counts, Setup, Tally};
