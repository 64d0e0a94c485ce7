//! Host memory that the runtime has locked for the GPUs. They may do with it what the host may, and no more.
//!
//! The driver doesn't hear when a program frees or protects its pages, so the newest locks are looked at again before
//! each dispatch and copy. What that misses ends in `crash`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use wavetank_machine::lock;

use super::address_space::{AddressSpace, Grant, Holder};
use crate::host::pages::{self, Access, PAGE};
use crate::node::Nodes;

/// How many of the newest locks are followed. Each costs a dispatch two system calls.
const FOLLOWED: usize = 16;

thread_local! {
    /// Whether this thread is inside `hsa_amd_memory_lock`, which the driver will account for as a whole.
    pub(crate) static LOCKING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The program has asked for it.
    Registered,
    /// HIP has made it for a copy. Older versions keep it for the next one, but it is not for the program's kernels.
    Copy,
    /// A runtime has made it for some other reason. It is looked at only once.
    Other,
}

struct Lock {
    pages: Range<u64>,
    purpose: Purpose,
    /// What the host could do with the first and the last page when it was granted; `None` while it isn't.
    granted: Option<[Access; 2]>,
}

#[derive(Default)]
struct State {
    by_serial: BTreeMap<u64, Lock>,
    /// Oldest first.
    followed: Vec<u64>,
    /// The serial number of each time that a pointer was locked.
    by_pointer: FxHashMap<u64, Vec<u64>>,
    made: u64,
    /// The copies that are running.
    copies: usize,
    /// Registered pages that the program has unmapped, and that are reserved in their place.
    vacated: RangeSet<u64>,
}

pub(crate) struct Locks {
    space: Arc<AddressSpace>,
    state: Mutex<State>,
    follows_any: AtomicBool,
}

/// While it lives, the locks that are for copies hold.
pub(crate) struct Copying<'a>(&'a Locks);

impl Drop for Copying<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).copies -= 1;
    }
}

impl Locks {
    pub fn new(space: Arc<AddressSpace>) -> Self {
        Self { space, state: Mutex::default(), follows_any: AtomicBool::new(false) }
    }

    /// Lets every GPU reach the pages of some host memory, until [`Self::unlock`].
    pub fn lock(&self, pointer: u64, size: u64, purpose: Purpose) {
        let pages = pointer & !(PAGE - 1)..(pointer + size).next_multiple_of(PAGE);
        let mut state = lock(&self.state);
        state.made += 1;
        let (serial, mut new) = (state.made, Lock { pages, purpose, granted: None });
        self.follow(serial, &mut new, true);
        state.by_serial.insert(serial, new);
        state.by_pointer.entry(pointer).or_default().push(serial);
        if purpose != Purpose::Other {
            self.start_following(&mut state, serial);
        }
    }

    /// Tells that a pointer's locks, of which HIP makes one for each GPU, were for `hipHostRegister`.
    pub fn note_registered(&self, pointer: u64) {
        let state = &mut *lock(&self.state);
        let lists = [pointer, pointer & !(PAGE - 1)].into_iter().filter_map(|it| state.by_pointer.get(&it));
        for serial in lists.flatten().copied().collect::<Vec<_>>() {
            if let Some(it) = state.by_serial.get_mut(&serial).filter(|it| it.purpose == Purpose::Other) {
                it.purpose = Purpose::Registered;
                self.start_following(state, serial);
            }
        }
    }

    fn start_following(&self, state: &mut State, serial: u64) {
        state.followed.push(serial);
        if state.followed.len() > FOLLOWED {
            // It is followed no longer, so it must not be left out of reach.
            let oldest = state.followed.remove(0);
            self.follow(oldest, state.by_serial.get_mut(&oldest).expect("each serial has its lock"), true);
        }
        self.follows_any.store(true, Relaxed);
    }

    /// How many times over a pointer is locked.
    pub fn count(&self, pointer: u64) -> usize {
        lock(&self.state).by_pointer.get(&pointer).map_or(0, Vec::len)
    }

