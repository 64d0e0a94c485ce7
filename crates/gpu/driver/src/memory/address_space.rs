//! Which addresses each GPU may touch, and why.
//!
//! Reasons overlap: two registered arrays can share a page, and managed memory can be registered too. A page stays
//! in a GPU's map for as long as one reason is left.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rangemap::RangeMap;
use wavetank_device::Device;
use wavetank_machine::lock;

use super::guest::Guest;
use super::svm::Attributes;
use super::unified::Unified;
use crate::host::pages::PAGE;
use crate::node::{Node, Nodes};

/// Who asked for a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// A KFD buffer, by its handle.
    Buffer(u64),
    /// A DRM object's mapping on a GPU, by its start.
    Window(Node, u64),
    /// Host memory that the runtime has locked, by a serial number.
    Lock(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Grant {
    pub holder: Holder,
    pub nodes: Nodes,
    pub writable: bool,
    /// Whether it only mirrors a lock, which is what decides on access.
    pub defers_to_lock: bool,
    /// What a fault's message calls the memory.
    pub label: &'static str,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Pages {
    pub(super) grants: Vec<Grant>,
    pub svm: Attributes,
    /// Whether the driver has backed them for a buffer, which only grants make reachable.
    pub(super) is_buffer: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct View {
    writable: bool,
    label: &'static str,
    /// The newest holder, and whether the pages are managed. HIP keeps memory pinned after the program has freed it, so
    /// an old grant may cover holes. Engines touch any part of a mapping, so each owner gets one of its own.
    owner: (Option<Holder>, bool),
}

impl Pages {
    /// How a GPU sees these pages; `None` if it can't even read them.
    fn view(&self, node: Node) -> Option<View> {
        let granted = || self.grants.iter().filter(|grant| grant.nodes.has(node) && !grant.defers_to_lock);
        let (newest, managed) = (granted().next_back(), self.svm.writable_by(node));
        let label = newest.map(|grant| grant.label).or(managed.map(|_| "managed memory"))?;
        let writable = managed == Some(true) || granted().any(|grant| grant.writable);
        Some(View { writable, label, owner: (newest.map(|grant| grant.holder), managed.is_some()) })
    }

    /// Forgets what ends when the host unmaps the pages. Pinned memory doesn't: the kernel would pin it anew.
    fn host_unmapped(&mut self) {
        self.svm = Attributes::default();
        self.grants.retain(|grant| !matches!(grant.holder, Holder::Window(..)));
    }
}

pub(crate) struct AddressSpace {
    devices: Arc<[Device]>,
    /// Never held while waiting for a device, because the device's own threads call `munmap`.
    pages: Mutex<RangeMap<u64, Pages>>,
    /// Keeps the devices' maps changing in the same order as `pages`.
    changing: Mutex<()>,
    /// Whether XNACK is on.
    is_unified: AtomicBool,
}

impl AddressSpace {
    pub fn new(devices: Arc<[Device]>) -> Self {
        Self { devices, pages: Mutex::default(), changing: Mutex::default(), is_unified: AtomicBool::new(false) }
    }

    /// Whether the GPUs also reach the program's ordinary memory.
    pub fn is_unified(&self) -> bool {
        self.is_unified.load(Ordering::Relaxed)
    }

    pub fn set_unified(self: &Arc<Self>, is_unified: bool) {
        if is_unified {
            for node in Node::all(self.devices.len()) {
                self.devices[node.0].memory().set_pager(Box::new(Unified { space: self.clone(), node }));
            }
        }
        self.paused(|| self.is_unified.store(is_unified, Ordering::Relaxed));
    }

    /// Changes the reasons for a range, and brings the GPUs' maps in line.
    pub fn update(&self, range: &Range<u64>, mut change: impl FnMut(&mut Pages)) {
        let _changing = lock(&self.changing);
        let mut changes: Vec<(Node, Range<u64>, [Option<View>; 2])> = Vec::new();
        let mut all = lock(&self.pages);
        for (piece, before) in pieces(&all, range) {
            let mut pages = before.clone();
            change(&mut pages);
            for node in Node::all(self.devices.len()) {
                let views = [before.view(node), pages.view(node)];
                let last = changes.iter_mut().rfind(|change| change.0 == node);
                match last.filter(|(_, range, same)| range.end == piece.start && *same == views) {
                    Some((_, range, _)) => range.end = piece.end,
                    None => changes.push((node, piece.clone(), views)),
                }
            }
            if pages == Pages::default() { all.remove(piece) } else { all.insert(piece, pages) }
        }
        drop(all);
        for (node, range, [before, after]) in changes {
            let guest = Guest(&self.devices[node.0]);
            match after {
                // Managed ranges have no holder to tell a new one from a stale one around it.
                Some(view) if before == after && !view.owner.1 => {}
                None if before.is_none() => {}
                Some(view) => guest.map(range, view.writable, view.label),
                None => guest.unmap(range),
            }
        }
    }

    /// The reasons for each part of a range.
    pub fn parts(&self, range: &Range<u64>) -> impl Iterator<Item = Pages> + use<> {
        self.pieces(range).into_iter().map(|(_, pages)| pages)
    }

    /// The same, each with its addresses.
    pub(super) fn pieces(&self, range: &Range<u64>) -> Vec<(Range<u64>, Pages)> {
        pieces(&lock(&self.pages), range)
    }

    /// Whether some GPU can reach some of a range.
    pub fn is_reachable(&self, range: &Range<u64>) -> bool {
        self.any_is_mapped(&lock(&self.pages), range)
    }

    /// The same for one address, from a signal handler. It is false if this thread may be changing the map.
    pub fn is_reachable_now(&self, address: u64) -> bool {
        self.is_unified()
            || self.pages.try_lock().is_ok_and(|all| self.any_is_mapped(&all, &(address..address.saturating_add(1))))
    }

    fn any_is_mapped(&self, all: &RangeMap<u64, Pages>, range: &Range<u64>) -> bool {
        all.overlapping(range).any(|(_, pages)| Node::all(self.devices.len()).any(|node| pages.view(node).is_some()))
    }

    /// Adds a grant, or replaces its holder's earlier one.
    pub(super) fn grant(&self, range: &Range<u64>, grant: Grant) {
        self.update(range, |pages| {
            pages.grants.retain(|other| other.holder != grant.holder);
            pages.grants.extend((!grant.nodes.is_empty()).then_some(grant));
        });
    }

    pub(super) fn revoke(&self, range: &Range<u64>, holder: Holder) {
        self.update(range, |pages| pages.grants.retain(|grant| grant.holder != holder));
    }

    /// The GPU, if there is just one. Only then can an engine keep its memory elsewhere, as no peer looks at that.
    pub(super) fn lone_gpu(&self) -> Option<Guest<'_>> {
        if let [device] = &*self.devices { Some(Guest(device)) } else { None }
    }

    /// Runs `work` while no GPU touches memory.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _changing = lock(&self.changing);
        Guest::paused(&self.devices, work)
    }

    /// The program is about to unmap a range.
    pub fn host_unmapping(&self, range: Range<u64>) {
        let range = range.start..range.end.saturating_add(PAGE - 1) & !(PAGE - 1);
        let matters = |pages: &Pages| {
            pages.svm != Attributes::default()
                || pages.grants.iter().any(|grant| matches!(grant.holder, Holder::Window(..)))
        };
        if range.start % PAGE == 0 && lock(&self.pages).overlapping(&range).any(|(_, pages)| matters(pages)) {
            self.update(&range, Pages::host_unmapped);
        }
    }
}

/// Cuts a range into the pieces that each have one set of reasons, perhaps an empty one, in order.
fn pieces(all: &RangeMap<u64, Pages>, range: &Range<u64>) -> Vec<(Range<u64>, Pages)> {
    if range.is_empty() {
        return Vec::new();
    }
    let mut pieces: Vec<_> = all.gaps(range).map(|gap| (gap, Pages::default())).collect();
    for (piece, pages) in all.overlapping(range) {
        pieces.push((piece.start.max(range.start)..piece.end.min(range.end), pages.clone()));
    }
    pieces.sort_unstable_by_key(|(piece, _)| piece.start);
    pieces
}
