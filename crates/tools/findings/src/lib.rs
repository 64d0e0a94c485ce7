//! What becomes of the bugs that tools find. A tool hands each [`Bug`] to its process's [`Journal`], which words it as
//! a [`Finding`], applies the suppressions, marks the known bugs of libraries, prints the first of each cause,
//! and saves it in the report and the SARIF file.

mod cause;
mod finding;
#[cfg(feature = "cli")]
mod flags;
mod host_bug;
mod journal;
mod known;
mod name;
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command begins and settles the file"))]
mod sarif;
#[cfg(feature = "cli")]
mod summary;
mod suppression;

pub use finding::{Bug, Finding, FindingAccess, FindingSite, Party};
#[cfg(feature = "cli")]
pub use flags::Flags;
pub use host_bug::HostBug;
pub use journal::{Journal, Settings};
pub use known::KnownBug;
#[cfg(feature = "cli")]
pub use summary::summary;
pub use suppression::{PLUGIN_PREFIX, Suppression};
pub use wavetank_report::Rank;
