//! Memory whose current bytes may be elsewhere than on the host.

use std::ops::Range;

/// What the host is about to do with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Read,
    /// It may read or write any of them.
    Update,
    /// It writes them all, so their old values don't matter.
    Overwrite,
}

/// An engine that keeps [entrusted](crate::Memory::entrust) ranges in memory of its own.
pub trait RemoteMemory: Send + Sync {
    /// Takes charge of whole pages that hold zeros.
    fn adopt(&self, range: Range<u64>);

    /// Gives up the range that starts here, with its contents.
    fn forget(&self, start: u64);

    /// Makes the host's copy of whatever it keeps of a range fit for that use, until the engine next runs.
    fn fetch(&self, range: Range<u64>, intent: Intent);
}
