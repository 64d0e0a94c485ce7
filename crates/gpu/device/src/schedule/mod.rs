//! Running a dispatch's workgroups on host threads.
//!
//! The thread that submits a [`Job`] works on it, so queues never wait for each other, and the [`Crew`] joins if it
//! lasts. Each thread is a `worker` that claims clusters (single workgroups, except on gfx1250) and keeps them to their
//! end. A cluster whose waves all run straight to their ends costs no bookkeeping. Any other becomes a `resident`,
//! whose waves run in slices; `activity` tells which of them only spin, and `admission` when to let more in.

mod activity;
mod admission;
mod barrier;
mod claim;
mod crew;
mod gws;
mod job;
mod resident;
mod shift;
mod shuffle;
mod step;
mod tools;
mod worker;

pub(crate) use crew::Crew;
pub(crate) use gws::Gws;
pub use job::Cancel;
pub(crate) use job::{Job, Machine, Standing, Stop, WaveId, WaveReport};
pub(crate) use shuffle::Shuffle;
pub(crate) use step::Stepping;
pub use tools::POISON;
pub(crate) use tools::Tools;
