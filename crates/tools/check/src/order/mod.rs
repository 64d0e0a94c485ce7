//! What orders the accesses of one dispatch, and what makes their values visible.
//!
//! A workgroup stays on one thread, so one counter gives all its accesses a [`Time`]. Each wave has a vector clock of
//! the others' [`Progress`], which barriers and flags in LDS pass on. Between workgroups, [`Releases`] keeps who has
//! released and acquired which addresses, and is searched only when two accesses meet.

mod barriers;
mod caches;
mod habits;
mod polling;
mod progress;
mod releases;
mod steering;
mod unmasking;
mod workgroup;

pub use barriers::Meeting;
pub use caches::{Caches, Lack};
pub use habits::{DISPATCH, Habit, Habits};
pub use polling::Polling;
pub use progress::{Clock, Progress, Queue, Time};
pub use releases::{Acquire, Knowledge, Release, Releases};
pub use steering::may_steer;
pub use unmasking::sets_lanes_outright;
pub use workgroup::{Invalidation, Workgroup};
