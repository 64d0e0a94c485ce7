//! Files that all of a command's processes add to. Each is opened anew every time, since programs close descriptors
//! that aren't theirs.

mod list;
pub mod log;

pub use list::{Locked, SharedList, changed};