    pub fn unlock(&self, pointer: u64) {
        let State { by_serial, by_pointer, followed, vacated, .. } = &mut *lock(&self.state);
        let Some(serials) = by_pointer.get_mut(&pointer) else { return };
        // The call doesn't say which lock of this pointer ends. The program's own, and the largest, are kept longest.
        serials.sort_by_key(|serial| {
            (by_serial[serial].purpose == Purpose::Copy, std::cmp::Reverse(by_serial[serial].pages.end))
        });
        let serial = serials.pop().expect("empty lists are removed");
        if serials.is_empty() {
            by_pointer.remove(&pointer);
        }
        let ended = by_serial.remove(&serial).expect("each serial has its lock");
        self.space.revoke(&ended.pages, Holder::Lock(serial));
        followed.retain(|other| *other != serial);
        self.follows_any.store(!followed.is_empty(), Relaxed);
        for reserved in vacated.intersection(&RangeSet::from([ended.pages.clone()])) {
            // The program may have mapped something over the reservation.
            for (part, _) in pages::access_within(&reserved).into_iter().filter(|part| part.1 == Access::None) {
                pages::unmap(&part);
            }
        }
        vacated.remove(ended.pages);
    }

    /// Does the program's `munmap` if that meets a registration, whose addresses stay reserved while it lasts. The
    /// runtime would soon put its own buffers there, and a kernel would overwrite those where it should fault.
    pub fn unmap_registered(&self, range: &Range<u64>) -> bool {
        // A device's threads call `munmap`, and whoever holds the state may be waiting for them.
        let Ok(mut state) = self.state.try_lock() else { return false };
        let locks = state.followed.iter().map(|serial| &state.by_serial[serial]);
        let parts = locks.filter(|it| it.purpose == Purpose::Registered);
        let parts = parts.map(|it| it.pages.start.max(range.start)..it.pages.end.min(range.end));
        let registered: RangeSet<u64> = parts.filter(|part| !part.is_empty()).collect();
        if registered.is_empty() || registered.iter().any(|part| pages::reserve(part).is_err()) {
            return false;
        }
        for rest in registered.gaps(range) {
            pages::unmap(&rest);
        }
        state.vacated.extend(registered);
        true
    }

    /// Brings the GPUs' maps up to date, for a dispatch or a copy that is about to run.
    pub fn for_work(&self, is_copy: impl FnOnce() -> bool) -> Option<Copying<'_>> {
        if !self.follows_any.load(Relaxed) {
            return None;
        }
        let State { by_serial, followed, copies, .. } = &mut *lock(&self.state);
        let is_copy = followed.iter().any(|serial| by_serial[serial].purpose == Purpose::Copy) && is_copy();
        *copies += usize::from(is_copy);
        for serial in followed {
            let it = by_serial.get_mut(serial).expect("each serial has its lock");
            self.follow(*serial, it, it.purpose == Purpose::Registered || *copies != 0);
        }
        is_copy.then(|| Copying(self))
    }

    /// What a fault at this address has to do with a lock, if anything.
    pub fn why_out_of_reach(&self, address: u64) -> Option<&'static str> {
        let state = lock(&self.state);
        let holder = state.by_serial.values().rfind(|it| it.pages.contains(&address))?;
        match (pages::access_at(address), holder.purpose) {
            (Access::None, _) => Some("this host memory was locked for the GPU, but has since been freed or unmapped"),
            (_, Purpose::Copy) if holder.granted.is_none() => {
                Some("this is pageable host memory, which only copies reach; use hipHostRegister or hipHostMalloc")
            }
            (Access::Read, _) => Some("this host memory is read-only for the program, and so for the GPU"),
            (Access::Write, _) => None,
        }
    }

    fn follow(&self, serial: u64, it: &mut Lock, holds: bool) {
        let ends = holds.then(|| [it.pages.start, it.pages.end - PAGE].map(pages::access_at));
        if ends == it.granted {
            return;
        }
        let holder = Holder::Lock(serial);
        let pieces = match ends {
            None => vec![(it.pages.clone(), Access::None)],
            Some([Access::Write, Access::Write]) => vec![(it.pages.clone(), Access::Write)],
            Some(_) => pages::access_within(&it.pages),
        };
        for (range, access) in pieces {
            let nodes = if access == Access::None { Nodes::NONE } else { Nodes::ALL };
            let label = "registered host memory";
            self.space.grant(
                &range,
                Grant { holder, nodes, writable: access == Access::Write, defers_to_lock: false, label },
            );
        }
        it.granted = ends;
    }
}
