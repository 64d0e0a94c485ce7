//! What `--check` needs to learn from the program's side: its allocations, its waits, and whether it can still act.

mod allocations;
mod host_threads;
mod order;

pub(crate) use allocations::{Allocations, Release, poison};
pub(crate) use host_threads::host_may_write;
pub(crate) use order::{HostOrder, QueueOrder};
