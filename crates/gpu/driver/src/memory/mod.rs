//! GPU memory: the buffers that a client allocates, and which addresses each GPU may touch.

mod address_space;
mod buffers;
mod guest;
mod locks;
mod quarantine;
mod shared;
pub(crate) mod svm;
pub(crate) mod unified;

pub(crate) use address_space::AddressSpace;
pub(crate) use buffers::Buffers;
pub(crate) use guest::{BadAddress, Guest};
pub(crate) use locks::{LOCKING, Locks, Purpose};
pub(crate) use quarantine::Quarantine;
pub(crate) use shared::{Metadata, SharedFile};
